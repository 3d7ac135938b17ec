package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.util.FileUtils;

/**
 * A native savepoint that a release wrote, which every later one must restore whole. It has the files of a checkpoint.
 * Those in java/test/pinned are copies of what {@link #write} made then, and are never made again.
 */
final class PinnedTest {
    private static final long KEYS = 20;
    private static final String LONG_NAMESPACE = "window ".repeat(30);

    @Test(onlyOurs = true)
    static void format1RestoresWhole(Path folder) throws Exception {
        check(folder, Plan.ROOT.resolve("connectors/flink/java/test/pinned/v1"));
    }

    @Test(onlyOurs = true)
    static void whatIsWrittenNowReadsTheSame(Path folder) throws Exception {
        Path kept = Plan.ROOT.resolve("target/tmp/pinned-flink");
        FileUtils.deleteDirectory(kept.toFile());
        Files.createDirectories(kept);
        for (Path file : Leftovers.files(write(folder))) {
            Files.copy(file, kept.resolve(file.getFileName()));
        }
        check(folder, kept);
    }

    private static Path write(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            var timers = Bulk.timers(operator, 0);
            for (long key = 0; key < KEYS; key++) {
                operator.clock.set(1_000);
                value(operator, key).update(key * key);
                operator.state(key, list()).add("old");
                operator.state(key, map(true)).put("old", key);
                operator.clock.set(1_050);
                operator.state(key, list()).addAll(List.of("new", "key " + key));
                operator.state(key, map(true)).put("new", -key);
                operator.state(key, map(false)).put("nothing", null);
                operator.subtasks.get(0)
                        .getPartitionedState(LONG_NAMESPACE, StringSerializer.INSTANCE, windowedMap())
                        .put(key, "in a window");
                operator.state(key, sum()).add(key);
                operator.state(key, joined()).add("slack");
                timers.add(Bulk.timer(10 - key, key));
            }
            timers.poll();
            return new Coordinator(folder, operator).take(Snapshot.NATIVE).folder;
        }
    }

    private static void check(Path folder, Path savepoint) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder)) {
            // What was written at 1,000 has expired by then.
            operator.clock.set(1_120);
            operator.start(1, Snapshot.read(savepoint));
            for (long key = 0; key < KEYS; key++) {
                Check.equal(key * key, value(operator, key).value(), "the value");
                Check.equal(List.of("new", "key " + key), all(operator.state(key, list()).get()), "the list");
                Check.equal(List.of(-key), all(operator.state(key, map(true)).values()), "the map with a TTL");
                Check.equal(Arrays.asList((Long) null), all(operator.state(key, map(false)).values()), "the map");
                var windowed = operator.subtasks.get(0)
                        .getPartitionedState(LONG_NAMESPACE, StringSerializer.INSTANCE, windowedMap());
                Check.equal(List.of(key), all(windowed.keys()), "the map in a namespace");
                operator.state(key, sum()).add(1L);
                Check.equal(key + 1, operator.state(key, sum()).get(), "the sum");
                operator.state(key, joined()).add("water");
                Check.equal("slackwater", operator.state(key, joined()).get(), "the aggregate");
            }
            var timers = Bulk.timers(operator, 0);
            for (long key = KEYS - 2; key >= 0; key--) {
                Check.equal(Bulk.timer(10 - key, key), timers.poll(), "the next timer");
            }
            Check.that(timers.isEmpty(), "no other timer is there");
        }
    }

    private static ValueState<Long> value(Operator<Long> operator, long key) throws Exception {
        return operator.state(key, new ValueStateDescriptor<>("value", Types.LONG));
    }

    private static ListStateDescriptor<String> list() {
        return expiring(new ListStateDescriptor<>("list", Types.STRING));
    }

    private static MapStateDescriptor<String, Long> map(boolean expires) {
        var map = new MapStateDescriptor<>(expires ? "expiring map" : "map", Types.STRING, Types.LONG);
        return expires ? expiring(map) : map;
    }

    private static MapStateDescriptor<Long, String> windowedMap() {
        return new MapStateDescriptor<>("windowed map", Types.LONG, Types.STRING);
    }

    private static ReducingStateDescriptor<Long> sum() {
        return new ReducingStateDescriptor<>("sum", Long::sum, Types.LONG);
    }

    private static AggregatingStateDescriptor<String, String, String> joined() {
        return new AggregatingStateDescriptor<>("joined", new Joining(), Types.STRING);
    }

    private static <D extends StateDescriptor<?, ?>> D expiring(D descriptor) {
        descriptor.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofMillis(100)).build());
        return descriptor;
    }

    private static <T> List<T> all(Iterable<T> items) {
        List<T> list = new ArrayList<>();
        items.forEach(list::add);
        return list;
    }

    private static final class Joining implements AggregateFunction<String, String, String> {
        private static final long serialVersionUID = 1;

        @Override
        public String createAccumulator() {
            return "";
        }

        @Override
        public String add(String word, String soFar) {
            return soFar + word;
        }

        @Override
        public String getResult(String soFar) {
            return soFar;
        }

        @Override
        public String merge(String first, String second) {
            return first + second;
        }
    }
}
