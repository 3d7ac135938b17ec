package io.slackwater.flink;

import java.util.List;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.MemorySize;

/** The settings of the state backend. No job needs any of them. */
public final class SlackwaterOptions {
    private static final String PREFIX = "state.backend.slackwater.";

    public static final ConfigOption<List<String>> LOCAL_DIRS = ConfigOptions.key(PREFIX + "local-dirs")
            .stringType()
            .asList()
            .noDefaultValue()
            .withDescription("Where the live state is kept. Subtasks take the directories in turn. The default is in"
                    + " the TaskManager's working directory.");

    public static final ConfigOption<MemorySize> FIXED_MEMORY = ConfigOptions.key(PREFIX + "memory.fixed-per-slot")
            .memoryType()
            .noDefaultValue()
            .withDescription("Native memory for each slot, in place of managed memory. At least 2 MiB.");

    public static final ConfigOption<Integer> THREADS = ConfigOptions.key(PREFIX + "threads")
            .intType()
            .defaultValue(2)
            .withDescription("Threads for each slot that flush and compact, from 1 to 256.");

    public static final ConfigOption<Integer> TRANSFER_THREADS = ConfigOptions.key(PREFIX + "transfer-threads")
            .intType()
            .defaultValue(4)
            .withDescription("How many files a subtask uploads or downloads at once, from 1 to 256.");

    public static final ConfigOption<Boolean> MAP_FILES = ConfigOptions.key(PREFIX + "map-files")
            .booleanType()
            .defaultValue(true)
            .withDescription("Whether to read through memory maps. That is faster, but a read error of the local"
                    + " disk then ends the TaskManager and not just the task.");

    private SlackwaterOptions() {}
}
