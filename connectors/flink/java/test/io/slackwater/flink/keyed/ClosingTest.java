package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Test;
import java.nio.file.Path;

/** A task that fails closes its backend, then its functions, and only then disposes of the backend. */
final class ClosingTest {
    @Test
    static void functionsCanUseTheirStateWhileTheyClose(Path folder) throws Exception {
        try (Operator<Long> operator = Bulk.operator(folder).start()) {
            Bulk.write(operator, 0, 50);
            operator.subtasks.get(0).close();
            Bulk.write(operator, 50, 100);
            Bulk.check(operator, 100);
        }
    }
}
