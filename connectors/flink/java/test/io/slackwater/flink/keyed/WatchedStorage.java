package io.slackwater.flink.keyed;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.runtime.state.CheckpointStateOutputStream;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointedStateScope;
import org.apache.flink.runtime.state.StreamStateHandle;

/** Counts what goes to the checkpoint storage, and lets a test fail or hold a step of an upload. */
final class WatchedStorage {
    /** Runs before each step: the opening of a file, the first write to it, and its completion. */
    interface Hook {
        void before(int step) throws IOException;
    }

    final AtomicLong bytes = new AtomicLong();
    final AtomicInteger steps = new AtomicInteger();
    volatile Hook hook = step -> {};

    WatchedStorage(Coordinator coordinator) {
        coordinator.storage = Factory::new;
    }

    void reset(Hook next) {
        bytes.set(0);
        steps.set(0);
        hook = next;
    }

    private void step() throws IOException {
        hook.before(steps.getAndIncrement());
    }

    private final class Factory implements CheckpointStreamFactory {
        private final CheckpointStreamFactory files;

        Factory(CheckpointStreamFactory files) {
            this.files = files;
        }

        @Override
        public CheckpointStateOutputStream createCheckpointStateOutputStream(CheckpointedStateScope scope)
                throws IOException {
            step();
            return new Output(files.createCheckpointStateOutputStream(scope));
        }

        @Override
        public boolean canFastDuplicate(StreamStateHandle handle, CheckpointedStateScope scope) throws IOException {
            return files.canFastDuplicate(handle, scope);
        }

        @Override
        public List<StreamStateHandle> duplicate(List<StreamStateHandle> handles, CheckpointedStateScope scope)
                throws IOException {
            return files.duplicate(handles, scope);
        }
    }

    private final class Output extends CheckpointStateOutputStream {
        private final CheckpointStateOutputStream file;
        private boolean written;

        Output(CheckpointStateOutputStream file) {
            this.file = file;
        }

        @Override
        public void write(int value) throws IOException {
            write(new byte[] {(byte) value}, 0, 1);
        }

        @Override
        public void write(byte[] values, int from, int length) throws IOException {
            if (!written) {
                written = true;
                step();
            }
            bytes.addAndGet(length);
            file.write(values, from, length);
        }

        @Override
        public StreamStateHandle closeAndGetHandle() throws IOException {
            // Like Flink's streams, it deletes a file that it cannot complete.
            try (file) {
                step();
                return file.closeAndGetHandle();
            }
        }

        @Override
        public void close() throws IOException {
            file.close();
        }

        @Override
        public long getPos() throws IOException {
            return file.getPos();
        }

        @Override
        public void flush() throws IOException {
            file.flush();
        }

        @Override
        public void sync() throws IOException {
            file.sync();
        }
    }
}
