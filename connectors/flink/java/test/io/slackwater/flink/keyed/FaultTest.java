package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.state.KeyedStateHandle;

/** Snapshots and restores that fail or are cancelled. None may leave a file behind or cost any state. */
final class FaultTest {
    private static final int KEYS = 300;
    private static final List<SnapshotType> TYPES =
            List.of(CheckpointType.CHECKPOINT, Snapshot.NATIVE, Snapshot.CANONICAL);

    @Test(onlyOurs = true)
    static void eachStepOfAnUploadFails(Path folder) throws Exception {
        forEachStep(folder, (operator, coordinator, storage, snapshot, chosen) -> {
            storage.reset(step -> {
                if (step == chosen) {
                    throw new IOException("the storage is full");
                }
            });
            snapshot.awaitUpload();
            if (storage.steps.get() <= chosen) {
                return false;
            }
            Check.fails("the storage is full", snapshot::acknowledge);
            return true;
        });
    }

    @Test(onlyOurs = true)
    static void aSnapshotIsCancelledAtEachStepOfItsUpload(Path folder) throws Exception {
        forEachStep(folder, (operator, coordinator, storage, snapshot, chosen) ->
                whileHeld(storage, snapshot, chosen, snapshot::signalCancel));
    }

    @Test(onlyOurs = true)
    static void aTaskEndsAtEachStepOfAnUpload(Path folder) throws Exception {
        forEachStep(folder, (operator, coordinator, storage, snapshot, chosen) -> {
            // On a thread of its own, since disposal may wait for the upload to notice.
            FutureTask<Void> stopping = new FutureTask<>(() -> {
                operator.stop();
                return null;
            });
            boolean reached = whileHeld(storage, snapshot, chosen, () -> {
                operator.streams.close();
                snapshot.signalCancel();
                new Thread(stopping).start();
            });
            if (reached) {
                stopping.get();
                operator.slot.checkVacant();
                Bulk.write(operator.start(1, coordinator.retained.read()), KEYS, 2 * KEYS);
            }
            return reached;
        });
    }

