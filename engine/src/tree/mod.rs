//! The tables of a store: for each keyspace a tree, which is a stack of runs. All of it is
//! immutable, and a change makes a new version that shares the rest.

mod garbage;
mod guide;
mod record;
mod run;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use record::{TableRecord, TreeRecord};
pub(crate) use run::{Run, VirtualTable};

use crate::keyspace::Header;

/// The trees by the ids of their keyspaces.
pub(crate) type Version = BTreeMap<u32, Arc<Tree>>;

#[derive(Debug)]
pub(crate) struct Tree {
    /// As of the last flush.
    pub(crate) header: Header,
    /// Oldest first.
    pub(crate) runs: Vec<Arc<Run>>,
    /// The bytes in the tables before compression, visible or not.
    pub(crate) stored_bytes: f64,
    /// The time from which enough has expired for a compaction to pay.
    pub(crate) reclaim_at: i64,
}

impl Tree {
    pub(crate) fn new(header: Header, runs: Vec<Arc<Run>>) -> Arc<Self> {
        let mut tree = Self { header, runs, stored_bytes: 0.0, reclaim_at: 0 };
        tree.stored_bytes = tree.tables().map(|it| it.physical.properties().raw_len as f64).sum();
        tree.reclaim_at = tree.find_reclaim_time();
        Arc::new(tree)
    }

    pub(crate) fn with_header(&self, header: Header) -> Arc<Self> {
        Arc::new(Self { header, runs: self.runs.clone(), ..*self })
    }

    pub(crate) fn is_queue(&self) -> bool {
        self.header.definition.access.is_queue()
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &VirtualTable> {
        self.runs.iter().flat_map(|run| &run.tables)
    }

    /// The number of tables and their size, counting one that appears twice once.
    pub(crate) fn table_totals(&self) -> (usize, u64) {
        let tables = self.tables().map(|table| (table.physical.file(), table.physical.metadata()));
        let lens: BTreeMap<_, _> = tables.map(|(file, it)| ((file, it.end), it.len())).collect();
        (lens.len(), lens.values().sum())
    }
}
