package io.slackwater.flink.bridge;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** Entries in order, as {@code src/page.rs} writes them. An entry is named by where it starts. */
public record Page(byte[] bytes) {
    /** Where the first entry starts, if there is one. */
    public static final int FIRST = 0;

    public static final Page EMPTY = new Page(new byte[1]);

    private static final VarHandle INT = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);

    public boolean has(int entry) {
        return entry < bytes.length - 1;
    }

    /** Whether entries after the last were left out. */
    public boolean hasMore() {
        return bytes[bytes.length - 1] != 0;
    }

    public int keyStart(int entry) {
        return entry + 8;
    }

    /** Also where the value starts. */
    public int keyEnd(int entry) {
        return keyStart(entry) + (int) INT.get(bytes, entry);
    }

    /** Also where the next entry starts. */
    public int end(int entry) {
        return keyEnd(entry) + (int) INT.get(bytes, entry + 4);
    }
}
