package io.slackwater.flink.bench;

import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Four stateful Nexmark queries in SQL, over 10,000 events a second of event time. */
final class Nexmark {
    /** q5: every 2 seconds, the auctions with the most bids in the last 10. */
    static final String HOT_ITEMS = """
            WITH counts AS (
              SELECT auction, window_start, window_end, COUNT(*) AS bids
              FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
              GROUP BY auction, window_start, window_end)
            SELECT c.auction, c.bids
            FROM counts c
            JOIN (SELECT window_start, window_end, MAX(bids) AS bids FROM counts GROUP BY window_start, window_end) top
              ON c.window_start = top.window_start AND c.window_end = top.window_end AND c.bids >= top.bids
            """;

    /** q7: the highest bids of each 10 seconds. */
    static final String HIGHEST_BID = """
            SELECT b.auction, b.price, b.bidder, CAST(b.ts AS TIMESTAMP(3)), b.extra
            FROM bid b
            JOIN (SELECT MAX(price) AS price, window_time
                  FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
                  GROUP BY window_start, window_end, window_time) top
              ON b.price = top.price AND b.ts BETWEEN top.window_time - INTERVAL '9.999' SECOND AND top.window_time
            """;

    /** q8: people who opened an auction in the 10 seconds in which they joined. */
    static final String NEW_SELLERS = """
            SELECT p.id, p.name, p.window_start
            FROM (SELECT id, name, window_start, window_end
                  FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
                  GROUP BY id, name, window_start, window_end) p
            JOIN (SELECT seller, window_start, window_end
                  FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
                  GROUP BY seller, window_start, window_end) a
              ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end
            """;

    /** q11: the number of bids in each session of each bidder. */
    static final String USER_SESSIONS = """
            SELECT bidder, COUNT(*), SESSION_START(ts, INTERVAL '10' SECOND), SESSION_END(ts, INTERVAL '10' SECOND)
            FROM bid
            GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND)
            """;

    /** Of every 50 events, the first is a person, the next three are auctions and the rest are bids. */
    private static final int CYCLE = 50;

    private static final int AUCTIONS_PER_CYCLE = 3;
    private static final int ACTIVE_PEOPLE = 1_000;
    private static final int OPEN_AUCTIONS = 100;

    /** The hot person and the hot auction change after this many new ones. */
    private static final int HOT_SPAN = 100;

    private Nexmark() {}

    static DataStream<Long> query(StreamExecutionEnvironment env, long events, String sql) {
        StreamTableEnvironment tables = StreamTableEnvironment.create(env);
        DataStream<Long> numbers = Numbers.upTo(env, events, 10);
        view(tables, "person", numbers.filter(number -> number % CYCLE == 0), Nexmark::person,
                Types.ROW_NAMED(new String[] {"id", "name"}, Types.LONG, Types.STRING));
        view(tables, "auction", numbers.filter(number -> number % CYCLE > 0 && !isBid(number)), Nexmark::auction,
                Types.ROW_NAMED(new String[] {"id", "seller"}, Types.LONG, Types.LONG));
        view(tables, "bid", numbers.filter(Nexmark::isBid), Nexmark::bid,
                Types.ROW_NAMED(new String[] {"auction", "bidder", "price", "extra"},
                        Types.LONG, Types.LONG, Types.LONG, Types.STRING));
        return tables.toChangelogStream(tables.sqlQuery(sql)).map(Nexmark::hash);
    }

    private static void view(StreamTableEnvironment tables, String name, DataStream<Long> numbers,
            MapFunction<Long, Row> rows, TypeInformation<Row> type) {
        Schema schema = Schema.newBuilder()
                .columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime")
                .watermark("ts", "SOURCE_WATERMARK()")
                .build();
        tables.createTemporaryView(name, numbers.map(rows, type), schema);
    }

    private static boolean isBid(long number) {
        return number % CYCLE > AUCTIONS_PER_CYCLE;
    }

    private static Row person(long number) {
        return Row.of(number / CYCLE, "person " + Numbers.draw(number, 0, 1_000_000));
    }

    private static Row auction(long number) {
        return Row.of(number / CYCLE * AUCTIONS_PER_CYCLE + number % CYCLE - 1, somebody(number));
    }

    /** Half of the bids are for the hot auction. Prices are spread evenly over six orders of magnitude. */
    private static Row bid(long number) {
        long auctions = (number / CYCLE + 1) * AUCTIONS_PER_CYCLE;
        long auction = pick(auctions, OPEN_AUCTIONS, Numbers.draw(number, 2, 2) > 0, number);
        long price = Math.round(100 * StrictMath.pow(10, Numbers.draw(number, 3, 6_000_000) / 1e6));
        String extra = Long.toHexString(Numbers.mix(number) | Long.MIN_VALUE).repeat(4);
        return Row.of(auction, somebody(number), price, extra);
    }

    /** Three of four sellers and bidders are the hot person. */
    private static long somebody(long number) {
        return pick(number / CYCLE + 1, ACTIVE_PEOPLE, Numbers.draw(number, 0, 4) > 0, number);
    }

    private static long pick(long count, int recent, boolean hot, long number) {
        long newest = count - 1;
        return hot ? newest / HOT_SPAN * HOT_SPAN : newest - Numbers.draw(number + recent, 1, Math.min(count, recent));
    }

    private static long hash(Row row) {
        long hash = 0;
        for (int field = 0; field < row.getArity(); field++) {
            hash = Numbers.mix(hash + row.getField(field).hashCode());
        }
        return row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? hash : -hash;
    }
}
