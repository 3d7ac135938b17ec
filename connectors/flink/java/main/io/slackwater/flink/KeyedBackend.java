package io.slackwater.flink;

import io.slackwater.flink.snapshot.Checkpoints;
import io.slackwater.flink.snapshot.Savepoint;
import io.slackwater.flink.state.Catalog;
import io.slackwater.flink.state.CurrentKey;
import io.slackwater.flink.state.KeyListing;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.RunnableFuture;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.AbstractKeyedStateBackend;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.InternalKeyContextImpl;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.runtime.state.Keyed;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.PriorityComparable;
import org.apache.flink.runtime.state.SavepointResources;
import org.apache.flink.runtime.state.SnapshotExecutionType;
import org.apache.flink.runtime.state.SnapshotResult;
import org.apache.flink.runtime.state.StateBackend.KeyedStateBackendParameters;
import org.apache.flink.runtime.state.StateSnapshotTransformer.StateSnapshotTransformFactory;
import org.apache.flink.runtime.state.heap.HeapPriorityQueueElement;
import org.apache.flink.runtime.state.metrics.LatencyTrackingStateConfig;
import org.apache.flink.runtime.state.metrics.SizeTrackingStateConfig;
import org.apache.flink.util.StateMigrationException;

/** The keyed state and timers of one subtask of one operator. */
final class KeyedBackend<K> extends AbstractKeyedStateBackend<K> {
    private final Workspace workspace;
    private final Catalog<K> catalog;
    private final CurrentKey<K> key;
    private final KeyListing<K> listing;
    private final Checkpoints checkpoints;
    private volatile boolean isDisposed;

    KeyedBackend(
            KeyedStateBackendParameters<K> parameters,
            LatencyTrackingStateConfig latency,
            SizeTrackingStateConfig sizes,
            Workspace workspace,
            Catalog<K> catalog,
            Checkpoints checkpoints) {
        super(
                parameters.getKvStateRegistry(),
                catalog.keySerializer(),
                parameters.getEnv().getUserCodeClassLoader().asClassLoader(),
                parameters.getEnv().getExecutionConfig(),
                parameters.getTtlTimeProvider(),
                latency,
                sizes,
                new CloseableRegistry(),
                new InternalKeyContextImpl<>(parameters.getKeyGroupRange(), parameters.getNumberOfKeyGroups()));
        this.workspace = workspace;
        this.catalog = catalog;
        this.key = catalog.currentKey();
        this.listing = new KeyListing<>(catalog);
        this.checkpoints = checkpoints;
    }

    @Override
    public void setCurrentKey(K newKey) {
        super.setCurrentKey(newKey);
        key.set(newKey, getCurrentKeyGroupIndex());
    }

    @Override
    public void setCurrentKeyAndKeyGroup(K newKey, int group) {
        super.setCurrentKeyAndKeyGroup(newKey, group);
        key.set(newKey, group);
    }

    @Override
    public void setCurrentKeyGroupIndex(int group) {
        super.setCurrentKeyGroupIndex(group);
        key.set(getCurrentKey(), group);
    }

    /** Flink's only transformer leaves expired state out of a snapshot, which the catalog does by itself. */
    @Override
    @SuppressWarnings("unchecked")
    public <N, V, E, S extends State, I extends S> I createOrUpdateInternalState(
            TypeSerializer<N> namespaces, StateDescriptor<S, V> descriptor, StateSnapshotTransformFactory<E> unused)
            throws IOException, StateMigrationException {
        // Disposal makes Flink forget the states, so it asks for them anew.
        checkNotDisposed();
        return (I) catalog.declare(namespaces, descriptor);
    }

    @Override
    public <N, S extends State> S getPartitionedState(
            N namespace, TypeSerializer<N> namespaces, StateDescriptor<S, ?> descriptor) throws Exception {
        try {
            return super.getPartitionedState(namespace, namespaces, descriptor);
        } catch (NullPointerException lost) {
            // Disposal on another thread clears Flink's last state between two of its reads.
            checkNotDisposed();
            throw lost;
        }
    }

    private void checkNotDisposed() {
        if (isDisposed) {
            throw new IllegalStateException("The state backend is closed");
        }
    }

    @Override
    public <T extends HeapPriorityQueueElement & PriorityComparable<? super T> & Keyed<?>>
            KeyGroupedInternalPriorityQueue<T> create(String name, TypeSerializer<T> elements) {
        try {
            return catalog.declareQueue(name, elements);
        } catch (StateMigrationException refusal) {
            throw new SlackwaterException("Cannot restore the timers", refusal);
        }
    }

    @Override
    public <N> Stream<K> getKeys(String state, N namespace) {
        return listing.keys(state, namespace);
    }

    @Override
    public <N> Stream<K> getKeys(List<String> states, N namespace) {
        return listing.keys(states, namespace);
    }

    @Override
    public <N> Stream<Tuple2<K, N>> getKeysAndNamespaces(String state) {
        return listing.keysAndNamespaces(state);
    }

    @Override
    public int numKeyValueStateEntries() {
        return Math.toIntExact(listing.count());
    }

    /** Everything is serialized before a call returns. */
    @Override
    public boolean isSafeToReuseKVState() {
        return true;
    }

    @Override
    public String getBackendTypeIdentifier() {
        return "slackwater";
    }

    @Override
    public RunnableFuture<SnapshotResult<KeyedStateHandle>> snapshot(
            long id, long timestamp, CheckpointStreamFactory storage, CheckpointOptions options) throws IOException {
        return checkpoints.start(id, options.getCheckpointType(), storage, cancelStreamRegistry);
    }

    @Override
    public SavepointResources<K> savepoint() throws IOException {
        return new SavepointResources<>(
                new Savepoint<>(catalog, keyGroupCompressionDecorator), SnapshotExecutionType.ASYNCHRONOUS);
    }

    @Override
    public void notifyCheckpointComplete(long id) {
        checkpoints.completed(id);
    }

    @Override
    public void notifyCheckpointAborted(long id) {
        checkpoints.aborted(id);
    }

    /**
     * Flink's adaptor for async state never disposes of a backend, so closing has to. But a task that fails or is
     * cancelled closes it first, and its functions may still use their state while they close.
     */
    @Override
    public void close() throws IOException {
        try {
            super.close();
        } finally {
            workspace.closeAfterTask();
        }
    }

    @Override
    public void dispose() {
        isDisposed = true;
        try {
            super.dispose();
        } finally {
            workspace.close();
        }
    }
}
