//! Puts a store's figures together.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Shared, filters};
use crate::stats::Stats;
use crate::table::Codec;

/// Reads a store's [`Stats`] from any thread, also while its writer is stalled.
///
/// ```
/// use slackwater_engine::{Access, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let cities = store.keyspace("cities", Access::Point)?;
/// store.put(cities, b"ada", b"London")?;
/// store.flush()?;
///
/// let monitor = store.monitor();
/// let stats = std::thread::spawn(move || monitor.stats()).join().unwrap();
/// assert_eq!((stats.flushes, stats.tables, stats.stall), (1, 1, None));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Monitor(pub(crate) Arc<Shared>);

impl Monitor {
    /// The figures now. `memtable_bytes` may lag a little behind the writer.
    pub fn stats(&self) -> Stats {
        let (gauges, budget) = (&self.0.gauges, self.0.table_store.account().budget());
        let state = self.0.state();
        let (counts, version) = (state.stats.clone(), state.version.clone());
        let sealed_logs: u64 =
            state.sealed.iter().filter_map(|generation| generation.log_len).sum();
        let (sealed_memory, read_amplification) = (state.sealed_memory(), state.most_runs());
        let pending_flushes = state.sealed.len();
        drop(state);

        let tables = version.values().flat_map(|tree| tree.tables()).map(|table| &table.physical);
        let tables: BTreeMap<_, _> =
            tables.map(|it| ((it.file(), it.metadata().end), it)).collect();
        let stored: f64 = version.values().map(|tree| tree.stored_bytes).sum();
        let live: f64 = version.values().map(|tree| tree.live_bytes()).sum();
        let filter_bytes: usize = filters::memory_in(&version).iter().sum();
        Stats {
            memtable_bytes: gauges.unsealed_bytes.get() as usize + sealed_memory,
            index_bytes: tables.values().map(|table| table.memory()).sum::<usize>() + filter_bytes,
            memory_used: budget.used(),
            memory_budget: budget.total(),
            tables: tables.len(),
            compressed_tables: tables
                .values()
                .filter(|table| table.properties().codec != Codec::Plain)
                .count(),
            table_bytes: tables.values().map(|table| table.metadata().len()).sum(),
            log_bytes: gauges.log_bytes.get() + sealed_logs,
            pending_flushes,
            read_amplification,
            write_amplification: 1.0
                + counts.compacted_bytes as f64 / counts.flushed_bytes.max(1) as f64,
            space_amplification: (stored / live.max(1.0)).max(1.0),
            filter_checks: gauges.filter_checks.get(),
            filter_skips: gauges.filter_skips.get(),
            cache_hits: gauges.cache_hits.get(),
            cache_misses: gauges.cache_misses.get(),
            entries_visited: gauges.entries_visited.get(),
            ..counts
        }
    }
}
