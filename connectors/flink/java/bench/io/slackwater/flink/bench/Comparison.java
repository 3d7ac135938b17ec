package io.slackwater.flink.bench;

import io.slackwater.flink.bench.Trial.Outcome;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.flink.util.FileUtils;

/** Runs each job on the backends in turn, requires equal results, and prints a table of events a second. */
public final class Comparison {
    private final Options options;

    private Comparison(Options options) {
        this.options = options;
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Locale.setDefault(Locale.ROOT);
        if (List.of(arguments).contains("--help")) {
            System.out.print(Options.USAGE);
            return;
        }
        try {
            new Comparison(new Options(arguments)).printTable();
        } catch (IllegalArgumentException | IllegalStateException failure) {
            System.err.println("bench: " + failure.getMessage());
            System.exit(1);
        }
    }

    private void printTable() throws IOException, InterruptedException {
        StringBuilder table = new StringBuilder("| job | " + String.join(" | ", options.backends) + " |\n");
        table.append("| --- ".repeat(options.backends.size() + 1)).append("|\n");
        for (Job job : options.jobs) {
            Map<String, List<Double>> seconds = measure(job);
            table.append("| ").append(job);
            for (String backend : options.backends) {
                double median = median(seconds.get(backend));
                table.append(String.format(" | %,.0fk", options.events / median / 1e3));
                if (seconds.containsKey("slackwater") && !backend.equals("slackwater")) {
                    table.append(String.format(" (%.2fx)", median / median(seconds.get("slackwater"))));
                }
            }
            table.append(" |\n");
        }
        System.out.printf("Events a second, and in brackets how many times as fast Slackwater is.%n%n%s", table);
    }

    private Map<String, List<Double>> measure(Job job) throws IOException, InterruptedException {
        Map<String, List<Double>> seconds = new LinkedHashMap<>();
        List<String> order = new ArrayList<>(options.backends);
        Outcome first = null;
        for (long round = 0; round < options.rounds; round++) {
            for (String backend : order) {
                Outcome outcome = trial(job, backend);
                System.err.printf("%-9s %-10s %6.1f s %6.1f CPU s %3d checkpoints %,10d results  checksum %016x%n",
                        job, backend, outcome.seconds(), outcome.cpuSeconds(), outcome.checkpoints(),
                        outcome.results(), outcome.checksum());
                first = first == null ? outcome : first;
                if (outcome.results() == 0 || outcome.checksum() != first.checksum()) {
                    throw new IllegalStateException(job + " has no results or different ones on " + backend);
                }
                seconds.computeIfAbsent(backend, name -> new ArrayList<>()).add(outcome.seconds());
            }
            Collections.rotate(order, 1);
        }
        return seconds;
    }

    private Outcome trial(Job job, String backend) throws IOException, InterruptedException {
        Path folder = Files.createTempDirectory("trial");
        Path file = folder.resolve("outcome");
        // G1 is what Flink's scripts choose. The heap is for hashmap, which would otherwise be measured starving.
        List<String> command = new ArrayList<>(List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(), "-XX:+UseG1GC", "-Xms4g", "-Xmx4g",
                "-Djava.io.tmpdir=" + folder, "-cp", System.getProperty("java.class.path")));
        command.addAll(options.jvm);
        command.addAll(List.of(Trial.class.getName(), file.toString(), job.toString(), "--backend", backend,
                "--events", Long.toString(options.events), "--keys", Long.toString(options.keys)));
        options.settings.forEach(setting -> command.addAll(List.of("--set", setting)));
        int status = new ProcessBuilder(command).inheritIO().start().waitFor();
        if (status != 0) {
            throw new IllegalStateException(job + " on " + backend + " ended with status " + status);
        }
        Outcome outcome = Outcome.read(file);
        FileUtils.deleteDirectory(folder.toFile());
        return outcome;
    }

    private static double median(List<Double> values) {
        List<Double> sorted = values.stream().sorted().toList();
        return (sorted.get((sorted.size() - 1) / 2) + sorted.get(sorted.size() / 2)) / 2;
    }
}
