package io.slackwater.flink.state;

import java.io.IOException;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.runtime.state.internal.InternalReducingState;

final class StoredReducingState<K, N, V> extends AbstractFoldingState<K, N, V, V, V>
        implements InternalReducingState<K, N, V> {
    private final ReduceFunction<V> function;

    StoredReducingState(Catalog<K> catalog, StoredState stored, ReduceFunction<V> function) {
        super(catalog, stored);
        this.function = function;
    }

    @Override
    public V get() throws IOException {
        return getInternal();
    }

    @Override
    public void add(V value) throws Exception {
        V old = getInternal();
        updateInternal(old == null ? value : function.reduce(old, value));
    }

    @Override
    V merge(V first, V second) throws Exception {
        return function.reduce(first, second);
    }
}
