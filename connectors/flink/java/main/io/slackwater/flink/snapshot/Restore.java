package io.slackwater.flink.snapshot;

import io.slackwater.flink.bridge.Cut;
import io.slackwater.flink.bridge.Store;
import io.slackwater.flink.state.CanonicalFormat;
import io.slackwater.flink.state.Catalog;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.runtime.checkpoint.filemerging.FileMergingSnapshotManager;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalLocalKeyedStateHandle;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupsSavepointStateHandle;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.StateBackend.KeyedStateBackendParameters;
import org.apache.flink.runtime.state.StateSerializerProvider;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.RelativeFileStateHandle;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.runtime.state.restore.FullSnapshotRestoreOperation;
import org.apache.flink.runtime.state.restore.KeyGroup;
import org.apache.flink.runtime.state.restore.KeyGroupEntry;
import org.apache.flink.runtime.state.restore.SavepointRestoreResult;
import org.apache.flink.runtime.state.restore.ThrowingIterator;
import org.apache.flink.util.StateMigrationException;
import org.apache.flink.util.function.ThrowingConsumer;

/**
 * Brings back what the old subtasks left. Checkpoints come as files, from which the store takes its key groups without
 * rewriting them. Canonical savepoints are loaded entry by entry.
 */
public final class Restore<K> {
    private final ClassLoader userCode;
    private final KeyGroupRange groups;
    private final CloseableRegistry cancellation;
    private final List<IncrementalKeyedStateHandle> checkpoints = new ArrayList<>();
    private final List<KeyedStateHandle> savepoints = new ArrayList<>();
    private final List<StateMetaInfoSnapshot> checkpointedStates = new ArrayList<>();
    private TypeSerializer<K> keySerializer;

    /** Reads the metadata, and refuses what cannot be restored before anything large is fetched. */
    public Restore(KeyedStateBackendParameters<K> parameters) throws IOException, StateMigrationException {
        userCode = parameters.getEnv().getUserCodeClassLoader().asClassLoader();
        groups = parameters.getKeyGroupRange();
        cancellation = parameters.getCancelStreamRegistry();
        keySerializer = parameters.getKeySerializer();
        for (KeyedStateHandle handle : parameters.getStateHandles()) {
            KeyedBackendSerializationProxy<K> serializers = new KeyedBackendSerializationProxy<>(userCode);
            if (handle instanceof IncrementalKeyedStateHandle checkpoint) {
                read(checkpoint.getMetaDataStateHandle(), in -> Metadata.read(in, serializers));
                checkpoints.add(checkpoint);
                checkpointedStates.addAll(serializers.getStateMetaInfoSnapshots());
            } else if (handle instanceof KeyGroupsSavepointStateHandle savepoint) {
                read(savepoint, in -> serializers.read(new DataInputViewStreamWrapper(in)));
                savepoints.add(savepoint);
            } else if (handle == null) {
                continue;
            } else {
                throw Metadata.foreign();
            }
            checkKeys(serializers);
        }
    }

    /** The job's, reconfigured if the old keys need that. */
    public TypeSerializer<K> keySerializer() {
        return keySerializer;
    }

    /** Gets the checkpoints' files, into {@code dir} unless they are here already. */
    public Store.Sources fetch(Path dir, int threads) throws IOException {
        if (checkpoints.size() == 1 && checkpoints.get(0) instanceof IncrementalLocalKeyedStateHandle local) {
            // These are the files of the task that failed, perhaps through damage to one. If they are refused now,
            // Flink turns to the uploaded ones.
            return new Store.Sources(local.getDirectoryStateHandle().getDirectory(), 1, true);
        }
        // Subtasks that were split from one still share its tables.
        Map<String, StreamStateHandle> files = new HashMap<>();
        for (IncrementalKeyedStateHandle checkpoint : checkpoints) {
            IncrementalRemoteKeyedStateHandle remote = (IncrementalRemoteKeyedStateHandle) checkpoint;
            for (List<HandleAndLocalPath> list : List.of(remote.getSharedState(), remote.getPrivateState())) {
                list.forEach(file -> files.put(file.getLocalPath(), file.getHandle()));
            }
        }
        Files.createDirectories(dir);
        Transfers.run(List.copyOf(files.keySet()), threads, name -> {
            if (!Cut.isTable(name) && !Cut.isListing(name)) {
                throw new IOException("The checkpoint is damaged: it names the file '" + name + "'");
            }
            try (OutputStream out = Files.newOutputStream(dir.resolve(name))) {
                read(files.get(name), in -> Transfers.copy(in, out));
            }
        });
        return new Store.Sources(dir, checkpoints.size(), false);
    }

