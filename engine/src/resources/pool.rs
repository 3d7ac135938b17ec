//! Background threads that take turns over many stores.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::error::{Error, ErrorKind, Result};
use crate::raw::Prefault;
use crate::sync::{self, Condvar, Mutex, thread};

/// A store does one thing at a time at each priority.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    /// Flushes, checkpoints, clean-up and the next head batches of queues: what a writer may be waiting for.
    Flush,
    Compaction,
}

impl Priority {
    pub(crate) const ALL: [Self; 2] = [Self::Flush, Self::Compaction];
}

/// A store, or one task of a store, as the pool sees it.
pub(crate) trait Work: Send + Sync {
    /// Does one bounded piece of work, and asks for another turn if there is more.
    fn take_turn(&self, priority: Priority);
    fn shut_down(&self) {}
}

impl Work for Prefault {
    fn take_turn(&self, _: Priority) {
        self.run();
    }
}

/// Joins its threads when it is dropped. They hold only the queue, so none ever joins itself.
#[derive(Debug)]
pub(super) struct Pool {
    queue: Arc<WorkQueue>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Pool {
    pub(super) fn start(workers: usize) -> Result<Self> {
        let queue = WorkQueue { workers, turns: Mutex::default(), changed: Condvar::default() };
        let mut pool = Self { queue: Arc::new(queue), threads: Vec::new() };
        for number in 0..workers {
            let queue = pool.queue.clone();
            let started = sync::spawn(format!("slackwater-{number}"), move || queue.serve());
            pool.threads.push(started.map_err(|error| {
                Error::new(ErrorKind::Io, format!("cannot start a background thread: {error}"))
            })?);
        }
        Ok(pool)
    }

    pub(super) fn queue(&self) -> &Arc<WorkQueue> {
        &self.queue
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.queue.shutdown();
        for thread in self.threads.drain(..) {
            // A store catches the panics of its own work and reports them to its writer.
            let _ = thread.join();
        }
    }
}

#[derive(Debug)]
pub(crate) struct WorkQueue {
    workers: usize,
    turns: Mutex<Turns>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Turns {
    waiting: [VecDeque<Weak<dyn Work>>; 2],
    running_compactions: usize,
    members: Vec<Weak<dyn Work>>,
    is_shut_down: bool,
}

impl WorkQueue {
    pub(crate) fn workers(&self) -> usize {
        self.workers
    }

    pub(crate) fn shutdown_error() -> Error {
        Error::new(ErrorKind::Closed, "the store's resources were shut down")
    }

    /// Lets `member` hear of a shutdown.
    pub(crate) fn join(&self, member: Weak<dyn Work>) -> Result<()> {
        let mut turns = self.turns.lock();
        if turns.is_shut_down {
            return Err(Self::shutdown_error());
        }
        turns.members.retain(|member| member.strong_count() > 0);
        turns.members.push(member);
        Ok(())
    }

    pub(crate) fn ask_for_turn(&self, member: Weak<dyn Work>, priority: Priority) {
        self.turns.lock().waiting[priority as usize].push_back(member);
        self.changed.notify_one();
    }

    pub(super) fn shutdown(&self) {
        let mut turns = self.turns.lock();
        turns.is_shut_down = true;
        let members = std::mem::take(&mut turns.members);
        drop(turns);
        self.changed.notify_all();
        members.iter().filter_map(Weak::upgrade).for_each(|member| member.shut_down());
    }

    fn serve(&self) {
        // One thread stays free, so that a flush never waits behind compactions.
        let most_compactions = (self.workers - 1).max(1);
        let mut turns = self.turns.lock();
        while !turns.is_shut_down {
            let may_compact = turns.running_compactions < most_compactions;
            let priorities = &Priority::ALL[..if may_compact { 2 } else { 1 }];
            let next = priorities.iter().find_map(|&priority| {
                Some((turns.waiting[priority as usize].pop_front()?, priority))
            });
            let Some((member, priority)) = next else {
                turns = self.changed.wait(turns);
                continue;
            };
            let compactions = usize::from(priority == Priority::Compaction);
            turns.running_compactions += compactions;
            drop(turns);
            if let Some(member) = member.upgrade() {
                member.take_turn(priority);
            }
            turns = self.turns.lock();
            turns.running_compactions -= compactions;
            if compactions > 0 && !turns.waiting[priority as usize].is_empty() {
                self.changed.notify_all();
            }
        }
    }
}
