package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Layout;
import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.util.List;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.ttl.TtlValue;
import org.apache.flink.util.StateMigrationException;

/** Rewrites a state's values for a new serializer, or because its TTL was switched on or off. */
final class Migration {
    private final Layout layout;
    private final ValueFormat<Object> from;
    private final ValueFormat<Object> to;
    private final long now;

    private Migration(StoredState old, StoredState next, long now) {
        this.layout = old.layout();
        this.from = old.valueFormat();
        this.to = next.valueFormat();
        this.now = now;
    }

    static void run(Catalog<?> catalog, StoredState old, StoredState next) throws StateMigrationException {
        Migration migration = new Migration(old, next, catalog.expiry.now());
        Store store = catalog.store;
        try {
            for (Cursor entries = store.scan(old.id(), new byte[0], true); entries.hasNext(); ) {
                Cursor.Entry entry = entries.next();
                DataOutputSerializer out = store.begin(Op.PUT, old.id());
                out.write(entry.bytes(), entry.keyStart(), entry.keyLength());
                store.endKey();
                store.queue(migration.convert(entry.value(), out));
            }
        } catch (IOException | RuntimeException | Error failure) {
            // The state is now partly in each form.
            store.fail(failure);
            throw new StateMigrationException("Cannot migrate the state '" + old.meta().getName() + "'", failure);
        }
    }

    private long convert(DataInputDeserializer in, DataOutputSerializer out) throws IOException {
        if (layout == Layout.LISTS) {
            List<Object> elements = from.readElements(in);
            elements.replaceAll(this::restamped);
            return to.writeElements(out, elements);
        }
        if (layout == Layout.MAPS) {
            Object value = from.readNullable(in);
            // Under a TTL a bare null is an entry that was cleaned up, and has no stamp to take off.
            return to.writeNullable(out, value == null && from.isStamped() ? null : restamped(value));
        }
        return to.write(out, restamped(from.read(in)));
    }

    private Object restamped(Object item) {
        if (from.isStamped() == to.isStamped()) {
            return item;
        }
        return to.isStamped() ? new TtlValue<>(item, now) : ((TtlValue<?>) item).getUserValue();
    }
}
