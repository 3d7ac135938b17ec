package io.slackwater.flink.keyed;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Random;
import java.util.function.IntFunction;
import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.ByteSerializer;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** A type of keys or namespaces, with members that are hard to keep apart or in order. */
record Domain<T>(TypeSerializer<T> serializer, IntFunction<T> member) {
    private static final List<String> WORDS =
            List.of("", "a", "aa", "a\0", "\0", ",", "\uffff\uffff", "\u00ff", "long".repeat(80), "long".repeat(81));
    private static final List<Long> NUMBERS =
            List.of(0L, -1L, Long.MIN_VALUE, Long.MAX_VALUE, 255L, 256L, 0x2c2c2c2c2c2c2c2cL, 1L << 56);

    static final Domain<String> STRINGS = new Domain<>(StringSerializer.INSTANCE, Domain::word);
    static final Domain<Long> LONGS = new Domain<>(LongSerializer.INSTANCE, Domain::number);

    /** Flink's savepoints lay an entry out differently when key and namespace both vary in length. */
    static final List<Domain<?>> KEYS = List.of(
            STRINGS,
            LONGS,
            new Domain<>(
                    Types.<Tuple2<Long, String>>TUPLE(Types.LONG, Types.STRING)
                            .createSerializer(new SerializerConfigImpl()),
                    index -> Tuple2.of(number(index % 3), word(index / 3))),
            new Domain<>(ByteSerializer.INSTANCE, index -> (byte) -index));

    static final List<Domain<?>> NAMESPACES = List.of(
            STRINGS,
            new Domain<>(new TimeWindow.Serializer(), index -> new TimeWindow(index / 2 - 1, index + 10)),
            new Domain<>(VoidNamespaceSerializer.INSTANCE, index -> VoidNamespace.INSTANCE));

    /** One of the first members, and more often an early one. */
    T pick(Random random, int count) {
        return member.apply(random.nextInt(1 + random.nextInt(count)));
    }

    /** Text that does not compress well. Now and then it is larger than a buffer, a block or 16 bits of length. */
    static String text(Random random) {
        int odds = random.nextInt(1_000);
        return text(random, random.nextInt(odds < 2 ? 150_000 : odds < 50 ? 3_000 : odds < 200 ? 2 : 40));
    }

    static String text(Random random, int length) {
        byte[] bytes = new byte[length];
        random.nextBytes(bytes);
        for (int at = 0; at < length; at++) {
            bytes[at] &= 0x7f;
        }
        return new String(bytes, StandardCharsets.US_ASCII);
    }

    private static String word(int index) {
        return index < WORDS.size() ? WORDS.get(index) : "word " + index;
    }

    private static long number(int index) {
        return index < NUMBERS.size() ? NUMBERS.get(index) : index * 1_000_003L;
    }
}
