//! What the writer shares with the background threads, and how their turns are scheduled.
//!
//! Locks are taken in the order jobs, file tracker, state. The state's lock is never held across I/O,
//! and it is the only one of these that a write can meet. Elsewhere, a write can meet those of the
//! budget and the work queue.

mod compact;
mod file_tracker;
mod filters;
mod flush;
mod monitor;
mod pending;
mod state;
mod verify;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use file_tracker::FileTracker;
pub use monitor::Monitor;
pub(crate) use pending::CheckpointRequest;
pub use pending::PendingCheckpoint;
pub(crate) use state::{Generation, Retained, Sealed, State};

use crate::compaction::{Jobs, Policy};
use crate::error::{Error, ErrorKind, Result, panic_message};
use crate::options::Settings;
use crate::queue::Background;
use crate::resources::{Priority, Work, WorkQueue};
use crate::stats::Gauges;
use crate::sync::{AtomicBool, Condvar, Mutex, MutexGuard};
use crate::table::TableStore;

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) table_store: TableStore,
    pub(crate) gauges: Gauges,
    state: Mutex<State>,
    changed: Condvar,
    tracker: Mutex<FileTracker>,
    jobs: Mutex<Jobs>,
    /// Ends a long turn early.
    is_cancelled: AtomicBool,
    queue: Arc<WorkQueue>,
    fetching: Arc<Mutex<()>>,
    this: Weak<Self>,
}

impl Shared {
    pub(crate) fn new(
        settings: Settings,
        table_store: TableStore,
        state: State,
        tracker: FileTracker,
        queue: &Arc<WorkQueue>,
    ) -> Result<Arc<Self>> {
        let shared = Arc::new_cyclic(|this| Self {
            settings,
            table_store,
            gauges: Gauges::default(),
            state: Mutex::new(state),
            changed: Condvar::default(),
            tracker: Mutex::new(tracker),
            jobs: Mutex::default(),
            is_cancelled: AtomicBool::new(false),
            queue: queue.clone(),
            fetching: Arc::default(),
            this: this.clone(),
        });
        queue.join(shared.this.clone())?;
        Ok(shared)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn background(&self) -> Background<'_> {
        Background { workers: &self.queue, fetching: &self.fetching }
    }

    fn policy(&self) -> Policy {
        Policy {
            memory_budget: self.table_store.account().budget().total() as u64,
            write_buffer: self.settings.write_buffer as u64,
            compression: self.settings.compression,
            lookups: self.state().lookups,
        }
    }

    pub(crate) fn has_workers(&self) -> bool {
        self.queue.workers() > 0
    }

    /// Says that there may be work of this priority. What had found the disk full tries again.
    pub(crate) fn request(&self, state: &mut State, priority: Priority) {
        let status = state.status_mut(priority);
        (status.has_work, status.no_space) = (true, None);
        self.schedule(state, priority);
        self.changed.notify_all();
    }

    fn schedule(&self, state: &mut State, priority: Priority) {
        // The writer itself finishes the opening, so that it waits for no other store's work.
        if self.has_workers()
            && state.is_open
            && state.can_start(priority)
            && !state.status(priority).is_queued
        {
            state.status_mut(priority).is_queued = true;
            self.queue.ask_for_turn(self.this.clone(), priority);
        }
    }

    /// Waits until `is_done`, which the work of `priority` must bring about. Without workers the
    /// caller does that work.
    pub(crate) fn wait_for(
        &self,
        priority: Priority,
        is_done: impl Fn(&State) -> bool,
    ) -> Result<()> {
        let mut state = self.state();
        // There may be room again since a turn began that has failed, or is about to.
        let mut may_retry =
            state.status(priority).no_space.is_some() || state.status(priority).is_running;
        loop {
            state.check()?;
            if is_done(&state) {
                return Ok(());
            }
            if let Some(error) = &state.status(priority).no_space {
                if !std::mem::take(&mut may_retry) {
                    return Err(error.clone());
                }
                self.request(&mut state, priority);
            }
            let is_ours = !self.has_workers() || !state.is_open;
            state = if is_ours && state.can_start(priority) {
                self.run_turn(state, priority)
            } else {
                self.changed.wait(state)
            };
        }
    }

    /// Until anything changes, or for so long.
    pub(crate) fn wait_briefly(&self, most: Duration) -> Result<()> {
        self.changed.wait_for(self.state(), most).check()
    }

