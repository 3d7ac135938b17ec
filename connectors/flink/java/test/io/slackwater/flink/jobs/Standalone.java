package io.slackwater.flink.jobs;

import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Leftovers;
import io.slackwater.flink.testing.Plan;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** A JobManager and two TaskManagers: processes that Flink's own scripts start, in an installation of their own. */
final class Standalone implements AutoCloseable {
    final Path home;
    final List<Process> taskManagers = new ArrayList<>();

    private final List<Process> processes = new ArrayList<>();
    private final HttpClient http = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
    private URI rest;

    /** Installs Flink. The jar can then be put in lib/ before the start. */
    Standalone(Path folder) throws IOException {
        home = folder.resolve("flink");
        for (String name : List.of("bin", "conf", "lib")) {
            Path copy = Files.createDirectories(home.resolve(name));
            for (Path file : Leftovers.files(Plan.FLINK.resolve(name))) {
                if (file.toString().endsWith(".jar")) {
                    Files.createSymbolicLink(copy.resolve(file.getFileName()), file);
                } else {
                    Files.copy(file, copy.resolve(file.getFileName()), StandardCopyOption.COPY_ATTRIBUTES);
                }
            }
        }
        for (String name : List.of("log", "tmp", "plugins")) {
            Files.createDirectories(home.resolve(name));
        }
    }

    void start(Map<String, String> settings) throws Exception {
        configure(settings);
        processes.add(launch("jobmanager.out", "jobmanager.sh", "start-foreground"));
        for (int index = 0; index < 2; index++) {
            taskManagers.add(launch("taskmanager-" + index + ".out", "taskmanager.sh", "start-foreground"));
            processes.add(taskManagers.get(index));
        }
        Check.eventually("both TaskManagers have registered", () -> {
            Check.that(processes.stream().allMatch(Process::isAlive), "the cluster's processes run");
            try {
                return get("/overview").path("taskmanagers").asInt() == 2;
            } catch (ConnectException notYetListening) {
                return false;
            }
        });
    }

    /** Returns the job's path in the REST interface. */
    String submit(Path jar, Progress progress) throws Exception {
        int status = launch("client.out", "flink", "run", "--detached", "--class", Job.class.getName(), jar.toString(),
                progress.job.name(), progress.control.folder()).waitFor();
        String output = Files.readString(home.resolve("log/client.out"));
        Matcher id = Pattern.compile("JobID (\\p{XDigit}{32})").matcher(output);
        Check.that(status == 0 && id.find(), "the job was submitted: " + output);
        String path = "/jobs/" + id.group(1);
        progress.health = () -> {
            if (state(path).equals("FAILED")) {
                throw new AssertionError("the job failed: " + get(path + "/exceptions").findValue("stacktrace"));
            }
        };
        return path;
    }

    String state(String job) throws Exception {
        return get(job + "/status").path("status").asText();
    }

    long checkpoint(String job) throws Exception {
        // A task may be at work before the JobManager has heard so, and until then it declines.
        Check.eventually("all tasks run", () -> {
            for (JsonNode vertex : get(job).required("vertices")) {
                if (vertex.path("tasks").path("RUNNING").asInt() < vertex.required("parallelism").asInt()) {
                    return false;
                }
            }
            return true;
        });
        String trigger = send(HttpRequest.newBuilder(rest.resolve(job + "/checkpoints"))
                .POST(HttpRequest.BodyPublishers.ofString("{}"))).path("request-id").asText();
        String status = job + "/checkpoints/" + trigger;
        Check.eventually("the checkpoint ends", () -> get(status).hasNonNull("operation"));
        JsonNode outcome = get(status).path("operation");
        Check.that(outcome.has("checkpointId"), "the checkpoint is complete: " + outcome);
        return outcome.path("checkpointId").asLong();
    }

    JsonNode get(String path) throws Exception {
        return send(HttpRequest.newBuilder(rest.resolve(path)));
    }

    @Override
    public void close() {
        for (Process process : processes) {
            process.descendants().forEach(ProcessHandle::destroyForcibly);
            process.destroyForcibly().onExit().join();
        }
    }

    private void configure(Map<String, String> more) throws IOException {
        Configuration settings = GlobalConfiguration.loadConfiguration(home.resolve("conf").toString());
        settings.addAll(Cluster.settings(home.resolve("tmp")));
        InetAddress loopback = InetAddress.getByName("127.0.0.1");
        try (ServerSocket web = new ServerSocket(0, 1, loopback); ServerSocket rpc = new ServerSocket(0, 1, loopback)) {
            settings.setString("rest.port", Integer.toString(web.getLocalPort()));
            settings.setString("jobmanager.rpc.port", Integer.toString(rpc.getLocalPort()));
            rest = URI.create("http://127.0.0.1:" + web.getLocalPort());
        }
        settings.setString("state.backend.type", Plan.BACKEND);
        settings.setString("execution.checkpointing.dir", home.resolve("checkpoints").toUri().toString());
        settings.setString("env.pid.dir", home.resolve("tmp").toString());
        settings.setString("env.java.opts.all", settings.getString("env.java.opts.all", "")
                + " -XX:TieredStopAtLevel=1 -Djava.io.tmpdir=" + home.resolve("tmp"));
        // A job runs on both TaskManagers, and fits into one.
        settings.setString("parallelism.default", "2");
        settings.setString("taskmanager.numberOfTaskSlots", "2");
        settings.setString("taskmanager.load-balance.mode", "SLOTS");
        // The restarts use up attempts until two heartbeats have shown that a TaskManager is gone.
        settings.setString("heartbeat.interval", "500ms");
        settings.setString("restart-strategy.type", "fixed-delay");
        settings.setString("restart-strategy.fixed-delay.attempts", "10");
        settings.setString("metrics.fetcher.update-interval", "200ms");
        more.forEach(settings::setString);
        Files.write(home.resolve("conf/config.yaml"), ConfigurationUtils.convertConfigToWritableLines(settings, true));
    }

    private Process launch(String log, String script, String... arguments) throws IOException {
        ProcessBuilder builder = new ProcessBuilder(home.resolve("bin").resolve(script).toString());
        builder.command().addAll(List.of(arguments));
        // Such as FLINK_CONF_DIR, which would lead the scripts to another installation and its cluster.
        builder.environment().keySet().removeIf(name -> name.contains("FLINK_"));
        builder.environment().put("JAVA_HOME", System.getProperty("java.home"));
        return builder.redirectErrorStream(true).redirectOutput(home.resolve("log").resolve(log).toFile()).start();
    }

    private JsonNode send(HttpRequest.Builder request) throws IOException, InterruptedException {
        return new ObjectMapper().readTree(http.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
    }
}
