package io.slackwater.flink.snapshot;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.function.ThrowingConsumer;

/** A job fails once, after one of its two copies of a checkpoint was spoiled. */
final class LocalRecoveryTest {
    private static final int KEYS = 10;
    private static final long EVENTS = 200_000;
    private static final Map<Long, Long> COUNTS = new ConcurrentHashMap<>();
    private static final AtomicBoolean MUST_FAIL = new AtomicBoolean();

    private static volatile boolean hasFailed;

    @Test
    static void theLocalCopyServesWithoutTheUploadedTables(Path folder) throws Exception {
        run(folder, "shared", Files::delete);
    }

    @Test
    static void aDamagedLocalCopyIsPassedOver(Path folder) throws Exception {
        run(folder, "localState", file -> {
            if (file.toString().endsWith(".table")) {
                byte[] bytes = Files.readAllBytes(file);
                bytes[bytes.length / 8] ^= 1;
                Files.delete(file);
                Files.write(file, bytes);
            }
        });
    }

    private static void run(Path folder, String spoiledDir, ThrowingConsumer<Path, IOException> spoil)
            throws Exception {
        COUNTS.clear();
        hasFailed = false;
        Configuration settings = settings(folder);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        env.fromSequence(0, EVENTS - 1)
                .map(LocalRecoveryTest::slowUntilTheFailure)
                .keyBy(number -> number % KEYS, Types.LONG)
                .map(new Count());
        JobGraph job = env.getStreamGraph().getJobGraph();
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .withRandomPorts()
                .build());
        cluster.start();
        try {
            cluster.submitJob(job).get();
            Check.eventually("every key has state", () -> COUNTS.size() == KEYS);
            // The coordinator may not yet have heard that the tasks run.
            Check.eventually("a checkpoint completes", () -> cluster.triggerCheckpoint(job.getJobID())
                    .handle((path, failure) -> failure == null)
                    .get());
            List<Path> spoiled = filesUnder(folder, spoiledDir);
            Check.that(!spoiled.isEmpty(), "there are files in " + spoiledDir);
            for (Path file : spoiled) {
                spoil.accept(file);
            }
            MUST_FAIL.set(true);
            cluster.requestJobResult(job.getJobID()).get().toJobExecutionResult(Count.class.getClassLoader());
        } finally {
            cluster.close();
        }
        Check.that(hasFailed, "the job has failed once");
        COUNTS.forEach((key, count) -> Check.equal(EVENTS / KEYS, count, "the count of key " + key));
    }

    private static long slowUntilTheFailure(long number) throws InterruptedException {
        if (MUST_FAIL.getAndSet(false)) {
            hasFailed = true;
            throw new IllegalStateException("the planned failure");
        }
        if (!hasFailed) {
            Thread.sleep(1);
        }
        return number;
    }

    private static List<Path> filesUnder(Path folder, String dirName) throws IOException {
        try (Stream<Path> files = Files.walk(folder)) {
            return files.filter(file -> Files.isRegularFile(file) && file.toString().contains("/" + dirName + "/"))
                    .toList();
        }
    }

    private static Configuration settings(Path folder) {
        Configuration settings = Configuration.fromMap(Map.of(
                "state.backend.type", Plan.SLACKWATER,
                "parallelism.default", "1",
                "process.working-dir", folder.resolve("work").toString(),
                "restart-strategy.type", "fixed-delay",
                "restart-strategy.fixed-delay.attempts", "1",
                "restart-strategy.fixed-delay.delay", "0s",
                "execution.state-recovery.from-local", "true",
                "execution.checkpointing.data-inline-threshold", "0",
                "execution.checkpointing.dir", folder.resolve("checkpoints").toUri().toString()));
        for (String host : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(host, "127.0.0.1");
        }
        return settings;
    }

    private static final class Count extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1;

        @Override
        public Long map(Long number) throws IOException {
            ValueState<Long> state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
            long count = state.value() == null ? 1 : state.value() + 1;
            state.update(count);
            COUNTS.put(number % KEYS, count);
            return count;
        }
    }
}
