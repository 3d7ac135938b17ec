package io.slackwater.flink.keyed;

import java.util.List;
import java.util.Random;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;

/**
 * A kind of state, and what it should do. The model of every kind is a list of items, each of which expires by itself.
 */
interface Kind<S extends State> {
    /** The key is for maps. */
    record Item(String key, Object value, long writtenAt) {}

    StateDescriptor<S, ?> describe(String name);

    /** Does one random thing to the state, and the same to its live items. */
    void change(S state, List<Item> items, long now, Random random) throws Exception;

    /** Reads the state, which must hold these items. */
    void check(S state, List<Item> items) throws Exception;

    /** Whether the kind can merge namespaces. The items of a merged state are its own and then those of each source. */
    default boolean merges() {
        return false;
    }
}
