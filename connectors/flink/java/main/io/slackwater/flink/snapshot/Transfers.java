package io.slackwater.flink.snapshot;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.function.ThrowingConsumer;

/** Copies several files at once, since one stream to an object store is slow. */
final class Transfers {
    private static final int BUFFER_BYTES = 256 << 10;

    private Transfers() {}

    /** Stops at the first failure. No thread outlives the call, so to cancel it, close the streams. */
    static <T> void run(List<T> files, int threads, ThrowingConsumer<T, IOException> transfer) throws IOException {
        AtomicInteger next = new AtomicInteger();
        AtomicReference<Throwable> firstFailure = new AtomicReference<>();
        Runnable work = () -> {
            try {
                for (int i; firstFailure.get() == null && (i = next.getAndIncrement()) < files.size(); ) {
                    transfer.accept(files.get(i));
                }
            } catch (Throwable failure) {
                firstFailure.compareAndSet(null, failure);
            }
        };
        List<Thread> helpers = new ArrayList<>();
        try {
            while (helpers.size() + 1 < Math.min(threads, files.size())) {
                Thread helper = new Thread(work, "slackwater-transfer");
                helper.start();
                helpers.add(helper);
            }
            work.run();
        } finally {
            join(helpers);
        }
        if (firstFailure.get() != null) {
            ExceptionUtils.rethrowIOException(firstFailure.get());
        }
    }

    static void copy(InputStream in, OutputStream out) throws IOException {
        byte[] buffer = new byte[BUFFER_BYTES];
        for (int length; (length = in.read(buffer)) >= 0; ) {
            out.write(buffer, 0, length);
        }
    }

    private static void join(List<Thread> helpers) {
        boolean wasInterrupted = false;
        for (Thread helper : helpers) {
            while (helper.isAlive()) {
                try {
                    helper.join();
                } catch (InterruptedException interruption) {
                    wasInterrupted = true;
                    helpers.forEach(Thread::interrupt);
                }
            }
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
