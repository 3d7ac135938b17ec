package io.slackwater.flink.jobs;

import java.util.SplittableRandom;

/** The input of every job. Events are out of order, but never late. */
public record Event(long id, String user, int region, long amount, long time) {
    static final long COUNT = 12_000;
    static final long DISORDER_MILLIS = 300;
    private static final long STEP_MILLIS = 10;

    /** A few users are busy, and most are seen rarely. */
    static Event number(long id) {
        SplittableRandom random = new SplittableRandom(id);
        int user = random.nextInt(1 + random.nextInt(1 + random.nextInt(1_500)));
        long time = earliestTime(id) + random.nextLong(DISORDER_MILLIS);
        return new Event(id, "user " + user, user % 40, random.nextInt(1_000), time);
    }

    /** Neither this event nor a later one has a time below this. */
    static long earliestTime(long id) {
        return id * STEP_MILLIS;
    }
}
