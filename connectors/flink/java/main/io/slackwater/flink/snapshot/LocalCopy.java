package io.slackwater.flink.snapshot;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;
import org.apache.flink.runtime.state.DirectoryStateHandle;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalLocalKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.LocalSnapshotDirectoryProvider;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.util.FileUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A second copy of a checkpoint for task-local recovery, as hard links in a directory that Flink clears up. */
final class LocalCopy {
    private static final Logger LOG = LoggerFactory.getLogger(LocalCopy.class);

    private LocalCopy() {}

    /** Null if it fails, since the checkpoint is whole without it. */
    static IncrementalLocalKeyedStateHandle keep(
            LocalSnapshotDirectoryProvider places,
            UUID backend,
            long checkpoint,
            KeyGroupRange groups,
            KeyedBackendSerializationProxy<?> serializers,
            Upload.Result upload) {
        Path dir = places.subtaskSpecificCheckpointDirectory(checkpoint).toPath().resolve(backend.toString());
        try {
            Files.createDirectories(dir);
            for (Path file : upload.files()) {
                linkOrCopy(file, dir.resolve(file.getFileName()));
            }
            Path metadata = dir.resolve("metadata");
            try (OutputStream out = new BufferedOutputStream(Files.newOutputStream(metadata))) {
                Metadata.write(serializers, out);
            }
            List<HandleAndLocalPath> uploads = upload.tables().entrySet().stream()
                    .map(table -> HandleAndLocalPath.of(table.getValue(), table.getKey()))
                    .toList();
            return new IncrementalLocalKeyedStateHandle(
                    backend,
                    checkpoint,
                    DirectoryStateHandle.forPathWithSize(dir),
                    groups,
                    new FileStateHandle(new org.apache.flink.core.fs.Path(metadata.toUri()), Files.size(metadata)),
                    uploads);
        } catch (IOException failure) {
            LOG.warn("Cannot keep a local copy of checkpoint {} in {}", checkpoint, dir, failure);
            FileUtils.deleteDirectoryQuietly(dir.toFile());
            return null;
        }
    }

    private static void linkOrCopy(Path file, Path target) throws IOException {
        try {
            Files.createLink(target, file);
        } catch (IOException onAnotherFileSystem) {
            Files.copy(file, target);
        }
    }
}
