package io.slackwater.flink.state;

import io.slackwater.flink.SlackwaterException;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.core.memory.DataOutputSerializer;

/** The key that the operator is at, serialized once for all its states and timers. */
public final class CurrentKey<K> {
    private final TypeSerializer<K> serializer;
    private final DataOutputSerializer bytes = new DataOutputSerializer(64);
    private K key;
    private int group;
    private long turn;

    public CurrentKey(TypeSerializer<K> serializer) {
        this.serializer = serializer;
    }

    /** A null key is none. */
    public void set(K newKey, int newGroup) {
        turn++;
        key = null;
        group = newGroup;
        if (newKey == null) {
            return;
        }
        bytes.clear();
        try {
            serializer.serialize(newKey, bytes);
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot serialize the key", failure);
        }
        key = newKey;
    }

    TypeSerializer<K> serializer() {
        return serializer;
    }

    /** Whether this is the very object that was set. */
    boolean is(Object other) {
        return other == key && key != null;
    }

    /** Differs each time that a key is set. */
    long turn() {
        return turn;
    }

    int length() {
        return bytes.length();
    }

    /** Writes the first {@link Store#GROUP_BYTES} of a stored key. */
    void writeGroup(DataOutputSerializer out) throws IOException {
        if (key == null) {
            throw new IllegalStateException("No key is set: keyed state was used outside a keyed context");
        }
        out.writeShort(group);
    }

    void writeKey(DataOutputSerializer out) throws IOException {
        out.write(bytes.getSharedBuffer(), 0, bytes.length());
    }
}
