package io.slackwater.flink.keyed;

import java.util.List;
import java.util.Random;

/** The types and numbers that one history keeps to. */
record Shape<K, N>(Domain<K> keys, Domain<N> namespaces, int keyCount, int keyGroups) {
    /** Twelve seeds in a row meet every pair of types. The group prefix grows to two bytes above 128 groups. */
    static Shape<?, ?> of(long seed, Random random) {
        return new Shape<>(
                Domain.KEYS.get((int) (seed % Domain.KEYS.size())),
                Domain.NAMESPACES.get((int) (seed % Domain.NAMESPACES.size())),
                oneOf(random, List.of(3, 30, 30, 1_000)),
                oneOf(random, List.of(1, 5, 128, 128, 129, 256, 1_000)));
    }

    K key(Random random) {
        return keys.pick(random, keyCount);
    }

    N namespace(Random random) {
        return namespaces.pick(random, 5);
    }

    static <T> T oneOf(Random random, List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }
}
