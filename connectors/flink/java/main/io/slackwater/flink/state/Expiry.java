package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.ttl.TtlTimeProvider;

/**
 * Frees what has outlived its TTL. Hiding it from the job is the work of Flink's wrappers.
 *
 * <p>An entry expires at its stamp, on a clock that runs one TTL behind. So when a restored job has another TTL, that
 * holds for old entries too, as it does on Flink's own backends.
 */
final class Expiry {
    private static final int WRITES_PER_TICK = 1024;

    private record Watched(int state, long ttlMillis, boolean inBackground) {}

    private final Store store;
    private final TtlTimeProvider time;
    private final List<Watched> watched = new ArrayList<>();
    private int writes;

    Expiry(Store store, TtlTimeProvider time) {
        this.store = store;
        this.time = time;
    }

    long now() {
        return time.currentTimestamp();
    }

    void watch(int state, StateTtlConfig config) {
        if (!config.isEnabled()) {
            return;
        }
        StateTtlConfig.CleanupStrategies cleanup = config.getCleanupStrategies();
        boolean inBackground = cleanup.inRocksdbCompactFilter() || cleanup.getIncrementalCleanupStrategy() != null;
        if (inBackground || cleanup.inFullSnapshot()) {
            watched.add(new Watched(state, config.getTimeToLive().toMillis(), inBackground));
        }
    }

    /** Finishes the store's write in progress. */
    void queue(long stamp) throws IOException {
        store.queue(stamp);
        if (stamp != Store.NEVER && ++writes % WRITES_PER_TICK == 0) {
            advance(false);
        }
    }

    void beforeSnapshot() throws IOException {
        advance(true);
    }

    private void advance(boolean isSnapshot) throws IOException {
        for (Watched state : watched) {
            long now = now();
            if ((isSnapshot || state.inBackground) && now >= Long.MIN_VALUE + state.ttlMillis) {
                DataOutputSerializer out = store.begin(Op.ADVANCE_CLOCK, state.state);
                store.endKey();
                out.writeLong(now - state.ttlMillis);
                store.queue();
            }
        }
    }
}
