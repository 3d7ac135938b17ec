package io.slackwater.flink.bridge;

/** All states as they were at one instant, for any thread. */
public final class View implements AutoCloseable {
    private final long handle;

    View(long handle) {
        this.handle = handle;
    }

    public Cursor scan(int state, byte[] prefix) {
        return new Cursor((from, limit) -> new Page(Native.page(handle, state, prefix, from)));
    }

    @Override
    public void close() {
        Native.release(handle);
    }
}
