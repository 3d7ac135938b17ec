package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Layout;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.runtime.state.Keyed;
import org.apache.flink.runtime.state.RegisteredKeyValueStateBackendMetaInfo;
import org.apache.flink.runtime.state.RegisteredPriorityQueueStateBackendMetaInfo;
import org.apache.flink.runtime.state.RegisteredStateMetaInfoBase;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.runtime.state.ttl.TtlTimeProvider;
import org.apache.flink.util.StateMigrationException;

/** All states and timer queues of one backend, whether the job has declared them or they were only restored. */
public final class Catalog<K> {
    final Store store;
    final CurrentKey<K> key;
    final Expiry expiry;
    final int groupCount;
    final KeyGroupRange groups;

    private final Map<String, StoredState> states = new LinkedHashMap<>();
    private final List<TimerQueue<?>> queues = new ArrayList<>();

    public Catalog(Store store, TypeSerializer<K> keys, int groupCount, KeyGroupRange groups, TtlTimeProvider time) {
        this.store = store;
        this.key = new CurrentKey<>(keys);
        this.expiry = new Expiry(store, time);
        this.groupCount = groupCount;
        this.groups = groups;
    }

    public Store store() {
        return store;
    }

    public KeyGroupRange groups() {
        return groups;
    }

    public TypeSerializer<K> keySerializer() {
        return key.serializer();
    }

    public CurrentKey<K> currentKey() {
        return key;
    }

    /** Takes up a state of a snapshot. Each old subtask may name it. */
    public StoredState restore(StateMetaInfoSnapshot snapshot) throws IOException, StateMigrationException {
        StoredState known = states.get(snapshot.getName());
        if (known != null) {
            Compatibility.checkAgreement(known.restored(), snapshot);
            return known;
        }
        return add(Compatibility.metaOf(snapshot), snapshot);
    }

    /** Creates a state or takes over a restored one, which is migrated if its serializer asks for that. */
    public <N, V> State declare(TypeSerializer<N> namespaces, StateDescriptor<?, V> descriptor)
            throws IOException, StateMigrationException {
        StoredState old = undeclared(descriptor.getName());
        StoredState stored;
        if (old == null) {
            stored = add(
                    new RegisteredKeyValueStateBackendMetaInfo<>(
                            descriptor.getType(), descriptor.getName(), namespaces, descriptor.getSerializer()),
                    null);
        } else {
            Compatibility.Verdict verdict = Compatibility.ofState(old, namespaces, descriptor);
            stored = new StoredState(old.id(), old.layout(), verdict.meta(), null);
            if (verdict.needsMigration()) {
                Migration.run(this, old, stored);
            }
            states.put(descriptor.getName(), stored);
        }
        expiry.watch(stored.id(), descriptor.getTtlConfig());
        if (descriptor instanceof ReducingStateDescriptor<?> reducing) {
            return new StoredReducingState<>(this, stored, reducing.getReduceFunction());
        }
        if (descriptor instanceof AggregatingStateDescriptor<?, ?, ?> aggregating) {
            return new StoredAggregatingState<>(this, stored, aggregating.getAggregateFunction());
        }
        return switch (stored.layout()) {
            case LISTS -> new StoredListState<>(this, stored);
            case MAPS -> new StoredMapState<>(this, stored);
            default -> new StoredValueState<>(this, stored, descriptor.getDefaultValue());
        };
    }

    public <T extends Keyed<?>> KeyGroupedInternalPriorityQueue<T> declareQueue(String name, TypeSerializer<T> elements)
            throws StateMigrationException {
        StoredState old = undeclared(name);
        RegisteredPriorityQueueStateBackendMetaInfo<T> meta = old == null
                ? new RegisteredPriorityQueueStateBackendMetaInfo<>(name, elements)
                : Compatibility.ofQueue(old, elements);
        StoredState stored = old == null ? add(meta, null) : new StoredState(old.id(), Layout.QUEUE, meta, null);
        states.put(name, stored);
        TimerQueue<T> queue = new TimerQueue<>(this, stored.id(), meta.getElementSerializer());
        queues.add(queue);
        return queue;
    }

    /** Tells the store what is known only on this side, and lists the states. It must precede a snapshot. */
    public List<StoredState> settle() throws IOException {
        store.checkUsable();
        for (TimerQueue<?> queue : queues) {
            queue.settle();
        }
        expiry.beforeSnapshot();
        return all();
    }

    List<StoredState> all() {
        return List.copyOf(states.values());
    }

    /** Null if there is none, or it is a queue. */
    StoredState keyedState(String name) {
        StoredState state = states.get(name);
        return state == null || state.layout() == Layout.QUEUE ? null : state;
    }

    private StoredState undeclared(String name) {
        store.checkUsable();
        StoredState state = states.get(name);
        if (state != null && state.restored() == null) {
            throw new IllegalStateException("The state '" + name + "' is declared already");
        }
        return state;
    }

    private StoredState add(RegisteredStateMetaInfoBase meta, StateMetaInfoSnapshot restored) {
        Layout layout = StoredState.layoutOf(meta);
        StoredState state = new StoredState(store.declare(meta.getName(), layout), layout, meta, restored);
        states.put(meta.getName(), state);
        return state;
    }
}
