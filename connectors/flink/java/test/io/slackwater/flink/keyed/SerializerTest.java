package io.slackwater.flink.keyed;

import static io.slackwater.flink.keyed.EvolvingSerializer.Format.INCOMPATIBLE;
import static io.slackwater.flink.keyed.EvolvingSerializer.Format.MIGRATING;
import static io.slackwater.flink.keyed.EvolvingSerializer.Format.OLD;
import static io.slackwater.flink.keyed.EvolvingSerializer.Format.RECONFIGURING;

import io.slackwater.flink.keyed.EvolvingSerializer.Format;
import io.slackwater.flink.testing.Check;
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
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;
import org.apache.flink.streaming.api.operators.TimerSerializer;

/** Restoring into a job whose serializers have changed. */
final class SerializerTest {
    private static final int KEYS = 1_500;
    private static final long TTL_MILLIS = 1_000;
    private static final String REFUSAL = "StateMigrationException";
    private static final List<SnapshotType> TYPES = List.of(CheckpointType.CHECKPOINT, Snapshot.CANONICAL);

    /** RocksDB fails to give a TTL to a map that has a null value. */
    private static final Long NOTHING = Plan.BACKEND.equals("rocksdb") ? Long.valueOf(0) : null;

    @Test
    static void everyKindMigrates(Path folder) throws Exception {
        evolve(folder, new States(OLD, false), new States(MIGRATING, false));
        evolve(folder, new States(OLD, true), new States(MIGRATING, true));
    }

    @Test
    static void aReconfiguredSerializerIsTheOneUsed(Path folder) throws Exception {
        evolve(folder, new States(OLD, false), new States(RECONFIGURING, false));
    }

    @Test
    static void ttlCanBeTurnedOnAndOff(Path folder) throws Exception {
        evolve(folder, new States(OLD, false), new States(OLD, true));
        evolve(folder, new States(OLD, true), new States(OLD, false));
    }

