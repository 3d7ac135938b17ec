package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Rig;
import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Test;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.Objects;
import java.util.Random;
import java.util.TreeSet;
import org.apache.flink.api.common.typeutils.base.IntSerializer;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.runtime.state.ttl.TtlTimeProvider;
import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;
import org.apache.flink.streaming.api.operators.TimerSerializer;

/** Few keys and times, so that most writes fall into the batch or repeat the one before. */
final class TimerQueueTest {
    private static final Comparator<TimerHeapInternalTimer<Integer, Integer>> ORDER =
            Comparator.<TimerHeapInternalTimer<Integer, Integer>>comparingLong(TimerHeapInternalTimer::getTimestamp)
                    .thenComparing(TimerHeapInternalTimer::getKey)
                    .thenComparing(TimerHeapInternalTimer::getNamespace);

    @Test
    static void theBatchAndTheShortcutsNeverChangeAnAnswer(Path folder) throws Exception {
        for (int seed = 0; seed < 12; seed++) {
            try (Rig rig = new Rig(folder)) {
                run(rig, seed);
            }
        }
    }

    private static void run(Rig rig, int seed) throws Exception {
        Random random = new Random(seed);
        Catalog<Integer> catalog =
                new Catalog<>(rig.store, IntSerializer.INSTANCE, Rig.GROUP_COUNT, Rig.GROUPS, TtlTimeProvider.DEFAULT);
        KeyGroupedInternalPriorityQueue<TimerHeapInternalTimer<Integer, Integer>> queue =
                catalog.declareQueue("timers", new TimerSerializer<>(IntSerializer.INSTANCE, IntSerializer.INSTANCE));
        TreeSet<TimerHeapInternalTimer<Integer, Integer>> model = new TreeSet<>(ORDER);
        int spread = 1 << seed % 6;
        Integer current = 0;
        for (int step = 0; step < 20_000; step++) {
            String where = "seed " + seed + ", step " + step;
            if (step == 0 || random.nextInt(6) == 0) {
                current = model.isEmpty() || random.nextBoolean() ? ownedKey(random, spread) : queue.peek().getKey();
                catalog.currentKey().set(current, groupOf(current));
            }
            Integer key = random.nextInt(4) > 0 ? current : ownedKey(random, spread);
            TimerHeapInternalTimer<Integer, Integer> timer =
                    new TimerHeapInternalTimer<>(random.nextInt(-spread, spread), key, random.nextInt(2));
            Object head = model.isEmpty() ? null : model.first();
            boolean isFilling = step / 1_000 % 2 == 0;
            int choice = random.nextInt(100);
            if (choice < (isFilling ? 60 : 15)) {
                model.add(timer);
                Check.that(queue.add(timer) || model.first().equals(head), "the head stays at " + where);
            } else if (choice < 70) {
                model.remove(timer);
                Object next = model.isEmpty() ? null : model.first();
                Check.that(queue.remove(timer) || Objects.equals(next, head), "the head stays at " + where);
            } else if (choice < 99) {
                Check.equal(model.pollFirst(), queue.poll(), "the poll at " + where);
            } else {
                catalog.settle();
                Check.equal(model.size(), queue.size(), "the size at " + where);
            }
        }
    }

    /** Above the range in which boxed numbers are shared, so that equal keys are different objects. */
    private static Integer ownedKey(Random random, int spread) {
        int key = 1_000 + random.nextInt(2 * spread);
        while (!Rig.GROUPS.contains(groupOf(key))) {
            key++;
        }
        return key;
    }

    private static int groupOf(Integer key) {
        return KeyGroupRangeAssignment.assignToKeyGroup(key, Rig.GROUP_COUNT);
    }
}
