package io.slackwater.flink.bridge;

/** What a request does, in the order of {@code src/request.rs}. */
public enum Op {
    PUT,
    APPEND,
    DELETE,
    DELETE_PREFIX,
    CONSUME,
    ADVANCE_CLOCK,
    GET,
    SCAN,
    SCAN_KEYS,
    PEEK
}
