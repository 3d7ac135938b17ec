package io.slackwater.flink.keyed;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.RunnableFuture;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.checkpoint.SavepointType;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.checkpoint.metadata.CheckpointMetadata;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.AbstractKeyedStateBackend;
import org.apache.flink.runtime.state.CheckpointStorageLocationReference;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.SnapshotResult;
import org.apache.flink.runtime.state.StateUtil;
import org.apache.flink.streaming.api.operators.StreamOperatorStateHandler;
import org.apache.flink.util.InstantiationUtil;

/** A checkpoint or savepoint of all subtasks. Making one runs the synchronous part. */
final class Snapshot {
    static final SnapshotType CANONICAL = SavepointType.savepoint(SavepointFormatType.CANONICAL);
    static final SnapshotType NATIVE = SavepointType.savepoint(SavepointFormatType.NATIVE);

    final long id;
    final SnapshotType type;
    final Path folder;

    /** The JobManager's copies, once it has been told of them. */
    final List<KeyedStateHandle> handles = new ArrayList<>();

    private final int keyGroups;
    private final List<RunnableFuture<SnapshotResult<KeyedStateHandle>>> parts = new ArrayList<>();
    private final List<Thread> uploads = new ArrayList<>();

    Snapshot(Operator<?> operator, long id, SnapshotType type, Path folder, CheckpointStreamFactory storage)
            throws Exception {
        this.id = id;
        this.type = type;
        this.folder = folder;
        keyGroups = operator.keyGroups;
        CheckpointOptions options = new CheckpointOptions(type, CheckpointStorageLocationReference.getDefault());
        for (AbstractKeyedStateBackend<?> subtask : operator.subtasks) {
            parts.add(type.equals(CANONICAL)
                    ? StreamOperatorStateHandler.prepareCanonicalSavepoint(subtask, operator.streams)
                            .snapshot(id, 0, storage, options)
                    : subtask.snapshot(id, 0, storage, options));
        }
    }

    /** Starts the asynchronous parts, unless they have been. */
    void upload() {
        while (uploads.size() < parts.size()) {
            Thread thread = new Thread(parts.get(uploads.size()), "upload");
            uploads.add(thread);
            thread.start();
        }
    }

    void awaitUpload() throws InterruptedException {
        upload();
        for (Thread thread : uploads) {
            thread.join();
        }
    }

    void acknowledge() throws InterruptedException, ExecutionException, IOException, ClassNotFoundException {
        awaitUpload();
        for (RunnableFuture<SnapshotResult<KeyedStateHandle>> part : parts) {
            KeyedStateHandle handle = part.get().getJobManagerOwnedSnapshot();
            if (handle != null) {
                handles.add(InstantiationUtil.clone(handle));
            }
        }
    }

    /** What a task does with a snapshot that it has not acknowledged. */
    void signalCancel() throws Exception {
        for (RunnableFuture<SnapshotResult<KeyedStateHandle>> part : parts) {
            StateUtil.discardStateFuture(part);
        }
    }

    void cancel() throws Exception {
        signalCancel();
        for (Thread thread : uploads) {
            thread.join();
        }
    }

    boolean isDone() {
        return parts.stream().allMatch(RunnableFuture::isDone);
    }

    Path metadata() {
        return folder.resolve("_metadata");
    }

    void writeMetadata() throws IOException {
        OperatorState state = new OperatorState(null, null, new OperatorID(), parts.size(), keyGroups);
        for (int index = 0; index < handles.size(); index++) {
            state.putState(index, OperatorSubtaskState.builder().setManagedKeyedState(handles.get(index)).build());
        }
        try (OutputStream out = Files.newOutputStream(metadata())) {
            Checkpoints.storeCheckpointMetadata(new CheckpointMetadata(id, List.of(state), List.of()), out);
        }
    }

    /** The handles as a new JobManager finds them. */
    List<KeyedStateHandle> read() throws IOException {
        return read(folder);
    }

    static List<KeyedStateHandle> read(Path folder) throws IOException {
        try (DataInputStream in = new DataInputStream(Files.newInputStream(folder.resolve("_metadata")))) {
            return Checkpoints.loadCheckpointMetadata(in, Snapshot.class.getClassLoader(), folder.toString())
                    .getOperatorStates().stream()
                    .flatMap(operator -> operator.getStates().stream())
                    .flatMap(subtask -> subtask.getManagedKeyedState().stream())
                    .toList();
        }
    }
}
