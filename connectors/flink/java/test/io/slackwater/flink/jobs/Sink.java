package io.slackwater.flink.jobs;

import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Keeps the results in operator state until the input ends, so a restore takes back those after its checkpoint. */
final class Sink extends AbstractStreamOperator<Void> implements OneInputStreamOperator<String, Void>, BoundedOneInput {
    private static final long serialVersionUID = 1;

    private final Control control;
    private transient ListState<String> results;

    Sink(Control control) {
        this.control = control;
    }

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        results = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("results", Types.STRING));
    }

    @Override
    public void processElement(StreamRecord<String> result) throws Exception {
        results.add(result.getValue());
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
        control.set(Control.WATERMARK, watermark.getTimestamp());
    }

    @Override
    public void endInput() throws Exception {
        control.set(Control.RESULTS, String.join("\n", results.get()));
    }
}
