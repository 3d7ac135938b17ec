package io.slackwater.flink.state;

import org.apache.flink.streaming.api.operators.TimerHeapInternalTimer;

/**
 * A timer of the current key that was just added, or just removed. The window operator does each twice in a row, and
 * removes the timer that has just fired.
 */
final class LastTimer {
    private final CurrentKey<?> key;
    private long turn = -1;
    private long time;
    private Object namespace;

    LastTimer(CurrentKey<?> key) {
        this.key = key;
    }

    /** The timer is of the current key, and its namespace is immutable. */
    void set(TimerHeapInternalTimer<?, ?> timer) {
        turn = key.turn();
        time = timer.getTimestamp();
        namespace = timer.getNamespace();
    }

    /** The timer is of the current key. */
    boolean is(TimerHeapInternalTimer<?, ?> timer) {
        return turn == key.turn() && time == timer.getTimestamp() && namespace.equals(timer.getNamespace());
    }

    /** Forgets it if the element, which may be of any key, could be the same. */
    void forgetIfLike(Object element) {
        if (!(element instanceof TimerHeapInternalTimer<?, ?> timer) || timer.getTimestamp() == time) {
            turn = -1;
        }
    }
}
