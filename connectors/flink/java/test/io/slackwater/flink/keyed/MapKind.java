package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** Map state, with null keys and values, and with maps that are larger than a batch of an iterator. */
final class MapKind implements Kind<MapState<String, String>> {
    private static final Comparator<String> ORDER = Comparator.nullsFirst(Comparator.naturalOrder());

    @Override
    public StateDescriptor<MapState<String, String>, ?> describe(String name) {
        return new MapStateDescriptor<>(name, Types.STRING, Types.STRING);
    }

    @Override
    public void change(MapState<String, String> state, List<Item> items, long now, Random random) throws Exception {
        String key = key(random, 14);
        switch (random.nextInt(12)) {
            case 0, 1 -> {
                state.remove(key);
                remove(items, key);
            }
            case 2, 3 -> {
                Check.equal(toMap(items).get(key), state.get(key), "the value of " + key);
                Check.equal(toMap(items).containsKey(key), state.contains(key), "whether the map has " + key);
            }
            case 4 -> {
                Map<String, String> entries = new HashMap<>();
                for (int left = random.nextInt(random.nextInt(10) == 0 ? 700 : 5); left > 0; left--) {
                    entries.put(key(random, 1_000), value(random));
                }
                state.putAll(entries);
                items.removeIf(item -> entries.containsKey(item.key()));
                entries.forEach((name, value) -> items.add(new Item(name, value, now)));
            }
            case 5 -> edit(state, items, now, random);
            default -> {
                String value = value(random);
                state.put(key, value);
                remove(items, key);
                items.add(new Item(key, value, now));
            }
        }
    }

    @Override
    public void check(MapState<String, String> state, List<Item> items) throws Exception {
        List<String> entries = new ArrayList<>();
        state.entries().forEach(entry -> entries.add(entry.getKey() + " = " + entry.getValue()));
        Check.equal(sorted(items.stream().map(item -> item.key() + " = " + item.value()).toList()), sorted(entries),
                "the entries");
        Check.equal(sorted(toMap(items).keySet()), sorted(state.keys()), "the map's keys");
        Check.equal(sorted(toMap(items).values()), sorted(state.values()), "the map's values");
        Check.equal(items.isEmpty(), state.isEmpty(), "whether the map is empty");
    }

    /** Removes and sets entries through an iterator, which may stop early. */
    private static void edit(MapState<String, String> state, List<Item> items, long now, Random random)
            throws Exception {
        Map<String, String> unseen = toMap(items);
        int removedOfFour = random.nextInt(5);
        int limit = random.nextBoolean() ? Integer.MAX_VALUE : random.nextInt(4);
        for (Iterator<Map.Entry<String, String>> entries = state.iterator(); entries.hasNext(); limit--) {
            if (limit == 0) {
                return;
            }
            Map.Entry<String, String> entry = entries.next();
            String key = entry.getKey();
            Check.that(unseen.containsKey(key), "the iterator should give " + key);
            Check.equal(unseen.remove(key), entry.getValue(), "the value of " + key);
            if (random.nextInt(4) < removedOfFour) {
                entries.remove();
                remove(items, key);
            } else if (random.nextInt(4) == 0 && !entry.getClass().getName().startsWith("java.util.AbstractMap")) {
                // Flink's TTL wrapper hands out copies, on which this has no effect.
                String value = value(random);
                entry.setValue(value);
                remove(items, key);
                items.add(new Item(key, value, now));
            }
        }
        Check.equal(Map.of(), unseen, "entries that the iterator left out");
    }

    private static String key(Random random, int count) {
        return random.nextInt(30) == 0 ? null : Domain.STRINGS.pick(random, count);
    }

    private static String value(Random random) {
        return random.nextInt(8) == 0 ? null : Domain.text(random);
    }

    private static void remove(List<Item> items, String key) {
        items.removeIf(item -> Objects.equals(item.key(), key));
    }

    private static Map<String, String> toMap(List<Item> items) {
        Map<String, String> map = new HashMap<>();
        items.forEach(item -> map.put(item.key(), (String) item.value()));
        return map;
    }

    private static List<String> sorted(Iterable<String> texts) {
        List<String> list = new ArrayList<>();
        texts.forEach(list::add);
        list.sort(ORDER);
        return list;
    }
}
