package io.slackwater.flink.bridge;

import java.io.IOException;
import java.nio.file.Path;

/** The memory budget and background threads that the stores of one slot share. */
public final class Pool implements AutoCloseable {
    public static final long LEAST_MEMORY_BYTES = 2 << 20;

    final long handle;

    /** The native library is unpacked into {@code tempDir} for a moment, if it is not loaded yet. */
    public Pool(long memoryBytes, int threads, Path tempDir) throws IOException {
        NativeLibrary.load(tempDir);
        handle = Native.createPool(memoryBytes, threads);
    }

    @Override
    public void close() {
        Native.release(handle);
    }
}
