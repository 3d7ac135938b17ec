//! What the writer and the background threads tell each other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use super::CheckpointRequest;
use crate::checkpoint::Checkpoint;
use crate::compaction::Lookups;
use crate::error::{Error, Result};
use crate::keyspace::Header;
use crate::log::LogPosition;
use crate::options::Retention;
use crate::read::Frozen;
use crate::resources::Priority;
use crate::stats::Stats;
use crate::tree::Version;

/// All keyspaces as they were sealed together. One change of the version installs them, so what is
/// recovered has no torn batch and no operand applied twice.
#[derive(Debug)]
pub(crate) struct Generation {
    /// Every keyspace that exists, by id.
    pub(crate) keyspaces: BTreeMap<u32, Sealed>,
    /// The first log with later writes.
    pub(crate) next_log: u64,
    /// The size of the log that ended with this generation, if one did.
    pub(crate) log_len: Option<u64>,
    pub(crate) checkpoint: Option<Arc<CheckpointRequest>>,
}

#[derive(Debug)]
pub(crate) struct Sealed {
    pub(crate) header: Header,
    /// Newest first.
    pub(crate) memtables: Vec<Arc<Frozen>>,
}

#[derive(Debug, Clone)]
pub(crate) struct Retained {
    pub(crate) checkpoint: Checkpoint,
    /// It goes as soon as it is not the newest.
    pub(crate) is_released: bool,
}

impl Retained {
    /// Takes the released out of `all`, which are oldest first.
    pub(crate) fn drop_released(all: &mut Vec<Self>) {
        let newest = all.pop();
        all.retain(|older| !older.is_released);
        all.extend(newest);
    }

    /// Adds a checkpoint that has completed. Retention applies only here, so that opening a store
    /// under other options destroys nothing.
    pub(super) fn add_to(self, all: &mut Vec<Self>, retention: Retention) {
        all.push(self);
        Self::drop_released(all);
        if let Retention::Last(count) = retention {
            all.drain(..all.len().saturating_sub(count));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct WorkStatus {
    pub(super) has_work: bool,
    pub(super) is_queued: bool,
    pub(super) is_running: bool,
    /// Its work rests until somebody needs it again.
    pub(super) no_space: Option<Error>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) version: Arc<Version>,
    /// Oldest first. A generation leaves in the same step in which its tables enter the version.
    pub(crate) sealed: VecDeque<Arc<Generation>>,
    pub(crate) flushed_generations: u64,
    /// The lookups in tables as of the last flush: all, and those of batches.
    pub(super) lookup_counts: [u64; 2],
    pub(super) lookups: Lookups,
    /// The first log with writes that are not in the version.
    pub(crate) replay_from: u64,
    /// As `replay_from`, but by the manifest on disk.
    pub(crate) durable_replay_from: u64,
    /// Set on closing.
    pub(crate) log_end: LogPosition,
    pub(crate) manifest_is_stale: bool,
    /// Whether the manifest of this opening is on disk. Until then, the old logs call keyspaces by
    /// other ids, and nothing may be written.
    pub(crate) is_open: bool,

    /// Oldest first.
    pub(crate) checkpoints: Vec<Retained>,
    /// The checkpoints that can still be called off.
    pub(crate) pending: Vec<Arc<CheckpointRequest>>,
    /// The one that is being written to the manifest, and whether it has been released meanwhile.
    pub(crate) committing: Option<(Arc<CheckpointRequest>, bool)>,
    /// Keyspaces that a caller wants merged into one run.
    pub(crate) wanted_whole: BTreeSet<u32>,

    /// Why there is no more work.
    pub(crate) stopped: Option<Error>,
    /// The first fault after which the disk or the memtables were in doubt.
    pub(crate) failure: Option<Error>,
    pub(crate) statuses: [WorkStatus; 2],
    /// Only the counts.
    pub(crate) stats: Stats,
}

impl State {
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.as_ref().or(self.stopped.as_ref()).map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(super) fn status(&self, priority: Priority) -> &WorkStatus {
        &self.statuses[priority as usize]
    }

    pub(super) fn status_mut(&mut self, priority: Priority) -> &mut WorkStatus {
        &mut self.statuses[priority as usize]
    }

    pub(super) fn can_start(&self, priority: Priority) -> bool {
        let status = self.status(priority);
        let is_allowed = self.stopped.is_none() && (self.is_open || priority == Priority::Flush);
        is_allowed && status.has_work && !status.is_running && status.no_space.is_none()
    }

    pub(crate) fn is_idle(&self, priority: Priority) -> bool {
        !self.status(priority).has_work && !self.status(priority).is_running
    }

    pub(crate) fn sealed_memory(&self) -> usize {
        let keyspaces = self.sealed.iter().flat_map(|generation| generation.keyspaces.values());
        keyspaces.flat_map(|sealed| &sealed.memtables).map(|memtable| memtable.memory()).sum()
    }

    pub(crate) fn most_runs(&self) -> usize {
        self.version.values().map(|tree| tree.runs.len()).max().unwrap_or(0)
    }

    /// The wakers must be woken once the lock is released.
    #[must_use]
    pub(super) fn fail_checkpoints(&mut self, error: &Error) -> Vec<Waker> {
        let requests =
            self.pending.drain(..).chain(self.committing.take().map(|(request, _)| request));
        requests.filter_map(|request| request.resolve(Err(error.clone()))).collect()
    }
}
