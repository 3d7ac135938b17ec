//! The engine's figures under the names of Flink's gauges.

use slackwater_state::Stats;

pub(crate) fn of(stats: &Stats) -> [(&'static str, f64); 22] {
    [
        ("memoryBudget", stats.memory_budget as f64),
        ("memoryUsed", stats.memory_used as f64),
        ("memtableBytes", stats.memtable_bytes as f64),
        ("indexBytes", stats.index_bytes as f64),
        ("tables", stats.tables as f64),
        ("tableBytes", stats.table_bytes as f64),
        ("flushes", stats.flushes as f64),
        ("flushedBytes", stats.flushed_bytes as f64),
        ("compactions", stats.compactions as f64),
        ("compactedBytes", stats.compacted_bytes as f64),
        ("tablesDroppedUnread", stats.tables_dropped_unread as f64),
        ("readAmplification", stats.read_amplification as f64),
        ("writeAmplification", stats.write_amplification),
        ("spaceAmplification", stats.space_amplification),
        ("filterChecks", stats.filter_checks as f64),
        ("filterSkips", stats.filter_skips as f64),
        ("cacheHits", stats.cache_hits as f64),
        ("cacheMisses", stats.cache_misses as f64),
        ("entriesVisited", stats.entries_visited as f64),
        ("stalls", stats.stalls as f64),
        ("stalledMillis", stats.stalled_for.as_millis() as f64),
        ("isStalled", u8::from(stats.stall.is_some()).into()),
    ]
}
