package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Test;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.util.FileUtils;

/** What snapshots upload, and which files they share. */
final class CheckpointTest {
    private static final int KEYS = 3_000;
    private static final long STATE_BYTES = KEYS * Bulk.VALUE_BYTES;

    @Test
    static void aSecondCheckpointUploadsOnlyNewFiles(Path folder) throws Exception {
        try (Operator<Long> operator = roomy(folder)) {
            Coordinator coordinator = new Coordinator(folder, operator);
            WatchedStorage storage = new WatchedStorage(coordinator);
            Bulk.write(operator, 0, KEYS);
            List<Path> first = Coordinator.files(coordinator.checkpoint().read());
            Check.that(storage.bytes.getAndSet(0) > STATE_BYTES, "the first checkpoint uploads the state");

            Bulk.write(operator, KEYS, KEYS + 10);
            List<KeyedStateHandle> second = coordinator.checkpoint().read();
            long uploaded = storage.bytes.get();
            Check.that(uploaded > 10 * Bulk.VALUE_BYTES && uploaded < STATE_BYTES / 20, uploaded + " bytes are new");
            Check.that(!Collections.disjoint(first, Coordinator.files(second)), "the checkpoints share files");
            Check.equal(uploaded, second.get(0).getCheckpointedSize(), "the uploaded size that Flink shows");
            Check.that(second.get(0).getStateSize() > STATE_BYTES, "the full size that Flink shows is the state's");
            coordinator.checkStorage();
            Bulk.check(operator.start(1, second), KEYS + 10);
        }
    }

    @Test
    static void aCheckpointAfterARestoreBuildsOnTheRestoredOne(Path folder) throws Exception {
        try (Operator<Long> operator = roomy(folder)) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS);
            operator.start(1, coordinator.checkpoint().read());
            WatchedStorage storage = new WatchedStorage(coordinator);
            Bulk.write(operator, KEYS, KEYS + 10);
            operator.start(1, coordinator.checkpoint().read());
            Check.that(storage.bytes.get() < STATE_BYTES / 20, storage.bytes + " bytes are new");
            Bulk.check(operator, KEYS + 10);
        }
    }

    @Test
    static void aFullCheckpointSharesWithLaterOnesOnly(Path folder) throws Exception {
        try (Operator<Long> operator = roomy(folder)) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS);
            List<Path> before = Coordinator.files(coordinator.checkpoint().read());
            List<Path> full = Coordinator.files(coordinator.take(CheckpointType.FULL_CHECKPOINT).read());
            List<Path> after = Coordinator.files(coordinator.checkpoint().read());
            Check.that(Collections.disjoint(before, full), "the full checkpoint uses no older file");
            Check.that(!Collections.disjoint(full, after), "the next checkpoint builds on it");
            coordinator.checkStorage();
            Bulk.check(operator.start(1, coordinator.retained.read()), KEYS);
        }
    }

    @Test
    static void aNativeSavepointStandsAloneAndCanBeMoved(Path folder) throws Exception {
        try (Operator<Long> operator = roomy(folder)) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS / 2);
            coordinator.checkpoint();
            Bulk.write(operator, KEYS / 2, KEYS);
            Snapshot savepoint = coordinator.take(Snapshot.NATIVE);
            // Flink confirms the savepoint of a job that is being stopped.
            coordinator.confirm(savepoint);
            Path moved = Files.move(savepoint.folder, folder.resolve("moved"));
            Bulk.check(operator.start(1, coordinator.checkpoint().read()), KEYS);
            FileUtils.deleteDirectory(coordinator.folder.toFile());
            Bulk.check(operator.start(2, Snapshot.read(moved)), KEYS);
        }
    }

    @Test
    static void theTaskUploadsNothingAndGoesOnWriting(Path folder) throws Exception {
        for (var type : List.of(CheckpointType.CHECKPOINT, Snapshot.NATIVE, Snapshot.CANONICAL)) {
            try (Operator<Long> operator = Bulk.operator(folder).start()) {
                Coordinator coordinator = new Coordinator(Files.createTempDirectory(folder, "job"), operator);
                WatchedStorage storage = new WatchedStorage(coordinator);
                Bulk.write(operator, 0, KEYS);
                Snapshot snapshot = coordinator.trigger(type);
                Check.equal(0, storage.steps.get(), "storage calls in the synchronous part");
                // Enough for compactions to replace the snapshot's files.
                for (long key = 0; key < 4 * KEYS; key++) {
                    operator.state(key % (2 * KEYS), Bulk.STATE).update(Bulk.noise(~key, Bulk.VALUE_BYTES));
                }
                coordinator.complete(snapshot);
                Bulk.check(operator.start(1, snapshot.read()), KEYS);
            }
        }
    }

    @Test
    static void deletedKeysStayDeletedThroughRescaling(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder)) {
            operator.keyGroups = 1 << 15;
            Coordinator coordinator = new Coordinator(folder, operator.start());
            long count = KEYS;
            Bulk.write(operator, 0, count);
            for (int parallelism : List.of(3, 2, 5, 1)) {
                for (int left = 100; left > 0; left--) {
                    operator.state(--count, Bulk.STATE).clear();
                }
                Bulk.check(operator.start(parallelism, coordinator.checkpoint().read()), count);
            }
            try (var keys = operator.subtasks.get(0).getKeysAndNamespaces(Bulk.STATE.getName())) {
                Check.equal(count, keys.count(), "keys");
            }
        }
    }

    @Test
    static void anOperatorWithoutStateRestores(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Coordinator coordinator = new Coordinator(folder, operator);
            for (var type : List.of(CheckpointType.CHECKPOINT, Snapshot.CANONICAL, Snapshot.NATIVE)) {
                operator.start(2, coordinator.take(type).read());
            }
            Bulk.check(operator, 0);
        }
    }

    /** With this much memory each checkpoint adds one table, and no compaction changes which files are new. */
    private static Operator<Long> roomy(Path folder) throws Exception {
        return new Operator<>(new Slot(folder.resolve("local"), 256 << 20), Domain.LONGS.serializer()).start();
    }
}
