//! Fetching a busy queue's next head batch in the background, while this one is consumed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use super::head_batch::HeadBatch;
use super::refill::Background;
use super::resolve::Resolved;
use crate::key::{Bound, Position};
use crate::keyspace::Header;
use crate::read::{Layers, View};
use crate::resources::{Priority, Work};
use crate::sync::Mutex;
use crate::table::Reading;
use crate::value::Value;

/// All that a fetch needs. Nothing that it reads can change.
#[derive(Debug)]
pub(super) struct Fetch {
    pub(super) header: Header,
    pub(super) layers: Arc<Layers>,
    /// The layers are read from here on, without the range deletes of the memtable.
    pub(super) floor: Bound,
    /// Planned and cleared.
    pub(super) batch: HeadBatch,
    /// How far the batch has a copy of the timer buffer, if it has one.
    pub(super) end_of_timers: Option<Bound>,
}

#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) batch: HeadBatch,
    /// None if the batch has only the layers' part.
    pub(super) whole: Option<Whole>,
}

/// Of a head batch that has the timer buffer's part too.
#[derive(Debug)]
pub(super) struct Whole {
    pub(super) resolved: Resolved,
    /// The writes that have come since, encoded.
    pub(super) late: Vec<u8>,
}

impl Fetch {
    fn run(self) -> Option<Fetched> {
        let Self { header, layers, floor, mut batch, end_of_timers } = self;
        let view = View { header: &header, active: None, layers: &layers, reading: Reading::Quiet };
        batch.bound.clone_from(&end_of_timers);
        batch.fetch(view, Some(&floor)).ok()?;
        if end_of_timers.is_none() {
            return Some(Fetched { batch, whole: None });
        }
        let timers = std::mem::take(&mut batch.copied_timers);
        batch.add_timers(std::iter::once(&timers[..]));
        batch.copied_timers = timers;
        let resolved = batch.resolve(view).ok().filter(|it| it.failed_fold.is_none())?;
        Some(Fetched { batch, whole: Some(Whole { resolved, late: Vec::new() }) })
    }
}

/// Dropping it calls the fetch off, and never waits for it.
#[derive(Debug)]
pub(super) struct Prefetch {
    task: Arc<Task>,
    /// How far the fetch has a copy of the timer buffer, and the writes that this has missed.
    end_of_timers: Option<Bound>,
    late: Vec<u8>,
    most_late: usize,
}

#[derive(Debug)]
struct Task {
    /// Held by the worker for as long as it has the fetch.
    running: Arc<Mutex<()>>,
    /// Neither is held across a read.
    waiting: Mutex<Option<Fetch>>,
    fetched: Mutex<Option<Fetched>>,
}

impl Prefetch {
    pub(super) fn start(fetch: Fetch, Background { workers, fetching }: Background<'_>) -> Self {
        // A late write costs about as much as sorting eight.
        let (end_of_timers, most_late) =
            (fetch.end_of_timers.clone(), fetch.batch.sizer.target / 8);
        let (waiting, fetched) = (Mutex::new(Some(fetch)), Mutex::new(None));
        let task = Arc::new(Task { running: fetching.clone(), waiting, fetched });
        workers.ask_for_turn(Arc::downgrade(&task) as Weak<dyn Work>, Priority::Flush);
        Self { task, end_of_timers, late: Vec::new(), most_late }
    }

    pub(super) fn end_of_timers(&self) -> Option<&Bound> {
        self.end_of_timers.as_ref()
    }

    /// The bytes that it takes beside a batch.
    pub(super) fn memory(&self) -> usize {
        self.late.capacity()
    }

    /// Keeps a write that the copy has missed. False if it cannot, and the fetch is of no more use.
    pub(super) fn try_note(&mut self, at: Position<'_>, key: &[u8], value: Value<'_>) -> bool {
        if !self.end_of_timers().is_some_and(|end| end.is_above(at)) {
            return true;
        }
        let can_keep =
            value.is_plain() && self.late.len() + value.most_entry_len(key) <= self.most_late;
        if can_keep {
            value.encode_entry(key, &mut self.late);
        }
        can_keep
    }

    /// Waits for the fetch, or does it if no worker has begun. After a failure the caller fetches
    /// again, and meets the error itself.
    pub(super) fn finish(mut self) -> Option<Fetched> {
        let waiting = self.task.waiting.lock().take();
        let mut fetched = match waiting {
            Some(fetch) => fetch.run()?,
            None => {
                let _finished = self.task.running.lock();
                self.task.fetched.lock().take()?
            }
        };
        if let Some(whole) = &mut fetched.whole {
            whole.late = std::mem::take(&mut self.late);
        }
        Some(fetched)
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        *self.task.waiting.lock() = None;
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
