package io.slackwater.flink;

import io.slackwater.flink.bridge.Pool;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.IllegalConfigurationException;
import org.apache.flink.configuration.MemorySize;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.configuration.StateChangelogOptions;

/**
 * The {@link SlackwaterOptions} of one job, checked.
 *
 * @param fixedMemory null for managed memory
 */
record Settings(
        List<String> localDirs,
        MemorySize fixedMemory,
        int threads,
        int transferThreads,
        boolean mapsFiles,
        boolean isIncremental)
        implements Serializable {
    private static final int MOST_THREADS = 256;

    static Settings of(ReadableConfig config) {
        // Flink would wrap the backend and run the job, but could not restore its checkpoints.
        if (config.get(StateChangelogOptions.ENABLE_STATE_CHANGE_LOG)) {
            throw refusal(StateChangelogOptions.ENABLE_STATE_CHANGE_LOG, "false with Slackwater", true);
        }
        // Flink splits lists at semicolons, but RocksDB's option is split at these.
        List<String> dirs = config.getOptional(SlackwaterOptions.LOCAL_DIRS).orElse(List.of()).stream()
                .flatMap(listed -> Stream.of(listed.split("[,:]")).map(String::strip))
                .toList();
        if (!dirs.stream().allMatch(dir -> Path.of(dir).isAbsolute())) {
            throw refusal(
                    SlackwaterOptions.LOCAL_DIRS, "absolute local paths", config.get(SlackwaterOptions.LOCAL_DIRS));
        }
        MemorySize memory = config.get(SlackwaterOptions.FIXED_MEMORY);
        if (memory != null && memory.getBytes() < Pool.LEAST_MEMORY_BYTES) {
            MemorySize least = new MemorySize(Pool.LEAST_MEMORY_BYTES);
            throw refusal(SlackwaterOptions.FIXED_MEMORY, "at least " + least, memory);
        }
        return new Settings(
                dirs,
                memory,
                threadCount(config, SlackwaterOptions.THREADS),
                threadCount(config, SlackwaterOptions.TRANSFER_THREADS),
                config.get(SlackwaterOptions.MAP_FILES),
                config.getOptional(CheckpointingOptions.INCREMENTAL_CHECKPOINTS).orElse(true));
    }

    private static int threadCount(ReadableConfig config, ConfigOption<Integer> option) {
        int count = config.get(option);
        if (count < 1 || count > MOST_THREADS) {
            throw refusal(option, "from 1 to " + MOST_THREADS, count);
        }
        return count;
    }

    private static IllegalConfigurationException refusal(ConfigOption<?> option, String wanted, Object found) {
        return new IllegalConfigurationException(option.key() + " must be " + wanted + ", not " + found);
    }
}
