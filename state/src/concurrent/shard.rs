//! One store and its schedule behind a lock, and the loop of the thread that serves it.
//!
//! While that thread is idle, a caller may borrow the store for work that cannot wait for anything.
//! The lock is never held while the store, a waker or a caller's code runs.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use futures_channel::oneshot;
use smallvec::SmallVec;

use super::call::{Call, closed};
use super::failures::Failures;
use super::job::Job;
use super::key::Key;
use super::schedule::{Inbox, RequestId, Schedule, Work};
use super::submission::Submission;
use super::sync::{self, Condvar, Mutex, MutexGuard};
use crate::{Backend, Result};

/// How long jobs gather before the thread takes them, unless it is hurried. Being woken for each
/// would cost more than the job does.
const GATHERING: Duration = Duration::from_micros(200);
/// With fewer calls and turns in flight, each one's latency is what counts.
const BUSY_FROM: usize = 256;
/// Jobs whose reads are overlapped.
const PREFETCHED_JOBS: usize = 64;

/// A [`Backend`], or something simpler in the model checks.
pub(super) trait Store: Sized {
    fn prefetch(&self, _: &[Job<Self>]) {}

    fn set_borrowed(&mut self, _: bool) {}
}

impl Store for Backend {
    fn set_borrowed(&mut self, is_borrowed: bool) {
        self.store.set_hurried(is_borrowed);
    }

    fn prefetch(&self, jobs: &[Job<Self>]) {
        let reads = jobs.iter().filter_map(|job| job.reads.as_ref());
        let mut reads: SmallVec<[_; PREFETCHED_JOBS]> = reads.collect();
        while let [(keyspace, _), _, ..] = reads[..] {
            let keys = reads.iter().filter(|read| read.0 == *keyspace).map(|read| &read.1[..]);
            // The job itself reports a handle that is stale.
            self.store.prefetch(*keyspace, &SmallVec::<[_; PREFETCHED_JOBS]>::from_iter(keys)).ok();
            reads.retain(|read| read.0 != *keyspace);
        }
    }
}

/// Callers on many cores count references to it, so its lock has a cache line apart from those.
#[repr(align(128))]
pub(super) struct Shard<S = Backend> {
    state: Mutex<State<S>>,
    has_jobs: Condvar,
    on_drained: Waker,
    pub(super) failures: Arc<Failures>,
}

struct State<S> {
    schedule: Schedule<Job<S>>,
    phase: Phase,
    /// None while somebody uses it.
    store: Option<Box<S>>,
    thread: Thread,
}

