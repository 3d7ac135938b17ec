package io.slackwater.flink.bridge;

/** How a state's keys are laid out and used, in the order of {@code src/exports.rs}. */
public enum Layout {
    VALUES,
    LISTS,
    MAPS,
    QUEUE
}
