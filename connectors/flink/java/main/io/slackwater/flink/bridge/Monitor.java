package io.slackwater.flink.bridge;

import org.apache.flink.metrics.Gauge;
import org.apache.flink.metrics.MetricGroup;

/** A store's figures as gauges. They never wait for the task thread, and keep their last values once closed. */
public final class Monitor implements AutoCloseable {
    private final long handle;
    private double[] finalValues;

    Monitor(long handle) {
        this.handle = handle;
    }

    public void register(MetricGroup group) {
        String[] names = Native.metricNames().split(" ");
        for (int i = 0; i < names.length; i++) {
            int index = i;
            if (names[i].endsWith("Amplification")) {
                group.gauge(names[i], (Gauge<Double>) () -> values()[index]);
            } else {
                group.gauge(names[i], (Gauge<Long>) () -> (long) values()[index]);
            }
        }
    }

    @Override
    public synchronized void close() {
        finalValues = values();
        Native.release(handle);
    }

    private synchronized double[] values() {
        return finalValues != null ? finalValues : Native.metrics(handle);
    }
}
