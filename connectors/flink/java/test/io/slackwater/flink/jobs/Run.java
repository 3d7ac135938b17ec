package io.slackwater.flink.jobs;

import io.slackwater.flink.testing.Check;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.checkpoint.CheckpointStatsSnapshot;
import org.apache.flink.runtime.checkpoint.CompletedCheckpointStats;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A job that has been submitted to the cluster in this process. */
final class Run implements AutoCloseable {
    private static final Map<Job, Map<String, Integer>> EXPECTED = new EnumMap<>(Job.class);

    final Progress progress;
    final Path checkpoints;

    private final Set<String> parts;
    private final MiniCluster cluster = Cluster.shared();
    private final JobID id;
    private final CompletableFuture<JobResult> end;

    /** Takes further settings as "key=value". */
    Run(Path folder, Job job, String backend, int parallelism, String... more) throws Exception {
        progress = new Progress(folder, job);
        checkpoints = progress.control.file("checkpoints");
        Configuration settings = Cluster.settings(Cluster.LOCAL);
        settings.setString("state.backend.type", backend);
        settings.setString("parallelism.default", Integer.toString(parallelism));
        settings.setString("execution.checkpointing.dir", checkpoints.toUri().toString());
        for (String setting : more) {
            settings.setString(setting.split("=")[0], setting.split("=")[1]);
        }
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        parts = job.build(env, progress.control);
        JobGraph graph = env.getStreamGraph().getJobGraph();
        id = cluster.submitJob(graph).get().getJobID();
        end = cluster.requestJobResult(id);
        progress.health = () -> {
            if (end.isDone()) {
                end.get().toJobExecutionResult(getClass().getClassLoader());
            }
        };
    }

    /** Requires the results of an unbroken run on hashmap, with one subtask. */
    static void checkResults(Path folder, Progress progress) throws Exception {
        Job job = progress.job;
        if (!EXPECTED.containsKey(job)) {
            try (Run run = new Run(folder, job, "hashmap", 1)) {
                run.finish();
                run.progress.checkStarts("hashmap", 1, 0);
                Map<String, Integer> results = run.progress.results();
                for (String part : run.parts) {
                    long count = results.keySet().stream().filter(line -> line.startsWith(part + ":")).count();
                    Check.that(count >= 100, "'" + part + "' has results");
                }
                EXPECTED.put(job, results);
            }
        }
        Check.equal(new ArrayList<>(EXPECTED.get(job).entrySet()), new ArrayList<>(progress.results().entrySet()),
                "the results, and how often each was given");
    }

    void finishAndCheck(Path folder) throws Exception {
        finish();
        checkResults(folder, progress);
    }

    long checkpoint() throws Exception {
        awaitRunning();
        return cluster.triggerCheckpoint(id, CheckpointType.CONFIGURED).get();
    }

    CompletedCheckpointStats stopWithSavepoint(SavepointFormatType format) throws Exception {
        awaitRunning();
        cluster.stopWithSavepoint(id, progress.control.folder(), false, format).get();
        awaitEnd();
        return stats().getHistory().getLatestSavepoint();
    }

    /** The setting that starts a job from a checkpoint or savepoint. */
    static String from(CompletedCheckpointStats snapshot) {
        return "execution.state-recovery.path=" + snapshot.getExternalPath();
    }

    CheckpointStatsSnapshot stats() throws Exception {
        return cluster.getExecutionGraph(id).get().getCheckpointStatsSnapshot();
    }

    /** Cancels the job, unless it has ended. */
    @Override
    public void close() {
        if (!end.isDone()) {
            cluster.cancelJob(id).join();
        }
        end.join();
    }

    private void finish() throws Exception {
        progress.control.set(Control.LIMIT, Event.COUNT);
        awaitEnd();
    }

    private void awaitRunning() throws Exception {
        progress.await("all tasks run", () -> {
            for (AccessExecutionVertex task : cluster.getExecutionGraph(id).get().getAllExecutionVertices()) {
                if (task.getExecutionState() != ExecutionState.RUNNING) {
                    return false;
                }
            }
            return true;
        });
    }

    private void awaitEnd() throws Exception {
        end.get();
        progress.health.run();
    }
}
