package io.slackwater.flink.snapshot;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Test;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.apache.flink.runtime.state.PlaceholderStreamStateHandle;
import org.apache.flink.runtime.state.SharedStateRegistry;
import org.apache.flink.runtime.state.SharedStateRegistryImpl;
import org.apache.flink.runtime.state.SharedStateRegistryKey;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.memory.ByteStreamStateHandle;

/** Overlapping checkpoints with late and lost notices, against Flink's registry, which refuses a deleted upload. */
final class SharedTablesTest {
    private static final int LIVE_TABLES = 6;

    private record Pending(int firstTable, Map<String, StreamStateHandle> offered) {}

    private final Random random;
    private final SharedTables shared = new SharedTables(Map.of());
    private final SharedStateRegistry registry = new SharedStateRegistryImpl();
    private final TreeMap<Long, Pending> uploading = new TreeMap<>();
    private final List<Long> acknowledged = new ArrayList<>();
    private final List<Runnable> notices = new ArrayList<>();
    private long started;
    private long completed;
    private int firstTable;
    private int uploads;
    private int reuses;

    private SharedTablesTest(long seed) {
        random = new Random(seed);
    }

    @Test
    static void noCheckpointRefersToAnUploadThatFlinkHasDeleted() {
        for (int seed = 0; seed < 300; seed++) {
            SharedTablesTest history = new SharedTablesTest(seed);
            for (int step = 0; step < 1_000; step++) {
                history.step();
            }
            Check.that(history.reuses > 0, "seed " + seed + " reuses a table");
        }
    }

    private void step() {
        int choice = random.nextInt(20);
        if (choice < 3) {
            firstTable += random.nextInt(2);
            started++;
            uploading.put(started, new Pending(firstTable, shared.start(started, random.nextInt(20) > 0)));
        } else if (choice < 8 && !uploading.isEmpty()) {
            upload(take(new ArrayList<>(uploading.keySet())));
        } else if (choice < 13 && !acknowledged.isEmpty()) {
            decide(take(acknowledged));
        } else if (choice < 19 && !notices.isEmpty()) {
            take(notices).run();
        } else if (!notices.isEmpty()) {
            take(notices);
        }
    }

    private void upload(long id) {
        Pending pending = uploading.remove(id);
        Map<String, StreamStateHandle> tables = new HashMap<>();
        for (int table = pending.firstTable; table < pending.firstTable + LIVE_TABLES; table++) {
            StreamStateHandle handle = pending.offered.get("table " + table);
            StreamStateHandle sent;
            if (handle == null) {
                handle = sent = new ByteStreamStateHandle("upload " + uploads++, new byte[0]);
            } else {
                sent = new PlaceholderStreamStateHandle(handle.getStreamStateHandleID(), 0, false);
                reuses++;
            }
            tables.put("table " + table, handle);
            // Flink ignores a checkpoint that a later one has overtaken.
            if (id > completed) {
                registry.registerReference(SharedStateRegistryKey.forStreamStateHandle(sent), sent, id);
            }
        }
        shared.uploaded(id, tables);
        acknowledged.add(id);
    }

    private void decide(long id) {
        if (id > completed && random.nextInt(5) > 0) {
            completed = id;
            registry.unregisterUnusedState(id);
            notices.add(() -> shared.completed(id));
        } else {
            notices.add(() -> shared.aborted(id));
        }
    }

    private <T> T take(List<T> items) {
        return items.remove(random.nextInt(items.size()));
    }
}
