package io.slackwater.flink.keyed;

import java.io.IOException;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** Writes numbers in one of several formats, and refuses to read those of another. */
public final class EvolvingSerializer extends TypeSerializer<Long> {
    private static final long serialVersionUID = 1;

    /** It fails half-way through writing this number. */
    static final Long UNWRITABLE = Long.MIN_VALUE;

    /** Each says something else about state that was written as {@link #OLD}. */
    enum Format {
        OLD,
        MIGRATING,
        RECONFIGURING,
        INCOMPATIBLE
    }

    private final Format format;

    EvolvingSerializer(Format format) {
        this.format = format;
    }

    @Override
    public void serialize(Long number, DataOutputView out) throws IOException {
        out.writeUTF(format.name());
        if (UNWRITABLE.equals(number)) {
            throw new IOException("this number cannot be written");
        }
        out.writeUTF(number == null ? "" : number.toString());
    }

    @Override
    public Long deserialize(DataInputView in) throws IOException {
        String found = in.readUTF();
        if (!found.equals(format.name())) {
            throw new IOException("bytes in the format " + found + " were read as " + format);
        }
        String digits = in.readUTF();
        return digits.isEmpty() ? null : Long.valueOf(digits);
    }

    @Override
    public Long deserialize(Long reuse, DataInputView in) throws IOException {
        return deserialize(in);
    }

    @Override
    public boolean isImmutableType() {
        return true;
    }

    @Override
    public TypeSerializer<Long> duplicate() {
        return this;
    }

    @Override
    public Long createInstance() {
        return 0L;
    }

    @Override
    public Long copy(Long number) {
        return number;
    }

    @Override
    public Long copy(Long number, Long reuse) {
        return number;
    }

    @Override
    public void copy(DataInputView in, DataOutputView out) throws IOException {
        serialize(deserialize(in), out);
    }

    @Override
    public int getLength() {
        return -1;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof EvolvingSerializer serializer && serializer.format == format;
    }

    @Override
    public int hashCode() {
        return format.ordinal();
    }

    @Override
    public TypeSerializerSnapshot<Long> snapshotConfiguration() {
        Description description = new Description();
        description.format = format;
        return description;
    }

    /** What Flink stores about the serializer. */
    public static final class Description implements TypeSerializerSnapshot<Long> {
        private Format format;

        @Override
        public int getCurrentVersion() {
            return 1;
        }

        @Override
        public void writeSnapshot(DataOutputView out) throws IOException {
            out.writeUTF(format.name());
        }

        @Override
        public void readSnapshot(int version, DataInputView in, ClassLoader loader) throws IOException {
            format = Format.valueOf(in.readUTF());
        }

        @Override
        public TypeSerializer<Long> restoreSerializer() {
            return new EvolvingSerializer(format);
        }

        @Override
        public TypeSerializerSchemaCompatibility<Long> resolveSchemaCompatibility(TypeSerializerSnapshot<Long> other) {
            if (!(other instanceof Description old)) {
                return TypeSerializerSchemaCompatibility.incompatible();
            } else if (old.format == format) {
                return TypeSerializerSchemaCompatibility.compatibleAsIs();
            }
            return switch (format) {
                case MIGRATING -> TypeSerializerSchemaCompatibility.compatibleAfterMigration();
                case RECONFIGURING ->
                        TypeSerializerSchemaCompatibility.compatibleWithReconfiguredSerializer(old.restoreSerializer());
                case OLD, INCOMPATIBLE -> TypeSerializerSchemaCompatibility.incompatible();
            };
        }
    }
}
