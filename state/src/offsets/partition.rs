//! One assignment of one partition.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

use super::ticket::{Outcome, Stubs};
use super::{Offset, Position, Ticket};

/// How a partition stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The last position known to be committed.
    pub committed: Option<Position>,
    /// The records that have been delivered since, done or not.
    pub uncommitted: usize,
    /// Whether that is as many as the policy allows.
    pub is_paused: bool,
    /// The oldest record that is not done.
    pub blocker: Option<Blocker>,
}

/// The record that a partition's commits cannot pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocker {
    /// Its offset.
    pub offset: Offset,
    /// The time since it was delivered.
    pub age: Duration,
    /// Whether its ticket was failed or dropped, so that waiting will not help.
    pub has_failed: bool,
}

#[derive(Default)]
pub(super) struct Partition {
    pub(super) assignment: u64,
    /// The offset and delivery time of each record from the oldest that is not done.
    line: VecDeque<(Offset, i64)>,
    stubs: Stubs,
    oldest_has_failed: bool,
    /// Past all that has been delivered.
    pub(super) read: Option<Position>,
    pub(super) committed: Option<Position>,
    /// Records that have left the line, and that no finished commit covers.
    pub(super) done: usize,
    /// This partition's part of the commit in flight, and how many records that covers.
    sending: Option<(Position, usize)>,
    /// Whether to send the position even if it has not changed.
    pub(super) must_repeat: bool,
    /// Until this is committed, every step forward is committed at once.
    pub(super) flush_to: Option<Position>,
}

impl Partition {
    pub(super) fn new(assignment: u64, committed: Option<Position>) -> Self {
        Self { assignment, read: committed, committed, ..Self::default() }
    }

    #[inline]
    pub(super) fn push(&mut self, offset: Offset, now: i64, waker: &Waker) -> Ticket {
        // Passing a gap is progress that no ticket will announce.
        if self.line.is_empty() && self.read != Some(Position(offset.0)) {
            waker.wake_by_ref();
        }
        self.line.push_back((offset, now));
        self.read = Some(Position(offset.0 + 1));
        self.stubs.issue(waker)
    }

    /// Takes the records that are done off the front of the line.
    pub(super) fn absorb(&mut self) {
        let mut outcome = self.stubs.take_oldest();
        while outcome == Some(Outcome::Done) {
            self.line.pop_front();
            self.done += 1;
            outcome = self.stubs.take_oldest();
        }
        self.oldest_has_failed = outcome == Some(Outcome::Failed);
    }

    #[inline]
    pub(super) fn uncommitted(&self) -> usize {
        self.done + self.line.len()
    }

    pub(super) fn has_unfinished(&self) -> bool {
        !self.line.is_empty()
    }

    /// The highest position that passes no unfinished record.
    fn safe(&self) -> Option<Position> {
        self.line.front().map(|(offset, _)| Position(offset.0)).or(self.read)
    }

    pub(super) fn has_news(&self) -> bool {
        self.safe() > self.committed || self.must_repeat
    }

    pub(super) fn is_flushing(&self) -> bool {
        self.flush_to > self.committed
    }

    /// The failed record that commits have come up against, if they have.
    pub(super) fn dead_end(&self) -> Option<Offset> {
        let (offset, _) = self.line.front()?;
        (self.oldest_has_failed && self.safe() == self.committed).then_some(*offset)
    }

    pub(super) fn start_commit(&mut self) -> Option<Position> {
        let position = self.safe().filter(|_| self.has_news())?;
        self.sending = Some((position, self.done));
        Some(position)
    }

    pub(super) fn end_commit(&mut self, has_succeeded: bool) {
        if let Some((position, records)) = self.sending.take().filter(|_| has_succeeded) {
            self.committed = Some(position);
            self.done -= records;
            self.must_repeat = false;
        }
    }

    pub(super) fn progress(&self, max_uncommitted: usize, now: i64) -> Progress {
        let blocker = self.line.front().map(|&(offset, since)| Blocker {
            offset,
            age: Duration::from_millis(now.saturating_sub(since).max(0).unsigned_abs()),
            has_failed: self.oldest_has_failed,
        });
        let (committed, uncommitted) = (self.committed, self.uncommitted());
        Progress { committed, uncommitted, is_paused: uncommitted >= max_uncommitted, blocker }
    }
}
