//! Which runs and tables get a [filter in memory](MemoryFilter).

use std::sync::Arc;

use super::Shared;
use crate::read::{Frozen, Layer};
use crate::table::{FilterRoom, MemoryFilter};
use crate::tree::Version;

impl Shared {
    /// The stores share a sixteenth of the budget for their filters.
    pub(super) fn room_for_filters(&self) -> FilterRoom {
        let (account, version) = (&self.table_store.filters, self.state().version.clone());
        let most = account.budget().total() / 16;
        let share = most / account.budget().open_stores().max(1);
        let [of_runs, of_tables] = memory_in(&version);
        FilterRoom {
            bytes: share
                .saturating_sub(of_runs + of_tables)
                .min(most.saturating_sub(account.used())),
            // Those of runs are worth more: they spare a lookup even the search for the table.
            for_tables: (share / 2).saturating_sub(of_tables),
            account: account.clone(),
        }
    }
}

/// Of the runs' filters, and of the tables'.
pub(super) fn memory_in(version: &Version) -> [usize; 2] {
    let runs = version.values().flat_map(|tree| &tree.runs);
    let tables = runs.clone().flat_map(|run| &run.tables);
    [
        runs.flat_map(|run| &run.filter).map(|filter| filter.memory()).sum(),
        tables.filter_map(|it| it.physical.memory_filter()).map(MemoryFilter::memory).sum(),
    ]
}

/// Of all the keys that a flush writes. None if there are range deletes, which no filter knows of.
pub(super) fn run_filter(layers: &[Arc<Frozen>], room: &mut FilterRoom) -> Option<MemoryFilter> {
    /// About one absent key in a hundred passes.
    const BITS_PER_KEY: usize = 12;
    let memtables = layers.iter().map(|frozen| match frozen.layer() {
        Layer::Memtable(memtable) if !memtable.has_range_deletes() => Some(memtable),
        _ => None,
    });
    let memtables: Vec<_> = memtables.collect::<Option<_>>()?;
    let keys: usize = memtables.iter().map(|memtable| memtable.records()).sum();
    let mut filter = room.take(keys * BITS_PER_KEY)?;
    for memtable in memtables {
        memtable.for_each_hash(|hash| filter.insert(hash.fingerprint()));
    }
    Some(filter)
}
