package io.slackwater.flink.snapshot;

import io.slackwater.flink.bridge.Store;
import io.slackwater.flink.state.Catalog;
import java.io.Closeable;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RunnableFuture;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.checkpoint.SnapshotType.SharingFilesStrategy;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointedStateScope;
import org.apache.flink.runtime.state.DoneFuture;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.LocalRecoveryConfig;
import org.apache.flink.runtime.state.LocalSnapshotDirectoryProvider;
import org.apache.flink.runtime.state.SnapshotResult;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;

/** Takes checkpoints and native savepoints. The task thread only seals what is in memory. */
public final class Checkpoints {
    private final UUID backendId = UUID.randomUUID();
    private final Catalog<?> catalog;
    private final SharedTables shared;
    private final boolean isIncremental;
    private final int transferThreads;
    /** Null without task-local recovery. */
    private final LocalSnapshotDirectoryProvider localPlaces;

    public Checkpoints(
            Catalog<?> catalog,
            Map<String, StreamStateHandle> restored,
            boolean isIncremental,
            int transferThreads,
            LocalRecoveryConfig local) {
        this.catalog = catalog;
        this.shared = new SharedTables(restored);
        this.isIncremental = isIncremental;
        this.transferThreads = transferThreads;
        this.localPlaces = local.getLocalStateDirectoryProvider()
                .filter(places -> local.isLocalBackupEnabled())
                .orElse(null);
    }

    /** Running the result does the upload. Closing {@code owner} cancels it. */
    public RunnableFuture<SnapshotResult<KeyedStateHandle>> start(
            long id, SnapshotType type, CheckpointStreamFactory storage, CloseableRegistry owner) throws IOException {
        List<StateMetaInfoSnapshot> states =
                catalog.settle().stream().map(state -> state.meta().snapshot()).toList();
        if (states.isEmpty()) {
            return DoneFuture.of(SnapshotResult.empty());
        }
        KeyedBackendSerializationProxy<?> serializers =
                new KeyedBackendSerializationProxy<>(catalog.keySerializer(), states, false);
        SharingFilesStrategy sharing = type.getSharingFilesStrategy();
        boolean shares = isIncremental && sharing != SharingFilesStrategy.NO_SHARING;
        Store store = catalog.store();
        Upload upload = new Upload(
                store.checkpoint(),
                storage,
                shares ? CheckpointedStateScope.SHARED : CheckpointedStateScope.EXCLUSIVE,
                shares ? shared.start(id, sharing == SharingFilesStrategy.FORWARD_BACKWARD) : Map.of());
        Task task = new Task(id, upload, owner, () -> finish(id, type, serializers, upload));
        owner.registerCloseable(task);
        return task;
    }

    public void completed(long id) {
        shared.completed(id);
    }

    public void aborted(long id) {
        shared.aborted(id);
    }

    private SnapshotResult<KeyedStateHandle> finish(
            long id, SnapshotType type, KeyedBackendSerializationProxy<?> serializers, Upload upload)
            throws IOException {
        Upload.Result files = upload.run(serializers, transferThreads);
        shared.uploaded(id, files.tables());
        KeyedStateHandle remote = new IncrementalRemoteKeyedStateHandle(
                backendId, catalog.groups(), id, files.shared(), files.exclusive(), files.metadata(), files.bytes());
        KeyedStateHandle local = localPlaces == null || type.isSavepoint()
                ? null
                : LocalCopy.keep(localPlaces, backendId, id, catalog.groups(), serializers, files);
        if (local == null) {
            return SnapshotResult.of(remote);
        }
        upload.adopt(local);
        return SnapshotResult.withLocalState(remote, local);
    }

    /** Unlike Flink's own task, it also removes an upload that finished just as it was cancelled. */
    private final class Task extends FutureTask<SnapshotResult<KeyedStateHandle>> implements Closeable {
        private final long id;
        private final Upload upload;
        private final CloseableRegistry owner;

        Task(long id, Upload upload, CloseableRegistry owner, Callable<SnapshotResult<KeyedStateHandle>> work) {
            super(work);
            this.id = id;
            this.upload = upload;
            this.owner = owner;
        }

        @Override
        public void close() {
            cancel(true);
        }

        @Override
        protected void set(SnapshotResult<KeyedStateHandle> result) {
            super.set(result);
            if (isCancelled()) {
                upload.discard();
            }
        }

        @Override
        protected void setException(Throwable failure) {
            upload.discard();
            shared.aborted(id);
            super.setException(failure);
        }

        @Override
        protected void done() {
            owner.unregisterCloseable(this);
            upload.stop();
            if (isCancelled()) {
                shared.aborted(id);
            }
        }
    }
}
