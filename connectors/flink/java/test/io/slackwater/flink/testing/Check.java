package io.slackwater.flink.testing;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;

/** Assertions. */
public final class Check {
    /** Code that may throw anything. */
    public interface Action {
        void run() throws Exception;
    }

    private static final int PATIENCE_STEPS = 6_000;
    private static final int STEP_MILLIS = 20;

    private Check() {}

    public static void that(boolean holds, String claim) {
        if (!holds) {
            throw new AssertionError("it is not true that " + claim);
        }
    }

    /** Compares arrays by content, and shows where two lists part. */
    public static void equal(Object expected, Object actual, String what) {
        if (Objects.deepEquals(expected, actual)) {
            return;
        }
        if (expected instanceof List<?> left && actual instanceof List<?> right) {
            int at = Arrays.mismatch(left.toArray(), right.toArray());
            throw new AssertionError(String.format(
                    "%s: expected %d items, found %d; from item %d on, expected %s, found %s",
                    what, left.size(), right.size(), at, show(excerpt(left, at)), show(excerpt(right, at))));
        }
        throw new AssertionError(what + ": expected " + show(expected) + ", found " + show(actual));
    }

    /** Requires an exception that has the text in its class name or message, or in those of a cause. */
    public static Throwable fails(String text, Action action) {
        try {
            action.run();
        } catch (Exception failure) {
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                if (cause.toString().contains(text)) {
                    return failure;
                }
            }
            throw new AssertionError("expected a failure with '" + text + "'", failure);
        }
        throw new AssertionError("expected a failure with '" + text + "', but there was none");
    }

    /** Waits up to two minutes for something that another thread or process brings about. */
    public static void eventually(String claim, Callable<Boolean> holds) throws Exception {
        for (int step = 0; !holds.call(); step++) {
            that(step < PATIENCE_STEPS, claim);
            Thread.sleep(STEP_MILLIS);
        }
    }

    private static List<?> excerpt(List<?> items, int from) {
        return items.subList(from, Math.min(from + 3, items.size()));
    }

    private static String show(Object value) {
        String text = value instanceof byte[] bytes ? Arrays.toString(bytes) : String.valueOf(value);
        return text.length() <= 400 ? text : text.substring(0, 400) + "... (" + text.length() + " characters)";
    }
}
