package io.slackwater.flink.bench;

/** Time by the clock and on all threads of the process, since this was made. */
final class Stopwatch {
    private final long cpuStartNanos = cpuNanos();
    private final long startNanos = System.nanoTime();

    double seconds() {
        return (System.nanoTime() - startNanos) / 1e9;
    }

    double cpuSeconds() {
        return (cpuNanos() - cpuStartNanos) / 1e9;
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }
}
