package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;

/**
 * The stored keys of one keyed state. The <i>owner</i> is the key and the namespace as in a canonical savepoint,
 * where each is followed by its length if neither has a fixed one.
 *
 * <pre>
 * map     group | LEB128 length of the owner | owner | map key
 * others  group | owner
 * </pre>
 */
final class KeyFormat<K, N> {
    private final TypeSerializer<K> keySerializer;
    private final TypeSerializer<N> namespaceSerializer;
    private final boolean hasLengths;
    private final boolean isMap;
    private final DataOutputSerializer owner = new DataOutputSerializer(64);

    KeyFormat(TypeSerializer<K> keySerializer, TypeSerializer<N> namespaceSerializer, boolean isMap) {
        this.keySerializer = keySerializer;
        this.namespaceSerializer = namespaceSerializer;
        this.hasLengths = CompositeKeySerializationUtils.isAmbiguousKeyPossible(keySerializer, namespaceSerializer);
        this.isMap = isMap;
    }

    /** Writes all of a stored key but the map key. */
    void write(DataOutputSerializer out, CurrentKey<K> key, N namespace) throws IOException {
        key.writeGroup(out);
        if (isMap) {
            owner.clear();
            writeOwner(owner, key, namespace);
            writeOwnerLength(out, owner.length());
            out.write(owner.getSharedBuffer(), 0, owner.length());
        } else {
            writeOwner(out, key, namespace);
        }
    }

    Tuple2<K, N> readOwner(DataInputDeserializer in) throws IOException {
        K key = readKey(in);
        return Tuple2.of(key, CompositeKeySerializationUtils.readNamespace(namespaceSerializer, in, hasLengths));
    }

    K readKey(DataInputDeserializer in) throws IOException {
        return CompositeKeySerializationUtils.readKey(keySerializer, in, hasLengths);
    }

    /** What ends an owner in this namespace. */
    byte[] namespaceBytes(N namespace) throws IOException {
        owner.clear();
        CompositeKeySerializationUtils.writeNameSpace(namespace, namespaceSerializer, owner, hasLengths);
        return owner.getCopyOfBuffer();
    }

    /** Where the owner starts in the entry's bytes. */
    static int ownerStart(Cursor.Entry entry, boolean isMap) {
        int at = entry.keyStart() + Store.GROUP_BYTES;
        if (!isMap) {
            return at;
        }
        while (entry.bytes()[at] < 0) {
            at++;
        }
        return at + 1;
    }

    static int ownerEnd(Cursor.Entry entry, boolean isMap) {
        if (!isMap) {
            return entry.keyEnd();
        }
        int start = ownerStart(entry, true);
        int length = 0;
        for (int at = start - 1; at >= entry.keyStart() + Store.GROUP_BYTES; at--) {
            length = length << 7 | entry.bytes()[at] & 0x7f;
        }
        return start + length;
    }

    static void writeOwnerLength(DataOutputSerializer out, int length) throws IOException {
        int rest = length;
        for (; rest >= 0x80; rest >>>= 7) {
            out.write(rest | 0x80);
        }
        out.write(rest);
    }

    private void writeOwner(DataOutputSerializer out, CurrentKey<K> key, N namespace) throws IOException {
        key.writeKey(out);
        if (hasLengths) {
            CompositeKeySerializationUtils.writeVariableIntBytes(key.length(), out);
        }
        CompositeKeySerializationUtils.writeNameSpace(namespace, namespaceSerializer, out, hasLengths);
    }
}
