package io.slackwater.flink.snapshot;

import io.slackwater.flink.bridge.Cut;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.filemerging.FileMergingSnapshotManager;
import org.apache.flink.runtime.state.CheckpointStateOutputStream;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointedStateScope;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.PlaceholderStreamStateHandle;
import org.apache.flink.runtime.state.StateObject;
import org.apache.flink.runtime.state.StateUtil;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.function.ThrowingConsumer;

/** Copies one local checkpoint to Flink's checkpoint storage. */
final class Upload {
    /**
     * @param files the local files
     * @param tables where each shared table really is, while {@code shared} has placeholders for those reused
     * @param bytes how much was written
     */
    record Result(
            List<Path> files,
            StreamStateHandle metadata,
            List<HandleAndLocalPath> shared,
            List<HandleAndLocalPath> exclusive,
            Map<String, StreamStateHandle> tables,
            long bytes) {}

    private final Cut cut;
    private final CheckpointStreamFactory storage;
    private final CheckpointedStateScope tableScope;
    private final Map<String, StreamStateHandle> reusable;
    private final CloseableRegistry streams = new CloseableRegistry();
    private final Queue<StateObject> written = new ConcurrentLinkedQueue<>();

    Upload(
            Cut cut,
            CheckpointStreamFactory storage,
            CheckpointedStateScope tableScope,
            Map<String, StreamStateHandle> reusable) {
        this.cut = cut;
        this.storage = storage;
        this.tableScope = tableScope;
        this.reusable = reusable;
    }

    Result run(KeyedBackendSerializationProxy<?> serializers, int threads) throws IOException {
        List<HandleAndLocalPath> shared = new ArrayList<>();
        List<HandleAndLocalPath> exclusive = new ArrayList<>();
        Map<String, StreamStateHandle> tables = new ConcurrentHashMap<>();
        List<Path> fresh = new ArrayList<>();
        List<Path> files = cut.awaitFiles();
        for (Path file : files) {
            StreamStateHandle earlier = reusable.get(nameOf(file));
            StreamStateHandle placeholder = earlier == null ? null : placeholderFor(earlier);
            if (placeholder != null && storage.couldReuseStateHandle(placeholder)) {
                shared.add(HandleAndLocalPath.of(placeholder, nameOf(file)));
                tables.put(nameOf(file), earlier);
            } else {
                fresh.add(file);
            }
        }
        List<StreamStateHandle> reused =
                shared.stream().map(HandleAndLocalPath::getHandle).toList();

        Map<Path, StreamStateHandle> copies = new ConcurrentHashMap<>();
        Transfers.run(fresh, threads, file -> copies.put(file, copy(file)));
        for (Path file : fresh) {
            boolean isShared = scopeOf(file) == CheckpointedStateScope.SHARED;
            (isShared ? shared : exclusive).add(HandleAndLocalPath.of(copies.get(file), nameOf(file)));
            if (isShared) {
                tables.put(nameOf(file), copies.get(file));
            }
        }
        StreamStateHandle metadata = write(CheckpointedStateScope.EXCLUSIVE, out -> Metadata.write(serializers, out));
        storage.reusePreviousStateHandle(reused);
        long bytes = written.stream().mapToLong(StateObject::getStateSize).sum();
        return new Result(files, metadata, shared, exclusive, tables, bytes);
    }

    /** Lets go of the local files, and makes a run in progress fail. Any thread may call it. */
    void stop() {
        IOUtils.closeQuietly(streams);
        cut.close();
    }

    /** Has {@link #discard} delete this too. */
    void adopt(StateObject copy) {
        written.add(copy);
    }

    /** Deletes what a run has written. */
    void discard() {
        // Some file systems refuse an interrupted thread, and cancelling interrupts.
        boolean wasInterrupted = Thread.interrupted();
        written.forEach(StateUtil::discardStateObjectQuietly);
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private StreamStateHandle copy(Path file) throws IOException {
        try (InputStream in = Files.newInputStream(file)) {
            return write(scopeOf(file), out -> Transfers.copy(in, out));
        }
    }

    private StreamStateHandle write(CheckpointedStateScope scope, ThrowingConsumer<OutputStream, IOException> content)
            throws IOException {
        CheckpointStateOutputStream out = storage.createCheckpointStateOutputStream(scope);
        streams.registerCloseable(out);
        try {
            content.accept(out);
            if (!streams.unregisterCloseable(out)) {
                throw new IOException("The checkpoint was cancelled");
            }
            StreamStateHandle handle = out.closeAndGetHandle();
            written.add(handle);
            return handle;
        } catch (IOException | RuntimeException | Error failure) {
            // This deletes the file.
            IOUtils.closeQuietly(out);
            throw failure;
        }
    }

    private CheckpointedStateScope scopeOf(Path file) {
        return Cut.isTable(nameOf(file)) ? tableScope : CheckpointedStateScope.EXCLUSIVE;
    }

    /** Discarding a checkpoint that holds this leaves the file alone. */
    private static StreamStateHandle placeholderFor(StreamStateHandle handle) {
        return new PlaceholderStreamStateHandle(
                handle.getStreamStateHandleID(),
                handle.getStateSize(),
                FileMergingSnapshotManager.isFileMergingHandle(handle));
    }

    private static String nameOf(Path file) {
        return file.getFileName().toString();
    }
}
