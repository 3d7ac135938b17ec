package io.slackwater.flink.jobs;

import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.InternalTimer;
import org.apache.flink.streaming.api.operators.InternalTimerServiceImpl;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.Triggerable;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Sets a processing-time timer for each event, up to a second ahead, so that snapshots catch some pending. */
final class Alarms extends AbstractStreamOperator<String>
        implements OneInputStreamOperator<Event, String>, Triggerable<String, Long>, BoundedOneInput {
    private static final long serialVersionUID = 1;

    private transient InternalTimerServiceImpl<?, Long> timers;

    @Override
    public void open() {
        timers = (InternalTimerServiceImpl<?, Long>) getInternalTimerService("alarms", LongSerializer.INSTANCE, this);
    }

    @Override
    public void processElement(StreamRecord<Event> record) {
        Event event = record.getValue();
        timers.registerProcessingTimeTimer(event.id(), timers.currentProcessingTime() + event.amount());
    }

    @Override
    public void onProcessingTime(InternalTimer<String, Long> timer) {
        output.collect(new StreamRecord<>(timer.getKey() + " " + timer.getNamespace()));
    }

    @Override
    public void onEventTime(InternalTimer<String, Long> timer) {
        throw new IllegalStateException("no event-time timer was set");
    }

    /** Flink would drop the timers that are still pending. */
    @Override
    public void endInput() throws InterruptedException {
        MailboxExecutor mailbox =
                getContainingTask().getMailboxExecutorFactory().createExecutor(config.getChainIndex());
        while (timers.numProcessingTimeTimers() > 0) {
            mailbox.yield();
        }
    }
}
