//! A place in a shard's schedule, which is given up when it is dropped.

use std::sync::Arc;

use super::job::Job;
use super::key::Key;
use super::schedule::RequestId;
use super::shard::{Shard, Store};
use crate::{Backend, Result};

/// Submitted work. Dropping this withdraws it, or ends its turn with nothing written.
pub(super) struct Submission<S = Backend> {
    pub(super) shard: Arc<Shard<S>>,
    pub(super) key: Key,
    pub(super) request: RequestId,
    is_left: bool,
    /// Whether it is a single call that writes, so that withdrawing it is a failure.
    pub(super) is_write: bool,
}

impl<S> Submission<S> {
    pub(super) fn new(shard: &Arc<Shard<S>>, key: Key, request: RequestId) -> Self {
        Self { shard: shard.clone(), key, request, is_left: false, is_write: false }
    }

    pub(super) fn is_left(&self) -> bool {
        self.is_left
    }

    pub(super) fn end_turn(&mut self, writes: Job<S>) {
        self.is_left = true;
        self.shard.with_hurry(|schedule| schedule.end_turn(&self.key, Some(writes)));
    }

    /// Runs `write` if the store can be borrowed, and ends the turn if that succeeds. After a failure the
    /// turn goes on until it is dropped, by when the failure is on record.
    pub(super) fn end_turn_here(
        &mut self,
        write: impl FnOnce(&mut S) -> Option<Result<()>>,
    ) -> Option<Result<()>>
    where
        S: Store,
    {
        let mut loan = self.shard.borrow(&self.key, true)?;
        let outcome = write(loan.store())?;
        if outcome.is_ok() {
            (loan.ending, self.is_left) = (Some(&self.key), true);
        }
        Some(outcome)
    }

    /// For a call that has run, so there is nothing to withdraw.
    pub(super) fn forget(mut self) {
        self.is_left = true;
    }
}

impl<S> Drop for Submission<S> {
    fn drop(&mut self) {
        if self.is_left {
            return;
        }
        let Self { shard, key, request, is_write, .. } = self;
        drop(shard.with_hurry(|schedule| {
            let withdrawn = schedule.withdraw(key, *request);
            // Under the lock, or a checkpoint could find the epoch drained and no failure.
            if *is_write && withdrawn.is_some() {
                shard.failures.record(
                    request.epoch,
                    format_args!("a write to {key} was dropped while it waited"),
                );
            }
            withdrawn
        }));
    }
}
