package io.slackwater.flink.state;

import java.io.IOException;
import java.util.Collection;
import org.apache.flink.runtime.state.internal.InternalMergingState;

/** A state that folds what is added into one accumulator. */
abstract class AbstractFoldingState<K, N, I, A, O> extends AbstractStoredState<K, N, A, A>
        implements InternalMergingState<K, N, I, A, O> {
    AbstractFoldingState(Catalog<K> catalog, StoredState stored) {
        super(catalog, stored);
    }

    abstract A merge(A first, A second) throws Exception;

    @Override
    public final A getInternal() throws IOException {
        return readItem(namespace);
    }

    @Override
    public final void updateInternal(A accumulator) throws IOException {
        writeItem(namespace, accumulator);
    }

    /** The target comes last, as on RocksDB. */
    @Override
    public final void mergeNamespaces(N target, Collection<N> sources) throws Exception {
        if (sources == null) {
            return;
        }
        A merged = null;
        for (N source : sources) {
            A next = source == null ? null : readItem(source);
            if (next != null) {
                delete(source);
                merged = merged == null ? next : merge(merged, next);
            }
        }
        if (merged != null) {
            A own = readItem(target);
            writeItem(target, own == null ? merged : merge(merged, own));
        }
    }
}
