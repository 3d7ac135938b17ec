//! Letting go of large runs in the background. The last holder of a table unmaps it, and the system
//! then frees its pages, which takes tens of milliseconds.

use std::sync::{Arc, Weak};

// Not loom's: its runs are too small to come here.
use parking_lot::Mutex;

use crate::resources::{Priority, Work, WorkQueue};
use crate::tree::Run;

#[derive(Debug, Default)]
pub(super) struct Retired(Mutex<Vec<Arc<Run>>>);

impl Retired {
    /// Keeps the runs until a worker has time.
    pub(super) fn add(self: &Arc<Self>, runs: Vec<Arc<Run>>, queue: &WorkQueue) {
        const LEAST_BYTES: u64 = 16 << 20;
        if Run::total_bytes(&runs) >= LEAST_BYTES
            && queue.workers() > 0
            && let Some(mut retired) = self.0.try_lock()
        {
            retired.extend(runs);
            queue.ask_for_turn(Arc::downgrade(self) as Weak<dyn Work>, Priority::Flush);
        }
    }

    pub(super) fn release(&self) {
        self.0.lock().clear();
    }
}

impl Work for Retired {
    fn take_turn(&self, _: Priority) {
        self.release();
    }
}
