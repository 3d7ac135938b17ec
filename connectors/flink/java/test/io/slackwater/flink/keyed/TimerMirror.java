package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.flink.runtime.state.KeyGroupedInternalPriorityQueue;
import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;
import org.apache.flink.streaming.api.operators.TimerSerializer;
import org.apache.flink.util.CloseableIterator;

/** One queue of timers. Timers of equal time may come in any order. */
final class TimerMirror<K, N> implements Mirror {
    private static final List<Long> EDGES = List.of(Long.MIN_VALUE, -1L, 0L, 255L, 256L, Long.MAX_VALUE);

    private final Shape<K, N> shape;
    private final Operator<K> operator;
    private final String name;
    private final Comparator<TimerHeapInternalTimer<K, N>> order = Comparator
            .<TimerHeapInternalTimer<K, N>>comparingLong(TimerHeapInternalTimer::getTimestamp)
            .thenComparing(timer -> timer.getKey().toString())
            .thenComparing(timer -> timer.getNamespace().toString());

    private final Map<Integer, TreeSet<TimerHeapInternalTimer<K, N>>> models = new HashMap<>();
    private final Map<Integer, KeyGroupedInternalPriorityQueue<TimerHeapInternalTimer<K, N>>> queues = new HashMap<>();

    /** Moves on like a watermark, from below zero. */
    private long now = -300;

    TimerMirror(Shape<K, N> shape, Operator<K> operator, String name) {
        this.shape = shape;
        this.operator = operator;
        this.name = name;
    }

    @Override
    public void step(Random random) {
        TimerHeapInternalTimer<K, N> timer = timer(random);
        int owner = operator.ownerOf(timer.getKey());
        // The next timer in the model, to register again or delete one that exists.
        TimerHeapInternalTimer<K, N> near = model(owner).ceiling(timer);
        int choice = random.nextInt(1_000);
        now += random.nextInt(3);
        if (choice < 450) {
            add(timer);
        } else if (choice < 550) {
            add(near == null ? timer : near);
        } else if (choice < 750) {
            remove(near == null || choice < 590 ? timer : near);
        } else if (choice < 850) {
            checkHead(owner, queue(owner).peek());
            Check.equal(model(owner).isEmpty(), queue(owner).isEmpty(), "whether the queue is empty");
        } else if (choice < 985) {
            fire(owner, random.nextInt(choice < 980 ? 4 : 3_000), random);
        } else if (choice < 990) {
            for (int left = random.nextInt(2_500); left > 0; left--) {
                add(timer(random));
            }
        } else if (canList()) {
            int group = operator.groupOf(timer.getKey());
            Set<TimerHeapInternalTimer<K, N>> expected = model(owner).stream()
                    .filter(other -> operator.groupOf(other.getKey()) == group)
                    .collect(Collectors.toSet());
            Check.equal(expected, new HashSet<>(queue(owner).getSubsetForKeyGroup(group)), "a key group's timers");
        }
    }

    @Override
    public void check() throws Exception {
        if (!canList()) {
            return;
        }
        for (int owner = 0; owner < operator.subtasks.size(); owner++) {
            List<TimerHeapInternalTimer<K, N>> found = new ArrayList<>();
            CloseableIterator<TimerHeapInternalTimer<K, N>> timers = queue(owner).iterator();
            timers.forEachRemaining(found::add);
            timers.close();
            found.sort(order);
            Check.equal(new ArrayList<>(model(owner)), found, "the timers");
            Check.equal(found.size(), queue(owner).size(), "the number of timers");
            checkHead(owner, queue(owner).peek());
        }
    }

    @Override
    public Runnable save() {
        List<TimerHeapInternalTimer<K, N>> saved = models.values().stream().flatMap(Set::stream).toList();
        return () -> {
            models.clear();
            queues.clear();
            saved.forEach(timer -> model(operator.ownerOf(timer.getKey())).add(timer));
        };
    }

    @Override
    public String toString() {
        return name;
    }

    /** RocksDB leaves out the timers that it has not written yet, so it is asked only right after a start. */
    private boolean canList() {
        return queues.isEmpty() || !operator.backend.equals("rocksdb");
    }

    /** Like the timer service, whose callbacks set and delete timers that the backend may have fetched already. */
    private void fire(int owner, int count, Random random) {
        for (int left = count; left > 0; left--) {
            TimerHeapInternalTimer<K, N> head = queue(owner).peek();
            checkHead(owner, head);
            Check.equal(head, queue(owner).poll(), "the timer polled after peeking");
            if (head == null) {
                return;
            }
            model(owner).remove(head);
            operator.subtasks.get(owner).setCurrentKey(head.getKey());
            if (random.nextInt(8) == 0) {
                add(new TimerHeapInternalTimer<>(
                        head.getTimestamp() + random.nextInt(4) - 1, head.getKey(), head.getNamespace()));
            } else if (random.nextInt(8) == 0 && !model(owner).isEmpty()) {
                remove(Shape.oneOf(random, model(owner).stream().limit(3).toList()));
            }
        }
    }

    private void add(TimerHeapInternalTimer<K, N> timer) {
        int owner = operator.ownerOf(timer.getKey());
        Long before = firstTime(owner);
        model(owner).add(timer);
        checkSignal(owner, before, queue(owner).add(copy(timer)));
    }

    private void remove(TimerHeapInternalTimer<K, N> timer) {
        int owner = operator.ownerOf(timer.getKey());
        Long before = firstTime(owner);
        model(owner).remove(timer);
        checkSignal(owner, before, queue(owner).remove(copy(timer)));
    }

    /** Flink wakes up for an earlier processing-time timer only if the queue says that its head may have changed. */
    private void checkSignal(int owner, Long firstBefore, boolean signalled) {
        Check.that(signalled || Objects.equals(firstBefore, firstTime(owner)), "a new head is signalled");
    }

    private void checkHead(int owner, TimerHeapInternalTimer<K, N> head) {
        Check.equal(firstTime(owner), head == null ? null : head.getTimestamp(), "the time of the first timer");
        Check.that(head == null || model(owner).contains(head), "the first timer is one that is set");
    }

    private Long firstTime(int owner) {
        return model(owner).isEmpty() ? null : model(owner).first().getTimestamp();
    }

    private TimerHeapInternalTimer<K, N> timer(Random random) {
        long time = switch (random.nextInt(20)) {
            case 0 -> Shape.oneOf(random, EDGES);
            case 1, 2 -> now - random.nextInt(500);
            case 3, 4, 5, 6, 7 -> (now / 500 + 1) * 500;
            default -> now + random.nextInt(2_000);
        };
        return new TimerHeapInternalTimer<>(time, shape.key(random), shape.namespace(random));
    }

    /** A heap queue keeps its position in the timer. */
    private TimerHeapInternalTimer<K, N> copy(TimerHeapInternalTimer<K, N> timer) {
        return new TimerHeapInternalTimer<>(timer.getTimestamp(), timer.getKey(), timer.getNamespace());
    }

    private TreeSet<TimerHeapInternalTimer<K, N>> model(int owner) {
        return models.computeIfAbsent(owner, index -> new TreeSet<>(order));
    }

    private KeyGroupedInternalPriorityQueue<TimerHeapInternalTimer<K, N>> queue(int owner) {
        return queues.computeIfAbsent(owner, index -> operator.subtasks.get(index)
                .create(name, new TimerSerializer<>(operator.keys, shape.namespaces().serializer())));
    }
}
