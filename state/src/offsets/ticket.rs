//! How the outcome of a record gets back to the tracker: through one byte, with no lock.
//!
//! The bytes belong to one assignment of one partition, and the tracker lets go of them when that
//! ends. So a ticket of an earlier assignment writes where nobody reads.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::Waker;

#[cfg(loom)]
use loom::sync::atomic::{AtomicU8, Ordering};

const RUNNING: u8 = 0;
/// Running, and first in line: its end is the only one worth waking the tracker's owner for.
const WATCHED: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;

const SLOTS: usize = if cfg!(loom) { 2 } else { 64 };

struct Block {
    slots: [AtomicU8; SLOTS],
    waker: Waker,
}

/// The duty to finish one record. It can go to any thread.
///
/// No commit passes the record before [`done`](Self::done). Dropping the ticket, as a panic or a
/// cancelled task does, is the same as [`fail`](Self::fail).
///
/// A record cannot be finished twice, or without having been delivered:
///
/// ```compile_fail,E0382
/// fn twice(ticket: slackwater_state::offsets::Ticket) {
///     ticket.done();
///     ticket.done();
/// }
/// ```
#[must_use = "a dropped ticket stops its partition's commits"]
pub struct Ticket {
    block: Arc<Block>,
    slot: u8,
    outcome: u8,
}

impl Ticket {
    /// The record need never be delivered again: it was handled, or set aside on purpose.
    #[inline]
    pub fn done(mut self) {
        self.outcome = DONE;
    }

    /// The record must be delivered again. Commits stop before it for the rest of this assignment.
    pub fn fail(self) {}
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        let slot = &self.block.slots[usize::from(self.slot)];
        if slot.swap(self.outcome, Ordering::Release) == WATCHED {
            self.block.waker.wake_by_ref();
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Running,
    Done,
    Failed,
}

/// The tracker's side of the tickets that it has issued, in order.
#[derive(Default)]
pub(super) struct Stubs {
    blocks: VecDeque<Arc<Block>>,
    /// The oldest ticket's slot in the first block.
    first: usize,
    len: usize,
}

impl Stubs {
    #[inline]
    pub(super) fn issue(&mut self, waker: &Waker) -> Ticket {
        let (index, slot) = ((self.first + self.len) / SLOTS, (self.first + self.len) % SLOTS);
        if index == self.blocks.len() {
            let slots = std::array::from_fn(|_| AtomicU8::new(RUNNING));
            self.blocks.push_back(Arc::new(Block { slots, waker: waker.clone() }));
        }
        let block = self.blocks[index].clone();
        if self.len == 0 {
            block.slots[slot].store(WATCHED, Ordering::Relaxed);
        }
        self.len += 1;
        Ticket { block, slot: slot as u8, outcome: FAILED }
    }

    /// Forgets the oldest ticket if it is done. If it is running, its end will wake the waker.
    #[inline]
    pub(super) fn take_oldest(&mut self) -> Option<Outcome> {
        let slot = &self.blocks.front().filter(|_| self.len > 0)?.slots[self.first];
        let mut state = slot.load(Ordering::Acquire);
        if state == RUNNING {
            let watch = slot.compare_exchange(state, WATCHED, Ordering::Acquire, Ordering::Acquire);
            state = watch.unwrap_or_else(|ended| ended);
        }
        match state {
            DONE => {
                (self.first, self.len) = ((self.first + 1) % SLOTS, self.len - 1);
                if self.first == 0 {
                    self.blocks.pop_front();
                }
                Some(Outcome::Done)
            }
            FAILED => Some(Outcome::Failed),
            _ => Some(Outcome::Running),
        }
    }
}
