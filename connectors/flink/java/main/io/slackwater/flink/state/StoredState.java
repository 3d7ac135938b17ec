package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Layout;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.runtime.state.RegisteredKeyValueStateBackendMetaInfo;
import org.apache.flink.runtime.state.RegisteredStateMetaInfoBase;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;

/**
 * A keyed state or timer queue in the store.
 *
 * @param id what the store calls it
 * @param meta the serializers of what is stored
 * @param restored what its snapshot said of it, until the job declares it; then null
 */
public record StoredState(int id, Layout layout, RegisteredStateMetaInfoBase meta, StateMetaInfoSnapshot restored) {
    static Layout layoutOf(RegisteredStateMetaInfoBase meta) {
        if (!(meta instanceof RegisteredKeyValueStateBackendMetaInfo<?, ?> keyed)) {
            return Layout.QUEUE;
        }
        StateDescriptor.Type type = keyed.getStateType();
        return switch (type) {
            case VALUE, REDUCING, AGGREGATING -> Layout.VALUES;
            case LIST -> Layout.LISTS;
            case MAP -> Layout.MAPS;
            default -> throw new UnsupportedOperationException(
                    "The state '" + meta.getName() + "' is of the unsupported kind " + type);
        };
    }

    /** For all but a queue. */
    @SuppressWarnings("unchecked")
    <N, V> RegisteredKeyValueStateBackendMetaInfo<N, V> keyedMeta() {
        return (RegisteredKeyValueStateBackendMetaInfo<N, V>) meta;
    }

    <T> ValueFormat<T> valueFormat() {
        return new ValueFormat<>(layout, keyedMeta().getStateSerializer());
    }

    <K, N> KeyFormat<K, N> keyFormat(CurrentKey<K> key) {
        TypeSerializer<N> namespaces = this.<N, Object>keyedMeta().getNamespaceSerializer();
        return new KeyFormat<>(key.serializer(), namespaces, layout == Layout.MAPS);
    }
}
