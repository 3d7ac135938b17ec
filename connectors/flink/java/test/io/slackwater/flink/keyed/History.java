package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Plan;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.util.FileUtils;

/**
 * A seeded life of one operator: state and timer operations, between which checkpoints overlap, abort and are confirmed
 * late or never, tasks fail, and new jobs start from savepoints and retained checkpoints with another parallelism.
 */
final class History<K, N> {
    /** A snapshot, and the models as they were at its synchronous part. */
    private record Cut(Snapshot snapshot, List<Runnable> models) {}

    private final Path folder;
    private final Random random;
    private final Shape<K, N> shape;
    private final List<String> backends;
    private final Operator<K> operator;
    private final List<Mirror> mirrors = new ArrayList<>();
    private final List<String> events = new ArrayList<>();

    private final Deque<Cut> pending = new ArrayDeque<>();
    private final Deque<Snapshot> unconfirmed = new ArrayDeque<>();
    private Coordinator coordinator;

    /** Where a failure leads back to. */
    private Cut recovery;

    /** The storage of earlier jobs, which the user may delete once this job has a checkpoint of its own. */
    private final List<Path> borrowed = new ArrayList<>();

    /** Each canonical savepoint moves the state to the next of the backends. */
    static void run(Path folder, long seed, int rounds, String... backends) throws Exception {
        Random random = new Random(seed * 0x9e3779b97f4a7c15L);
        new History<>(folder.resolve("seed-" + seed), random, Shape.of(seed, random), List.of(backends)).run(rounds);
    }

    private History(Path folder, Random random, Shape<K, N> shape, List<String> backends) throws Exception {
        this.folder = folder;
        this.random = random;
        this.shape = shape;
        this.backends = backends;
        operator = new Operator<>(folder, shape.keys().serializer());
        operator.backend = backends.get(0);
        operator.keyGroups = shape.keyGroups();
        operator.slot.execution.setUseSnapshotCompression(random.nextBoolean());
        for (Kind<?> kind : List.of(
                new Kinds.Value(), new Kinds.Listing(), new MapKind(), new Kinds.Reducing(), new Kinds.Aggregating())) {
            mirrors.add(new StateMirror<>(shape, operator, kind, false));
            mirrors.add(new StateMirror<>(shape, operator, kind, true));
        }
        mirrors.add(new TimerMirror<>(shape, operator, "_timer_state/event_user-timers"));
        mirrors.add(new TimerMirror<>(shape, operator, "_timer_state/processing_user-timers"));
    }

    private void run(int rounds) throws Exception {
        try (operator) {
            recovery = new Cut(null, mirrors.stream().map(Mirror::save).toList());
            startJob();
            for (int round = 0; round < rounds; round++) {
                work();
                event();
            }
            checkAll();
            cancelPending();
            trigger();
            completeOldest();
            coordinator.checkStorage();
            restart();
            checkAll();
        } catch (Exception | AssertionError failure) {
            throw new AssertionError(shape.keyGroups() + " key groups, after " + String.join(", ", events), failure);
        }
        FileUtils.deleteDirectory(folder.toFile());
    }

    /** Uses only some of the states, so that the others go through snapshots and restores untouched. */
    private void work() {
        List<Mirror> used = mirrors.stream().filter(mirror -> random.nextInt(3) > 0).toList();
        for (int left = used.isEmpty() ? 0 : random.nextInt(random.nextInt(8) == 0 ? 4_000 : 400); left > 0; left--) {
            operator.clock.addAndGet(random.nextInt(4) / 3);
            Mirror mirror = Shape.oneOf(random, used);
            within(mirror, () -> mirror.step(random));
        }
    }