    /// Takes one turn on the caller's thread, and says whether there was one to take.
    #[cfg(feature = "testing")]
    pub(crate) fn step(&self) -> bool {
        let mut state = self.state();
        Priority::ALL.into_iter().for_each(|priority| state.status_mut(priority).no_space = None);
        let priority = Priority::ALL.into_iter().find(|&priority| state.can_start(priority));
        priority.map(|priority| drop(self.run_turn(state, priority))).is_some()
    }

    fn run_turn<'s>(
        &'s self,
        mut state: MutexGuard<'s, State>,
        priority: Priority,
    ) -> MutexGuard<'s, State> {
        let status = state.status_mut(priority);
        (status.is_running, status.has_work) = (true, false);
        drop(state);
        let outcome = catch_unwind(AssertUnwindSafe(|| match priority {
            Priority::Flush => self.flush_turn(),
            Priority::Compaction => self.compaction_turn(),
        }));
        let (has_more, no_space) = match outcome {
            Ok(Ok(has_more)) => (has_more, None),
            Ok(Err(error)) if error.kind() == ErrorKind::NoSpace => (true, Some(error)),
            Ok(Err(cancelled)) if cancelled.kind() == ErrorKind::Closed => (false, None),
            Ok(Err(error)) => {
                self.fail(error);
                (false, None)
            }
            Err(panic) => {
                let what = panic_message(&*panic);
                let problem = format_args!("the store was stopped by a panic ({what}); reopen it");
                self.fail(Error::at(ErrorKind::Closed, self.table_store.dir().path(), problem));
                (false, None)
            }
        };

        let mut state = self.state();
        let mut failed_checkpoints = Vec::new();
        if let Some(error) = &no_space {
            tracing::warn!(%error, ?priority, "background work waits for room");
            if priority == Priority::Flush {
                failed_checkpoints = state.fail_checkpoints(error);
            }
        }
        let status = state.status_mut(priority);
        (status.is_running, status.no_space) = (false, no_space);
        status.has_work |= has_more;
        Priority::ALL.into_iter().for_each(|priority| self.schedule(&mut state, priority));
        self.changed.notify_all();
        if failed_checkpoints.is_empty() {
            return state;
        }
        drop(state);
        failed_checkpoints.into_iter().for_each(std::task::Waker::wake);
        self.state()
    }

    /// Passes on the outcome of the writer's own I/O, and stops the store if it cannot be retried.
    #[inline]
    pub(crate) fn watch<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome
            && error.kind() != ErrorKind::NoSpace
        {
            self.fail(error.clone());
        }
        outcome
    }

    /// From now on nothing is acknowledged and nothing is deleted.
    fn fail(&self, error: Error) {
        tracing::error!(%error, "the store takes no more writes");
        let mut state = self.state();
        state.failure.get_or_insert(error.clone());
        self.table_store.stop_removing();
        self.stop(state, error);
    }

    fn stop(&self, mut state: MutexGuard<'_, State>, reason: Error) {
        let wakers = state.fail_checkpoints(&reason);
        state.stopped.get_or_insert(reason);
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.table_store.account().signal();
        self.changed.notify_all();
        drop(state);
        wakers.into_iter().for_each(std::task::Waker::wake);
    }

    /// Ends all background work, cleans up the directory and lets go of every table and memtable.
    pub(crate) fn close(&self) -> Result<()> {
        self.stop(
            self.state(),
            Error::at(ErrorKind::Closed, self.table_store.dir().path(), "the store is closed"),
        );
        drop(self.fetching.lock());
        let mut state = self.state();
        while Priority::ALL.into_iter().any(|priority| state.status(priority).is_running) {
            state = self.changed.wait(state);
        }
        let may_clean_up = state.failure.is_none() && state.is_open;
        drop(state);
        if may_clean_up {
            // On a full disk the old manifest stays, and it is as true as the new one.
            let _ = self.watch(self.catch_up_disk(&mut self.tracker.lock()));
        }
        let mut state = self.state();
        state.version = Arc::default();
        state.sealed.clear();
        let failure = state.failure.clone();
        drop(state);
        self.table_store.close();
        failure.map_or(Ok(()), Err)
    }
}

impl Work for Shared {
    fn take_turn(&self, priority: Priority) {
        let mut state = self.state();
        state.status_mut(priority).is_queued = false;
        if state.can_start(priority) {
            drop(self.run_turn(state, priority));
        }
    }

    fn shut_down(&self) {
        self.stop(self.state(), WorkQueue::shutdown_error());
    }
}
