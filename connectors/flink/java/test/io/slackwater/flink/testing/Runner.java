package io.slackwater.flink.testing;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.apache.flink.util.FileUtils;

/**
 * Runs the tests whose names contain one of the arguments, or all of them. It prints one line for each that starts
 * with "ok" or "FAILED", which connectors/flink/test counts.
 */
public final class Runner {
    private static final int LIMIT_SECONDS = 1_200;

    private Runner() {}

    public static void main(String[] filters) throws Exception {
        for (Method test : tests()) {
            Test marks = test.getAnnotation(Test.class);
            String name = name(test);
            boolean wanted = filters.length == 0 || Arrays.stream(filters).anyMatch(name::contains);
            if (wanted && !(marks.slow() && Plan.QUICK) && (Plan.OURS || !marks.onlyOurs())) {
                run(test);
            }
        }
        // A failed test may have left threads running.
        System.exit(0);
    }

    private static List<Method> tests() throws IOException, ClassNotFoundException {
        List<Method> tests = new ArrayList<>();
        try (Stream<Path> files = Files.walk(Plan.CLASSES)) {
            for (Path file : files.filter(path -> path.toString().endsWith("Test.class")).toList()) {
                String name = Plan.CLASSES.relativize(file).toString().replace(".class", "").replace('/', '.');
                for (Method method : Class.forName(name, false, Runner.class.getClassLoader()).getDeclaredMethods()) {
                    if (method.isAnnotationPresent(Test.class)) {
                        tests.add(method);
                    }
                }
            }
        }
        tests.sort(Comparator.comparing(Runner::name));
        return tests;
    }

    private static String name(Method test) {
        return test.getDeclaringClass().getName().replace("io.slackwater.flink.", "") + "." + test.getName();
    }

    private static void run(Method test) throws IOException, InterruptedException {
        Path folder = Files.createTempDirectory("test");
        AtomicReference<Throwable> failure = new AtomicReference<>();
        Thread thread = new Thread(() -> failure.set(invoke(test, folder)), "test");
        long start = System.nanoTime();
        thread.start();
        // Counted in steps, so that a machine that was suspended does not use the time up.
        for (int second = 0; second < LIMIT_SECONDS && thread.isAlive(); second++) {
            thread.join(1_000);
        }
        if (thread.isAlive()) {
            Throwable stuck = new AssertionError("still running after " + LIMIT_SECONDS + " s");
            stuck.setStackTrace(thread.getStackTrace());
            failure.set(stuck);
        }
        Throwable cause = failure.get();
        double seconds = (System.nanoTime() - start) / 1e9;
        System.out.printf("%-6s %s (%.1f s)%n", cause == null ? "ok" : "FAILED", name(test), seconds);
        if (cause == null) {
            FileUtils.deleteDirectory(folder.toFile());
        } else {
            cause.printStackTrace(System.out);
        }
    }

    private static Throwable invoke(Method test, Path folder) {
        try {
            test.setAccessible(true);
            test.invoke(null, test.getParameterCount() == 0 ? new Object[0] : new Object[] {folder});
            return null;
        } catch (InvocationTargetException thrown) {
            return thrown.getCause();
        } catch (Throwable broken) {
            return broken;
        }
    }
}
