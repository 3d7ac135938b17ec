use std::fmt::Debug;
use std::task::Poll;

use super::{Position, Tracker};
use crate::{Error, ErrorKind, Result};

/// A request to commit all that some partitions had delivered when it was made.
#[derive(Debug)]
pub struct Flush<P> {
    goals: Vec<Goal<P>>,
}

#[derive(Debug)]
struct Goal<P> {
    partition: P,
    assignment: u64,
    position: Option<Position>,
}

impl<P> Flush<P> {
    /// The partitions that the last [`Tracker::poll_flush`] found not yet committed.
    pub fn waiting_for(&self) -> impl Iterator<Item = &P> {
        self.goals.iter().map(|goal| &goal.partition)
    }
}

impl<P: Ord + Clone + Debug> Tracker<P> {
    /// Has what the chosen partitions have delivered so far committed as soon as it is done,
    /// whatever the batch size and timeout. It also cuts short the wait for a retry, once.
    pub fn flush(&mut self, mut is_chosen: impl FnMut(&P) -> bool) -> Flush<P> {
        let mut goals = Vec::new();
        for (name, state) in self.partitions.iter_mut().filter(|(name, _)| is_chosen(name)) {
            state.flush_to = state.read;
            if state.is_flushing() {
                let (assignment, position) = (state.assignment, state.read);
                goals.push(Goal { partition: name.clone(), assignment, position });
            }
        }
        if !goals.is_empty() {
            self.retry_at = self.retry_at.map(|_| i64::MIN);
            self.waker.wake_by_ref();
        }
        Flush { goals }
    }

    /// Whether `flush` has ended. Ask after each commit and wake, and before a revocation.
    ///
    /// It ends when nothing more can be committed for it. That is an
    /// [`Aborted`](ErrorKind::Aborted) error if a record failed, or a partition was revoked first.
    pub fn poll_flush(&mut self, flush: &mut Flush<P>) -> Poll<Result<()>> {
        let (mut fault, mut is_pending) = (None, false);
        flush.goals.retain(|Goal { partition, assignment, position }| {
            let state = self.partitions.get_mut(partition);
            let Some(state) = state.filter(|state| state.assignment == *assignment) else {
                fault = Some(format!("partition {partition:?} was revoked before its commit"));
                return true;
            };
            if state.committed >= *position {
                return false;
            }
            state.absorb();
            match state.dead_end() {
                Some(offset) => {
                    fault = Some(format!(
                        "offset {offset} of partition {partition:?} was failed or dropped"
                    ));
                }
                None => is_pending = true,
            }
            true
        });
        if is_pending {
            return Poll::Pending;
        }
        Poll::Ready(fault.map_or(Ok(()), |fault| Err(Error::new(ErrorKind::Aborted, fault))))
    }
}
