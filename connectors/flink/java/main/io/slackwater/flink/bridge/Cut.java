package io.slackwater.flink.bridge;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** A local checkpoint, for any thread. Its files stay until it is closed. */
public final class Cut implements AutoCloseable {
    private final long handle;
    private final Path dir;

    Cut(long handle, Path dir) {
        this.handle = handle;
        this.dir = dir;
    }

    /** Whether a file is a table, which later checkpoints may share. Its name means the same bytes for good. */
    public static boolean isTable(String fileName) {
        return fileName.matches("[0-9a-f]{32}\\.table");
    }

    /** Whether a file is the one that lists a checkpoint's tables. */
    public static boolean isListing(String fileName) {
        return fileName.matches("[0-9a-f]{32}\\.checkpoint");
    }

    /** Waits until the files are written. */
    public List<Path> awaitFiles() {
        return Arrays.stream(Native.awaitFiles(handle).split(" ")).map(dir::resolve).toList();
    }

    @Override
    public void close() {
        Native.release(handle);
    }
}
