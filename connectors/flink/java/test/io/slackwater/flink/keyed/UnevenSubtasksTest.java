package io.slackwater.flink.keyed;

import io.slackwater.flink.keyed.EvolvingSerializer.Format;
import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Test;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.typeutils.runtime.kryo.KryoSerializer;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.state.KeyedStateHandle;

/** A job may declare a state on first use, so some subtasks have declared or migrated it and others have not. */
final class UnevenSubtasksTest {
    public static class Animal {
        public long age;
    }

    public static final class Cat extends Animal {}

    public static final class Dog extends Animal {}

    private static final List<SnapshotType> TYPES = List.of(CheckpointType.CHECKPOINT, Snapshot.CANONICAL);

    @Test
    static void subtasksThatLeftNothingAreMergedWithOneThatDid(Path folder) throws Exception {
        for (SnapshotType type : TYPES) {
            try (Operator<Long> operator = Bulk.operator(folder).start(3, List.of())) {
                long[] keys = {keyOf(operator, 0), keyOf(operator, 1), keyOf(operator, 2)};
                operator.state(keys[1], stateIn(Format.OLD)).update(7L);
                List<KeyedStateHandle> handles = new Coordinator(folder, operator).take(type).read();
                Check.equal(1, handles.size(), "subtasks with state");
                operator.start(1, handles);
                for (long key : keys) {
                    Long expected = key == keys[1] ? Long.valueOf(7) : null;
                    Check.equal(expected, operator.state(key, stateIn(Format.OLD)).value(), "the value of " + key);
                }
            }
        }
    }

    @Test(onlyOurs = true)
    static void subtasksAreMergedOnlyOnceAllHaveMigrated(Path folder) throws Exception {
        for (SnapshotType type : TYPES) {
            for (int first = 0; first < 2; first++) {
                try (Operator<Long> operator = Bulk.operator(folder).start(2, List.of())) {
                    long[] keys = {keyOf(operator, first), keyOf(operator, 1 - first)};
                    for (long key : keys) {
                        operator.state(key, stateIn(Format.OLD)).update(key);
                    }
                    Coordinator coordinator = new Coordinator(folder, operator);
                    operator.start(2, coordinator.take(type).read());
                    operator.state(keys[0], stateIn(Format.MIGRATING));
                    List<KeyedStateHandle> uneven = coordinator.take(type).read();
                    Check.fails("'state' is stored in different forms", () -> operator.start(1, uneven));

                    operator.start(2, uneven).state(keys[1], stateIn(Format.MIGRATING));
                    operator.start(1, coordinator.take(type).read());
                    for (long key : keys) {
                        Check.equal(key, operator.state(key, stateIn(Format.MIGRATING)).value(), "the value");
                    }
                }
            }
        }
    }

    @Test(onlyOurs = true)
    static void subtasksThatNumberKryoClassesDifferentlyAreNotMerged(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start(2, List.of())) {
            operator.state(keyOf(operator, 0), inKryo(Cat.class, Dog.class)).update(new Cat());
            operator.state(keyOf(operator, 1), inKryo(Dog.class, Cat.class)).update(new Cat());
            List<KeyedStateHandle> handles = new Coordinator(folder, operator).checkpoint().read();
            Check.fails("'state' is stored in different forms", () -> operator.start(1, handles));
        }
    }

    @Test
    static void subtasksThatMetDifferentSubclassesAreMerged(Path folder) throws Exception {
        List<Animal> animals = List.of(new Cat(), new Animal(), new Dog());
        for (int parallelism : new int[] {1, 2}) {
            try (Operator<Long> operator = Bulk.operator(folder).start(3, List.of())) {
                long[] keys = {keyOf(operator, 0), keyOf(operator, 1), keyOf(operator, 2)};
                for (int index = 0; index < keys.length; index++) {
                    operator.state(keys[index], asPojo()).update(animals.get(index));
                }
                operator.start(parallelism, new Coordinator(folder, operator).checkpoint().read());
                for (int index = 0; index < keys.length; index++) {
                    Animal found = operator.state(keys[index], asPojo()).value();
                    Check.equal(animals.get(index).getClass(), found.getClass(), "the class");
                }
            }
        }
    }

    private static ValueStateDescriptor<Animal> inKryo(Class<?> first, Class<?> second) {
        SerializerConfigImpl config = new SerializerConfigImpl();
        config.registerKryoType(first);
        config.registerKryoType(second);
        return new ValueStateDescriptor<>("state", new KryoSerializer<>(Animal.class, config));
    }

    private static ValueStateDescriptor<Animal> asPojo() {
        return new ValueStateDescriptor<>(
                "state", Types.POJO(Animal.class).createSerializer(new SerializerConfigImpl()));
    }

    private static ValueStateDescriptor<Long> stateIn(Format format) {
        return new ValueStateDescriptor<>("state", new EvolvingSerializer(format));
    }

    private static long keyOf(Operator<Long> operator, int subtask) {
        return LongStream.range(0, 1_000).filter(key -> operator.ownerOf(key) == subtask).findFirst().orElseThrow();
    }
}
