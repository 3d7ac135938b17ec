package io.slackwater.flink.keyed;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.FSDataInputStreamWrapper;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;

/** An uploaded file whose download gives some bytes and then hangs until its stream is closed. */
final class StalledFile extends FileStateHandle {
    /** Gains a permit whenever a download starts to hang. It is static since handles are copied on their way. */
    static final Semaphore STALLS = new Semaphore(0);

    private static final long serialVersionUID = 1;

    private StalledFile(FileStateHandle file) {
        super(file.getFilePath(), file.getStateSize());
    }

    /** The same checkpoint, with all its tables stalling. */
    static KeyedStateHandle in(KeyedStateHandle handle) {
        IncrementalRemoteKeyedStateHandle whole = (IncrementalRemoteKeyedStateHandle) handle;
        List<HandleAndLocalPath> tables = new ArrayList<>();
        for (HandleAndLocalPath table : whole.getSharedState()) {
            tables.add(HandleAndLocalPath.of(
                    new StalledFile((FileStateHandle) table.getHandle()), table.getLocalPath()));
        }
        return new IncrementalRemoteKeyedStateHandle(whole.getBackendIdentifier(), whole.getKeyGroupRange(),
                whole.getCheckpointId(), tables, whole.getPrivateState(), whole.getMetaDataStateHandle());
    }

    @Override
    public FSDataInputStream openInputStream() throws IOException {
        CompletableFuture<Void> closed = new CompletableFuture<>();
        return new FSDataInputStreamWrapper(super.openInputStream()) {
            @Override
            public int read(byte[] buffer) throws IOException {
                if (getPos() == 0) {
                    return super.read(buffer, 0, 100);
                }
                STALLS.release();
                closed.join();
                throw new IOException("the stream is closed");
            }

            @Override
            public void close() throws IOException {
                closed.complete(null);
                super.close();
            }
        };
    }
}
