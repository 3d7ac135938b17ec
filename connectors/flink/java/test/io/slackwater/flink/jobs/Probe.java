package io.slackwater.flink.jobs;

import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** A keyed operator in every job, which reports where and how it was started. It counts each user's events. */
final class Probe extends AbstractStreamOperator<String> implements OneInputStreamOperator<Event, String> {
    private static final long serialVersionUID = 1;

    /** The checkpoint is 0 if none was restored. */
    record Start(String backend, boolean fromJobJar, long process, int parallelism, long checkpoint) {
        static Start parse(String line) {
            String[] words = line.split(" ");
            return new Start(words[0], Boolean.parseBoolean(words[1]), Long.parseLong(words[2]),
                    Integer.parseInt(words[3]), Long.parseLong(words[4]));
        }

        @Override
        public String toString() {
            return backend + " " + fromJobJar + " " + process + " " + parallelism + " " + checkpoint;
        }
    }

    private final Control control;
    private transient ValueState<Long> count;

    Probe(Control control) {
        this.control = control;
    }

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        count = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("count", Types.LONG));
        control.append(Control.STARTS, new Start(
                getKeyedStateBackend().getBackendTypeIdentifier(),
                getKeyedStateBackend().getClass().getClassLoader() != ClassLoader.getSystemClassLoader(),
                ProcessHandle.current().pid(),
                getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks(),
                context.getRestoredCheckpointId().orElse(0)));
    }

    @Override
    public void processElement(StreamRecord<Event> event) throws Exception {
        count.update(count.value() == null ? 1 : count.value() + 1);
        output.collect(event.replace("count: " + getCurrentKey() + " " + count.value()));
    }
}