    @Test
    static void aSnapshotThatNeverRunsHoldsNothing(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS);
            for (SnapshotType type : TYPES) {
                coordinator.trigger(type).cancel();
                // This one is left to the end of the task.
                coordinator.trigger(type);
            }
            coordinator.checkStorage();
        }
    }

    /** RocksDB fails too, but may report another download that it cut short. */
    @Test(onlyOurs = true)
    static void aRestoreWithAFileMissingOrCutShortFails(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            List<KeyedStateHandle> handles = twoCheckpoints(operator, folder);
            for (Path file : Coordinator.files(handles)) {
                byte[] whole = Files.readAllBytes(file);
                for (int parallelism = 1; parallelism <= 2; parallelism++) {
                    Files.delete(file);
                    refused(operator, parallelism, handles, file.getFileName().toString());
                    Files.write(file, Arrays.copyOf(whole, whole.length / 2));
                    if (Plan.OURS) {
                        refused(operator, parallelism, handles, "Exception");
                    }
                    Files.write(file, whole);
                }
            }
            Bulk.check(operator.start(1, handles), 2 * KEYS);
        }
    }

    @Test(onlyOurs = true)
    static void aFlippedBitInATableIsNeverServed(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            List<KeyedStateHandle> handles = twoCheckpoints(operator, folder);
            Path largest =
                    Collections.max(Coordinator.files(handles), Comparator.comparing(file -> file.toFile().length()));
            byte[] bytes = Files.readAllBytes(largest);
            bytes[bytes.length / 3] ^= 1;
            Files.write(largest, bytes);
            Check.fails("checksum", () -> Bulk.check(operator.start(1, handles), 2 * KEYS));
        }
    }

    @Test
    static void aRestoreIsCancelled(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS);
            for (SnapshotType type : TYPES) {
                List<KeyedStateHandle> handles = coordinator.take(type).read();
                operator.stop();
                operator.streams.close();
                refused(operator, 1, handles, "closed");
                Bulk.check(operator.start(1, handles), KEYS);
            }
        }
    }

    @Test(onlyOurs = true)
    static void aRestoreIsCancelledInMidDownload(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            List<KeyedStateHandle> handles = twoCheckpoints(operator, folder);
            List<KeyedStateHandle> stalling = handles.stream().map(StalledFile::in).toList();
            operator.stop();
            FutureTask<Operator<Long>> restore = new FutureTask<>(() -> operator.start(1, stalling));
            new Thread(restore).start();
            Check.eventually("a download hangs", () -> StalledFile.STALLS.tryAcquire() || restore.isDone());
            Check.that(!Leftovers.files(operator.slot.folder).isEmpty(), "a part of the checkpoint has arrived");
            operator.streams.close();
            Check.fails("closed", restore::get);
            operator.stop();
            operator.slot.checkVacant();
            Check.eventually("our threads have ended", () -> Leftovers.threads().isEmpty());
            Bulk.check(operator.start(1, handles), 2 * KEYS);
        }
    }

    @Test(onlyOurs = true)
    static void aRocksDbCheckpointIsRefusedWithAdvice(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder)) {
            operator.backend = "rocksdb";
            List<KeyedStateHandle> handles = twoCheckpoints(operator.start(), folder);
            operator.backend = Plan.SLACKWATER;
            refused(operator, 1, handles, "savepoint");
        }
    }

    @Test(onlyOurs = true)
    static void aLostLocalFolderIsAnExceptionThatNamesIt(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Coordinator coordinator = new Coordinator(folder, operator);
            Bulk.write(operator, 0, KEYS);
            Snapshot before = coordinator.checkpoint();
            Path away = Files.move(operator.slot.folder, folder.resolve("away"));
            Check.fails(operator.slot.folder.toString(), () -> {
                Bulk.write(operator, KEYS, 100 * KEYS);
                coordinator.checkpoint();
            });
            Files.move(away, operator.slot.folder);
            Bulk.check(operator.start(1, before.read()), KEYS);
        }
    }

    /** Disturbs a snapshot at a step of its upload, and says whether it has that many. */
    private interface Disturbance {
        boolean apply(Operator<Long> operator, Coordinator coordinator, WatchedStorage storage, Snapshot snapshot,
                int step) throws Exception;
    }

    private static void forEachStep(Path folder, Disturbance disturbance) throws Exception {
        for (SnapshotType type : TYPES) {
            int step = 0;
            while (disturb(Files.createTempDirectory(folder, "step-" + step + "-"), type, step, disturbance)) {
                step++;
            }
            Check.that(step >= 3, "an upload has a file, and so three steps");
        }
    }

    private static boolean disturb(Path folder, SnapshotType type, int step, Disturbance disturbance) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Coordinator coordinator = new Coordinator(folder, operator);
            WatchedStorage storage = new WatchedStorage(coordinator);
            Bulk.write(operator, 0, KEYS);
            coordinator.checkpoint();
            Bulk.write(operator, KEYS, 2 * KEYS);
            Snapshot snapshot = coordinator.trigger(type);
            boolean reached = disturbance.apply(operator, coordinator, storage, snapshot, step);
            snapshot.cancel();
            coordinator.announceAbort(snapshot);
            coordinator.checkStorage();

            storage.reset(any -> {});
            Bulk.check(operator.start(1, coordinator.checkpoint().read()), 2 * KEYS);
            coordinator.checkStorage();
            return reached;
        } catch (Exception | AssertionError failure) {
            throw new AssertionError("at step " + step + " of a " + type, failure);
        }
    }

    private static boolean whileHeld(WatchedStorage storage, Snapshot snapshot, int chosen, Check.Action action)
            throws Exception {
        CompletableFuture<Void> held = new CompletableFuture<>();
        CompletableFuture<Void> released = new CompletableFuture<>();
        storage.reset(step -> {
            if (step == chosen) {
                held.complete(null);
                released.join();
            }
        });
        snapshot.upload();
        Check.eventually("the upload gets there or ends", () -> held.isDone() || snapshot.isDone());
        try {
            if (held.isDone()) {
                action.run();
            }
        } finally {
            released.complete(null);
        }
        snapshot.awaitUpload();
        return held.isDone();
    }

    private static List<KeyedStateHandle> twoCheckpoints(Operator<Long> operator, Path folder) throws Exception {
        Coordinator coordinator = new Coordinator(folder, operator);
        Bulk.write(operator, 0, KEYS);
        coordinator.checkpoint();
        Bulk.write(operator, KEYS, 2 * KEYS);
        return coordinator.checkpoint().read();
    }

    private static void refused(Operator<Long> operator, int parallelism, List<KeyedStateHandle> handles, String text)
            throws IOException {
        Check.fails(text, () -> operator.start(parallelism, handles));
        operator.stop();
        operator.slot.checkVacant();
    }
}
