package io.slackwater.flink.jobs;

import static org.apache.flink.core.execution.SavepointFormatType.CANONICAL;
import static org.apache.flink.core.execution.SavepointFormatType.NATIVE;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.apache.flink.runtime.checkpoint.CompletedCheckpointStats;
import org.apache.flink.util.FileUtils;

/** Whole jobs, on a cluster in this process. Whatever happens to one, it must give the results that hashmap gives. */
final class JobTest {
    private static final String ONE_RESTART = "restart-strategy.type=fixed-delay";
    private static final String RETAIN =
            "execution.checkpointing.externalized-checkpoint-retention=RETAIN_ON_CANCELLATION";

    @Test(slow = true)
    static void unbrokenJobsAgreeOnAllBackends(Path folder) throws Exception {
        for (Job job : Job.values()) {
            for (String backend : List.of(Plan.BACKEND, "rocksdb")) {
                try (Run run = new Run(folder, job, backend, 2)) {
                    run.finishAndCheck(folder);
                    run.progress.checkStarts(backend, 2, 0);
                }
            }
        }
    }

    @Test
    static void aDataStreamJobRecoversFromAFailure(Path folder) throws Exception {
        failOnce(folder, Job.DATASTREAM);
    }

    @Test
    static void anSqlJobRecoversFromAFailure(Path folder) throws Exception {
        failOnce(folder, Job.SQL);
    }

    @Test
    static void anAsyncStateJobRecoversFromAFailure(Path folder) throws Exception {
        failOnce(folder, Job.ASYNC);
    }

    @Test(slow = true)
    static void recoveryWorksWithFlinksOtherCheckpointSettings(Path folder) throws Exception {
        failOnce(folder, Job.DATASTREAM,
                "execution.checkpointing.file-merging.enabled=true",
                "execution.checkpointing.file-merging.merge-across-checkpoint-boundary=true");
        failOnce(folder, Job.DATASTREAM,
                "execution.checkpointing.unaligned.enabled=true",
                "execution.checkpointing.num-retained=3",
                "execution.checkpointing.data-inline-threshold=20kb",
                "pipeline.object-reuse=true",
                "state.latency-track.keyed-state-enabled=true",
                "state.size-track.keyed-state-enabled=true");
    }

    @Test(slow = true)
    static void failuresBetweenFrequentCheckpoints(Path folder) throws Exception {
        try (Run run = new Run(folder, Job.DATASTREAM, Plan.BACKEND, 2, ONE_RESTART,
                "restart-strategy.fixed-delay.attempts=5",
                "restart-strategy.fixed-delay.delay=0s",
                "execution.checkpointing.interval=50ms",
                "execution.checkpointing.max-concurrent-checkpoints=3")) {
            for (int failures = 1; failures <= 5; failures++) {
                long completed = run.stats().getCounts().getNumberOfCompletedCheckpoints();
                for (long limit = failures * 2_000 - 1_800; limit < failures * 2_000; limit += 200) {
                    run.progress.advanceTo(limit);
                }
                run.progress.await("there is a new checkpoint",
                        () -> run.stats().getCounts().getNumberOfCompletedCheckpoints() > completed + 3);
                run.progress.advanceTo(failures * 2_000);
                fail(run);
            }
            run.finishAndCheck(folder);
            Check.that(run.progress.resumedAt().get(5) > 8_000, "the last restart was from a late checkpoint");
        }
        checkNothingIsLeft();
    }

    @Test
    static void aDataStreamJobRescalesFromOneToThreeToTwo(Path folder) throws Exception {
        rescale(folder, Job.DATASTREAM);
    }

    @Test(slow = true)
    static void sqlAndAsyncStateJobsRescaleFromOneToThreeToTwo(Path folder) throws Exception {
        rescale(folder, Job.SQL);
        rescale(folder, Job.ASYNC);
    }

    @Test
    static void aDataStreamJobMovesFromRocksDbAndBack(Path folder) throws Exception {
        moveFromRocksDbAndBack(folder, Job.DATASTREAM);
    }

    @Test(slow = true)
    static void anSqlJobMovesFromRocksDbAndBack(Path folder) throws Exception {
        moveFromRocksDbAndBack(folder, Job.SQL);
    }

    @Test(slow = true)
    static void aNativeSavepointCanBeDeletedAfterTheFirstCheckpoint(Path folder) throws Exception {
        CompletedCheckpointStats savepoint;
        Path files;
        try (Run run = new Run(folder, Job.DATASTREAM, Plan.BACKEND, 2)) {
            run.progress.advanceTo(2_000);
            run.checkpoint();
            run.progress.advanceTo(4_000);
            savepoint = run.stopWithSavepoint(NATIVE);
            files = Path.of(run.progress.control.folder());
        }
        try (Run run = new Run(folder, Job.DATASTREAM, Plan.BACKEND, 2, Run.from(savepoint), ONE_RESTART)) {
            run.progress.advanceTo(6_000);
            run.checkpoint();
            FileUtils.deleteDirectory(files.toFile());
            long checkpoint = run.checkpoint();
            fail(run);
            run.finishAndCheck(folder);
            run.progress.checkStarts(Plan.BACKEND, 2, checkpoint);
        }
    }

    @Test(slow = true)
    static void anAsyncStateJobStopsWithANativeSavepoint(Path folder) throws Exception {
        CompletedCheckpointStats savepoint;
        try (Run run = new Run(folder, Job.ASYNC, Plan.BACKEND, 2)) {
            run.progress.advanceTo(4_000);
            savepoint = run.stopWithSavepoint(NATIVE);
        }
        try (Run run = new Run(folder, Job.ASYNC, Plan.BACKEND, 2, Run.from(savepoint))) {
            run.finishAndCheck(folder);
            run.progress.checkStarts(Plan.BACKEND, 2, savepoint.getCheckpointId());
        }
    }