    /** Completes a catalog whose store was opened from the fetched files. */
    public void load(Catalog<K> catalog) throws IOException, StateMigrationException {
        for (StateMetaInfoSnapshot state : checkpointedStates) {
            catalog.restore(state);
        }
        StateSerializerProvider<K> keys = StateSerializerProvider.fromNewRegisteredSerializer(keySerializer);
        try (ThrowingIterator<SavepointRestoreResult> parts =
                new FullSnapshotRestoreOperation<>(groups, userCode, savepoints, keys).restore()) {
            while (parts.hasNext()) {
                load(parts.next(), catalog);
            }
        }
        catalog.store().flush();
    }

    /** The tables that the next checkpoint need not upload again, if Flink lets it build on the restored one. */
    public Map<String, StreamStateHandle> reusableTables() {
        boolean isRescaled =
                checkpoints.stream().anyMatch(old -> !old.getKeyGroupRange().equals(groups));
        Map<String, StreamStateHandle> tables = new HashMap<>();
        for (IncrementalKeyedStateHandle checkpoint : checkpoints) {
            for (HandleAndLocalPath table : checkpoint.getSharedStateHandles()) {
                StreamStateHandle handle = table.getHandle();
                // A relative path holds only in its own checkpoint, and a merged file has one owner.
                if (!(handle instanceof RelativeFileStateHandle)
                        && !(isRescaled && FileMergingSnapshotManager.isFileMergingHandle(handle))) {
                    tables.put(table.getLocalPath(), handle);
                }
            }
        }
        return tables;
    }

    private void load(SavepointRestoreResult part, Catalog<K> catalog) throws IOException, StateMigrationException {
        try (ThrowingIterator<KeyGroup> keyGroups = part.getRestoredKeyGroups()) {
            List<CanonicalFormat> formats = new ArrayList<>();
            for (StateMetaInfoSnapshot state : part.getStateMetaInfoSnapshots()) {
                formats.add(new CanonicalFormat(catalog, catalog.restore(state)));
            }
            while (keyGroups.hasNext()) {
                load(keyGroups.next(), formats);
            }
        }
    }

    private void load(KeyGroup group, List<CanonicalFormat> formats) throws IOException, StateMigrationException {
        try (ThrowingIterator<KeyGroupEntry> entries = group.getKeyGroupEntries()) {
            while (entries.hasNext()) {
                if (cancellation.isClosed()) {
                    throw new IOException("The restore was cancelled");
                }
                KeyGroupEntry entry = entries.next();
                formats.get(entry.getKvStateId()).load(group.getKeyGroupId(), entry.getKey(), entry.getValue());
            }
        }
    }

    private void checkKeys(KeyedBackendSerializationProxy<K> old) throws StateMigrationException {
        StateSerializerProvider<K> provider = StateSerializerProvider.fromNewRegisteredSerializer(keySerializer);
        TypeSerializerSchemaCompatibility<K> keys =
                provider.setPreviousSerializerSnapshotForRestoredState(old.getKeySerializerSnapshot());
        if (keys.isIncompatible() || keys.isCompatibleAfterMigration()) {
            throw new StateMigrationException("The new key serializer, " + keySerializer
                    + ", is not compatible with the old one, " + provider.previousSchemaSerializer());
        }
        keySerializer = provider.currentSchemaSerializer();
    }

    private void read(StreamStateHandle handle, ThrowingConsumer<InputStream, IOException> reader) throws IOException {
        InputStream in = handle.openInputStream();
        cancellation.registerCloseable(in);
        try {
            reader.accept(in);
        } finally {
            if (cancellation.unregisterCloseable(in)) {
                in.close();
            }
        }
    }
}
