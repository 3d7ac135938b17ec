package io.slackwater.flink.bench;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;

/** The command line. */
final class Options {
    static final List<String> BACKENDS = List.of("slackwater", "rocksdb", "forst", "hashmap");
    static final String USAGE = """
            connectors/flink/bench [OPTION...] [JOB...]

              JOB              timers, tumble, session, q5, q7, q8, q11 (default: all), or stateless
              --backend NAME   slackwater, rocksdb, forst or hashmap; may be repeated (default: all)
              --events N       events in each job (default: 3000000)
              --keys N         keys in the first three jobs (default: a third of the events)
              --rounds N       runs of each job on each backend, of which the median is shown (default: 1)
              --set KEY=VALUE  a Flink setting, such as execution.checkpointing.interval=10s
              --jvm OPTION     an option for each run's JVM, such as -XX:StartFlightRecording=filename=run.jfr

              FLINK_VERSION    in the environment: 2.3.0 (the default) or 2.2.1
              SLACKWATER_JAR   in the environment: measure this jar instead of building one
            """;

    final List<Job> jobs = new ArrayList<>();
    final List<String> backends = new ArrayList<>();
    final List<String> settings = new ArrayList<>();
    final List<String> jvm = new ArrayList<>();
    long events = 3_000_000;
    long keys;
    long rounds = 1;

    Options(String[] arguments) {
        for (Iterator<String> rest = List.of(arguments).iterator(); rest.hasNext(); ) {
            String word = rest.next();
            if (!word.startsWith("-")) {
                jobs.add(Job.named(word));
            } else if (rest.hasNext()) {
                set(word, rest.next());
            } else {
                throw new IllegalArgumentException(word + " needs a value");
            }
        }
        if (jobs.isEmpty()) {
            jobs.addAll(List.of(Job.values()));
            jobs.remove(Job.STATELESS);
        }
        if (backends.isEmpty()) {
            backends.addAll(BACKENDS);
        }
        if (keys == 0) {
            keys = Math.max(1, events / 3);
        }
    }

    private void set(String option, String value) {
        switch (option) {
            case "--backend" -> backends.add(valid(option, value, BACKENDS.contains(value)));
            case "--events" -> events = count(option, value);
            case "--keys" -> keys = count(option, value);
            case "--rounds" -> rounds = count(option, value);
            case "--set" -> settings.add(valid(option, value, value.contains("=")));
            case "--jvm" -> jvm.add(value);
            default -> throw new IllegalArgumentException("there is no option " + option);
        }
    }

    private static long count(String option, String value) {
        return Long.parseLong(valid(option, value, value.matches("[1-9][0-9]{0,11}")));
    }

    private static String valid(String option, String value, boolean valid) {
        if (!valid) {
            throw new IllegalArgumentException(option + " cannot be '" + value + "'");
        }
        return value;
    }
}
