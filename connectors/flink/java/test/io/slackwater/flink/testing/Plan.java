package io.slackwater.flink.testing;

import java.nio.file.Path;

/** What connectors/flink/test was asked for. */
public final class Plan {
    public static final String SLACKWATER = "io.slackwater.flink.SlackwaterStateBackendFactory";

    /** The backend under test, as a value of state.backend.type. */
    public static final String BACKEND = System.getProperty("test.backend", SLACKWATER);

    public static final boolean OURS = BACKEND.equals(SLACKWATER);
    public static final boolean QUICK = Boolean.getBoolean("test.quick");

    /** The folder with Flink's lib/, bin/ and conf/. */
    public static final Path FLINK = Path.of(System.getProperty("test.flink"));

    /** Our jar, which is not built when one of Flink's backends is under test. */
    public static final Path JAR = Path.of(System.getProperty("test.jar"));

    /** The checkout. */
    public static final Path ROOT = Path.of(System.getProperty("test.root")).normalize();

    /** The compiled tests. */
    public static final Path CLASSES = Path.of(System.getProperty("test.classes"));

    /** A test body that depends on a seed. */
    public interface Seeded {
        void run(long seed) throws Exception;
    }

    private Plan() {}

    /** Runs that many seeds in the quick part and five times as many otherwise, and names the one that fails. */
    public static void forSeeds(int quickCount, Seeded body) throws Exception {
        String only = System.getenv("SLACKWATER_SEED");
        long effort = Long.parseLong(System.getenv().getOrDefault("SLACKWATER_EFFORT", "1"));
        long first = only == null ? 0 : Long.parseLong(only);
        long count = only == null ? quickCount * effort * (QUICK ? 1 : 5) : 1;
        for (long seed = first; seed < first + count; seed++) {
            try {
                body.run(seed);
            } catch (Exception | AssertionError failure) {
                throw new AssertionError("with SLACKWATER_SEED=" + seed, failure);
            }
        }
    }
}