    private void event() throws Exception {
        int choice = random.nextInt(100);
        // RocksDB can come to refer to a deleted file when it hears of one checkpoint after it has begun the next.
        boolean overlap = !operator.backend.equals("rocksdb");
        if (choice < 35 && pending.size() < (overlap ? 3 : 1)) {
            trigger();
        } else if (choice < 60) {
            if (pending.isEmpty()) {
                trigger();
            }
            completeOldest();
        } else if (choice < 70 && !pending.isEmpty()) {
            abort(random.nextBoolean() ? pending.removeFirst() : pending.removeLast());
        } else if (choice < 74) {
            checkAll();
        } else if (choice < 86) {
            restart();
        } else if (choice < 89 && coordinator.retained != null) {
            events.add("new job from the checkpoint");
            startJob();
        } else {
            moveBySavepoint(choice < 93 && backends.size() == 1 ? Snapshot.NATIVE : Snapshot.CANONICAL);
        }
        while (!unconfirmed.isEmpty() && (random.nextInt(4) > 0 || !overlap)) {
            Snapshot snapshot = unconfirmed.removeFirst();
            if (random.nextInt(8) > 0 || !overlap) {
                events.add("confirm " + snapshot.id);
                coordinator.confirm(snapshot);
            }
        }
    }

    private void trigger() throws Exception {
        // Flink asks for full checkpoints until the job no longer depends on files that it has not claimed.
        boolean full = !borrowed.isEmpty() || random.nextInt(12) == 0;
        Cut cut = cut(full ? CheckpointType.FULL_CHECKPOINT : CheckpointType.CHECKPOINT);
        pending.add(cut);
        if (random.nextBoolean()) {
            cut.snapshot.upload();
        }
    }

    private Cut cut(SnapshotType type) throws Exception {
        events.add(type.getName() + " " + (coordinator.lastId + 1));
        return new Cut(coordinator.trigger(type), mirrors.stream().map(Mirror::save).toList());
    }

    private void completeOldest() throws Exception {
        recovery = pending.removeFirst();
        events.add("complete " + recovery.snapshot.id);
        coordinator.complete(recovery.snapshot);
        unconfirmed.add(recovery.snapshot);
        for (Path storage : borrowed) {
            FileUtils.deleteDirectory(storage.toFile());
        }
        borrowed.clear();
    }

    private void abort(Cut cut) throws Exception {
        if (random.nextBoolean()) {
            events.add("abandon " + cut.snapshot.id);
            coordinator.abandon(cut.snapshot);
        } else {
            events.add("cancel " + cut.snapshot.id);
            cancel(cut.snapshot);
        }
        if (random.nextInt(4) > 0) {
            coordinator.announceAbort(cut.snapshot);
        }
    }

    private void moveBySavepoint(SnapshotType type) throws Exception {
        recovery = cut(type);
        work();
        coordinator.complete(recovery.snapshot);
        operator.backend = backends.get((backends.indexOf(operator.backend) + 1) % backends.size());
        startJob();
    }

    private void startJob() throws Exception {
        cancelPending();
        if (coordinator != null) {
            borrowed.add(coordinator.folder);
        }
        coordinator = new Coordinator(folder.resolve("job-" + events.size()), operator);
        coordinator.inlineBytes = random.nextBoolean() ? 0 : 20 << 10;
        coordinator.lastId = recovery.snapshot == null ? 0 : recovery.snapshot.id;
        restart();
    }

    private void restart() throws Exception {
        cancelPending();
        unconfirmed.clear();
        int before = operator.subtasks.size();
        int parallelism =
                before > 0 && random.nextBoolean() ? before : 1 + random.nextInt(Math.min(3, shape.keyGroups()));
        events.add("start " + parallelism + " on " + operator.backend.replaceAll(".*\\.|StateBackendFactory", ""));
        operator.start(parallelism, recovery.snapshot == null ? List.of() : recovery.snapshot.read());
        recovery.models.forEach(Runnable::run);
        if (random.nextInt(3) == 0 || backends.size() > 1 && random.nextBoolean()) {
            checkAll();
        }
    }

    private void cancelPending() throws Exception {
        while (!pending.isEmpty()) {
            cancel(pending.removeFirst().snapshot);
        }
    }

    private void cancel(Snapshot snapshot) throws Exception {
        // Flink's backends lose track of a snapshot's files if it is cancelled just as it finishes.
        if (!operator.backend.equals(Plan.SLACKWATER)) {
            snapshot.awaitUpload();
        }
        snapshot.cancel();
    }

    private void checkAll() {
        mirrors.forEach(mirror -> within(mirror, mirror::check));
    }

    private static void within(Mirror mirror, Check.Action action) {
        try {
            action.run();
        } catch (Exception | AssertionError failure) {
            throw new AssertionError("in " + mirror, failure);
        }
    }
}
