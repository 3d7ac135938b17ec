package io.slackwater.flink.keyed;

import io.slackwater.flink.testing.Check;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.state.AggregatingState;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.AppendingState;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ReducingState;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;

/** The kinds of state other than maps. */
final class Kinds {
    private Kinds() {}

    static final class Value implements Kind<ValueState<String>> {
        @Override
        public StateDescriptor<ValueState<String>, ?> describe(String name) {
            return new ValueStateDescriptor<>(name, Types.STRING);
        }

        @Override
        public void change(ValueState<String> state, List<Item> items, long now, Random random) throws Exception {
            String value = random.nextInt(10) == 0 ? null : Domain.text(random);
            state.update(value);
            items.clear();
            if (value != null) {
                items.add(new Item(null, value, now));
            }
        }

        @Override
        public void check(ValueState<String> state, List<Item> items) throws Exception {
            Check.equal(items.isEmpty() ? null : items.get(0).value(), state.value(), "the value");
        }
    }

    static final class Listing implements Kind<ListState<String>> {
        @Override
        public StateDescriptor<ListState<String>, ?> describe(String name) {
            return new ListStateDescriptor<>(name, Types.STRING);
        }

        @Override
        public void change(ListState<String> state, List<Item> items, long now, Random random) throws Exception {
            int choice = random.nextInt(8);
            List<String> values = new ArrayList<>();
            for (int left = choice > 1 ? 1 : random.nextInt(random.nextInt(30) == 0 ? 300 : 4); left > 0; left--) {
                values.add(Domain.text(random));
            }
            switch (choice) {
                case 0 -> {
                    state.update(new ArrayList<>(values));
                    items.clear();
                }
                case 1 -> state.addAll(new ArrayList<>(values));
                default -> state.add(values.get(0));
            }
            values.forEach(value -> items.add(new Item(null, value, now)));
        }

        @Override
        public void check(ListState<String> state, List<Item> items) throws Exception {
            List<String> found = new ArrayList<>();
            Iterable<String> values = state.get();
            if (values != null) {
                values.forEach(found::add);
            }
            Check.equal(items.stream().map(Item::value).toList(), found, "the list");
        }

        @Override
        public boolean merges() {
            return true;
        }
    }

    /** A state that adds numbers up. */
    private abstract static class Summing<S extends AppendingState<Long, Long>> implements Kind<S> {
        @Override
        public void change(S state, List<Item> items, long now, Random random) throws Exception {
            long number = random.nextLong();
            state.add(number);
            Item sum = new Item(null, sum(items) + number, now);
            items.clear();
            items.add(sum);
        }

        @Override
        public void check(S state, List<Item> items) throws Exception {
            Check.equal(items.isEmpty() ? null : sum(items), state.get(), "the sum");
        }

        @Override
        public boolean merges() {
            return true;
        }

        private static long sum(List<Item> items) {
            return items.stream().mapToLong(item -> (Long) item.value()).sum();
        }
    }

    static final class Reducing extends Summing<ReducingState<Long>> {
        @Override
        public StateDescriptor<ReducingState<Long>, ?> describe(String name) {
            return new ReducingStateDescriptor<>(name, Long::sum, Types.LONG);
        }
    }

    static final class Aggregating extends Summing<AggregatingState<Long, Long>> {
        @Override
        public StateDescriptor<AggregatingState<Long, Long>, ?> describe(String name) {
            return new AggregatingStateDescriptor<>(
                    name, new SumInPlace(), PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO);
        }
    }

    /** Changes its accumulator in place, which must not show in a snapshot that was begun earlier. */
    private static final class SumInPlace implements AggregateFunction<Long, long[], Long> {
        private static final long serialVersionUID = 1;

        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(Long number, long[] sum) {
            sum[0] += number;
            return sum;
        }

        @Override
        public Long getResult(long[] sum) {
            return sum[0];
        }

        @Override
        public long[] merge(long[] left, long[] right) {
            return add(right[0], left);
        }
    }
}
