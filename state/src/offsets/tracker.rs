use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::task::Waker;

use super::partition::Partition;
use super::{Offset, Policy, Position, Progress, Ticket};
use crate::{Error, ErrorKind, Result};

/// The offsets of one consumer, whose partitions are named by `P`.
///
/// Call [`next_commit`](Self::next_commit) whenever the [waker](Self::with_waker) wakes and at the
/// [`deadline`](Self::deadline). Times are milliseconds on any clock that does not step back.
pub struct Tracker<P> {
    policy: Policy,
    pub(super) partitions: BTreeMap<P, Partition>,
    pub(super) waker: Waker,
    assignments: u64,
    /// When the timeout started.
    waiting_since: Option<i64>,
    refreshed_at: Option<i64>,
    is_committing: bool,
    failures: u32,
    pub(super) retry_at: Option<i64>,
}

impl<P: Ord + Clone + Debug> Tracker<P> {
    /// A tracker with no partitions, for an owner that polls. Fails if the policy makes no sense.
    pub fn new(policy: Policy) -> Result<Self> {
        Self::with_waker(policy, Waker::noop().clone())
    }

    /// As [`new`](Self::new). `waker` is woken, on any thread, when a commit may have become due
    /// before the deadline. Records that finish behind an unfinished one do not wake it.
    pub fn with_waker(policy: Policy, waker: Waker) -> Result<Self> {
        policy.check()?;
        Ok(Self {
            policy,
            partitions: BTreeMap::new(),
            waker,
            assignments: 0,
            waiting_since: None,
            refreshed_at: None,
            is_committing: false,
            failures: 0,
            retry_at: None,
        })
    }

    /// Starts a new assignment of `partition` from its `committed` position. Tickets, flushes and
    /// commits of an earlier one change nothing from now on.
    pub fn assign(&mut self, partition: P, committed: Option<Position>) {
        self.revoke(&partition);
        self.assignments += 1;
        self.partitions.insert(partition, Partition::new(self.assignments, committed));
        self.waker.wake_by_ref();
    }

    /// Forgets `partition` at once. To save its finished work, [`flush`](Self::flush) it first.
    pub fn revoke(&mut self, partition: &P) {
        self.partitions.remove(partition);
        if !self.partitions.values().any(|other| other.has_unfinished() || other.has_news()) {
            self.waiting_since = None;
        }
    }

    /// Notes that a record was delivered. Offsets must rise, and may have gaps.
    ///
    /// Fails with [`Limit`](ErrorKind::Limit) if the partition [is paused](Self::is_paused), and
    /// with [`InvalidInput`](ErrorKind::InvalidInput) if it is not assigned or has been read
    /// past `offset`.
    #[inline]
    pub fn track(&mut self, partition: &P, offset: Offset, now: i64) -> Result<Ticket> {
        let state = self.partitions.get_mut(partition).ok_or_else(|| unassigned(partition))?;
        if state.read > Some(Position(offset.0)) || offset.0 == u64::MAX {
            return Err(out_of_order(partition, offset, state.read));
        }
        if state.uncommitted() >= self.policy.max_uncommitted {
            return Err(paused(partition, state.uncommitted()));
        }
        self.waiting_since.get_or_insert(now);
        Ok(state.push(offset, now, &self.waker))
    }

    /// Notes that no further record will come below `position`, as after a transaction's marker.
    /// It is committed once all that was delivered is done. Fails if the partition is not assigned.
    pub fn reach(&mut self, partition: &P, position: Position, now: i64) -> Result<()> {
        let state = self.partitions.get_mut(partition).ok_or_else(|| unassigned(partition))?;
        if state.read < Some(position) {
            state.read = Some(position);
            self.waiting_since.get_or_insert(now);
            self.waker.wake_by_ref();
        }
        Ok(())
    }

    /// Whether `partition` can take no record: it is at its bound until a commit succeeds, or it
    /// is not assigned.
    #[inline]
    pub fn is_paused(&self, partition: &P) -> bool {
        let state = self.partitions.get(partition);
        state.is_none_or(|state| state.uncommitted() >= self.policy.max_uncommitted)
    }

