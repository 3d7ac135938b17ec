package io.slackwater.flink.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** One job on one backend, in a JVM of its own. It is timed from the first event to the last result. */
public final class Trial {
    /** What a trial found. */
    record Outcome(double seconds, double cpuSeconds, long checkpoints, long results, long checksum) {
        static Outcome read(Path file) throws IOException {
            String[] words = Files.readString(file).split(" ");
            return new Outcome(Double.parseDouble(words[0]), Double.parseDouble(words[1]),
                    Long.parseLong(words[2]), Long.parseLong(words[3]), Long.parseLong(words[4]));
        }

        void write(Path file) throws IOException {
            Files.writeString(file, seconds + " " + cpuSeconds + " " + checkpoints + " " + results + " " + checksum);
        }
    }

    private static volatile Outcome outcome;

    private Trial() {}

    /** Takes the file for the outcome, and then a command line with one job and one backend. */
    public static void main(String[] arguments) throws Exception {
        Options options = new Options(List.of(arguments).subList(1, arguments.length).toArray(String[]::new));
        Configuration settings = settings(options);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        options.jobs.get(0).build(env, options.events, options.keys).transform("checksum", Types.VOID, new Checksum());
        JobGraph job = env.getStreamGraph().getJobGraph();
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setNumSlotsPerTaskManager(1)
                .withRandomPorts()
                .build());
        cluster.start();
        try {
            cluster.executeJobBlocking(job);
        } finally {
            cluster.close();
        }
        outcome.write(Path.of(arguments[0]));
    }

    private static Configuration settings(Options options) {
        Configuration settings = new Configuration();
        for (String host : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(host, "127.0.0.1");
        }
        String backend = options.backends.get(0);
        settings.setString("state.backend.type",
                backend.equals("slackwater") ? "io.slackwater.flink.SlackwaterStateBackendFactory" : backend);
        settings.setString("parallelism.default", "1");
        settings.setString("restart-strategy.type", "none");
        settings.setString("table.local-time-zone", "UTC");
        // What a TaskManager gets from Flink's default config.yaml.
        settings.setString("taskmanager.memory.managed.size", "512m");
        settings.setString("execution.checkpointing.interval", "2s");
        settings.setString("execution.checkpointing.incremental", "true");
        settings.setString("execution.checkpointing.dir",
                Path.of(System.getProperty("java.io.tmpdir"), "checkpoints").toUri().toString());
        for (String setting : options.settings) {
            String[] parts = setting.split("=", 2);
            settings.setString(parts[0], parts[1]);
        }
        return settings;
    }

    /** Adds the hashes up, since backends emit results of equal time in different orders. */
    private static final class Checksum extends AbstractStreamOperator<Void>
            implements OneInputStreamOperator<Long, Void> {
        private static final long serialVersionUID = 1;

        private long checkpoints;
        private long results;
        private long sum;

        @Override
        public void processElement(StreamRecord<Long> hash) {
            results++;
            sum += hash.getValue();
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            checkpoints++;
        }

        @Override
        public void finish() {
            Stopwatch watch = Numbers.sinceFirstEvent;
            outcome = new Outcome(watch.seconds(), watch.cpuSeconds(), checkpoints, results, sum);
        }
    }
}