impl<S> State<S> {
    /// Has unlocking wake a thread that gathers jobs.
    fn hurry(&mut self) {
        if self.thread == Thread::Gathering && self.schedule.jobs() > 0 {
            self.thread = Thread::Asleep;
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Thread {
    /// It has the store.
    Serving,
    /// It will look at the inbox without being told.
    Awake,
    Gathering,
    /// Until there are jobs, and the store is here.
    Asleep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Open,
    /// Takes no new work, but sees out what it has.
    Closing,
    /// The thread ends once the inbox is empty.
    Stopping,
    /// Jobs are dropped, which fails their calls.
    Stopped,
}

impl<S> Shard<S> {
    pub(super) fn new(limit: usize, on_drained: Waker) -> Arc<Self> {
        let state = State {
            schedule: Schedule::new(limit),
            phase: Phase::Open,
            store: None,
            thread: Thread::Serving,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            has_jobs: Condvar::new(),
            on_drained,
            failures: Arc::default(),
        })
    }

    pub(super) fn with<T>(&self, change: impl FnOnce(&mut Schedule<Job<S>>) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state.schedule);
        self.unlock(state);
        outcome
    }

    #[inline(always)]
    fn unlock(&self, state: MutexGuard<'_, State<S>>) {
        let State { schedule, phase, .. } = &*state;
        let is_quiet = schedule.signals.is_empty() && !schedule.has_drained && schedule.jobs() == 0;
        if !is_quiet || *phase >= Phase::Stopping {
            self.unlock_and_wake(state);
        }
    }

    #[inline(never)]
    fn unlock_and_wake(&self, mut state: MutexGuard<'_, State<S>>) {
        let signals = std::mem::take(&mut state.schedule.signals);
        let has_drained = std::mem::take(&mut state.schedule.has_drained);
        let has_jobs = state.schedule.jobs() > 0;
        let has_work = state.store.is_some() && (has_jobs || state.phase >= Phase::Stopping);
        let must_wake = has_work && state.thread == Thread::Asleep;
        if must_wake {
            state.thread = Thread::Awake;
        }
        if has_jobs && state.phase == Phase::Stopped {
            let mut refused = Inbox::new();
            state.schedule.swap_inbox(&mut refused);
            drop(state);
            refused.jobs.clear();
            self.with(|schedule| schedule.served(&mut refused));
        } else {
            drop(state);
        }
        if must_wake {
            self.has_jobs.notify_one();
        }
        for signal in signals {
            // Whoever stopped listening withdraws.
            signal.send(()).ok();
        }
        if has_drained {
            self.on_drained.wake_by_ref();
        }
    }

    pub(super) fn enter(&self, phase: Phase) {
        let mut state = self.state.lock();
        state.phase = state.phase.max(phase);
        self.unlock(state);
        self.has_jobs.notify_one();
    }

    /// Has the thread stop gathering, for somebody who waits.
    pub(super) fn hurry(&self) {
        self.with_hurry(|_| {});
    }

    /// Runs jobs, a whole inbox at a time, until the shard stops.
    pub(super) fn serve(&self, store: S) -> S
    where
        S: Store,
    {
        struct Stop<'a, S>(&'a Shard<S>);
        impl<S> Drop for Stop<'_, S> {
            fn drop(&mut self) {
                self.0.enter(Phase::Stopped);
            }
        }
        let _even_after_a_panic = Stop(self);
        let (mut store, mut batch) = (Box::new(store), Inbox::new());
        loop {
            for jobs in batch.jobs.chunks_mut(PREFETCHED_JOBS) {
                store.prefetch(jobs);
                jobs.iter_mut().for_each(|job| job.run(&mut store, &self.failures));
            }
            let served = batch.jobs.drain(..).count();
            let mut state = self.state.lock();
            (state.store, state.thread) = (Some(store), Thread::Awake);
            state.schedule.served(&mut batch);
            self.unlock(state);

            let mut state = self.state.lock();
            let is_busy = served > 1 && state.schedule.load().0 >= BUSY_FROM;
            // A busy shard is sure to get more, and is not hurried. Others gather only for those who do not wait.
            if state.schedule.jobs() < if is_busy { BUSY_FROM } else { 1 }
                && state.phase == Phase::Open
            {
                state.thread = if is_busy { Thread::Awake } else { Thread::Gathering };
                sync::wait_for(&self.has_jobs, &mut state, GATHERING);
            }
            store = loop {
                let (has_jobs, is_stopping) =
                    (state.schedule.jobs() > 0, state.phase >= Phase::Stopping);
                match state.store.take_if(|_| has_jobs || is_stopping) {
                    Some(store) if has_jobs => break store,
                    Some(store) => return *store,
                    None => state.thread = Thread::Asleep,
                }
                state = sync::wait(&self.has_jobs, state);
            };
            state.thread = Thread::Serving;
            state.schedule.swap_inbox(&mut batch);
        }
    }

    /// The store, if it is idle and work on `key` may go before its inbox. Unless the caller `holds_key`,
    /// the work is a single call, which must also be free to go.
    pub(super) fn borrow(&self, key: &Key, holds_key: bool) -> Option<Loan<'_, S>>
    where
        S: Store,
    {
        /// Another caller's loan is over much sooner than a trip to the thread would be.
        const MOST_TRIES: usize = if cfg!(loom) { 1 } else { 8 };
        const SPINS_PER_TRY: usize = 8;
        for _ in 0..MOST_TRIES {
            let mut state = self.state.lock();
            let may_go = holds_key || state.phase == Phase::Open && state.schedule.is_free(key);
            if !may_go || state.thread == Thread::Serving || !state.schedule.may_overtake(key) {
                break;
            }
            if let Some(mut store) = state.store.take() {
                store.set_borrowed(true);
                return Some(Loan { shard: self, store: Some(store), ending: None });
            }
            drop(state);
            (0..SPINS_PER_TRY).for_each(|_| std::hint::spin_loop());
        }
        None
    }

    /// Queues a job behind the inbox, whatever holds which key.
    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Call<T> {
        let (job, call) = Call::job(work);
        self.with_hurry(|schedule| schedule.push(None, job));
        call
    }

    /// As [`Self::with`], for a change that somebody probably waits for.
    pub(super) fn with_hurry<T>(&self, change: impl FnOnce(&mut Schedule<Job<S>>) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state.schedule);
        state.hurry();
        self.unlock(state);
        outcome
    }

    /// Nothing if the call has gone straight to the inbox.
    pub(super) fn submit(self: &Arc<Self>, key: Key, job: Job<S>) -> Result<Option<Submission<S>>> {
        let request = self.if_open(|schedule| {
            if schedule.is_free(&key) {
                schedule.admit_free(&key, job);
                return None;
            }
            Some(schedule.submit(key.clone(), Work::Call(job)))
        })?;
        Ok(request.map(|request| Submission::new(self, key, request)))
    }

    fn if_open<T>(&self, change: impl FnOnce(&mut Schedule<Job<S>>) -> T) -> Result<T> {
        let mut state = self.state.lock();
        if state.phase != Phase::Open {
            drop(state);
            return Err(closed());
        }
        let outcome = change(&mut state.schedule);
        self.unlock(state);
        Ok(outcome)
    }

    /// A place in line, and the signal that its turn has come, unless it has already.
    pub(super) fn turn(
        self: &Arc<Self>,
        key: Key,
        origin: Origin,
    ) -> Result<(Submission<S>, Option<oneshot::Receiver<()>>)> {
        let (request, begun) = match origin {
            Origin::Caller => self.if_open(|schedule| schedule.submit_turn(&key))?,
            Origin::Work { epoch, holder } => {
                let (begin, begun) = oneshot::channel();
                let work = Work::Turn(key.clone(), begin);
                (self.with(|it| it.follow_up(key.clone(), work, epoch, holder)), Some(begun))
            }
        };
        Ok((Submission::new(self, key, request), begun))
    }
}

