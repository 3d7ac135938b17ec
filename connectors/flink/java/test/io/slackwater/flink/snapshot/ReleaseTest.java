package io.slackwater.flink.snapshot;

import io.slackwater.flink.bridge.Rig;
import io.slackwater.flink.state.Catalog;
import io.slackwater.flink.testing.Check;
import io.slackwater.flink.testing.Test;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.RunnableFuture;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.IntSerializer;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.state.LocalRecoveryConfig;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.runtime.state.internal.InternalValueState;
import org.apache.flink.runtime.state.memory.MemCheckpointStreamFactory;
import org.apache.flink.runtime.state.ttl.TtlTimeProvider;

/** However a checkpoint ends, it lets go of its native objects and its local files. */
final class ReleaseTest {
    @Test
    @SuppressWarnings("unchecked")
    static void finishedFailedAndCancelledCheckpointsHoldNothing(Path folder) throws Exception {
        try (Rig rig = new Rig(folder)) {
            Catalog<Integer> catalog = new Catalog<>(
                    rig.store, IntSerializer.INSTANCE, Rig.GROUP_COUNT, Rig.GROUPS, TtlTimeProvider.DEFAULT);
            InternalValueState<?, ?, Integer> state = (InternalValueState<?, ?, Integer>) catalog.declare(
                    VoidNamespaceSerializer.INSTANCE, new ValueStateDescriptor<>("value", IntSerializer.INSTANCE));
            Checkpoints checkpoints =
                    new Checkpoints(catalog, Map.of(), true, 2, LocalRecoveryConfig.BACKUP_AND_RECOVERY_DISABLED);
            for (int id = 0; id <= 20; id++) {
                catalog.currentKey().set(id, id);
                state.update(id);
                CloseableRegistry task = new CloseableRegistry();
                MemCheckpointStreamFactory storage = new MemCheckpointStreamFactory(id % 4 == 1 ? 1 : 1 << 20);
                RunnableFuture<?> upload = checkpoints.start(id, CheckpointType.CHECKPOINT, storage, task);
                if (id % 4 == 2) {
                    upload.cancel(false);
                } else if (id % 4 == 3) {
                    task.close();
                }
                upload.run();
                if (id % 4 == 0) {
                    upload.get();
                } else {
                    Check.fails(id % 4 == 1 ? "larger than the maximum" : "Cancellation", upload::get);
                }
            }
            // The store always keeps its last checkpoint, and clears up after writing it.
            Check.eventually("earlier checkpoints leave the disk", () -> {
                try (Stream<Path> files = Files.list(rig.dir)) {
                    return files.filter(file -> file.toString().endsWith(".checkpoint")).count() == 1;
                }
            });
        }
    }
}
