package io.slackwater.flink.jobs;

import java.nio.file.Path;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** The settings of every test cluster, and the one in this process that most tests share. */
final class Cluster {
    /** Where its backends keep their local files. */
    static final Path LOCAL = Path.of(System.getProperty("java.io.tmpdir"), "minicluster");

    private static MiniCluster shared;

    private Cluster() {}

    static Configuration settings(Path localFolder) {
        Configuration settings = new Configuration();
        for (String host : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(host, "127.0.0.1");
        }
        settings.setString("io.tmp.dirs", localFolder.toString());
        settings.setString("table.local-time-zone", "UTC");
        settings.setString("restart-strategy.type", "none");
        // The tests trigger the checkpoints.
        settings.setString("execution.checkpointing.interval", "1000d");
        settings.setString("execution.checkpointing.incremental", "true");
        settings.setString("execution.checkpointing.data-inline-threshold", "0");
        // Without limits on time, since the machine may be busy.
        settings.setString("pekko.ask.timeout", "10min");
        settings.setString("heartbeat.timeout", "10min");
        settings.setString("task.cancellation.timeout", "10min");
        return settings;
    }

    static synchronized MiniCluster shared() throws Exception {
        if (shared == null) {
            Configuration settings = settings(LOCAL);
            settings.setString("taskmanager.memory.managed.size", "48m");
            settings.setString("taskmanager.memory.segment-size", "4k");
            shared = new MiniCluster(new MiniClusterConfiguration.Builder()
                    .setConfiguration(settings)
                    .setNumSlotsPerTaskManager(3)
                    .withRandomPorts()
                    .build());
            shared.start();
        }
        return shared;
    }
}
