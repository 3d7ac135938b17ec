package io.slackwater.flink.testing;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** Finds what a backend may have left behind in this process. It reads /proc, so it needs Linux. */
public final class Leftovers {
    private Leftovers() {}

    /** The files in and below a folder, which may be missing or changing. */
    public static List<Path> files(Path folder) {
        List<Path> files = new ArrayList<>();
        for (File entry : entries(folder)) {
            files.addAll(entry.isFile() ? List.of(entry.toPath()) : files(entry.toPath()));
        }
        files.sort(null);
        return files;
    }

    public static long bytes(Path folder) {
        return files(folder).stream().mapToLong(file -> file.toFile().length()).sum();
    }

    /** Descriptors and mappings of files below the folder, deleted ones too. Libraries stay loaded and do not count. */
    public static List<String> openFiles(Path folder) throws IOException {
        List<String> open = new ArrayList<>(Files.readAllLines(Path.of("/proc/self/maps")));
        for (File descriptor : entries(Path.of("/proc/self/fd"))) {
            try {
                open.add(Files.readSymbolicLink(descriptor.toPath()).toString());
            } catch (IOException closedMeanwhile) {
                continue;
            }
        }
        return open.stream().filter(line -> line.contains(folder + "/") && !line.contains(".so")).toList();
    }

    /** The names of our threads, whether Java or Rust started them. */
    public static List<String> threads() {
        List<String> names = new ArrayList<>();
        for (File task : entries(Path.of("/proc/self/task"))) {
            try {
                names.add(Files.readString(task.toPath().resolve("comm")).strip());
            } catch (IOException endedMeanwhile) {
                continue;
            }
        }
        return names.stream().filter(name -> name.regionMatches(true, 0, "slackwater", 0, 10)).toList();
    }

    /** Resident memory that no file backs. The heap is part of it, but is all resident from the start. */
    public static long nativeBytes() throws IOException {
        try (Stream<String> lines = Files.lines(Path.of("/proc/self/status"))) {
            String line = lines.filter(text -> text.startsWith("RssAnon:")).findFirst().orElseThrow();
            return Long.parseLong(line.replaceAll("\\D", "")) << 10;
        }
    }

    private static File[] entries(Path folder) {
        File[] entries = folder.toFile().listFiles();
        return entries == null ? new File[0] : entries;
    }
}
