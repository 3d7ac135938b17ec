package io.slackwater.flink.testing;

import java.io.IOException;
import java.util.List;

/** Every other test relies on these assertions being able to fail. */
final class CheckTest {
    @Test
    static void falseClaimsAreRefused() throws Exception {
        refused("that it rains", () -> Check.that(false, "it rains"));
        refused("expected [1], found [2]", () -> Check.equal(new byte[] {1}, new byte[] {2}, "bytes"));
        refused("item 1 on, expected [2], found []", () -> Check.equal(List.of(1, 2), List.of(1), "lists"));
        refused("there was none", () -> Check.fails("full", () -> {}));
        refused("a failure with 'full'", () -> Check.fails("full", () -> {
            throw new IOException("closed");
        }));
    }

    private static void refused(String message, Check.Action check) throws Exception {
        try {
            check.run();
        } catch (AssertionError refusal) {
            if (refusal.getMessage().contains(message)) {
                return;
            }
            throw refusal;
        }
        throw new AssertionError("a check passed that should say: " + message);
    }
}
