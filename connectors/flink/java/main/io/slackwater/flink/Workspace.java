package io.slackwater.flink;

import io.slackwater.flink.bridge.Monitor;
import io.slackwater.flink.bridge.Pool;
import io.slackwater.flink.bridge.Store;
import io.slackwater.flink.snapshot.Restore;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.configuration.IllegalConfigurationException;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.runtime.memory.MemoryManager;
import org.apache.flink.runtime.memory.OpaqueMemoryResource;
import org.apache.flink.runtime.state.StateBackend.KeyedStateBackendParameters;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.function.LongFunctionWithException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** All that one keyed backend holds outside the heap: a share of the slot's memory, a directory and a store. */
final class Workspace {
    private static final Logger LOG = LoggerFactory.getLogger(Workspace.class);
    private static final AtomicInteger NEXT_DIR = new AtomicInteger();

    private final Settings settings;
    private final Thread taskThread = Thread.currentThread();
    /** The newest first. */
    private final Deque<AutoCloseable> held = new ArrayDeque<>();

    private Store store;
    private Thread lateCloser;

    Workspace(Settings settings) {
        this.settings = settings;
    }

    Store open(KeyedStateBackendParameters<?> parameters, Restore<?> restore) throws Exception {
        Path temp = parameters.getEnv().getTaskManagerInfo().getTmpWorkingDirectory().toPath();
        Pool pool = hold(lease(parameters, temp)).getResourceHandle();
        Path dir = newDirectory(temp, parameters.getOperatorIdentifier());
        held.push(() -> FileUtils.deleteDirectory(dir.toFile()));
        Path downloads = dir.resolve("downloads");
        store = hold(new Store(
                pool,
                dir.resolve("state"),
                restore.fetch(downloads, settings.transferThreads()),
                parameters.getNumberOfKeyGroups(),
                parameters.getKeyGroupRange(),
                settings.mapsFiles()));
        FileUtils.deleteDirectory(downloads.toFile());
        LOG.info("{} keeps its state in {}", parameters.getOperatorIdentifier(), dir);
        return store;
    }

    void report(MetricGroup metrics) {
        Monitor monitor = hold(store.monitor());
        monitor.register(metrics);
    }

    synchronized void close() {
        // Deleting files must not be cut short by the interrupt that cancels a task.
        boolean wasInterrupted = Thread.interrupted();
        while (!held.isEmpty()) {
            try {
                held.pop().close();
            } catch (Exception failure) {
                LOG.warn("Cannot clean up after a state backend", failure);
            }
        }
        if (lateCloser != null) {
            lateCloser.interrupt();
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Closes when the task's thread ends, unless that has been done by then. */
    synchronized void closeAfterTask() {
        if (!held.isEmpty() && lateCloser == null) {
            lateCloser = new Thread(this::awaitTaskAndClose, "slackwater-closer");
            lateCloser.setDaemon(true);
            lateCloser.start();
        }
    }

    private void awaitTaskAndClose() {
        try {
            taskThread.join();
            close();
        } catch (InterruptedException closedMeanwhile) {
            Thread.currentThread().interrupt();
        }
    }

    private <T extends AutoCloseable> T hold(T resource) {
        held.push(resource);
        return resource;
    }

    private OpaqueMemoryResource<Pool> lease(KeyedStateBackendParameters<?> parameters, Path temp) throws Exception {
        LongFunctionWithException<Pool, Exception> create = bytes -> {
            if (bytes < Pool.LEAST_MEMORY_BYTES) {
                throw new IllegalConfigurationException("The slot has " + bytes + " bytes of managed memory for state,"
                        + " and Slackwater needs " + Pool.LEAST_MEMORY_BYTES + ". Raise"
                        + " taskmanager.memory.managed.size, or set " + SlackwaterOptions.FIXED_MEMORY.key());
            }
            LOG.info("Slackwater has {} bytes of memory in this slot", bytes);
            return new Pool(bytes, settings.threads(), temp);
        };
        MemoryManager memory = parameters.getEnv().getMemoryManager();
        return settings.fixedMemory() == null
                ? memory.getSharedMemoryResourceForManagedMemory(
                        "slackwater-managed", create, parameters.getManagedMemoryFraction())
                : memory.getExternalSharedMemoryResource(
                        "slackwater-fixed", create, settings.fixedMemory().getBytes());
    }

    private Path newDirectory(Path temp, String operator) throws IOException {
        List<String> dirs = settings.localDirs();
        Path parent = dirs.isEmpty() ? temp : Path.of(dirs.get(Math.floorMod(NEXT_DIR.getAndIncrement(), dirs.size())));
        String name = operator.replaceAll("[^A-Za-z0-9]+", "-");
        return Files.createTempDirectory(
                Files.createDirectories(parent), "slackwater-" + name.substring(0, Math.min(name.length(), 120)));
    }
}
