package io.slackwater.flink.snapshot;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Arrays;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.core.memory.DataOutputViewStreamWrapper;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;

/**
 * The serializers of a checkpoint: {@code "SWFL" | version u8 | Flink's own form}. RocksDB uses the same type of
 * handle, and the magic number makes each backend refuse the other's.
 */
final class Metadata {
    private static final byte[] MAGIC = {'S', 'W', 'F', 'L'};
    private static final int VERSION = 1;

    private Metadata() {}

    static void write(KeyedBackendSerializationProxy<?> serializers, OutputStream out) throws IOException {
        out.write(MAGIC);
        out.write(VERSION);
        serializers.write(new DataOutputViewStreamWrapper(out));
    }

    static void read(InputStream in, KeyedBackendSerializationProxy<?> serializers) throws IOException {
        if (!Arrays.equals(in.readNBytes(MAGIC.length), MAGIC)) {
            throw foreign();
        }
        int version = in.read();
        if (version != VERSION) {
            throw new IOException("The checkpoint has format " + version + ", and this release reads " + VERSION);
        }
        serializers.read(new DataInputViewStreamWrapper(in));
    }

    static IOException foreign() {
        return new IOException("This checkpoint or native savepoint was written by another state backend."
                + " To move a job to Slackwater, take a canonical savepoint and restore from that");
    }
}
