package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Test;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple1;
import org.apache.flink.metrics.Gauge;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.groups.UnregisteredMetricsGroup;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.state.VoidNamespace;

/** A backend's memory, threads and metrics, and what happens after its end. */
final class LifecycleTest {
    @Test(onlyOurs = true)
    static void useAfterDisposalIsAnException(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Bulk.write(operator, 0, 3_000);
            var backend = operator.subtasks.get(0);
            var value = operator.state(1L, Bulk.STATE);
            var list = operator.state(1L, new ListStateDescriptor<>("list", Types.LONG));
            var map = operator.state(1L, new MapStateDescriptor<>("map", Types.LONG, Types.LONG));
            var timers = Bulk.timers(operator, 0);
            for (long number = 0; number < 50_000; number++) {
                map.put(number, number);
                timers.add(Bulk.timer(number, 1));
            }
            var entries = map.iterator();
            entries.next();
            timers.poll();
            var keys = backend.getKeys(Bulk.STATE.getName(), VoidNamespace.INSTANCE).iterator();
            operator.stop();

            for (Check.Action use : List.<Check.Action>of(
                    value::value,
                    () -> value.update(new byte[1]),
                    value::clear,
                    () -> list.add(1L),
                    list::get,
                    () -> map.get(1L),
                    map::isEmpty,
                    () -> entries.forEachRemaining(entry -> {}),
                    () -> keys.forEachRemaining(key -> {}),
                    () -> timers.add(Bulk.timer(1 << 20, 1)),
                    () -> Stream.generate(timers::poll).limit(50_000).forEach(timer -> {}),
                    backend::savepoint)) {
                Check.fails("closed", use);
            }
            backend.close();
            backend.dispose();
        }
    }

    /** A cancelled task's backend is closed by another thread, while the task may still be using it. */
    @Test(onlyOurs = true)
    static void closingUnderARunningTaskIsSafe(Path folder) throws Exception {
        for (int round = 0; round < 10; round++) {
            try (Operator<Long> operator = Bulk.operator(folder).start()) {
                AtomicLong written = new AtomicLong();
                FutureTask<Void> task = new FutureTask<>(() -> {
                    while (true) {
                        Bulk.write(operator, written.get(), written.incrementAndGet());
                        operator.state(written.get() / 2, Bulk.STATE).value();
                    }
                });
                new Thread(task).start();
                Check.eventually("the task is at work", () -> written.get() > 1_000 || task.isDone());
                operator.subtasks.get(0).close();
                operator.subtasks.get(0).dispose();
                Check.eventually("the task has ended", task::isDone);
                Check.fails("closed", task::get);
            }
        }
    }

    @Test(onlyOurs = true)
    static void operatorsInASlotShareItsManagedMemory(Path folder) throws Exception {
        Slot slot = new Slot(folder, 16 << 20);
        Gauges gauges = new Gauges();
        try (Operator<Long> first = new Operator<>(slot, Domain.LONGS.serializer());
                Operator<Long> second = new Operator<>(slot, Domain.LONGS.serializer())) {
            second.metrics = gauges;
            Bulk.write(first.start(), 0, 10_000);
            Check.equal(0L, slot.memory.availableMemory(), "managed memory left");
            Bulk.write(second.start(), 0, 10_000);
            Check.that(gauges.read("memoryBudget") <= slot.memory.getMemorySize(), "the budget is within the slot's");
            Check.that(gauges.read("memoryUsed") <= slot.memory.getMemorySize(), "the use is within the slot's");
            Bulk.check(first, 10_000);
            first.stop();
            Check.equal(0L, slot.memory.availableMemory(), "managed memory left while one operator runs");
            Bulk.check(second, 10_000);
            Check.that(!Leftovers.threads().isEmpty(), "our threads can be told by their names");
        }
        Check.eventually("our threads have ended", () -> Leftovers.threads().isEmpty());
    }

    @Test(onlyOurs = true)
    static void metricsFollowTheStoreAndOutliveIt(Path folder) throws Exception {
        Gauges gauges = new Gauges();
        try (Operator<Long> operator = Bulk.operator(folder)) {
            operator.metrics = gauges;
            operator.start();
            Check.equal(0L, gauges.read("tableBytes"), "bytes in tables at the start");
            Bulk.write(operator, 0, 10_000);
            Check.eventually("the metrics show the spilled state",
                    () -> gauges.read("flushes") > 0 && gauges.read("tableBytes") > 5_000 * Bulk.VALUE_BYTES);
            Check.eventually("the metrics count the tables on the disk", () -> {
                List<Long> sizes = Leftovers.files(operator.slot.folder).stream()
                        .filter(file -> file.toString().endsWith(".table"))
                        .map(file -> file.toFile().length())
                        .toList();
                return gauges.read("tables") == sizes.size()
                        && gauges.read("tableBytes") == sizes.stream().mapToLong(size -> size).sum();
            });
            Check.that(gauges.read("flushedBytes") > 5_000 * Bulk.VALUE_BYTES, "the flushed bytes are counted");
            for (String name : List.of("readAmplification", "writeAmplification", "spaceAmplification")) {
                Check.that(gauges.read(name) >= 1, name + " is at least 1");
            }
        }
        // A reporter may ask once more.
        gauges.all.keySet().forEach(gauges::read);
    }

    @Test(onlyOurs = true, slow = true)
    static void backendsLeaveNoNativeMemoryBehind(Path folder) throws Exception {
        long settled = 0;
        for (int round = 0; round < 150; round++) {
            try (Operator<Long> operator = Bulk.operator(folder).start()) {
                Coordinator coordinator = new Coordinator(folder, operator);
                Bulk.write(operator, 0, 2_400);
                coordinator.trigger(Snapshot.CANONICAL);
                coordinator.trigger(CheckpointType.CHECKPOINT);
                Bulk.check(operator, 2_400);
            }
            if (round == 49) {
                settled = Leftovers.nativeBytes();
            }
        }
        long grown = Leftovers.nativeBytes() - settled;
        Check.that(grown < 25 << 20, "100 backends have left less than 256 KiB each; it was " + grown + " in all");
    }

    /** SQL operators skip their copies when a backend says that it keeps no reference. */
    @Test
    static void objectsCanBeReusedIfTheBackendSaysSo(Path folder) throws Exception {
        var keys = Types.<Tuple1<Long>>TUPLE(Types.LONG).createSerializer(new SerializerConfigImpl());
        try (Operator<Tuple1<Long>> operator = new Operator<>(folder, keys).start()) {
            boolean reuse = operator.subtasks.get(0).isSafeToReuseKVState();
            Tuple1<Long> key = Tuple1.of(0L);
            byte[] value = new byte[1];
            for (long number = 0; number < 100; number++) {
                key = reuse ? key : new Tuple1<>();
                value = reuse ? value : new byte[1];
                key.f0 = number;
                value[0] = (byte) number;
                operator.state(key, Bulk.STATE).update(value);
            }
            for (long number = 0; number < 100; number++) {
                Check.equal(new byte[] {(byte) number}, operator.state(Tuple1.of(number), Bulk.STATE).value(), "value");
            }
        }
    }

    private static final class Gauges extends UnregisteredMetricsGroup {
        final Map<String, Gauge<?>> all = new ConcurrentHashMap<>();

        @Override
        public <T, G extends Gauge<T>> G gauge(String name, G gauge) {
            all.put(name, gauge);
            return gauge;
        }

        @Override
        public MetricGroup addGroup(String name) {
            return this;
        }

        long read(String name) {
            return ((Number) all.get(name).getValue()).longValue();
        }
    }
}
