package io.slackwater.flink.jobs;

import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.List;

/** Files through which a test steers a job and hears from it, whichever process the job runs in. */
record Control(String folder) implements Serializable {
    /** The source stops before the event of this number. */
    static final String LIMIT = "limit";

    /** If it exists, the source deletes it and fails. */
    static final String FAILURE = "failure";

    /** A line for each start of the source: the number of its first event. */
    static final String RESUMED = "resumed";

    /** A line for each start of a keyed subtask. See {@link Probe.Start}. */
    static final String STARTS = "starts";

    /** The last watermark that reached the sink. */
    static final String WATERMARK = "watermark";

    /** Written at the end of the input. */
    static final String RESULTS = "results";

    Path file(String name) {
        return Path.of(folder, name);
    }

    List<String> lines(String name) throws IOException {
        return Files.exists(file(name)) ? Files.readAllLines(file(name)) : List.of();
    }

    long number(String name) throws IOException {
        List<String> lines = lines(name);
        return lines.isEmpty() ? 0 : Long.parseLong(lines.get(0));
    }

    void set(String name, Object text) throws IOException {
        Path draft = Files.writeString(file(name + ".draft"), text.toString());
        Files.move(draft, file(name), StandardCopyOption.ATOMIC_MOVE);
    }

    void append(String name, Object line) throws IOException {
        Files.writeString(file(name), line + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
}
