package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Random;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;
import org.apache.flink.streaming.api.operators.TimerSerializer;

/** State for the tests that care about its size: a kilobyte of noise for each number in a range. */
final class Bulk {
    static final int VALUE_BYTES = 1_000;
    static final ValueStateDescriptor<byte[]> STATE =
            new ValueStateDescriptor<>("bulk", BytePrimitiveArraySerializer.INSTANCE);

    private Bulk() {}

    static Operator<Long> operator(Path folder) throws IOException {
        return new Operator<>(folder, LongSerializer.INSTANCE);
    }

    static void write(Operator<Long> operator, long from, long to) throws Exception {
        for (long key = from; key < to; key++) {
            operator.state(key, STATE).update(noise(key, VALUE_BYTES));
        }
    }

    /** Requires that the keys below the limit are there, and the next hundred are not. */
    static void check(Operator<Long> operator, long limit) throws Exception {
        for (long key = 0; key < limit + 100; key++) {
            Check.equal(key < limit ? noise(key, VALUE_BYTES) : null, operator.state(key, STATE).value(), "key " + key);
        }
    }

    static byte[] noise(long seed, int length) {
        byte[] bytes = new byte[length];
        new Random(seed).nextBytes(bytes);
        return bytes;
    }

    static KeyGroupedInternalPriorityQueue<TimerHeapInternalTimer<Long, VoidNamespace>> timers(
            Operator<Long> operator, int subtask) {
        return operator.subtasks.get(subtask)
                .create("timers", new TimerSerializer<>(LongSerializer.INSTANCE, VoidNamespaceSerializer.INSTANCE));
    }

    static TimerHeapInternalTimer<Long, VoidNamespace> timer(long time, long key) {
        return new TimerHeapInternalTimer<>(time, key, VoidNamespace.INSTANCE);
    }
}
