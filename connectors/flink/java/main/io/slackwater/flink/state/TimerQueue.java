package io.slackwater.flink.state;

import io.slackwater.flink.SlackwaterException;
import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.stream.StreamSupport;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyGroupRangeOffsets;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.runtime.state.Keyed;
import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;
import org.apache.flink.streaming.api.operators.TimerSerializer;
import org.apache.flink.util.CloseableIterator;

/**
 * Timers, stored as {@code group | time | key | namespace}. Adding and removing never read: their results only have to
 * say whether the head may have changed. Polls are served from a {@link TimerBatch}, which is a copy, so the store has
 * every timer and lacks only the count of those that were polled.
 */
final class TimerQueue<T extends Keyed<?>> implements KeyGroupedInternalPriorityQueue<T> {
    private final Catalog<?> catalog;
    private final Store store;
    private final CurrentKey<?> key;
    private final int id;
    private final TypeSerializer<T> serializer;
    /** Null unless the elements are timers that can borrow the current key's bytes and be remembered. */
    private final TypeSerializer<Object> namespaces;

    private final TimerBatch batch = new TimerBatch();
    private final LastTimer added;
    private final LastTimer removed;
    private final DataOutputSerializer storedKey = new DataOutputSerializer(64);
    private final DataInputDeserializer in = new DataInputDeserializer();
    /** The batch's first timer, once it has been deserialized. */
    private T head;

    private boolean isKnownEmpty;
    /** How many of the store's first timers have been polled. */
    private int polled;

    @SuppressWarnings("unchecked")
    TimerQueue(Catalog<?> catalog, int id, TypeSerializer<T> serializer) {
        this.catalog = catalog;
        this.store = catalog.store;
        this.key = catalog.key;
        this.id = id;
        this.serializer = serializer;
        this.namespaces = (TypeSerializer<?>) serializer instanceof TimerSerializer<?, ?> timers
                        && timers.getKeySerializer().equals(key.serializer())
                        && timers.getNamespaceSerializer().isImmutableType()
                ? (TypeSerializer<Object>) timers.getNamespaceSerializer()
                : null;
        this.added = new LastTimer(key);
        this.removed = new LastTimer(key);
    }

    @Override
    public T peek() {
        store.checkUsable();
        if (head == null && !isKnownEmpty) {
            try {
                readHead();
            } catch (IOException failure) {
                throw new SlackwaterException("Cannot read a timer", failure);
            }
        }
        return head;
    }

    @Override
    public T poll() {
        T first = peek();
        if (first != null) {
            head = null;
            batch.removeHead();
            polled++;
            note(first, ofCurrentKey(first), removed, added);
        }
        return first;
    }

    @Override
    public boolean add(T element) {
        store.checkUsable();
        TimerHeapInternalTimer<?, ?> timer = ofCurrentKey(element);
        if (timer != null && added.is(timer)) {
            return false;
        }
        try {
            serialize(element, timer);
            if (batch.noteAdded(storedKey.getSharedBuffer(), storedKey.length())) {
                isKnownEmpty = false;
                if (batch.isSpent()) {
                    // It may come before those that were polled.
                    head = null;
                    settle();
                }
                write(Op.PUT);
            }
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot add a timer", failure);
        }
        note(element, timer, added, removed);
        return batch.isSpent();
    }

    @Override
    public boolean remove(T element) {
        store.checkUsable();
        TimerHeapInternalTimer<?, ?> timer = ofCurrentKey(element);
        if (isKnownEmpty || (timer != null && removed.is(timer))) {
            return false;
        }
        int passed = batch.passed();
        try {
            serialize(element, timer);
            if (batch.noteRemoved(storedKey.getSharedBuffer(), storedKey.length())) {
                write(Op.DELETE);
            }
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot remove a timer", failure);
        }
        note(element, timer, removed, added);
        if (batch.passed() != passed) {
            head = null;
        }
        return batch.passed() != passed || batch.isSpent();
    }

    @Override
    public void addAll(Collection<? extends T> elements) {
        if (elements != null) {
            elements.forEach(this::add);
        }
    }

    @Override
    public boolean isEmpty() {
        return peek() == null;
    }

    /** Counts by reading, since a running count would make every write read. Only Flink's tests ask. */
    @Override
    public int size() {
        int size = 0;
        for (Cursor timers = scan(new byte[0]); timers.hasNext(); timers.next()) {
            size++;
        }
        return size;
    }

    /** Reads a whole group at a time, so a timer that the caller sets for the key in hand is not met again. */
    @Override
    public CloseableIterator<T> iterator() {
        return CloseableIterator.adapterForIterator(StreamSupport.stream(catalog.groups.spliterator(), false)
                .flatMap(group -> getSubsetForKeyGroup(group).stream())
                .iterator());
    }

    @Override
    public Set<T> getSubsetForKeyGroup(int group) {
        Set<T> subset = new LinkedHashSet<>();
        try {
            for (Cursor timers = scan(Store.groupPrefix(owned(group))); timers.hasNext(); ) {
                subset.add(serializer.deserialize(timers.next().keyFrom(Store.GROUP_BYTES)));
            }
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot read a timer", failure);
        }
        return subset;
    }

    /** Takes the polled timers out of the store. */
    void settle() throws IOException {
        if (polled > 0) {
            DataOutputSerializer out = store.begin(Op.CONSUME, id);
            store.endKey();
            out.writeInt(polled);
            polled = 0;
            store.queue();
        }
    }

    private void readHead() throws IOException {
        if (batch.isSpent()) {
            settle();
            DataOutputSerializer out = store.begin(Op.PEEK, id);
            store.endKey();
            // What an added timer made useless is not fetched in that amount again.
            out.writeInt(Math.min(2 * batch.passed() + 1, TimerBatch.MOST_TIMERS));
            batch.fill(store.askForPage());
            isKnownEmpty = batch.isSpent();
        }
        if (!isKnownEmpty) {
            batch.readHead(in);
            head = serializer.deserialize(in);
        }
    }

    private TimerHeapInternalTimer<?, ?> ofCurrentKey(T element) {
        return namespaces != null && element instanceof TimerHeapInternalTimer<?, ?> timer && key.is(timer.getKey())
                ? timer
                : null;
    }

    private static void note(Object element, TimerHeapInternalTimer<?, ?> timer, LastTimer done, LastTimer undone) {
        undone.forgetIfLike(element);
        if (timer != null) {
            done.set(timer);
        }
    }

    private void serialize(T element, TimerHeapInternalTimer<?, ?> ofCurrentKey) throws IOException {
        storedKey.clear();
        if (ofCurrentKey == null) {
            storedKey.writeShort(owned(KeyGroupRangeAssignment.assignToKeyGroup(element.getKey(), catalog.groupCount)));
            serializer.serialize(element, storedKey);
        } else {
            key.writeGroup(storedKey);
            storedKey.writeLong(ofCurrentKey.getTimestamp() ^ Long.MIN_VALUE);
            key.writeKey(storedKey);
            namespaces.serialize(ofCurrentKey.getNamespace(), storedKey);
        }
    }

    private void write(Op op) throws IOException {
        store.begin(op, id).write(storedKey.getSharedBuffer(), 0, storedKey.length());
        store.endKey();
        store.queue();
    }

    private Cursor scan(byte[] prefix) {
        try {
            settle();
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot read the timers", failure);
        }
        return store.scan(id, prefix, false);
    }

    private int owned(int group) {
        if (!catalog.groups.contains(group)) {
            throw KeyGroupRangeOffsets.newIllegalKeyGroupException(group, catalog.groups);
        }
        return group;
    }
}
