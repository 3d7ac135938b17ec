package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Op;
import java.io.IOException;
import java.util.Collection;
import java.util.List;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.runtime.state.internal.InternalListState;
import org.apache.flink.util.Preconditions;

final class StoredListState<K, N, T> extends AbstractStoredState<K, N, List<T>, T>
        implements InternalListState<K, N, T> {
    /** A list may grow past what one write can carry. */
    private static final int MOST_MOVED_BYTES = 1 << 20;

    StoredListState(Catalog<K> catalog, StoredState stored) {
        super(catalog, stored);
    }

    @Override
    public Iterable<T> get() throws IOException {
        return getInternal();
    }

    @Override
    public List<T> getInternal() throws IOException {
        DataInputDeserializer bytes = readBytes(namespace);
        return bytes == null ? null : items.readElements(bytes);
    }

    @Override
    public void add(T element) throws IOException {
        append(namespace, element);
    }

    @Override
    public void addAll(List<T> elements) throws IOException {
        if (!Preconditions.checkNotNull(elements, "The list to add is null").isEmpty()) {
            expiry.queue(items.writeElements(begin(Op.APPEND, namespace), elements));
        }
    }

    @Override
    public void update(List<T> elements) throws IOException {
        if (Preconditions.checkNotNull(elements, "The new list is null").isEmpty()) {
            delete(namespace);
        } else {
            expiry.queue(items.writeElements(begin(Op.PUT, namespace), elements));
        }
    }

    @Override
    public void updateInternal(List<T> elements) throws IOException {
        update(elements);
    }

    @Override
    public void mergeNamespaces(N target, Collection<N> sources) throws IOException {
        if (sources == null) {
            return;
        }
        for (N source : sources) {
            DataInputDeserializer bytes = source == null ? null : readBytes(source);
            if (bytes != null) {
                move(bytes, source, target);
            }
        }
    }

    private void move(DataInputDeserializer bytes, N source, N target) throws IOException {
        if (items.isStamped()) {
            List<T> elements = items.readElements(bytes);
            delete(source);
            for (T element : elements) {
                append(target, element);
            }
            return;
        }
        byte[] moved = new byte[bytes.available()];
        bytes.readFully(moved);
        delete(source);
        for (int start = 0; start < moved.length; start += MOST_MOVED_BYTES) {
            begin(Op.APPEND, target).write(moved, start, Math.min(MOST_MOVED_BYTES, moved.length - start));
            store.queue();
        }
    }

    private void append(N in, T element) throws IOException {
        expiry.queue(items.writeElement(begin(Op.APPEND, in), element));
    }
}
