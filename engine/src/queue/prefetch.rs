//! Fetching a busy queue's next head batch in the background, while this one is consumed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use super::head_batch::HeadBatch;
use super::refill::Background;
use crate::key::Bound;
use crate::keyspace::Header;
use crate::read::{Layers, View};
use crate::resources::{Priority, Work};
use crate::sync::Mutex;
use crate::table::Reading;

/// All that a fetch needs. Nothing that it reads can change.
#[derive(Debug)]
pub(super) struct Fetch {
    pub(super) header: Header,
    pub(super) layers: Arc<Layers>,
    /// Where the batch starts.
    pub(super) floor: Bound,
    /// Planned and cleared.
    pub(super) batch: HeadBatch,
}

impl Fetch {
    fn run(self) -> Option<HeadBatch> {
        let Self { header, layers, floor, mut batch } = self;
        let view = View { header: &header, active: None, layers: &layers, reading: Reading::Quiet };
        batch.fetch(view, Some(&floor)).is_ok().then_some(batch)
    }
}

/// Dropping it calls the fetch off, and never waits for it.
#[derive(Debug)]
pub(super) struct Prefetch(Arc<Task>);

#[derive(Debug)]
struct Task {
    /// Held by the worker for as long as it has the fetch.
    running: Arc<Mutex<()>>,
    /// Neither is held across a read.
    waiting: Mutex<Option<Fetch>>,
    fetched: Mutex<Option<HeadBatch>>,
}

impl Prefetch {
    pub(super) fn start(fetch: Fetch, Background { workers, fetching }: Background<'_>) -> Self {
        let (waiting, fetched) = (Mutex::new(Some(fetch)), Mutex::new(None));
        let task = Arc::new(Task { running: fetching.clone(), waiting, fetched });
        workers.ask_for_turn(Arc::downgrade(&task) as Weak<dyn Work>, Priority::Flush);
        Self(task)
    }

    /// Waits for the fetch, or does it if no worker has begun. After a failure the caller fetches
    /// again, and meets the error itself.
    pub(super) fn finish(self) -> Option<HeadBatch> {
        let waiting = self.0.waiting.lock().take();
        if let Some(fetch) = waiting {
            return fetch.run();
        }
        let _finished = self.0.running.lock();
        self.0.fetched.lock().take()
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        *self.0.waiting.lock() = None;
    }
}

impl Work for Task {
    fn take_turn(&self, _: Priority) {
        let _running = self.running.lock();
        let Some(fetch) = self.waiting.lock().take() else { return };
        let fetched = catch_unwind(AssertUnwindSafe(|| fetch.run())).ok().flatten();
        *self.fetched.lock() = fetched;
    }
}
