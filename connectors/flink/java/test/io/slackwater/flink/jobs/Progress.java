package io.slackwater.flink.jobs;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Plan;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;

/** A test's side of the control files of one submitted job. */
final class Progress {
    /** An interval join in SQL holds its watermark back. */
    private static final long SQL_LAG_MILLIS = 3_000;

    final Job job;
    final Control control;

    /** Throws if the job has failed for good. */
    Check.Action health = () -> {};

    Progress(Path folder, Job job) throws IOException {
        this.job = job;
        control = new Control(Files.createTempDirectory(folder, "job").toString());
    }

    /** Lets the source go on to this event, and waits until the operators have caught up. */
    void advanceTo(long limit) throws Exception {
        control.set(Control.LIMIT, limit);
        long watermark = Event.earliestTime(limit) - (job == Job.SQL ? SQL_LAG_MILLIS : 1);
        await("the job gets to event " + limit, () -> control.number(Control.WATERMARK) >= watermark);
    }

    void await(String claim, Callable<Boolean> holds) throws Exception {
        Check.eventually(claim, () -> {
            health.run();
            return holds.call();
        });
    }

    /** The event that the source began with, each time it was started. */
    List<Long> resumedAt() throws IOException {
        return control.lines(Control.RESUMED).stream().map(Long::valueOf).toList();
    }

    List<Probe.Start> starts() throws IOException {
        return control.lines(Control.STARTS).stream().map(Probe.Start::parse).toList();
    }

    /** Requires that the keyed subtasks ran on this backend, and last started from this checkpoint. */
    void checkStarts(String backend, int parallelism, long checkpoint) throws IOException {
        List<Probe.Start> starts = starts();
        Check.that(starts.size() >= parallelism, "all subtasks started");
        for (Probe.Start start : starts) {
            Check.equal(backend.equals(Plan.SLACKWATER) ? "slackwater" : backend, start.backend(), "the backend");
            Check.equal(parallelism, start.parallelism(), "the parallelism");
        }
        for (Probe.Start start : starts.subList(starts.size() - parallelism, starts.size())) {
            Check.equal(checkpoint, start.checkpoint(), "the restored checkpoint");
        }
    }

    /** Each result and how often it stands, after the retractions of a changelog. */
    Map<String, Integer> results() throws IOException {
        Map<String, Integer> counts = new TreeMap<>();
        for (String line : Files.readAllLines(control.file(Control.RESULTS))) {
            int change = line.contains(": -U[") || line.contains(": -D[") ? -1 : 1;
            counts.merge(line.replaceFirst(": [-+][IUD]\\[", ": ["), change, Integer::sum);
        }
        counts.values().removeIf(count -> count == 0);
        return counts;
    }
}
