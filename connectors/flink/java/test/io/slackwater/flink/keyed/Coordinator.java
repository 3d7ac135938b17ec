package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.state.AbstractKeyedStateBackend;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupsStateHandle;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.SharedStateRegistry;
import org.apache.flink.runtime.state.SharedStateRegistryImpl;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.runtime.state.filesystem.FsCheckpointStreamFactory;

/**
 * The JobManager's part in the checkpoints of one job. It retains one, and lets Flink's own registry delete the shared
 * files that no checkpoint uses.
 */
final class Coordinator {
    final Path folder;

    /** Smaller files travel inside their handles. */
    int inlineBytes;

    UnaryOperator<CheckpointStreamFactory> storage = UnaryOperator.identity();
    long lastId;
    Snapshot retained;

    private final Operator<?> operator;
    private final SharedStateRegistry registry = new SharedStateRegistryImpl();

    Coordinator(Path folder, Operator<?> operator) {
        this.folder = folder.resolve("storage");
        this.operator = operator;
    }

    Snapshot checkpoint() throws Exception {
        return take(CheckpointType.CHECKPOINT);
    }

    /** Takes a snapshot from start to end. */
    Snapshot take(SnapshotType type) throws Exception {
        Snapshot snapshot = trigger(type);
        complete(snapshot);
        if (!type.isSavepoint()) {
            confirm(snapshot);
        }
        return snapshot;
    }

    Snapshot trigger(SnapshotType type) throws Exception {
        lastId++;
        Path own = Files.createDirectories(folder.resolve((type.isSavepoint() ? "savepoint-" : "chk-") + lastId));
        Path shared = type.isSavepoint() ? own : Files.createDirectories(folder.resolve("shared"));
        CheckpointStreamFactory files = new FsCheckpointStreamFactory(
                FileSystem.getLocalFileSystem(), flinkPath(own), flinkPath(shared), inlineBytes, 4096);
        return new Snapshot(operator, lastId, type, own, storage.apply(files));
    }

    /** Completes a snapshot, and drops the checkpoint before it. The subtasks are not told. */
    void complete(Snapshot snapshot) throws Exception {
        snapshot.acknowledge();
        if (!snapshot.type.isSavepoint()) {
            registry.registerAll(snapshot.handles, snapshot.id);
            registry.checkpointCompleted(snapshot.id);
            if (retained != null) {
                discard(retained);
            }
            registry.unregisterUnusedState(snapshot.id);
            retained = snapshot;
        }
        snapshot.writeMetadata();
    }

    void confirm(Snapshot snapshot) throws Exception {
        for (AbstractKeyedStateBackend<?> subtask : operator.subtasks) {
            subtask.notifyCheckpointComplete(snapshot.id);
        }
    }

    /** Gives up a checkpoint that these subtasks have finished, as when another operator declines it. */
    void abandon(Snapshot snapshot) throws Exception {
        snapshot.acknowledge();
        registry.registerAll(snapshot.handles, snapshot.id);
        discard(snapshot);
    }

    void announceAbort(Snapshot snapshot) throws Exception {
        for (AbstractKeyedStateBackend<?> subtask : operator.subtasks) {
            subtask.notifyCheckpointAborted(snapshot.id);
        }
    }

    /** Requires that the storage holds the retained checkpoint and nothing else. */
    void checkStorage() throws IOException {
        List<Path> needed = new ArrayList<>();
        if (retained != null) {
            needed.add(retained.metadata());
            needed.addAll(files(retained.read()));
        }
        Check.equal(needed.stream().distinct().sorted().toList(), Leftovers.files(folder), "files in the storage");
    }

    static List<Path> files(List<KeyedStateHandle> handles) {
        return handles.stream()
                .flatMap(Coordinator::streams)
                .filter(FileStateHandle.class::isInstance)
                .map(file -> Path.of(((FileStateHandle) file).getFilePath().getPath()))
                .toList();
    }

    private static Stream<StreamStateHandle> streams(KeyedStateHandle handle) {
        return handle instanceof IncrementalRemoteKeyedStateHandle incremental
                ? incremental.streamSubHandles()
                : Stream.of(((KeyGroupsStateHandle) handle).getDelegateStateHandle());
    }

    private static void discard(Snapshot snapshot) throws Exception {
        for (KeyedStateHandle handle : snapshot.handles) {
            handle.discardState();
        }
        Files.deleteIfExists(snapshot.metadata());
    }

    private static org.apache.flink.core.fs.Path flinkPath(Path path) {
        return new org.apache.flink.core.fs.Path(path.toUri());
    }
}
