package io.slackwater.flink.jobs;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Between them, these use all five kinds of state and both kinds of timer, and merge three kinds. */
final class DataStreamParts {
    private DataStreamParts() {}

    static Map<String, DataStream<String>> of(DataStream<Event> events) {
        KeyedStream<Event, String> users = events.keyBy(Event::user);
        EventTimeSessionWindows sessions = EventTimeSessionWindows.withGap(Duration.ofMillis(1_500));
        TypeInformation<List<Long>> top = Types.LIST(Types.LONG);
        return Map.of(
                "tumbling", users.window(TumblingEventTimeWindows.of(Duration.ofSeconds(17)))
                        .reduce(DataStreamParts::sum, new Contents<>()),
                "sliding", events.keyBy(Event::region)
                        .window(SlidingEventTimeWindows.of(Duration.ofSeconds(9), Duration.ofSeconds(3)))
                        .aggregate(new TopThree(), new Contents<>(), top, Types.STRING),
                "session lists", users.window(sessions).apply(new Contents<>()),
                "session sums", users.window(sessions).reduce(DataStreamParts::sum, new Contents<>()),
                "session top three", users.window(sessions)
                        .aggregate(new TopThree(), new Contents<>(), top, Types.STRING),
                "interval join", users.intervalJoin(events.keyBy(Event::user))
                        .between(Duration.ofMillis(1), Duration.ofSeconds(1))
                        .process(new Pairs()),
                "timers", users.process(new Reminders()),
                "alarms", users.transform("alarms", Types.STRING, new Alarms()));
    }

    static Event sum(Event left, Event right) {
        return new Event(Math.max(left.id(), right.id()), left.user(), 0, left.amount() + right.amount(), 0);
    }

    private static final class Contents<T, K> implements WindowFunction<T, String, K, TimeWindow> {
        private static final long serialVersionUID = 1;

        @Override
        public void apply(K key, TimeWindow window, Iterable<T> items, Collector<String> out) {
            // Which of two merging sessions comes first is up to a hash set.
            List<String> texts = new ArrayList<>();
            for (T item : items) {
                texts.add(item instanceof Event event ? event.id() + "=" + event.amount() : item.toString());
            }
            texts.sort(null);
            out.collect(key + " " + window.getStart() + " " + window.getEnd() + " " + texts);
        }
    }

    private static final class TopThree implements AggregateFunction<Event, List<Long>, String> {
        private static final long serialVersionUID = 1;

        @Override
        public List<Long> createAccumulator() {
            return new ArrayList<>();
        }

        @Override
        public List<Long> add(Event event, List<Long> top) {
            return merge(top, List.of(event.amount()));
        }

        @Override
        public String getResult(List<Long> top) {
            return top.toString();
        }

        @Override
        public List<Long> merge(List<Long> top, List<Long> more) {
            top.addAll(more);
            top.sort(null);
            top.subList(0, Math.max(0, top.size() - 3)).clear();
            return top;
        }
    }

    private static final class Pairs extends ProcessJoinFunction<Event, Event, String> {
        private static final long serialVersionUID = 1;

        @Override
        public void processElement(Event left, Event right, Context context, Collector<String> out) {
            out.collect(left.id() + " " + right.id());
        }
    }

    /** Each event moves its user's timeout and sets a reminder, and a reminder that fires may set another. */
    private static final class Reminders extends KeyedProcessFunction<String, Event, String> {
        private static final long serialVersionUID = 1;
        private static final long FAR_FUTURE = Long.MAX_VALUE / 2;

        private transient ValueState<Long> timeout;
        private transient MapState<Long, Long> reminders;

        @Override
        public void open(OpenContext context) {
            timeout = getRuntimeContext().getState(new ValueStateDescriptor<>("timeout", Types.LONG));
            MapStateDescriptor<Long, Long> map = new MapStateDescriptor<>("reminders", Types.LONG, Types.LONG);
            map.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofDays(1)).build());
            reminders = getRuntimeContext().getMapState(map);
        }

        /** Timeouts are at odd times and reminders at even ones. */
        @Override
        public void processElement(Event event, Context context, Collector<String> out) throws Exception {
            if (timeout.value() != null) {
                context.timerService().deleteEventTimeTimer(timeout.value());
            }
            timeout.update((event.time() + 20_000) | 1);
            context.timerService().registerEventTimeTimer(timeout.value());
            context.timerService().registerProcessingTimeTimer(FAR_FUTURE + event.amount());
            remind(context, event.time() + 30 * event.amount(), event.amount());
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
            if (time % 2 == 1) {
                out.collect(context.getCurrentKey() + " timed out at " + time + ", set for " + timeout.value());
                timeout.clear();
                return;
            }
            long amount = reminders.get(time);
            reminders.remove(time);
            out.collect(context.getCurrentKey() + " " + time + " " + amount + " " + reminders.isEmpty());
            if (amount % 3 == 1) {
                remind(context, time + 2 + amount, amount / 2);
            }
        }

        private void remind(Context context, long around, long amount) throws Exception {
            long time = around & ~1;
            reminders.put(time, amount + (reminders.contains(time) ? reminders.get(time) : 0));
            context.timerService().registerEventTimeTimer(time);
        }
    }
}
