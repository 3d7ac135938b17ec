//! The read path. A keyspace is a stack of layers, memtables above runs of tables, and for each
//! key the newest layer wins.

mod batch;
mod cleanup;
mod frozen;
mod lookup;
mod merger;
mod prefix;
mod scan;
mod source;
mod subset;

use std::sync::Arc;

pub(crate) use batch::{BATCH_LEN, Hint, Hints};
pub(crate) use cleanup::{Cleanup, Cleanups, SharedCleanups};
pub(crate) use frozen::Frozen;
pub(crate) use lookup::{Found, Sought};
pub(crate) use merger::Merger;
pub use scan::Scan;
pub(crate) use source::Sink;

use crate::error::Result;
use crate::key::KeyRange;
use crate::keyspace::Header;
use crate::memtable::{KeyHash, Memtable};
use crate::queue::FrozenTimers;
use crate::table::Reading;
use crate::tree::Run;
use crate::value::NEVER;

/// A key and its value, borrowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The whole key.
    pub key: &'a [u8],
    /// The value, with its merge operands folded in.
    pub value: &'a [u8],
    /// The time on the keyspace's clock from which all of it is gone.
    pub expires_at: Option<i64>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn new(key: &'a [u8], value: &'a [u8], expiry: i64) -> Self {
        Self { key, value, expires_at: (expiry != NEVER).then_some(expiry) }
    }
}

/// The layers of a keyspace that no longer change.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layers {
    /// Newest first.
    pub(crate) memtables: Vec<Arc<Frozen>>,
    /// Oldest first.
    pub(crate) runs: Vec<Arc<Run>>,
}

impl Layers {
    pub(crate) fn of_runs(runs: &[Arc<Run>]) -> Self {
        Self { memtables: Vec::new(), runs: runs.to_vec() }
    }

    /// An estimate, before compression.
    pub(crate) fn bytes(&self) -> u64 {
        let memtables = self.memtables.iter().map(|memtable| memtable.memory() as u64);
        memtables.chain(self.runs.iter().map(|run| run.bytes)).sum()
    }

    /// Starts loading what the memtables and the runs' own filters have for a key.
    #[inline(always)]
    fn prefetch(&self, hash: KeyHash) {
        for frozen in &self.memtables {
            if let Layer::Memtable(memtable) = frozen.layer() {
                memtable.prefetch_lookup(hash);
            }
        }
        let filters = self.runs.iter().flat_map(|run| &run.filter);
        filters.for_each(|filter| filter.prefetch(hash.fingerprint()));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.memtables.is_empty() && self.runs.is_empty()
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Layer<'a> {
    Memtable(&'a Memtable),
    TimerBuffer(&'a FrozenTimers),
    Run(&'a Run),
}

impl Layer<'_> {
    #[inline(always)]
    fn has_range_deletes(self) -> bool {
        match self {
            Self::Memtable(memtable) => memtable.has_range_deletes(),
            Self::TimerBuffer(_) => false,
            Self::Run(run) => run.has_range_deletes,
        }
    }

    pub(crate) fn range_delete_memory(self) -> u64 {
        match self {
            Self::Memtable(memtable) => memtable.range_delete_memory() as u64,
            Self::TimerBuffer(_) => 0,
            Self::Run(run) => run.range_delete_memory(),
        }
    }

    /// The first stretch of `range` that the layer hides from older ones, or in reverse the last.
    pub(crate) fn first_hidden(self, range: &KeyRange, reverse: bool) -> Result<Option<KeyRange>> {
        match self {
            Self::Memtable(memtable) => Ok(memtable.first_hidden(range, reverse)),
            Self::TimerBuffer(_) => Ok(None),
            Self::Run(run) => run.first_hidden(range, reverse),
        }
    }
}

/// All that a read of one keyspace needs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) header: &'a Header,
    pub(crate) active: Option<&'a Memtable>,
    pub(crate) layers: &'a Layers,
    pub(crate) reading: Reading<'a>,
}

impl<'a> View<'a> {
    /// The layer that has `age` newer ones.
    #[inline]
    fn layer(&self, age: usize) -> Option<Layer<'a>> {
        let Some(age) = age.checked_sub(self.active.is_some().into()) else {
            return self.active.map(Layer::Memtable);
        };
        let Layers { memtables, runs } = self.layers;
        match memtables.get(age) {
            Some(frozen) => Some(frozen.layer()),
            None => runs.iter().nth_back(age - memtables.len()).map(|run| Layer::Run(run)),
        }
    }

    /// Newest first.
    pub(crate) fn each_layer(self) -> impl Iterator<Item = Layer<'a>> {
        (0..).map_while(move |age| self.layer(age))
    }
}