    @Test(onlyOurs = true)
    static void cancellationLeavesNothingBehind(Path folder) throws Exception {
        for (Job job : List.of(Job.DATASTREAM, Job.ASYNC)) {
            Path checkpoints;
            try (Run run = new Run(folder, job, Plan.BACKEND, 2)) {
                run.progress.advanceTo(2_000);
                run.checkpoint();
                checkpoints = run.checkpoints;
                Check.that(!localFiles().isEmpty(), "a running job has local files");
                Check.that(!Leftovers.files(checkpoints).isEmpty(), "a running job has checkpoint files");
                run.progress.control.set(Control.LIMIT, Event.COUNT - 1);
            }
            checkNothingIsLeft();
            Check.eventually("the checkpoint files are gone", () -> Leftovers.files(checkpoints).isEmpty());
        }
    }

    @Test(onlyOurs = true)
    static void aJobWithTheChangelogIsRefused(Path folder) {
        Check.fails("state.changelog.enabled", () -> {
            try (Run run = new Run(folder, Job.DATASTREAM, Plan.BACKEND, 1, "state.changelog.enabled=true")) {
                run.finishAndCheck(folder);
            }
        });
    }

    /** Fails with work done since an incremental checkpoint, which must be done again and counted once. */
    private static void failOnce(Path folder, Job job, String... settings) throws Exception {
        String[] all = Stream.concat(Stream.of(ONE_RESTART), Stream.of(settings)).toArray(String[]::new);
        try (Run run = new Run(folder, job, Plan.BACKEND, 2, all)) {
            run.progress.advanceTo(5_500);
            run.checkpoint();
            run.progress.advanceTo(6_000);
            long checkpoint = run.checkpoint();
            CompletedCheckpointStats stats = latest(run);
            Check.that(stats.getCheckpointedSize() < stats.getStateSize(), "the checkpoint reuses files");
            run.progress.advanceTo(9_000);
            fail(run);
            run.finishAndCheck(folder);
            Check.equal(List.of(0L, 6_000L), run.progress.resumedAt(), "where the source began");
            run.progress.checkStarts(Plan.BACKEND, 2, checkpoint);
        }
        checkNothingIsLeft();
    }

    private static void fail(Run run) throws Exception {
        int before = run.progress.resumedAt().size();
        run.progress.control.set(Control.FAILURE, "");
        run.progress.await("the job restarts", () -> run.progress.resumedAt().size() > before);
    }

    /** The second job leaves the first one's checkpoint alone, and the third takes the second one's over. */
    private static void rescale(Path folder, Job job) throws Exception {
        CompletedCheckpointStats first;
        CompletedCheckpointStats second;
        try (Run run = new Run(folder, job, Plan.BACKEND, 1, RETAIN)) {
            run.progress.advanceTo(2_000);
            run.checkpoint();
            run.progress.advanceTo(4_000);
            run.checkpoint();
            first = latest(run);
        }
        try (Run run = new Run(folder, job, Plan.BACKEND, 3, RETAIN, Run.from(first))) {
            run.progress.advanceTo(6_000);
            run.checkpoint();
            FileUtils.deleteDirectory(Path.of(URI.create(first.getExternalPath())).getParent().toFile());
            run.progress.advanceTo(8_000);
            run.checkpoint();
            second = latest(run);
            run.progress.checkStarts(Plan.BACKEND, 3, first.getCheckpointId());
        }
        try (Run run = new Run(folder, job, Plan.BACKEND, 2,
                Run.from(second), "execution.state-recovery.claim-mode=CLAIM")) {
            run.finishAndCheck(folder);
            Check.equal(List.of(8_000L), run.progress.resumedAt(), "where the source began");
            run.progress.checkStarts(Plan.BACKEND, 2, second.getCheckpointId());
        }
    }

    private static void moveFromRocksDbAndBack(Path folder, Job job) throws Exception {
        CompletedCheckpointStats there;
        CompletedCheckpointStats back;
        try (Run run = new Run(folder, job, "rocksdb", 2)) {
            run.progress.advanceTo(4_000);
            there = run.stopWithSavepoint(CANONICAL);
            run.progress.checkStarts("rocksdb", 2, 0);
        }
        try (Run run = new Run(folder, job, Plan.BACKEND, 3, Run.from(there))) {
            run.progress.advanceTo(8_000);
            back = run.stopWithSavepoint(CANONICAL);
            run.progress.checkStarts(Plan.BACKEND, 3, there.getCheckpointId());
        }
        try (Run run = new Run(folder, job, "rocksdb", 1, Run.from(back))) {
            run.finishAndCheck(folder);
            Check.equal(List.of(8_000L), run.progress.resumedAt(), "where the source began");
            run.progress.checkStarts("rocksdb", 1, back.getCheckpointId());
        }
    }

    private static CompletedCheckpointStats latest(Run run) throws Exception {
        return run.stats().getHistory().getLatestCompletedCheckpoint();
    }

    private static void checkNothingIsLeft() throws Exception {
        Check.eventually("our local files are gone", () -> localFiles().isEmpty());
        Check.eventually("our threads have ended", () -> Leftovers.threads().isEmpty());
        List<String> open = Leftovers.openFiles(Cluster.LOCAL);
        Check.equal(List.of(), open.stream().filter(JobTest::isOurs).toList(), "open files");
    }

    private static List<Path> localFiles() {
        return Leftovers.files(Cluster.LOCAL).stream().filter(file -> isOurs(file.toString())).toList();
    }

    private static boolean isOurs(String path) {
        return path.substring(path.indexOf(Cluster.LOCAL.toString()) + Cluster.LOCAL.toString().length())
                .contains("/slackwater-");
    }
}
