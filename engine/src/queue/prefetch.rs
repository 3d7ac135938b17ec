//! Fetching a busy queue's next excerpt in the background, while this one is consumed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use super::excerpt::Excerpt;
use crate::key::Bound;
use crate::keyspace::Header;
use crate::memtable::Memtable;
use crate::read::{Layers, View};
use crate::resources::{Lane, Work, WorkQueue};
use crate::sync::Mutex;
use crate::table::Reading;

/// All that the fetch reads. None of it can change.
#[derive(Debug)]
pub(super) struct Sources {
    pub(super) header: Header,
    pub(super) layers: Arc<Layers>,
    /// Range deletes that hide all before the wanted excerpt.
    pub(super) hidden: Memtable,
    /// Where the wanted excerpt starts.
    pub(super) floor: Option<Bound>,
}

/// Dropping it waits for a fetch that has begun, so that nothing holds a closed store's tables.
#[derive(Debug)]
pub(super) struct Prefetch(Arc<Errand>);

/// The lock is held for as long as the fetch runs.
#[derive(Debug)]
struct Errand(Mutex<Progress>);

#[derive(Debug)]
struct Progress {
    /// None once the fetch has begun.
    sources: Option<Sources>,
    /// None if the fetch has failed.
    excerpt: Option<Excerpt>,
}

impl Prefetch {
    /// `excerpt` has been planned and cleared.
    pub(super) fn start(excerpt: Excerpt, sources: Sources, workers: &WorkQueue) -> Self {
        let progress = Progress { sources: Some(sources), excerpt: Some(excerpt) };
        let errand = Arc::new(Errand(Mutex::new(progress)));
        workers.ask_for_turn(Arc::downgrade(&errand) as Weak<dyn Work>, Lane::Flush);
        Self(errand)
    }

    /// Waits for the fetch, or does it if no worker has begun. After a failure the caller fetches
    /// again, and meets the error itself.
    pub(super) fn finish(self) -> Option<Excerpt> {
        let mut progress = self.0.0.lock();
        progress.run();
        progress.excerpt.take()
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        *self.0.0.lock() = Progress { sources: None, excerpt: None };
    }
}

impl Progress {
    fn run(&mut self) {
        let Some(Sources { header, layers, hidden, floor }) = &self.sources.take() else { return };
        let view = View { header, active: Some(hidden), layers, reading: Reading::Quiet };
        self.excerpt = self
            .excerpt
            .take()
            .and_then(|mut excerpt| excerpt.fetch(view, floor.as_ref()).is_ok().then_some(excerpt));
    }
}

impl Work for Errand {
    fn take_turn(&self, _: Lane) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.0.lock().run()));
    }

    fn shut_down(&self) {}
}
