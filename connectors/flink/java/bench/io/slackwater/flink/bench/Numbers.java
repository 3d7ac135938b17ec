package io.slackwater.flink.bench;

import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The source of every job. An event is a function of its number, so each backend gets the same input. */
final class Numbers {
    private static final int EVENTS_PER_WATERMARK = 1_000;

    static volatile Stopwatch sinceFirstEvent;

    private Numbers() {}

    static DataStream<Long> upTo(StreamExecutionEnvironment env, long events, long eventsPerMilli) {
        WatermarkStrategy<Long> watermarks = context -> new CountedWatermarks();
        return env.fromSequence(0, events - 1)
                .assignTimestampsAndWatermarks(
                        watermarks.withTimestampAssigner((number, none) -> number / eventsPerMilli));
    }

    /** SplitMix64. */
    static long mix(long number) {
        long bits = (number + 1) * 0x9e3779b97f4a7c15L;
        bits = (bits ^ (bits >>> 30)) * 0xbf58476d1ce4e5b9L;
        bits = (bits ^ (bits >>> 27)) * 0x94d049bb133111ebL;
        return bits ^ (bits >>> 31);
    }

    /** One of an event's independent random numbers, from 0 up to the bound. */
    static long draw(long number, int which, long bound) {
        return Math.floorMod(mix(number * 16 + which), bound);
    }

    /** Watermarks by the clock would give a slow backend more of them, and change which timers fire. */
    private static final class CountedWatermarks implements WatermarkGenerator<Long> {
        @Override
        public void onEvent(Long number, long time, WatermarkOutput output) {
            if (number == 0) {
                sinceFirstEvent = new Stopwatch();
            } else if (number % EVENTS_PER_WATERMARK == 0) {
                output.emitWatermark(new Watermark(time - 1));
            }
        }

        @Override
        public void onPeriodicEmit(WatermarkOutput output) {}
    }
}
