package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Test;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** State that is several times the size of the memory, through a checkpoint and a savepoint. */
final class SizeTest {
    @Test
    static void manyKeys(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Bulk.write(operator, 0, 20_000);
            Check.that(Leftovers.bytes(operator.slot.folder) > 3 * Operator.SMALL_MEMORY_BYTES, "the state is on disk");
            throughSnapshots(operator, folder, () -> Bulk.check(operator, 20_000));
        }
    }

    @Test
    static void valuesLargerThanTheMemory(Path folder) throws Exception {
        List<Integer> lengths = List.of(0, 65_535, 65_536, 1 << 20, 9 << 20, 1);
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            for (int length : lengths) {
                operator.state((long) length, Bulk.STATE).update(Bulk.noise(length, length));
            }
            throughSnapshots(operator, folder, () -> {
                for (int length : lengths) {
                    Check.equal(Bulk.noise(length, length), operator.state((long) length, Bulk.STATE).value(), "bytes");
                }
            });
        }
    }

    @Test
    static void oneLongListAndOneLargeMap(Path folder) throws Exception {
        int count = 60_000;
        ListStateDescriptor<String> list = new ListStateDescriptor<>("list", Types.STRING);
        MapStateDescriptor<Integer, String> map = new MapStateDescriptor<>("map", Types.INT, Types.STRING);
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            for (int index = 0; index < count; index++) {
                operator.state(1L, list).add(text(index));
                operator.state(1L, map).put(index, text(index));
            }
            throughSnapshots(operator, folder, () -> {
                int seen = 0;
                for (String text : operator.state(1L, list).get()) {
                    Check.equal(text(seen++), text, "the list's next item");
                }
                Check.equal(count, seen, "items");
                // Jobs that come from RocksDB may rely on getting a map in the order of its keys' bytes.
                seen = 0;
                for (Map.Entry<Integer, String> entry : operator.state(1L, map).entries()) {
                    Check.equal(Map.entry(seen, text(seen++)), Map.entry(entry.getKey(), entry.getValue()), "an entry");
                }
                Check.equal(count, seen, "entries");
            });
            operator.state(1L, map).clear();
            Check.that(operator.state(1L, map).isEmpty(), "the map is empty");
        }
    }

    @Test
    static void manyTimersFireOnceWithSnapshotsInBetween(Path folder) throws Exception {
        int count = 150_000;
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            var timers = Bulk.timers(operator, 0);
            for (long key = 0; key < count; key++) {
                // Every time below the count, out of order. The timer at the time after it is deleted again.
                long time = key * 7_919 % count;
                timers.add(Bulk.timer(time + 1, time));
                timers.add(Bulk.timer(time, time));
                timers.remove(Bulk.timer(time + 1, time));
            }
            Coordinator coordinator = new Coordinator(folder, operator);
            for (long time = 0; time < count; time++) {
                if (time == 301 || time == count / 2) {
                    Snapshot snapshot = time == 301 ? coordinator.checkpoint() : coordinator.take(Snapshot.CANONICAL);
                    timers = Bulk.timers(operator.start(1, snapshot.read()), 0);
                }
                Check.equal(Bulk.timer(time, time), timers.poll(), "the next timer");
            }
            Check.equal(null, timers.poll(), "the timer after the last");
        }
    }

    private static String text(int index) {
        return (index + ",").repeat(20);
    }

    private static void throughSnapshots(Operator<Long> operator, Path folder, Check.Action check) throws Exception {
        Coordinator coordinator = new Coordinator(folder, operator);
        check.run();
        operator.start(2, coordinator.checkpoint().read());
        check.run();
        operator.start(1, coordinator.take(Snapshot.CANONICAL).read());
        check.run();
    }
}
