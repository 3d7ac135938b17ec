package io.slackwater.flink.bridge;

import io.slackwater.flink.SlackwaterException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the library that is in the jar, once for each class loader. */
final class NativeLibrary {
    private static boolean isLoaded;

    private NativeLibrary() {}

    static synchronized void load(Path tempDir) throws IOException {
        if (isLoaded) {
            return;
        }
        String platform = System.getProperty("os.name").toLowerCase(Locale.ROOT) + "-"
                + System.getProperty("os.arch").replace("amd64", "x86_64");
        // The JVM loads one path into one class loader only, and each job jar has its own.
        Path copy = Files.createTempFile(Files.createDirectories(tempDir), "libslackwater_flink", ".so");
        try (InputStream library = NativeLibrary.class.getResourceAsStream(platform + "/libslackwater_flink.so")) {
            if (library == null) {
                throw new SlackwaterException(
                        "This jar has no native library for " + platform + ": build it on such a machine");
            }
            try (OutputStream out = Files.newOutputStream(copy)) {
                library.transferTo(out);
            }
            System.load(copy.toAbsolutePath().toString());
            isLoaded = true;
        } catch (UnsatisfiedLinkError refusal) {
            throw new SlackwaterException(
                    "Cannot load the native library. " + tempDir + " must not be mounted noexec, and the C library"
                            + " must be as new as where the jar was built",
                    refusal);
        } finally {
            Files.delete(copy);
        }
    }
}