/// A store that a caller has borrowed, until this is dropped.
pub(super) struct Loan<'a, S: Store> {
    shard: &'a Shard<S>,
    store: Option<Box<S>>,
    /// The key whose turn ends with the loan, which spares a round of the lock.
    pub(super) ending: Option<&'a Key>,
}

impl<S: Store> Loan<'_, S> {
    pub(super) fn store(&mut self) -> &mut S {
        self.store.as_mut().unwrap_or_else(|| unreachable!("only dropping gives it back"))
    }
}

impl<S: Store> Drop for Loan<'_, S> {
    fn drop(&mut self) {
        self.store().set_borrowed(false);
        let mut state = self.shard.state.lock();
        state.store = self.store.take();
        if let Some(key) = self.ending {
            state.schedule.end_turn(key, None);
            state.hurry();
        }
        self.shard.unlock(state);
    }
}

/// Who asks for a turn.
#[derive(Debug, Clone, Copy)]
pub(super) enum Origin {
    Caller,
    /// Unfinished work of that epoch, which may be the holder of the same key.
    Work {
        epoch: u64,
        holder: Option<RequestId>,
    },
}

/// Ends the epoch in all shards at one instant, and gives its number.
pub(super) fn fence<S>(shards: &[Arc<Shard<S>>], gated: bool) -> u64 {
    let mut states: Vec<_> = shards.iter().map(|shard| shard.state.lock()).collect();
    states.iter_mut().fold(0, |_, state| state.schedule.fence(gated))
}

/// Looks at all shards at one instant, since work in one may start a follow-up in another.
pub(super) fn has_drained<S>(shards: &[Arc<Shard<S>>], epoch: u64) -> bool {
    let states: Vec<_> = shards.iter().map(|shard| shard.state.lock()).collect();
    !states.iter().any(|state| state.schedule.has_work_up_to(epoch))
}
