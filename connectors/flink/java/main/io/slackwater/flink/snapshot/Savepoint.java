package io.slackwater.flink.snapshot;

import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Store;
import io.slackwater.flink.bridge.View;
import io.slackwater.flink.state.CanonicalFormat;
import io.slackwater.flink.state.Catalog;
import io.slackwater.flink.state.StoredState;
import java.io.IOException;
import java.util.List;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.runtime.state.FullSnapshotResources;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyValueStateIterator;
import org.apache.flink.runtime.state.StreamCompressionDecorator;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;

/** The state at one instant, for Flink to write as a canonical savepoint from another thread. */
public final class Savepoint<K> implements FullSnapshotResources<K> {
    private final KeyGroupRange groups;
    private final TypeSerializer<K> keySerializer;
    private final StreamCompressionDecorator compression;
    private final List<StateMetaInfoSnapshot> metas;
    private final List<CanonicalFormat> formats;
    private final View view;

    public Savepoint(Catalog<K> catalog, StreamCompressionDecorator compression) throws IOException {
        List<StoredState> states = catalog.settle();
        this.groups = catalog.groups();
        this.keySerializer = catalog.keySerializer().duplicate();
        this.compression = compression;
        this.metas = states.stream().map(state -> state.meta().snapshot()).toList();
        this.formats =
                states.stream().map(state -> new CanonicalFormat(catalog, state)).toList();
        this.view = catalog.store().view();
    }

    @Override
    public List<StateMetaInfoSnapshot> getMetaInfoSnapshots() {
        return metas;
    }

    @Override
    public KeyValueStateIterator createKVStateIterator() {
        Entries entries = new Entries();
        entries.next();
        return entries;
    }

    @Override
    public KeyGroupRange getKeyGroupRange() {
        return groups;
    }

    @Override
    public TypeSerializer<K> getKeySerializer() {
        return keySerializer;
    }

    @Override
    public StreamCompressionDecorator getStreamCompressionDecorator() {
        return compression;
    }

    @Override
    public void release() {
        view.close();
    }

    /** By key group, then by state. */
    private final class Entries implements KeyValueStateIterator {
        private int group = groups.getStartKeyGroup();
        private int state = -1;
        private Cursor cursor;
        private Cursor.Entry entry;
        private boolean isNewGroup;
        private boolean isNewState;

        @Override
        public void next() {
            isNewGroup = cursor == null;
            isNewState = false;
            while (cursor == null || !cursor.hasNext()) {
                isNewState = true;
                if (++state == formats.size()) {
                    state = 0;
                    group++;
                    isNewGroup = true;
                }
                if (group > groups.getEndKeyGroup() || formats.isEmpty()) {
                    entry = null;
                    return;
                }
                cursor = view.scan(formats.get(state).id(), Store.groupPrefix(group));
            }
            entry = cursor.next();
        }

        @Override
        public int keyGroup() {
            return group;
        }

        @Override
        public byte[] key() {
            return formats.get(state).keyOf(entry);
        }

        @Override
        public byte[] value() {
            return formats.get(state).valueOf(entry);
        }

        @Override
        public int kvStateId() {
            return state;
        }

        @Override
        public boolean isNewKeyValueState() {
            return isNewState;
        }

        @Override
        public boolean isNewKeyGroup() {
            return isNewGroup;
        }

        @Override
        public boolean isValid() {
            return entry != null;
        }

        @Override
        public void close() {}
    }
}
