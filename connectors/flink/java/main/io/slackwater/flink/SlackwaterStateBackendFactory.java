package io.slackwater.flink;

import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.runtime.state.StateBackendFactory;

/** The class to name in {@code state.backend.type}. */
public final class SlackwaterStateBackendFactory implements StateBackendFactory<SlackwaterStateBackend> {
    /** Flink calls this. */
    public SlackwaterStateBackendFactory() {}

    @Override
    public SlackwaterStateBackend createFromConfig(ReadableConfig config, ClassLoader classLoader) {
        return new SlackwaterStateBackend(config);
    }
}
