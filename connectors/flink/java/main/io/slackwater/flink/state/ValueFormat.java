package io.slackwater.flink.state;

import io.slackwater.flink.bridge.Layout;
import io.slackwater.flink.bridge.Store;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.ListSerializer;
import org.apache.flink.api.common.typeutils.base.MapSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.state.ttl.TtlAwareSerializer;
import org.apache.flink.runtime.state.ttl.TtlStateFactory;
import org.apache.flink.util.Preconditions;

/**
 * The stored values of one keyed state. An <i>item</i> is a whole value, a list's element or a map's value.
 *
 * <pre>
 * list    (item | ',')*
 * map     1 if null, else 0 | item
 * others  item
 * </pre>
 *
 * Under a TTL an item starts with its <i>stamp</i>, the time of its last access. Each write gives the stamp of what it
 * wrote, or {@link Store#NEVER}; {@link Expiry} says what becomes of it.
 */
final class ValueFormat<T> {
    static final byte DELIMITER = ',';

    private static final VarHandle LONG = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

    private final TypeSerializer<T> serializer;
    private final boolean isStamped;

    @SuppressWarnings("unchecked")
    ValueFormat(Layout layout, TypeSerializer<?> stateSerializer) {
        TypeSerializer<?> whole = unwrapped(stateSerializer);
        serializer = (TypeSerializer<T>) unwrapped(
                switch (layout) {
                    case LISTS -> ((ListSerializer<?>) whole).getElementSerializer();
                    case MAPS -> ((MapSerializer<?, ?>) whole).getValueSerializer();
                    default -> whole;
                });
        isStamped = serializer instanceof TtlStateFactory.TtlSerializer;
    }

    boolean isStamped() {
        return isStamped;
    }

    T read(DataInputDeserializer in) throws IOException {
        return serializer.deserialize(in);
    }

    long write(DataOutputSerializer out, T item) throws IOException {
        int start = out.length();
        serializer.serialize(item, out);
        return stampAt(out.getSharedBuffer(), start);
    }

    T readNullable(DataInputDeserializer in) throws IOException {
        return in.readBoolean() ? null : read(in);
    }

    long writeNullable(DataOutputSerializer out, T item) throws IOException {
        out.writeBoolean(item == null);
        return item == null ? Store.NEVER : write(out, item);
    }

    List<T> readElements(DataInputDeserializer in) throws IOException {
        List<T> elements = new ArrayList<>();
        while (in.available() > 0) {
            elements.add(read(in));
            in.readByte();
        }
        return elements;
    }

    long writeElement(DataOutputSerializer out, T element) throws IOException {
        long stamp = write(out, Preconditions.checkNotNull(element, "A list state cannot hold null"));
        out.write(DELIMITER);
        return stamp;
    }

    /** Gives the latest stamp, so that no element goes early. */
    long writeElements(DataOutputSerializer out, List<T> elements) throws IOException {
        long latest = Long.MIN_VALUE;
        for (T element : elements) {
            latest = Math.max(latest, writeElement(out, element));
        }
        return latest;
    }

    long stampAt(byte[] bytes, int itemStart) {
        return isStamped ? (long) LONG.get(bytes, itemStart) : Store.NEVER;
    }

    /** Flink's compatibility check leaves its wrapper around some of the serializers that it restores. */
    private static TypeSerializer<?> unwrapped(TypeSerializer<?> serializer) {
        return serializer instanceof TtlAwareSerializer<?, ?> aware ? aware.getOriginalTypeSerializer() : serializer;
    }
}
