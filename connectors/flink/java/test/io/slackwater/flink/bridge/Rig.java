package io.slackwater.flink.bridge;

import io.slackwater.flink.testing.Check;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.runtime.state.KeyGroupRange;

/** An empty store with the lower half of 128 key groups. Closing it checks that no native object is left. */
public final class Rig implements AutoCloseable {
    public static final int GROUP_COUNT = 128;
    public static final KeyGroupRange GROUPS = KeyGroupRange.of(0, 63);

    public final Store store;
    public final Path dir;

    private final Pool pool;
    private final int handlesBefore;

    public Rig(Path folder) throws IOException {
        pool = new Pool(8 << 20, 2, folder);
        handlesBefore = Native.openHandles() - 1;
        dir = Files.createTempDirectory(folder, "store");
        store = new Store(pool, dir, new Store.Sources(folder.resolve("none"), 0, false), GROUP_COUNT, GROUPS, true);
    }

    @Override
    public void close() {
        store.close();
        pool.close();
        Check.equal(handlesBefore, Native.openHandles(), "native objects");
    }
}
