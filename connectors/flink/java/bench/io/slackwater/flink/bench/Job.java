package io.slackwater.flink.bench;

import java.util.Locale;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** What is measured. */
enum Job {
    STATELESS,
    TIMERS,
    TUMBLE,
    SESSION,
    Q5,
    Q7,
    Q8,
    Q11;

    static Job named(String name) {
        for (Job job : values()) {
            if (job.toString().equals(name)) {
                return job;
            }
        }
        throw new IllegalArgumentException("there is no job '" + name + "'");
    }

    /** Returns a hash of each result, which is negated where a result is taken back. */
    DataStream<Long> build(StreamExecutionEnvironment env, long events, long keys) {
        return switch (this) {
            case STATELESS -> KeyedJobs.stateless(env, events, keys);
            case TIMERS -> KeyedJobs.timers(env, events, keys);
            case TUMBLE -> KeyedJobs.tumble(env, events, keys);
            case SESSION -> KeyedJobs.session(env, events, keys);
            case Q5 -> Nexmark.query(env, events, Nexmark.HOT_ITEMS);
            case Q7 -> Nexmark.query(env, events, Nexmark.HIGHEST_BID);
            case Q8 -> Nexmark.query(env, events, Nexmark.NEW_SELLERS);
            case Q11 -> Nexmark.query(env, events, Nexmark.USER_SESSIONS);
        };
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
