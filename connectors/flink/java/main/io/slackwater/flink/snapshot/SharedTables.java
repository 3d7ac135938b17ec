package io.slackwater.flink.snapshot;

import java.util.HashMap;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.apache.flink.runtime.state.StreamStateHandle;

/**
 * Knows which tables, by file name, a checkpoint may refer to without uploading them.
 *
 * <p>Flink deletes an upload once a completed checkpoint does without it, and its notices may come late or never. So an
 * upload can be reused only if a checkpoint that is known to be complete has it, and every later one that may still
 * complete has it too.
 */
final class SharedTables {
    private static final class Started {
        Map<String, StreamStateHandle> offered;
        /** Null until it is uploaded. */
        Map<String, StreamStateHandle> tables;
    }

    private final NavigableMap<Long, Started> started = new TreeMap<>();
    private Map<String, StreamStateHandle> confirmed;

    SharedTables(Map<String, StreamStateHandle> restored) {
        confirmed = Map.copyOf(restored);
    }

    /** Gives what the checkpoint may reuse. */
    synchronized Map<String, StreamStateHandle> start(long checkpoint, boolean mayReuse) {
        Map<String, StreamStateHandle> reusable = new HashMap<>(mayReuse ? confirmed : Map.of());
        for (Started earlier : started.values()) {
            Map<String, StreamStateHandle> kept = earlier.tables != null ? earlier.tables : earlier.offered;
            reusable.entrySet().removeIf(table -> kept.get(table.getKey()) != table.getValue());
        }
        Started fresh = new Started();
        fresh.offered = reusable;
        started.put(checkpoint, fresh);
        return reusable;
    }

    /** The tables include those that were reused, under the handles that were offered. */
    synchronized void uploaded(long checkpoint, Map<String, StreamStateHandle> tables) {
        Started known = started.get(checkpoint);
        if (known != null) {
            known.tables = tables;
            known.offered = null;
        }
    }

    synchronized void completed(long checkpoint) {
        Started known = started.get(checkpoint);
        if (known != null && known.tables != null) {
            confirmed = known.tables;
            started.headMap(checkpoint, true).clear();
        }
    }

    synchronized void aborted(long checkpoint) {
        started.remove(checkpoint);
    }
}
