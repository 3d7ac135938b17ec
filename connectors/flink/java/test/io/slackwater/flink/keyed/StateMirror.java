package io.slackwater.flink.keyed;

import io.slackwater.flink.keyed.Kind.Item;
import io.slackwater.flink.testing.Check;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.AbstractKeyedStateBackend;
import org.apache.flink.runtime.state.internal.InternalKvState;
import org.apache.flink.runtime.state.internal.InternalMergingState;

/** One named state. It is registered with a subtask when first used there, so snapshots also meet it unregistered. */
final class StateMirror<K, N, S extends State> implements Mirror {
    private static final long TTL_MILLIS = 1_000;

    private final Shape<K, N> shape;
    private final Operator<K> operator;
    private final Kind<S> kind;
    private final String name;
    private final boolean expires;

    private final Map<Tuple2<K, N>, List<Item>> model = new LinkedHashMap<>();
    private final Map<Integer, S> registered = new HashMap<>();
    private final Map<Integer, N> currentNamespaces = new HashMap<>();

    StateMirror(Shape<K, N> shape, Operator<K> operator, Kind<S> kind, boolean expires) {
        this.shape = shape;
        this.operator = operator;
        this.kind = kind;
        this.expires = expires;
        name = kind.getClass().getSimpleName() + (expires ? " with TTL" : "");
    }

    @Override
    public void step(Random random) throws Exception {
        Tuple2<K, N> cell = Tuple2.of(shape.key(random), shape.namespace(random));
        S state = select(cell);
        List<Item> items = live(cell);
        int choice = random.nextInt(1_000);
        if (choice < 250) {
            kind.check(state, items);
        } else if (choice < 320) {
            state.clear();
            items.clear();
        } else if (choice < 380 && kind.merges() && !expires) {
            merge(state, cell, items, random);
        } else if (choice < 998) {
            kind.change(state, items, operator.clock.get(), random);
        } else {
            visitAll(cell.f1, random);
            return;
        }
        model.put(cell, items);
    }

    @Override
    public void check() throws Exception {
        for (Tuple2<K, N> cell : model.keySet()) {
            try {
                kind.check(select(cell), live(cell));
            } catch (AssertionError difference) {
                throw new AssertionError("at key and namespace " + cell, difference);
            }
        }
        List<Tuple2<K, N>> listed = new ArrayList<>();
        for (AbstractKeyedStateBackend<K> subtask : operator.subtasks) {
            try (Stream<Tuple2<K, N>> cells = subtask.getKeysAndNamespaces(name)) {
                cells.forEach(listed::add);
            }
        }
        checkListed(listed, model.keySet());
    }

    @Override
    public Runnable save() {
        Map<Tuple2<K, N>, List<Item>> saved = new LinkedHashMap<>(model);
        return () -> {
            // What was written later stays as empty cells, to be checked for absence.
            model.replaceAll((cell, items) -> List.of());
            model.putAll(saved);
            registered.clear();
            currentNamespaces.clear();
        };
    }

    @Override
    public String toString() {
        return name;
    }

    private void merge(S state, Tuple2<K, N> target, List<Item> items, Random random) throws Exception {
        Set<N> sources = new LinkedHashSet<>();
        for (int left = random.nextInt(4); left > 0; left--) {
            sources.add(shape.namespace(random));
        }
        sources.remove(target.f1);
        @SuppressWarnings("unchecked")
        InternalMergingState<K, N, ?, ?, ?> merging = (InternalMergingState<K, N, ?, ?, ?>) state;
        merging.mergeNamespaces(target.f1, sources);
        currentNamespaces.clear();
        for (N source : sources) {
            items.addAll(live(Tuple2.of(target.f0, source)));
            model.put(Tuple2.of(target.f0, source), List.of());
        }
    }

    /** Changes the keys of a namespace while the backend lists them. */
    private void visitAll(N namespace, Random random) throws Exception {
        List<Tuple2<K, N>> listed = new ArrayList<>();
        List<Tuple2<K, N>> visited = new ArrayList<>();
        for (AbstractKeyedStateBackend<K> subtask : operator.subtasks) {
            try (Stream<K> keys = subtask.getKeys(name, namespace)) {
                keys.forEach(key -> listed.add(Tuple2.of(key, namespace)));
            }
        }
        checkListed(listed, model.keySet().stream().filter(cell -> cell.f1.equals(namespace)).toList());
        if (expires) {
            return;
        }
        for (AbstractKeyedStateBackend<K> subtask : operator.subtasks) {
            subtask.applyToAllKeys(namespace, shape.namespaces().serializer(), descriptor(), (key, state) -> {
                Tuple2<K, N> cell = Tuple2.of(key, namespace);
                List<Item> items = live(cell);
                kind.check(state, items);
                if (random.nextInt(4) == 0) {
                    kind.change(state, items, operator.clock.get(), random);
                    model.put(cell, items);
                }
                visited.add(cell);
            });
        }
        currentNamespaces.clear();
        Check.equal(new HashSet<>(listed), new HashSet<>(visited), "the keys that were visited");
        Check.equal(listed.size(), visited.size(), "the number of visits");
    }

    private void checkListed(List<Tuple2<K, N>> listed, Collection<Tuple2<K, N>> known) {
        Set<Tuple2<K, N>> rest = new HashSet<>(listed);
        Check.equal(rest.size(), listed.size(), "the number of keys listed, against the distinct ones");
        // Expired state may be listed until it is cleaned up, and hashmap lists a map that an iterator emptied.
        boolean emptyMayShow = expires || kind instanceof MapKind && operator.backend.equals("hashmap");
        for (Tuple2<K, N> cell : known) {
            boolean shown = rest.remove(cell);
            boolean exists = !live(cell).isEmpty();
            if (exists ? !shown : shown && !emptyMayShow) {
                throw new AssertionError(cell + (exists ? " is not listed" : " is listed, and has no state"));
            }
        }
        Check.equal(Set.of(), rest, "listed keys that were never written");
    }

    /** Sets the key and the namespace only if they differ, since a backend must remember both. */
    private S select(Tuple2<K, N> cell) throws Exception {
        int owner = operator.ownerOf(cell.f0);
        AbstractKeyedStateBackend<K> subtask = operator.subtasks.get(owner);
        if (!cell.f0.equals(subtask.getCurrentKey())) {
            subtask.setCurrentKey(cell.f0);
        }
        if (!registered.containsKey(owner)) {
            registered.put(owner, subtask.getOrCreateKeyedState(shape.namespaces().serializer(), descriptor()));
        }
        S state = registered.get(owner);
        if (!cell.f1.equals(currentNamespaces.put(owner, cell.f1))) {
            @SuppressWarnings("unchecked")
            InternalKvState<K, N, ?> internal = (InternalKvState<K, N, ?>) state;
            internal.setCurrentNamespace(cell.f1);
        }
        return state;
    }

    private StateDescriptor<S, ?> descriptor() {
        StateDescriptor<S, ?> descriptor = kind.describe(name);
        if (expires) {
            descriptor.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofMillis(TTL_MILLIS)).build());
        }
        return descriptor;
    }

    private List<Item> live(Tuple2<K, N> cell) {
        List<Item> items = new ArrayList<>(model.getOrDefault(cell, List.of()));
        items.removeIf(item -> expires && item.writtenAt() + TTL_MILLIS <= operator.clock.get());
        return items;
    }
}
