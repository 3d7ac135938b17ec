/**
 * Slackwater as a state backend for Apache Flink. Set {@code state.backend.type} to {@link
 * io.slackwater.flink.SlackwaterStateBackendFactory}; the packages below this one are internal.
 */
package io.slackwater.flink;