    @Test(onlyOurs = true)
    static void aMigrationEndsWhenTheTaskIsCancelled(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            operator.state(1L, new ValueStateDescriptor<>("value", serializer(OLD))).update(7L);
            List<KeyedStateHandle> handles = new Coordinator(folder, operator).checkpoint().read();
            operator.start(1, handles);
            Thread.currentThread().interrupt();
            try {
                Check.fails("interrupted", () ->
                        operator.state(1L, new ValueStateDescriptor<>("value", serializer(MIGRATING))));
            } finally {
                Thread.interrupted();
            }
            var migrated =
                    operator.start(1, handles).state(1L, new ValueStateDescriptor<>("value", serializer(MIGRATING)));
            Check.equal(7L, migrated.value(), "the value at the next attempt");
        }
    }

    @Test
    static void incompatibleChangesAreRefused(Path folder) throws Exception {
        for (SnapshotType type : TYPES) {
            try (Operator<Long> operator = new Operator<>(folder, serializer(OLD)).start()) {
                States old = new States(OLD, false);
                old.write(operator, 0, 10);
                operator.subtasks.get(0).create("timers", new TimerSerializer<>(serializer(OLD), serializer(OLD)))
                        .add(new TimerHeapInternalTimer<>(1, 1L, 1L));
                List<KeyedStateHandle> handles = new Coordinator(folder, operator).take(type).read();

                for (StateDescriptor<?, ?> state : new States(INCOMPATIBLE, false).all()) {
                    Check.fails(REFUSAL, () -> operator.start(1, handles).state(1L, state));
                }
                Check.fails("value", () ->
                        operator.start(1, handles).state(1L, new ListStateDescriptor<>("value", serializer(OLD))));
                // Bytes that are part of an entry's key cannot be migrated.
                for (Format format : List.of(MIGRATING, INCOMPATIBLE)) {
                    Check.fails(REFUSAL, () -> operator.start(1, handles)
                            .state(1L, new MapStateDescriptor<>("map", serializer(format), serializer(OLD))));
                    Check.fails(REFUSAL, () -> operator.start(1, handles).subtasks.get(0)
                            .getOrCreateKeyedState(serializer(format), old.value));
                    operator.keys = serializer(format);
                    Check.fails(REFUSAL, () -> operator.start(1, handles));
                    operator.keys = serializer(OLD);
                }
                Check.fails(REFUSAL, () -> operator.start(1, handles).subtasks.get(0)
                        .create("timers", new TimerSerializer<>(serializer(OLD), StringSerializer.INSTANCE)));
                old.check(operator.start(1, handles), 10);
            }
        }
    }

    @Test
    static void aReconfiguredKeySerializerIsTheOneUsed(Path folder) throws Exception {
        for (SnapshotType type : TYPES) {
            try (Operator<Long> operator = new Operator<>(folder, serializer(OLD)).start()) {
                Coordinator coordinator = new Coordinator(folder, operator);
                Bulk.write(operator, 0, 10);
                operator.keys = serializer(RECONFIGURING);
                Bulk.write(operator.start(2, coordinator.take(type).read()), 10, 20);
                Bulk.check(operator.start(1, coordinator.take(type).read()), 20);
            }
        }
    }

    @Test
    static void aSerializerThatThrowsChangesNothing(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            States states = new States(OLD, false);
            long bad = EvolvingSerializer.UNWRITABLE;
            states.write(operator, 0, 10);
            Check.fails("cannot be written", () -> operator.state(1L, states.value).update(bad));
            Check.fails("cannot be written", () -> operator.state(2L, states.list).addAll(List.of(1L, bad)));
            Check.fails("cannot be written", () -> operator.state(3L, states.list).update(List.of(1L, bad)));
            Check.fails("cannot be written", () -> operator.state(4L, states.map).put(1L, bad));
            Check.fails("cannot be written", () -> operator.state(5L, states.map).put(bad, 1L));
            Check.fails("NullPointerException", () -> operator.state(6L, states.list).add(null));
            Check.fails("NullPointerException", () -> operator.state(7L, states.list).addAll(Arrays.asList(1L, null)));
            states.check(operator, 10);
        }
    }

    /** Changes the serializers, and goes through another snapshot to see that it records the new ones. */
    private static void evolve(Path folder, States before, States after) throws Exception {
        for (SnapshotType type : TYPES) {
            try (Operator<Long> operator = Bulk.operator(folder).start()) {
                Coordinator coordinator = new Coordinator(Files.createTempDirectory(folder, "job"), operator);
                operator.clock.set(10 * TTL_MILLIS);
                before.write(operator, 0, KEYS);
                operator.clock.addAndGet(TTL_MILLIS - 1);
                after.check(operator.start(2, coordinator.take(type).read()), KEYS);
                after.write(operator, KEYS, KEYS + 10);
                if (!after.expires) {
                    operator.clock.addAndGet(10 * TTL_MILLIS);
                }
                after.check(operator.start(1, coordinator.take(type).read()), KEYS + 10);
                if (after.expires) {
                    // Migration keeps the time of a write. State that had none counts as written then.
                    operator.clock.addAndGet(before.expires ? 1 : TTL_MILLIS);
                    Check.equal(null, operator.state(0L, after.value).value(), "an expired value");
                }
            }
        }
    }

    private static TypeSerializer<Long> serializer(Format format) {
        return new EvolvingSerializer(format);
    }

    /** One state of each kind. */
    private static final class States {
        final boolean expires;
        final ValueStateDescriptor<Long> value;
        final ListStateDescriptor<Long> list;
        final MapStateDescriptor<Long, Long> map;
        final ReducingStateDescriptor<Long> reducing;
        final AggregatingStateDescriptor<Long, Long, Long> aggregating;

        States(Format format, boolean expires) {
            this.expires = expires;
            value = new ValueStateDescriptor<>("value", serializer(format));
            list = new ListStateDescriptor<>("list", serializer(format));
            map = new MapStateDescriptor<>("map", serializer(OLD), serializer(format));
            reducing = new ReducingStateDescriptor<>("reducing", Long::sum, serializer(format));
            aggregating = new AggregatingStateDescriptor<>("aggregating", new Sum(), serializer(format));
            if (expires) {
                all().forEach(state -> state.enableTimeToLive(
                        StateTtlConfig.newBuilder(Duration.ofMillis(TTL_MILLIS)).build()));
            }
        }

        List<StateDescriptor<?, ?>> all() {
            return List.of(value, list, map, reducing, aggregating);
        }

        void write(Operator<Long> operator, long from, long to) throws Exception {
            for (long key = from; key < to; key++) {
                operator.state(key, value).update(key);
                operator.state(key, map).put(1L, key);
                operator.state(key, map).put(2L, NOTHING);
                for (long number : List.of(key, 44L)) {
                    operator.state(key, list).add(number);
                    operator.state(key, reducing).add(number);
                    operator.state(key, aggregating).add(number);
                }
            }
        }

        void check(Operator<Long> operator, long limit) throws Exception {
            for (long key = 0; key < limit; key++) {
                List<Object> found = new ArrayList<>();
                found.add(operator.state(key, value).value());
                operator.state(key, list).get().forEach(found::add);
                found.add(operator.state(key, map).get(1L));
                found.add(operator.state(key, map).contains(2L));
                found.add(operator.state(key, map).get(2L));
                found.add(operator.state(key, reducing).get());
                found.add(operator.state(key, aggregating).get());
                Check.equal(Arrays.asList(key, key, 44L, key, true, NOTHING, key + 44, key + 44), found, "key " + key);
            }
        }
    }

    private static final class Sum implements AggregateFunction<Long, Long, Long> {
        private static final long serialVersionUID = 1;

        @Override
        public Long createAccumulator() {
            return 0L;
        }

        @Override
        public Long add(Long number, Long sum) {
            return sum + number;
        }

        @Override
        public Long getResult(Long sum) {
            return sum;
        }

        @Override
        public Long merge(Long left, Long right) {
            return left + right;
        }
    }
}