    /// How each assigned partition stands, in order.
    pub fn progress(&mut self, now: i64) -> impl Iterator<Item = (&P, Progress)> {
        self.partitions.values_mut().for_each(Partition::absorb);
        let bound = self.policy.max_uncommitted;
        self.partitions.iter().map(move |(name, state)| (name, state.progress(bound, now)))
    }

    /// Takes in the tickets that have ended, and gives the positions to commit if a commit is due.
    ///
    /// There is no other until [`commit_succeeded`](Self::commit_succeeded) or
    /// [`commit_failed`](Self::commit_failed). Call neither while the request may still land.
    pub fn next_commit(&mut self, now: i64) -> Option<Vec<(P, Position)>> {
        self.partitions.values_mut().for_each(Partition::absorb);
        self.refreshed_at.get_or_insert(now);
        if self.is_committing || self.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        let is_refresh = self.refresh_at().is_some_and(|at| now >= at);
        if is_refresh {
            self.refreshed_at = Some(now);
            self.partitions.values_mut().for_each(|it| it.must_repeat = it.committed.is_some());
        }
        if !(self.retry_at.take().is_some() || is_refresh || self.is_due(now)) {
            return None;
        }
        let parts = self.partitions.iter_mut();
        let commit = Vec::from_iter(
            parts.filter_map(|(name, state)| Some((name.clone(), state.start_commit()?))),
        );
        if commit.is_empty() {
            return None;
        }
        self.is_committing = true;
        self.waiting_since = self.partitions.values().any(Partition::has_unfinished).then_some(now);
        Some(commit)
    }

    /// The commit in flight has landed.
    pub fn commit_succeeded(&mut self) {
        if self.end_commit(true) {
            self.failures = 0;
        }
    }

    /// The commit in flight has failed, wholly or in part. It is tried again after a wait, with the
    /// positions of that time.
    pub fn commit_failed(&mut self, now: i64) {
        if self.end_commit(false) {
            self.retry_at = Some(now.saturating_add(self.policy.retry_wait_ms(self.failures)));
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// When time alone makes a commit due, as of the last [`next_commit`](Self::next_commit).
    /// An idle consumer has no deadline, and nor has one that only waits for tickets.
    pub fn deadline(&self) -> Option<i64> {
        if self.is_committing {
            return None;
        }
        let timeout =
            self.timeout_at().filter(|_| self.partitions.values().any(Partition::has_news));
        self.retry_at.or(timeout.into_iter().chain(self.refresh_at()).min())
    }

    fn end_commit(&mut self, has_succeeded: bool) -> bool {
        self.partitions.values_mut().for_each(|state| state.end_commit(has_succeeded));
        std::mem::take(&mut self.is_committing)
    }

    fn is_due(&self, now: i64) -> bool {
        let half_full = self.policy.max_uncommitted.div_ceil(2);
        let is_urgent = |it: &Partition| it.done >= half_full || it.is_flushing() && it.has_news();
        self.timeout_at().is_some_and(|at| now >= at)
            || self.partitions.values().map(|state| state.done).sum::<usize>() >= self.policy.batch
            || self.partitions.values().any(is_urgent)
    }

    fn timeout_at(&self) -> Option<i64> {
        Some(self.waiting_since?.saturating_add(self.policy.timeout_ms))
    }

    fn refresh_at(&self) -> Option<i64> {
        Some(self.refreshed_at?.saturating_add(self.policy.refresh_ms?))
    }
}

impl<P: Debug> Debug for Tracker<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tracker = f.debug_struct("Tracker");
        tracker.field("partitions", &self.partitions.keys()).finish_non_exhaustive()
    }
}

#[cold]
fn unassigned(partition: &impl Debug) -> Error {
    Error::invalid(format!("partition {partition:?} is not assigned"))
}

#[cold]
fn out_of_order(partition: &impl Debug, offset: Offset, read: Option<Position>) -> Error {
    let (least, most) = (read.unwrap_or(Position(0)), u64::MAX - 1);
    Error::invalid(format!(
        "partition {partition:?} got offset {offset}, but the next must be from {least} to {most}"
    ))
}

#[cold]
fn paused(partition: &impl Debug, records: usize) -> Error {
    let message = format!("partition {partition:?} is paused with {records} uncommitted records");
    Error::new(ErrorKind::Limit, message)
}
