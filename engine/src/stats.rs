//! What a store holds and has done.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// What a writer had to wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StallCause {
    /// The shared budget was used up, and the store had to flush what it had borrowed.
    Memory,
    /// Earlier memtables were still being flushed.
    Flush,
    /// A keyspace had as many runs as it may.
    Compaction,
}

/// A store's figures, from [`Store::stats`](crate::Store::stats). Counts start at each opening.
/// Those about reading cover the store's own calls, not its snapshots or background work.
/// [`Monitor`](crate::Monitor) has an example.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Memory in memtables that are not flushed yet.
    pub memtable_bytes: usize,
    /// Memory that tables take: their bounds and samples, their filters in memory, and once they are
    /// read their footers.
    pub index_bytes: usize,
    /// Memory in use by all stores that share the budget, with the cache.
    pub memory_used: usize,
    /// The shared budget.
    pub memory_budget: usize,
    /// Live tables. Those that only checkpoints need are left out.
    pub tables: usize,
    /// Live tables that are compressed.
    pub compressed_tables: usize,
    /// The size of the live tables.
    pub table_bytes: u64,
    /// The size of the logs that a recovery would replay now.
    pub log_bytes: u64,
    /// The size of the logs that opening replayed.
    pub replayed_bytes: u64,
    /// Sealed generations of memtables that are waiting for their flush, or in it.
    pub pending_flushes: usize,
    /// Flushes that wrote a table.
    pub flushes: u64,
    /// Bytes written by flushes.
    pub flushed_bytes: u64,
    /// Finished compactions.
    pub compactions: u64,
    /// Bytes written by compactions.
    pub compacted_bytes: u64,
    /// Tables dropped whole, because all in them was deleted, consumed or expired.
    pub tables_dropped_unread: u64,
    /// The most runs of tables in any keyspace: what one read may have to look at.
    pub read_amplification: usize,
    /// Bytes written to tables for each byte flushed.
    pub write_amplification: f64,
    /// An estimate of the bytes in tables for each live one, before compression.
    pub space_amplification: f64,
    /// Times that a bloom filter or a hash index was asked for a key or prefix. A batch counts one for
    /// each run that it passes.
    pub filter_checks: u64,
    /// Times that the answer spared reading the table.
    pub filter_skips: u64,
    /// Blocks found in the cache. Uncompressed mapped tables do not use it.
    pub cache_hits: u64,
    /// Blocks that had to be read or decompressed.
    pub cache_misses: u64,
    /// Keys that scans and polls passed, and merge operands that lookups passed, live or not.
    pub entries_visited: u64,
    /// Times that the writer had to wait.
    pub stalls: u64,
    /// How long those that are over took in all.
    pub stalled_for: Duration,
    /// The cause of the latest one.
    pub last_stall: Option<StallCause>,
    /// The cause of the one in progress, which only a [`Monitor`](crate::Monitor) can see.
    pub stall: Option<StallCause>,
}

/// A figure that only the writer changes, so it needs no locked instruction, and any thread reads.
#[derive(Debug, Default)]
pub(crate) struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn add(&self, more: u64) {
        self.set(self.get() + more);
    }
}

/// The writer's part of [`Stats`], on cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Gauges {
    pub(crate) unsealed_bytes: Gauge,
    pub(crate) log_bytes: Gauge,
    pub(crate) filter_checks: Gauge,
    pub(crate) filter_skips: Gauge,
    /// The filter checks that batches have made.
    pub(crate) batched_checks: Gauge,
    pub(crate) cache_hits: Gauge,
    pub(crate) cache_misses: Gauge,
    pub(crate) entries_visited: Gauge,
}
