package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.JobInfoImpl;
import org.apache.flink.api.common.TaskInfoImpl;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.io.disk.iomanager.IOManager;
import org.apache.flink.runtime.io.disk.iomanager.IOManagerAsync;
import org.apache.flink.runtime.memory.MemoryManager;
import org.apache.flink.runtime.memory.SharedResources;
import org.apache.flink.runtime.state.LocalRecoveryConfig;
import org.apache.flink.runtime.state.TaskStateManager;
import org.apache.flink.runtime.taskmanager.TaskManagerRuntimeInfo;
import org.apache.flink.util.SimpleUserCodeClassLoader;

/** As much of a TaskManager's slot as a keyed backend needs: managed memory and a local folder. */
final class Slot {
    private static final IOManager SPILLING = new IOManagerAsync();

    final JobID job = new JobID();
    final ExecutionConfig execution = new ExecutionConfig();
    final MemoryManager memory;
    final Path folder;
    final Environment environment;

    Slot(Path folder, long memoryBytes) throws IOException {
        this.folder = Files.createDirectories(folder);
        memory = MemoryManager.create(memoryBytes, MemoryManager.DEFAULT_PAGE_SIZE);
        Map<String, Object> answers = new HashMap<>();
        answers.put("getJobID", job);
        answers.put("getJobInfo", new JobInfoImpl(job, "job"));
        answers.put("getTaskInfo", new TaskInfoImpl("task", 1, 0, 1, 0));
        answers.put("getExecutionConfig", execution);
        answers.put("getJobConfiguration", new Configuration());
        answers.put("getMemoryManager", memory);
        answers.put("getIOManager", SPILLING);
        answers.put("getSharedResources", new SharedResources());
        answers.put("getUserCodeClassLoader", SimpleUserCodeClassLoader.create(Slot.class.getClassLoader()));
        answers.put("getTaskManagerInfo", answering(TaskManagerRuntimeInfo.class, Map.of(
                "getConfiguration", new Configuration(),
                "getTmpDirectories", new String[] {folder.toString()},
                "getTmpWorkingDirectory", folder.toFile())));
        answers.put("getTaskStateManager", answering(TaskStateManager.class, Map.of(
                "createLocalRecoveryConfig", LocalRecoveryConfig.BACKUP_AND_RECOVERY_DISABLED)));
        environment = answering(Environment.class, answers);
    }

    /** Requires that every backend in the slot has given back what it took. */
    void checkVacant() throws IOException {
        Check.that(memory.verifyEmpty(), "all managed memory was given back");
        // RocksDB keeps its library here.
        List<Path> files = Leftovers.files(folder).stream().filter(file -> !file.toString().endsWith(".so")).toList();
        Check.equal(List.of(), files, "local files");
        Check.equal(List.of(), Leftovers.openFiles(folder), "open or mapped files");
    }

    private static <T> T answering(Class<T> type, Map<String, Object> answers) {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (!answers.containsKey(method.getName())) {
                throw new UnsupportedOperationException("the tests' slot has no " + method);
            }
            return answers.get(method.getName());
        };
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
    }
}
