package io.slackwater.flink.state;

import io.slackwater.flink.SlackwaterException;
import io.slackwater.flink.bridge.Cursor;
import io.slackwater.flink.bridge.Layout;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.Predicate;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.util.function.SupplierWithException;

/** Lists the keys that have state. The streams read as they go, and the state may be written meanwhile. */
public final class KeyListing<K> {
    private static final byte[] ALL_GROUPS = {};

    /** A key, and its bytes by which to compare it. */
    private record Found<K>(K key, ByteBuffer bytes) {}

    private final Catalog<K> catalog;

    public KeyListing(Catalog<K> catalog) {
        this.catalog = catalog;
    }

    public <N> Stream<K> keys(String name, N namespace) {
        StoredState state = catalog.keyedState(name);
        return state == null ? Stream.empty() : find(state, ALL_GROUPS, namespace).map(Found::key);
    }

    /** Each key once. Maps are in another order than the rest, so this holds one group's keys at a time. */
    public <N> Stream<K> keys(List<String> names, N namespace) {
        List<StoredState> states =
                names.stream().map(catalog::keyedState).filter(Objects::nonNull).toList();
        return StreamSupport.stream(catalog.groups.spliterator(), false).flatMap(group -> {
            Map<ByteBuffer, K> keys = new LinkedHashMap<>();
            for (StoredState state : states) {
                find(state, Store.groupPrefix(group), namespace).forEach(found -> keys.put(found.bytes, found.key));
            }
            return keys.values().stream();
        });
    }

    public <N> Stream<Tuple2<K, N>> keysAndNamespaces(String name) {
        StoredState state = catalog.keyedState(name);
        if (state == null) {
            return Stream.empty();
        }
        KeyFormat<K, N> format = state.keyFormat(catalog.key);
        return owners(state, ALL_GROUPS).map(owner -> unchecked(() -> format.readOwner(reader(owner))));
    }

    /** How many pairs of key and namespace have state, counted for each state. */
    public long count() {
        return catalog.all().stream()
                .filter(state -> state.layout() != Layout.QUEUE)
                .mapToLong(state -> owners(state, ALL_GROUPS).count())
                .sum();
    }

    private <N> Stream<Found<K>> find(StoredState state, byte[] prefix, N namespace) {
        KeyFormat<K, N> format = state.keyFormat(catalog.key);
        byte[] wanted = unchecked(() -> format.namespaceBytes(namespace));
        return owners(state, prefix)
                .map(owner -> {
                    DataInputDeserializer in = reader(owner);
                    K key = unchecked(() -> format.readKey(in));
                    int keyEnd = in.getPosition();
                    return Arrays.equals(owner.array(), keyEnd, owner.limit(), wanted, 0, wanted.length)
                            ? new Found<>(key, owner.duplicate().limit(keyEnd))
                            : null;
                })
                .filter(Objects::nonNull);
    }

    private Stream<ByteBuffer> owners(StoredState state, byte[] prefix) {
        boolean isMap = state.layout() == Layout.MAPS;
        Cursor cursor = catalog.store.scan(state.id(), prefix, false);
        return StreamSupport.stream(Spliterators.spliteratorUnknownSize(cursor, Spliterator.ORDERED), false)
                .map(entry -> {
                    int start = KeyFormat.ownerStart(entry, isMap);
                    return ByteBuffer.wrap(entry.bytes(), start, KeyFormat.ownerEnd(entry, isMap) - start);
                })
                .filter(new Predicate<>() {
                    private ByteBuffer last;

                    @Override
                    public boolean test(ByteBuffer owner) {
                        boolean isNew = !owner.equals(last);
                        last = owner;
                        return isNew;
                    }
                });
    }

    private static DataInputDeserializer reader(ByteBuffer owner) {
        return new DataInputDeserializer(owner.array(), owner.position(), owner.remaining());
    }

    private static <T> T unchecked(SupplierWithException<T, IOException> work) {
        try {
            return work.get();
        } catch (IOException failure) {
            throw new SlackwaterException("Cannot list the keys of a state", failure);
        }
    }
}
