//! Bringing the files that a store was opened with into the system's cache.
//!
//! A lookup reads only its own pages, which is right for a few lookups and for a store that is larger
//! than memory. But a job that restarts needs most of its state soon, and reading that in large pieces
//! is several times quicker. So the background does that once, as soon as a job is at work.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

// Not loom's: its stores never make so many calls.
use parking_lot::Mutex;

use super::TableStore;
use super::file::TableFile;
use crate::raw;
use crate::resources::{Priority, Work, WorkQueue};

const CALLS_OF_A_JOB: u64 = 512;

#[derive(Debug)]
pub(crate) struct WarmUp {
    left: Mutex<Left>,
    /// It waits for one turn at most, so that compactions get theirs.
    is_queued: AtomicBool,
    /// The number of calls at which it next looks for files that are in use.
    next_look: AtomicU64,
    queue: Arc<WorkQueue>,
    this: Weak<Self>,
}

#[derive(Debug)]
struct Left {
    /// Each with the bytes that have been read. That goes from the end, where the filter is.
    files: Vec<(Weak<TableFile>, usize)>,
    /// The bytes that they may take.
    room: usize,
}

impl WarmUp {
    pub(crate) fn new(store: &TableStore, queue: &Arc<WorkQueue>) -> Arc<Self> {
        /// The budget stands in for the size of the machine: more would probably push out what was read.
        const MOST_BUDGETS: usize = 16;
        let room = store.account().budget().total().saturating_mul(MOST_BUDGETS);
        let files = store.files().into_iter().map(|file| (file, 0)).collect();
        Arc::new_cyclic(|this| Self {
            left: Mutex::new(Left { files, room }),
            is_queued: AtomicBool::new(false),
            next_look: CALLS_OF_A_JOB.into(),
            queue: queue.clone(),
            this: this.clone(),
        })
    }

    /// The store has taken so many writes, and as many lookups in tables.
    pub(crate) fn note_calls(&self, calls: u64) {
        if calls >= self.next_look.load(Ordering::Relaxed) {
            self.next_look.store(2 * calls, Ordering::Relaxed);
            self.ask_for_turn();
        }
    }

    fn ask_for_turn(&self) {
        if !self.is_queued.swap(true, Ordering::Relaxed) {
            self.queue.ask_for_turn(self.this.clone(), Priority::Compaction);
        }
    }
}

impl Work for WarmUp {
    /// Reads a part of one file that a read has needed.
    fn take_turn(&self, _: Priority) {
        const TURN_LEN: usize = 16 << 20;
        self.is_queued.store(false, Ordering::Relaxed);
        // A turn that is still running asks for the next itself.
        let Some(mut left) = self.left.try_lock() else { return };
        let Left { files, room } = &mut *left;
        let in_use = |at: usize| Some((at, files[at].0.upgrade()?.if_mapped()?));
        let Some((at, map)) = (0..files.len()).find_map(in_use) else { return };
        let unread = &map[..map.len() - files[at].1];
        let len = unread.len().min(TURN_LEN).min(*room);
        read(&unread[unread.len() - len..]);
        (files[at].1, *room) = (files[at].1 + len, *room - len);
        if len < TURN_LEN {
            files.swap_remove(at);
        }
        drop(left);
        self.ask_for_turn();
    }
}

/// Brings a part of a map into the system's cache, from its end.
fn read(bytes: &[u8]) {
    /// Linux cuts a request to what the device takes at once, and many take no more than this.
    const PIECE_LEN: usize = 256 << 10;
    /// A lookup's read queues behind these.
    const MOST_ASKED: usize = 8;
    let mut unasked = bytes.rchunks(PIECE_LEN);
    unasked.by_ref().take(MOST_ASKED).for_each(raw::will_need);
    for piece in bytes.rchunks(PIECE_LEN) {
        raw::wait_for(&piece[..1]);
        unasked.next().into_iter().for_each(raw::will_need);
    }
}
