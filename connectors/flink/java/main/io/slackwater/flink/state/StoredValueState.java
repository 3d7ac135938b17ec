package io.slackwater.flink.state;

import java.io.IOException;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.runtime.state.internal.InternalValueState;

final class StoredValueState<K, N, V> extends AbstractStoredState<K, N, V, V> implements InternalValueState<K, N, V> {
    private final V defaultValue;

    StoredValueState(Catalog<K> catalog, StoredState stored, V defaultValue) {
        super(catalog, stored);
        this.defaultValue = defaultValue;
    }

    @Override
    public V value() throws IOException {
        DataInputDeserializer bytes = readBytes(namespace);
        if (bytes != null) {
            return items.read(bytes);
        }
        return defaultValue == null ? null : getValueSerializer().copy(defaultValue);
    }

    @Override
    public void update(V value) throws IOException {
        writeItem(namespace, value);
    }
}
