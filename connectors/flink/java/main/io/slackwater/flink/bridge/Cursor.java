package io.slackwater.flink.bridge;

import io.slackwater.flink.SlackwaterException;
import java.io.IOException;
import java.util.Arrays;
import java.util.Iterator;
import java.util.NoSuchElementException;
import org.apache.flink.core.memory.DataInputDeserializer;

/** Steps through entries in key order, fetching ever larger pages. It holds nothing native. */
public final class Cursor implements Iterator<Cursor.Entry> {
    private static final int FIRST_LIMIT = 32;
    private static final int MOST_LIMIT = 2048;

    interface Source {
        Page fetch(byte[] from, int limit) throws IOException;
    }

    /** A key and its value, side by side in bytes that never change. */
    public record Entry(byte[] bytes, int keyStart, int keyEnd, int end) {
        public int keyLength() {
            return keyEnd - keyStart;
        }

        public DataInputDeserializer keyFrom(int offset) {
            return new DataInputDeserializer(bytes, keyStart + offset, keyLength() - offset);
        }

        public DataInputDeserializer value() {
            return new DataInputDeserializer(bytes, keyEnd, end - keyEnd);
        }
    }

    private final Source source;
    private int limit = FIRST_LIMIT;
    private Page page;
    private int next;
    private Entry last;

    Cursor(Source source) {
        this.source = source;
    }

    @Override
    public boolean hasNext() {
        if (page == null || (!page.has(next) && page.hasMore())) {
            fetch();
        }
        return page.has(next);
    }

    @Override
    public Entry next() {
        if (!hasNext()) {
            throw new NoSuchElementException();
        }
        last = new Entry(page.bytes(), page.keyStart(next), page.keyEnd(next), page.end(next));
        next = last.end;
        return last;
    }

    private void fetch() {
        byte[] from = new byte[0];
        if (last != null) {
            // One zero more makes the least key that is above the last.
            from = Arrays.copyOfRange(last.bytes, last.keyStart, last.keyEnd + 1);
            from[from.length - 1] = 0;
        }
        try {
            page = source.fetch(from, limit);
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot scan a state", failure);
        }
        next = Page.FIRST;
        limit = Math.min(4 * limit, MOST_LIMIT);
    }
}
