package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Layout;
import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;

/**
 * Converts one state's entries to and from those of a canonical savepoint. There the group takes one byte in a job of
 * up to 128 groups, a map's owner has no length, and a list has no delimiter at its end.
 */
public final class CanonicalFormat {
    /** A list may have grown past what one write can carry. */
    private static final int MOST_APPENDED_BYTES = 1 << 20;

    private final Store store;
    private final int id;
    private final Layout layout;
    private final int groupBytes;
    private final KeyFormat<?, ?> keys;
    private final ValueFormat<Object> values;

    public CanonicalFormat(Catalog<?> catalog, StoredState state) {
        store = catalog.store;
        id = state.id();
        layout = state.layout();
        groupBytes = CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(catalog.groupCount);
        keys = layout == Layout.MAPS ? state.keyFormat(catalog.key) : null;
        values = layout == Layout.QUEUE ? null : state.valueFormat();
    }

    public int id() {
        return id;
    }

    /** Any thread may call it. */
    public byte[] keyOf(Cursor.Entry entry) {
        int start = KeyFormat.ownerStart(entry, layout == Layout.MAPS);
        byte[] key = Arrays.copyOfRange(entry.bytes(), start - groupBytes, entry.keyEnd());
        System.arraycopy(entry.bytes(), entry.keyStart() + Store.GROUP_BYTES - groupBytes, key, 0, groupBytes);
        return key;
    }

    /** Any thread may call it. */
    public byte[] valueOf(Cursor.Entry entry) {
        return Arrays.copyOfRange(entry.bytes(), entry.keyEnd(), entry.end() - (layout == Layout.LISTS ? 1 : 0));
    }

    /** Stores an entry of a savepoint. */
    public void load(int group, byte[] key, byte[] value) throws IOException {
        if (CompositeKeySerializationUtils.extractKeyGroup(groupBytes, key) != group) {
            throw new IOException("A key in the savepoint does not start with its key group " + group
                    + ": the savepoint is damaged, or has another maximum parallelism");
        }
        if (layout == Layout.LISTS) {
            loadList(group, key, value);
            return;
        }
        begin(Op.PUT, group, key).write(value);
        store.queue(
                switch (layout) {
                    case VALUES -> values.stampAt(value, 0);
                    case MAPS -> value[0] == 0 ? values.stampAt(value, 1) : Store.NEVER;
                    default -> Store.NEVER;
                });
    }

    private void loadList(int group, byte[] key, byte[] value) throws IOException {
        byte[] list = Arrays.copyOf(value, value.length + 1);
        list[value.length] = ValueFormat.DELIMITER;
        DataInputDeserializer elements = new DataInputDeserializer(list);
        for (int start = 0, end; start < value.length; start = end) {
            end = Math.min(start + MOST_APPENDED_BYTES, list.length);
            if (values.isStamped()) {
                values.read(elements);
                elements.readByte();
                end = elements.getPosition();
            } else if (end == value.length) {
                end = list.length;
            }
            begin(start == 0 ? Op.PUT : Op.APPEND, group, key).write(list, start, end - start);
            store.queue(values.stampAt(list, start));
        }
    }

    private DataOutputSerializer begin(Op op, int group, byte[] key) throws IOException {
        DataOutputSerializer out = store.begin(op, id);
        out.writeShort(group);
        if (layout == Layout.MAPS) {
            DataInputDeserializer owner = new DataInputDeserializer(key, groupBytes, key.length - groupBytes);
            keys.readOwner(owner);
            KeyFormat.writeOwnerLength(out, owner.getPosition() - groupBytes);
        }
        out.write(key, groupBytes, key.length - groupBytes);
        store.endKey();
        return out;
    }
}
