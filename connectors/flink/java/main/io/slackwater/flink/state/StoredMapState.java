package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Op;
import java.io.IOException;
import java.util.Iterator;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.MapSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.internal.InternalMapState;

/** Each entry is stored by itself, and they are read in the order of their keys' bytes. */
final class StoredMapState<K, N, M, V> extends AbstractStoredState<K, N, Map<M, V>, V>
        implements InternalMapState<K, N, M, V> {
    private final TypeSerializer<M> mapKeys;
    private final DataOutputSerializer scratch = new DataOutputSerializer(64);

    StoredMapState(Catalog<K> catalog, StoredState stored) {
        super(catalog, stored);
        mapKeys = ((MapSerializer<M, V>) getValueSerializer()).getKeySerializer();
    }

    @Override
    public V get(M mapKey) throws IOException {
        beginEntry(Op.GET, mapKey);
        DataInputDeserializer bytes = store.ask();
        return bytes == null ? null : items.readNullable(bytes);
    }

    @Override
    public boolean contains(M mapKey) throws IOException {
        beginEntry(Op.GET, mapKey);
        return store.ask() != null;
    }

    @Override
    public void put(M mapKey, V value) throws IOException {
        expiry.queue(items.writeNullable(beginEntry(Op.PUT, mapKey), value));
    }

    @Override
    public void putAll(Map<M, V> entries) throws IOException {
        if (entries != null) {
            for (Map.Entry<M, V> entry : entries.entrySet()) {
                put(entry.getKey(), entry.getValue());
            }
        }
    }

    @Override
    public void remove(M mapKey) throws IOException {
        beginEntry(Op.DELETE, mapKey);
        store.queue();
    }

    @Override
    public void clear() {
        try {
            begin(Op.DELETE_PREFIX, namespace);
        } catch (IOException failure) {
            throw failed("clear", failure);
        }
        store.queue();
    }

    @Override
    public boolean isEmpty() throws IOException {
        begin(Op.SCAN_KEYS, namespace).writeInt(0);
        return !store.askForPage().hasMore();
    }

    @Override
    public Iterable<Map.Entry<M, V>> entries() throws IOException {
        return view(true, entry -> entry);
    }

    @Override
    public Iterable<M> keys() throws IOException {
        return view(false, Map.Entry::getKey);
    }

    @Override
    public Iterable<V> values() throws IOException {
        return view(true, Map.Entry::getValue);
    }

    @Override
    public Iterator<Map.Entry<M, V>> iterator() throws IOException {
        return entries().iterator();
    }

    private DataOutputSerializer beginEntry(Op op, M mapKey) throws IOException {
        DataOutputSerializer out = store.begin(op, id);
        writeKey(out, namespace);
        mapKeys.serialize(mapKey, out);
        store.endKey();
        return out;
    }

    /** It stays with the present key and namespace. */
    private <R> Iterable<R> view(boolean withValues, Function<Map.Entry<M, V>, R> part) throws IOException {
        store.checkUsable();
        scratch.clear();
        writeKey(scratch, namespace);
        byte[] prefix = scratch.getCopyOfBuffer();
        return () -> new Iterator<>() {
            private final Cursor cursor = store.scan(id, prefix, withValues);
            private Entry last;

            @Override
            public boolean hasNext() {
                return cursor.hasNext();
            }

            @Override
            public R next() {
                last = new Entry(cursor.next(), prefix.length);
                return part.apply(last);
            }

            @Override
            public void remove() {
                if (last == null) {
                    throw new IllegalStateException("There is no entry to remove: call next() first");
                }
                last.remove();
                last = null;
            }
        };
    }

    /** Deserializes only the parts that are asked for. */
    private final class Entry implements Map.Entry<M, V> {
        private final Cursor.Entry stored;
        private final int prefixLength;
        private M key;
        private V value;
        private boolean hasValue;
        private boolean isRemoved;

        Entry(Cursor.Entry stored, int prefixLength) {
            this.stored = stored;
            this.prefixLength = prefixLength;
        }

        @Override
        public M getKey() {
            try {
                if (key == null) {
                    key = mapKeys.deserialize(stored.keyFrom(prefixLength));
                }
                return key;
            } catch (IOException failure) {
                throw failed("read a key of", failure);
            }
        }

        @Override
        public V getValue() {
            try {
                if (!hasValue) {
                    value = items.readNullable(stored.value());
                    hasValue = true;
                }
                return value;
            } catch (IOException failure) {
                throw failed("read a value of", failure);
            }
        }

        @Override
        public V setValue(V newValue) {
            if (isRemoved) {
                throw new IllegalStateException("The entry has been removed");
            }
            V old = getValue();
            try {
                expiry.queue(items.writeNullable(store.begin(Op.PUT, id, stored), newValue));
            } catch (IOException failure) {
                throw failed("write", failure);
            }
            value = newValue;
            return old;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Map.Entry<?, ?> entry
                    && Objects.equals(getKey(), entry.getKey())
                    && Objects.equals(getValue(), entry.getValue());
        }

        @Override
        public int hashCode() {
            return Objects.hashCode(getKey()) ^ Objects.hashCode(getValue());
        }

        @Override
        public String toString() {
            return getKey() + "=" + getValue();
        }

        void remove() {
            try {
                store.begin(Op.DELETE, id, stored);
            } catch (IOException failure) {
                throw failed("write", failure);
            }
            store.queue();
            isRemoved = true;
        }
    }
}
