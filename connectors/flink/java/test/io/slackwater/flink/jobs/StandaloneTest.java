package io.slackwater.flink.jobs;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Plan;
import io.slackwater.flink.testing.Test;
import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** Jobs on a real cluster, submitted with "flink run". */
final class StandaloneTest {
    private static final int KILLED_BY_SIGNAL_9 = 128 + 9;

    @Test
    static void aJobOutlivesAKilledTaskManager(Path folder) throws Exception {
        try (Standalone cluster = new Standalone(folder)) {
            if (Plan.OURS) {
                Files.copy(Plan.JAR, cluster.home.resolve("lib/slackwater-flink.jar"));
            }
            cluster.start(Map.of());
            Progress progress = new Progress(folder, Job.DATASTREAM);
            String job = cluster.submit(withJobs(folder.resolve("job.jar")), progress);
            progress.advanceTo(3_000);
            cluster.checkpoint(job);
            progress.advanceTo(6_000);
            long checkpoint = cluster.checkpoint(job);
            progress.advanceTo(9_000);
            if (Plan.OURS) {
                progress.await("Flink shows our metrics", () -> hasTableBytes(cluster, job));
            }

            Process victim = cluster.taskManagers.get(0);
            Process survivor = cluster.taskManagers.get(1);
            Check.equal(Set.of(victim.pid(), survivor.pid()), hosts(progress.starts()), "where the subtasks run");
            Check.equal(KILLED_BY_SIGNAL_9, victim.destroyForcibly().waitFor(), "the TaskManager's exit status");
            progress.await("the job restarts", () -> progress.resumedAt().size() > 1);
            finish(cluster, job, progress);

            Run.checkResults(folder, progress);
            Check.equal(Set.of(0L, 6_000L), Set.copyOf(progress.resumedAt()), "where the source began");
            progress.checkStarts(Plan.BACKEND, 2, checkpoint);
            List<Probe.Start> starts = progress.starts();
            Check.equal(Set.of(survivor.pid()), hosts(starts.subList(2, starts.size())), "where they run afterwards");
            Check.that(starts.stream().noneMatch(Probe.Start::fromJobJar), "the backend came from lib/");
        }
    }

    /** Each job has a class loader of its own, and a JVM lets only one of them load a library from a given path. */
    @Test(slow = true, onlyOurs = true)
    static void jobsBringTheBackendInTheirOwnJar(Path folder) throws Exception {
        Path jar = withJobs(Files.copy(Plan.JAR, folder.resolve("job.jar")));
        try (Standalone cluster = new Standalone(folder)) {
            cluster.start(Map.of());
            for (Job kind : Job.values()) {
                Progress progress = new Progress(folder, kind);
                String job = cluster.submit(jar, progress);
                progress.advanceTo(4_000);
                long checkpoint = cluster.checkpoint(job);
                progress.advanceTo(6_000);
                progress.control.set(Control.FAILURE, "");
                progress.await("the job restarts", () -> progress.resumedAt().size() > 1);
                finish(cluster, job, progress);

                Run.checkResults(folder, progress);
                progress.checkStarts(Plan.BACKEND, 2, checkpoint);
                Check.that(progress.starts().stream().allMatch(Probe.Start::fromJobJar), "the job brought the backend");
                for (Process taskManager : cluster.taskManagers) {
                    collectGarbage(taskManager);
                }
            }
            Check.that(cluster.taskManagers.stream().allMatch(Process::isAlive), "the TaskManagers still run");
            Path temporary = cluster.home.resolve("tmp");
            Check.eventually("no local file or copy of the library is left", () -> Leftovers.files(temporary).stream()
                    .noneMatch(file -> temporary.relativize(file).toString().contains("slackwater")));
        }
    }

    @Test(slow = true, onlyOurs = true)
    static void localRecoveryNeedsNoTableFromTheStorage(Path folder) throws Exception {
        try (Standalone cluster = new Standalone(folder)) {
            Files.copy(Plan.JAR, cluster.home.resolve("lib/slackwater-flink.jar"));
            cluster.start(Map.of("execution.state-recovery.from-local", "true"));
            Progress progress = new Progress(folder, Job.DATASTREAM);
            String job = cluster.submit(withJobs(folder.resolve("job.jar")), progress);
            progress.advanceTo(3_000);
            cluster.checkpoint(job);
            progress.advanceTo(6_000);
            long checkpoint = cluster.checkpoint(job);
            progress.advanceTo(9_000);
            List<Path> tables = Leftovers.files(cluster.home.resolve("checkpoints")).stream()
                    .filter(file -> file.getParent().endsWith("shared"))
                    .toList();
            Check.that(!tables.isEmpty(), "the storage has tables");
            for (Path table : tables) {
                Files.delete(table);
            }
            progress.control.set(Control.FAILURE, "");
            progress.await("the job restarts", () -> progress.resumedAt().size() > 1);
            finish(cluster, job, progress);

            Run.checkResults(folder, progress);
            progress.checkStarts(Plan.BACKEND, 2, checkpoint);
            Check.eventually("the local copies are gone", () -> Leftovers.files(cluster.home.resolve("tmp")).stream()
                    .noneMatch(file -> file.toString().endsWith(".table")));
        }
    }

    /** Lets the JVM unload the library of a job that has ended. */
    private static void collectGarbage(Process jvm) throws Exception {
        String jcmd = Path.of(System.getProperty("java.home"), "bin", "jcmd").toString();
        Process command = new ProcessBuilder(jcmd, Long.toString(jvm.pid()), "GC.run").start();
        Check.equal(0, command.waitFor(), "the status of jcmd");
    }

    private static void finish(Standalone cluster, String job, Progress progress) throws Exception {
        progress.control.set(Control.LIMIT, Event.COUNT);
        progress.await("the job finishes", () -> cluster.state(job).equals("FINISHED"));
    }

    private static boolean hasTableBytes(Standalone cluster, String job) throws Exception {
        for (var vertex : cluster.get(job).path("vertices")) {
            String metrics = job + "/vertices/" + vertex.path("id").asText() + "/metrics";
            if (cluster.get(metrics).findValuesAsText("id").contains("0.probe.slackwater.tableBytes")) {
                return cluster.get(metrics + "?get=0.probe.slackwater.tableBytes").path(0).path("value").asLong() > 0;
            }
        }
        return false;
    }

    private static Set<Long> hosts(List<Probe.Start> starts) {
        return starts.stream().map(Probe.Start::process).collect(Collectors.toSet());
    }

    /** Adds this package's classes to a jar, which is made if it is missing. */
    private static Path withJobs(Path jar) throws IOException {
        String classes = Job.class.getPackageName().replace('.', '/');
        try (FileSystem entries = FileSystems.newFileSystem(jar, Map.of("create", "true"))) {
            Path folder = Files.createDirectories(entries.getPath(classes));
            for (Path file : Leftovers.files(Plan.CLASSES.resolve(classes))) {
                Files.copy(file, folder.resolve(file.getFileName().toString()));
            }
        }
        return jar;
    }
}
