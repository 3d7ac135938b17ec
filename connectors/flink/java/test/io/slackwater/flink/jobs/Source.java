package io.slackwater.flink.jobs;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.watermark.Watermark;

/**
 * Emits the events as far as the test allows, with watermarks at fixed places. The old source interface is used since
 * it lets a source wait while checkpoints go on, in a few lines.
 */
@SuppressWarnings("deprecation")
final class Source
        implements org.apache.flink.streaming.api.functions.source.legacy.SourceFunction<Event>, CheckpointedFunction {
    private static final long serialVersionUID = 1;
    private static final int EVENTS_PER_WATERMARK = 100;

    private final Control control;
    private long next;
    private transient ListState<Long> position;
    private volatile boolean cancelled;

    private Source(Control control) {
        this.control = control;
    }

    static DataStream<Event> events(StreamExecutionEnvironment env, Control control) {
        return env.addSource(new Source(control)).uid("source");
    }

    @Override
    public void run(SourceContext<Event> out) throws IOException, InterruptedException {
        control.append(Control.RESUMED, next);
        while (next < Event.COUNT && !cancelled) {
            if (Files.deleteIfExists(control.file(Control.FAILURE))) {
                throw new IOException("the failure that the test asked for");
            }
            for (long limit = control.number(Control.LIMIT); next < limit && !cancelled; ) {
                emitNext(out);
            }
            Thread.sleep(10);
        }
    }

    private void emitNext(SourceContext<Event> out) {
        synchronized (out.getCheckpointLock()) {
            Event event = Event.number(next++);
            out.collectWithTimestamp(event, event.time());
            if (next % EVENTS_PER_WATERMARK == 0) {
                out.emitWatermark(new Watermark(Event.earliestTime(next) - 1));
            }
        }
    }

    @Override
    public void cancel() {
        cancelled = true;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        position = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("position", Types.LONG));
        position.get().forEach(restored -> next = restored);
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        position.update(List.of(next));
    }
}
