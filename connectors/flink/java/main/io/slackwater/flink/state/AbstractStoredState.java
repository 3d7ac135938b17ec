package io.slackwater.flink.state;

import io.slackwater.flink.SlackwaterException;
import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.internal.InternalKvState;

/** What all five kinds of keyed state have. Flink sees values of type V, which are made of items of type T. */
abstract class AbstractStoredState<K, N, V, T> implements InternalKvState<K, N, V> {
    final Store store;
    final Expiry expiry;
    final int id;
    final ValueFormat<T> items;
    N namespace;

    private final StoredState stored;
    private final CurrentKey<K> key;
    private final KeyFormat<K, N> keys;

    AbstractStoredState(Catalog<K> catalog, StoredState stored) {
        this.store = catalog.store;
        this.expiry = catalog.expiry;
        this.id = stored.id();
        this.items = stored.valueFormat();
        this.stored = stored;
        this.key = catalog.key;
        this.keys = stored.keyFormat(key);
    }

    @Override
    public final TypeSerializer<K> getKeySerializer() {
        return key.serializer();
    }

    @Override
    public final TypeSerializer<N> getNamespaceSerializer() {
        return stored.<N, V>keyedMeta().getNamespaceSerializer();
    }

    @Override
    public final TypeSerializer<V> getValueSerializer() {
        return stored.<N, V>keyedMeta().getStateSerializer();
    }

    @Override
    public final void setCurrentNamespace(N newNamespace) {
        namespace = newNamespace;
    }

    @Override
    public void clear() {
        try {
            delete(namespace);
        } catch (IOException failure) {
            throw failed("clear", failure);
        }
    }

    @Override
    public final byte[] getSerializedValue(
            byte[] owner, TypeSerializer<K> safeKeys, TypeSerializer<N> safeNamespaces, TypeSerializer<V> safeValues) {
        throw new UnsupportedOperationException("Slackwater does not serve queryable state");
    }

    /** Flink takes the refusal to mean that the backend frees expired state by itself. */
    @Override
    public final StateIncrementalVisitor<K, N, V> getStateIncrementalVisitor(int recommendedCount) {
        throw new UnsupportedOperationException("Slackwater frees expired state by itself");
    }

    final void writeKey(DataOutputSerializer out, N in) throws IOException {
        keys.write(out, key, in);
    }

    /** Starts a request about the current key, and gives where to write its value. */
    final DataOutputSerializer begin(Op op, N in) throws IOException {
        DataOutputSerializer out = store.begin(op, id);
        writeKey(out, in);
        store.endKey();
        return out;
    }

    final DataInputDeserializer readBytes(N in) throws IOException {
        begin(Op.GET, in);
        return store.ask();
    }

    final T readItem(N in) throws IOException {
        DataInputDeserializer bytes = readBytes(in);
        return bytes == null ? null : items.read(bytes);
    }

    /** Null deletes. */
    final void writeItem(N in, T item) throws IOException {
        if (item == null) {
            delete(in);
        } else {
            expiry.queue(items.write(begin(Op.PUT, in), item));
        }
    }

    final void delete(N in) throws IOException {
        begin(Op.DELETE, in);
        store.queue();
    }

    final SlackwaterException failed(String action, IOException cause) {
        return new SlackwaterException("Cannot " + action + " the state '" + stored.meta().getName() + "'", cause);
    }
}
