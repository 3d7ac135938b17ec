package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Op;
import io.slackwater.flink.bridge.Page;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.TimerSerializer;

/**
 * Has the store load what a batch of timers is about to use, so that the waits for memory overlap. It guesses: at the
 * states that were used since the last batch, under each timer's key and namespace. A wrong guess only costs time.
 */
final class Lookahead {
    /** Fewer gain nothing. */
    static final int LEAST_TIMERS = 16;

    private static final int TIME_BYTES = 8;

    private Lookahead() {}

    static void prefetch(Catalog<?> catalog, TimerSerializer<?, ?> timers, Page batch) throws IOException {
        TypeSerializer<?> windows = timers.getNamespaceSerializer();
        for (AbstractStoredState<?, ?, ?, ?> state : catalog.pointStates) {
            if (!state.wasUsed) {
                continue;
            }
            state.wasUsed = false;
            TypeSerializer<?> namespaces = state.getNamespaceSerializer();
            if (namespaces.equals(windows)) {
                if (!CompositeKeySerializationUtils.isAmbiguousKeyPossible(timers.getKeySerializer(), windows)) {
                    request(catalog.store, state.id, batch, 0);
                }
            } else if (namespaces instanceof VoidNamespaceSerializer && windows.getLength() > 0) {
                request(catalog.store, state.id, batch, windows.getLength());
            }
        }
    }

    /** Unless {@code replaced} is 0, the void namespace takes the place of that many bytes at each timer's end. */
    private static void request(Store store, int state, Page batch, int replaced) throws IOException {
        DataOutputSerializer out = store.begin(Op.PREFETCH, state);
        store.endKey();
        for (int entry = Page.FIRST; batch.has(entry); entry = batch.end(entry)) {
            int owner = batch.keyStart(entry) + Store.GROUP_BYTES + TIME_BYTES;
            int kept = Math.max(0, batch.keyEnd(entry) - replaced - owner);
            out.writeInt(Store.GROUP_BYTES + kept + (replaced > 0 ? 1 : 0));
            out.write(batch.bytes(), batch.keyStart(entry), Store.GROUP_BYTES);
            out.write(batch.bytes(), owner, kept);
            if (replaced > 0) {
                out.write(0);
            }
        }
        store.queue();
    }
}
