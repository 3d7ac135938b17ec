package io.slackwater.flink.jobs;

import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * The test jobs. Each has several parts that read one source, and each result starts with the name of its part. The
 * results depend on neither parallelism nor timing.
 */
public enum Job {
    DATASTREAM,
    SQL,
    ASYNC;

    /** For "flink run", with the job's name and the folder of its control files. */
    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        valueOf(arguments[0]).build(env, new Control(arguments[1]));
        env.execute(arguments[0]);
    }

    /** Returns the names of the parts. */
    Set<String> build(StreamExecutionEnvironment env, Control control) {
        DataStream<Event> events = Source.events(env, control);
        Map<String, DataStream<String>> parts = new TreeMap<>(switch (this) {
            case DATASTREAM -> DataStreamParts.of(events);
            case SQL -> SqlParts.of(env, events);
            case ASYNC -> AsyncParts.of(events);
        });
        DataStream<String> results = events.keyBy(Event::user).transform("probe", Types.STRING, new Probe(control));
        for (Map.Entry<String, DataStream<String>> part : parts.entrySet()) {
            String name = part.getKey();
            results = results.union(part.getValue().map(result -> name + ": " + result)
                    .setParallelism(part.getValue().getParallelism()));
        }
        results.global().transform("sink", Types.VOID, new Sink(control)).setParallelism(1).uid("sink");
        return parts.keySet();
    }
}
