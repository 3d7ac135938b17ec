package io.slackwater.flink.bench;

import java.time.Duration;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * DataStream jobs over (key, amount) events, one a millisecond, with keys drawn evenly. The timeout, the window and the
 * gap are as many milliseconds as there are keys, so up to 63% of the keys have state at a time.
 */
final class KeyedJobs {
    private KeyedJobs() {}

    static DataStream<Long> stateless(StreamExecutionEnvironment env, long events, long keys) {
        return events(env, events, keys).map(event -> hash(event.f0, event.f1));
    }

    static DataStream<Long> timers(StreamExecutionEnvironment env, long events, long keys) {
        return events(env, events, keys).process(new Timeout(keys));
    }

    static DataStream<Long> tumble(StreamExecutionEnvironment env, long events, long keys) {
        return sums(events(env, events, keys), TumblingEventTimeWindows.of(Duration.ofMillis(keys)));
    }

    static DataStream<Long> session(StreamExecutionEnvironment env, long events, long keys) {
        return sums(events(env, events, keys), EventTimeSessionWindows.withGap(Duration.ofMillis(keys)));
    }

    private static KeyedStream<Tuple2<Long, Long>, Long> events(
            StreamExecutionEnvironment env, long events, long keys) {
        return Numbers.upTo(env, events, 1)
                .map(
                        number -> Tuple2.of(Numbers.draw(number, 0, keys), Numbers.draw(number, 1, 1_000)),
                        Types.<Tuple2<Long, Long>>TUPLE(Types.LONG, Types.LONG))
                .keyBy(event -> event.f0, Types.LONG);
    }

    private static DataStream<Long> sums(
            KeyedStream<Tuple2<Long, Long>, Long> events, WindowAssigner<Object, TimeWindow> windows) {
        return events.window(windows)
                .reduce(
                        (left, right) -> Tuple2.of(left.f0, left.f1 + right.f1),
                        (Long key, TimeWindow window, Iterable<Tuple2<Long, Long>> sum, Collector<Long> out) ->
                                out.collect(hash(hash(key, window.getEnd()), sum.iterator().next().f1)),
                        Types.LONG);
    }

    private static long hash(long first, long second) {
        return Numbers.mix(Numbers.mix(first) + second);
    }

    /** Reports keys that have gone quiet: each event moves its key's timer. */
    private static final class Timeout extends KeyedProcessFunction<Long, Tuple2<Long, Long>, Long> {
        private static final long serialVersionUID = 1;

        private final long millis;
        private transient ValueState<Long> deadline;

        Timeout(long millis) {
            this.millis = millis;
        }

        @Override
        public void open(OpenContext context) {
            deadline = getRuntimeContext().getState(new ValueStateDescriptor<>("deadline", Types.LONG));
        }

        @Override
        public void processElement(Tuple2<Long, Long> event, Context context, Collector<Long> out) throws Exception {
            Long old = deadline.value();
            if (old != null) {
                context.timerService().deleteEventTimeTimer(old);
            }
            long next = context.timestamp() + millis;
            deadline.update(next);
            context.timerService().registerEventTimeTimer(next);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Long> out) {
            out.collect(hash(context.getCurrentKey(), time));
            deadline.clear();
        }
    }
}
