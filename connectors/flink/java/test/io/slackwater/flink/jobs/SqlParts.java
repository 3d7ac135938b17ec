package io.slackwater.flink.jobs;

import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Queries whose results are changelogs: each row starts with its kind, such as +I or -U. */
final class SqlParts {
    private static final Map<String, String> QUERIES = Map.of(
            "tumbling", """
                SELECT `user`, window_start, SUM(amount), COUNT(DISTINCT amount / 100)
                FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '17' SECOND))
                GROUP BY `user`, window_start, window_end""",
            "sliding", """
                SELECT region, window_start, MAX(amount), COUNT(*)
                FROM TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '3' SECOND, INTERVAL '9' SECOND))
                GROUP BY region, window_start, window_end""",
            "session", """
                SELECT `user`, window_start, window_end, SUM(amount)
                FROM TABLE(SESSION(TABLE events PARTITION BY `user`, DESCRIPTOR(ts), INTERVAL '2' SECOND))
                GROUP BY `user`, window_start, window_end""",
            "interval join", """
                SELECT a.id, b.id FROM events a JOIN events b
                ON a.`user` = b.`user` AND a.id < b.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND""",
            "top-N", """
                SELECT region, id, place
                FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY region ORDER BY amount DESC, id) AS place FROM events)
                WHERE place <= 3""",
            "top-N with retractions", """
                SELECT region, `user`, spread, place
                FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY region ORDER BY spread DESC, `user`) AS place
                      FROM (SELECT region, `user`, MOD(SUM(amount), 997) AS spread FROM events GROUP BY region, `user`))
                WHERE place <= 3""",
            "running sum", """
                SELECT id, SUM(amount) OVER (
                    PARTITION BY `user` ORDER BY ts RANGE BETWEEN INTERVAL '2' SECOND PRECEDING AND CURRENT ROW)
                FROM events""");

    private SqlParts() {}

    static Map<String, DataStream<String>> of(StreamExecutionEnvironment env, DataStream<Event> events) {
        StreamTableEnvironment tables = StreamTableEnvironment.create(env);
        tables.createTemporaryView("events", events, Schema.newBuilder()
                .columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime")
                .watermark("ts", "SOURCE_WATERMARK()")
                .build());
        Map<String, DataStream<String>> parts = new TreeMap<>();
        new TreeMap<>(QUERIES).forEach((name, sql) ->
                parts.put(name, tables.toChangelogStream(tables.sqlQuery(sql)).map(Object::toString)));
        return parts;
    }
}
