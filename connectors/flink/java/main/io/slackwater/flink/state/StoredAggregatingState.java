package io.slackwater.flink.state;

import java.io.IOException;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.runtime.state.internal.InternalAggregatingState;

final class StoredAggregatingState<K, N, I, A, O> extends AbstractFoldingState<K, N, I, A, O>
        implements InternalAggregatingState<K, N, I, A, O> {
    private final AggregateFunction<I, A, O> function;

    StoredAggregatingState(Catalog<K> catalog, StoredState stored, AggregateFunction<I, A, O> function) {
        super(catalog, stored);
        this.function = function;
    }

    @Override
    public O get() throws IOException {
        A accumulator = getInternal();
        return accumulator == null ? null : function.getResult(accumulator);
    }

    @Override
    public void add(I value) throws IOException {
        A old = getInternal();
        updateInternal(function.add(value, old == null ? function.createAccumulator() : old));
    }

    @Override
    A merge(A first, A second) {
        return function.merge(first, second);
    }
}
