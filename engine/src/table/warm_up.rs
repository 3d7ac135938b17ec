//! Bringing the files that a store was opened with into the system's cache.
//!
//! A lookup reads only its own pages, which is right for a few lookups and for a store that is larger
//! than memory. But a job that restarts needs most of its state soon, and reading that in large pieces
//! is several times quicker. So the background does that once, as soon as a job is at work.

use std::sync::atomic::{AtomicU64, Ordering};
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
    /// The files that are still to come, and the bytes that they may take.
    left: Mutex<(Vec<Weak<TableFile>>, usize)>,
    /// The number of calls at which it next looks for files that are in use.
    next_look: AtomicU64,
    queue: Arc<WorkQueue>,
    this: Weak<Self>,
}

impl WarmUp {
    pub(crate) fn new(store: &TableStore, queue: &Arc<WorkQueue>) -> Arc<Self> {
        /// The budget stands in for the size of the machine: more would probably push out what was read.
        const MOST_BUDGETS: usize = 16;
        let most = store.account().budget().total().saturating_mul(MOST_BUDGETS);
        let (left, queue) = (Mutex::new((store.files(), most)), queue.clone());
        Arc::new_cyclic(|this| Self {
            left,
            next_look: CALLS_OF_A_JOB.into(),
            queue,
            this: this.clone(),
        })
    }

    /// The store has taken so many writes, and as many lookups in tables.
    pub(crate) fn note_calls(&self, calls: u64) {
        if calls >= self.next_look.load(Ordering::Relaxed) {
            self.next_look.store(2 * calls, Ordering::Relaxed);
            self.queue.ask_for_turn(self.this.clone(), Priority::Compaction);
        }
    }
}

impl Work for WarmUp {
    /// Asks for one file that a read has needed.
    fn take_turn(&self, priority: Priority) {
        /// Linux cuts a request to what the device takes at once, and many take no more than this.
        const MOST_ASKED_LEN: usize = 256 << 10;
        /// A lookup's read queues behind these.
        const MOST_ASKED: usize = 8;
        let (files, room) = &mut *self.left.lock();
        let in_use = |at: usize| Some((at, files[at].upgrade()?.if_mapped()?));
        let Some((at, map)) = (0..files.len()).find_map(in_use) else { return };
        files.swap_remove(at);
        // From the end, where the filter is.
        let wanted = &map[map.len().saturating_sub(*room)..];
        let pieces = || wanted.rchunks(MOST_ASKED_LEN);
        let mut earlier = std::iter::repeat_n(None, MOST_ASKED).chain(pieces().map(Some));
        for piece in pieces() {
            earlier.next().flatten().inspect(|earlier| raw::wait_for(&earlier[..1]));
            raw::will_need(piece);
        }
        *room -= wanted.len();
        self.queue.ask_for_turn(self.this.clone(), priority);
    }
}
