//! What concerns all shards and waits for earlier work: watermarks, checkpoints and closing.
//! One thread passes these fences in the order they were placed.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::call::{Call, closed};
use super::shard::{self, Phase, Shard};
use crate::{Error, ErrorKind, Result};

/// What is left to do after a fence has been passed. Tasks finish in the order of their fences.
pub(super) type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Gets the epoch that its fence ends, and the shards once earlier work is in their inboxes, or the
/// reason for giving up.
type Action = Box<dyn FnOnce(u64, Result<&[Arc<Shard>]>) -> Option<Task> + Send>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    /// Later work goes on.
    Plain,
    /// As `Plain`, and later fences wait until the next epoch is released in the first shard.
    Holding,
    /// Later work waits too, but no longer than this.
    Gated(Duration),
    /// There is no later work.
    Last,
}

struct Fence {
    epoch: u64,
    action: Action,
}

struct Gate {
    epoch: u64,
    timeout: Duration,
    deadline: Option<Instant>,
}

#[derive(Default)]
struct Queue {
    fences: VecDeque<Fence>,
    /// Of the fences that have one. Timeouts are all equal, so the first is due first.
    gates: VecDeque<Gate>,
    is_closed: bool,
}

#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.has_rung.lock() = true;
        self.ringing.notify_one();
    }
}

impl Bell {
    fn wait(&self, deadline: Option<Instant>) {
        let mut has_rung = self.has_rung.lock();
        match deadline {
            _ if *has_rung => {}
            Some(deadline) => drop(self.ringing.wait_until(&mut has_rung, deadline)),
            None => self.ringing.wait(&mut has_rung),
        }
        *has_rung = false;
    }
}

pub(super) struct Fences {
    pub(super) shards: Vec<Arc<Shard>>,
    queue: Mutex<Queue>,
    bell: Arc<Bell>,
}

impl Fences {
    pub(super) fn new(shards: usize, limit_per_shard: usize) -> Self {
        let bell = Arc::new(Bell::default());
        let shards = (0..shards).map(|_| Shard::new(limit_per_shard, bell.clone().into()));
        Self { shards: shards.collect(), queue: Mutex::default(), bell }
    }

    /// Gives the epoch that the fence ends.
    pub(super) fn submission(
        &self,
        kind: Kind,
        action: impl FnOnce(u64, Result<&[Arc<Shard>]>) -> Option<Task> + Send + 'static,
    ) -> Result<u64> {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            drop(queue);
            return Err(closed());
        }
        if let Kind::Last = kind {
            queue.is_closed = true;
            self.shards.iter().for_each(|shard| shard.enter(Phase::Closing));
        }
        let epoch = shard::fence(&self.shards, matches!(kind, Kind::Gated(_)));
        match kind {
            Kind::Holding => self.shards[0].with(|schedule| schedule.hold(epoch + 1)),
            Kind::Gated(timeout) => {
                let deadline = Instant::now().checked_add(timeout);
                queue.gates.push_back(Gate { epoch, timeout, deadline });
            }
            Kind::Plain | Kind::Last => {}
        }
        queue.fences.push_back(Fence { epoch, action: Box::new(action) });
        drop(queue);
        self.bell.wake_by_ref();
        Ok(epoch)
    }

    /// Runs `work` on the fences' thread once earlier work is in the inboxes.
    pub(super) fn after_earlier<T: Send + 'static>(
        &self,
        kind: Kind,
        work: impl FnOnce(&[Arc<Shard>]) -> T + Send + 'static,
    ) -> Result<(u64, Call<T>)> {
        let (reply, call) = Call::channel();
        let epoch = self.submission(kind, |_, shards| {
            reply.send(shards.map(work)).ok();
            None
        })?;
        Ok((epoch, call))
    }

    /// Returns once the last fence and all tasks are done.
    pub(super) fn serve(&self) {
        let waker = Waker::from(self.bell.clone());
        let mut tasks = VecDeque::<Task>::new();
        loop {
            while let Some((fence, outcome)) = self.next_due() {
                tasks.extend((fence.action)(fence.epoch, outcome.map(|()| &self.shards[..])));
                self.open_gate(fence.epoch);
            }
            while let Some(task) = tasks.front_mut()
                && task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()
            {
                tasks.pop_front();
            }
            let queue = self.queue.lock();
            if queue.is_closed && queue.fences.is_empty() && tasks.is_empty() {
                return;
            }
            let deadline = queue.gates.front().and_then(|gate| gate.deadline);
            drop(queue);
            self.bell.wait(deadline);
        }
    }

    /// The first fence if its epoch has drained, or else any that has run out of time.
    fn next_due(&self) -> Option<(Fence, Result<()>)> {
        let mut queue = self.queue.lock();
        if shard::has_drained(&self.shards, queue.fences.front()?.epoch) {
            return Some((queue.fences.pop_front()?, Ok(())));
        }
        let &Gate { epoch, timeout, deadline } = queue.gates.front()?;
        if deadline? > Instant::now() {
            return None;
        }
        let index = queue.fences.partition_point(|fence| fence.epoch < epoch);
        let fence = queue.fences.remove(index)?;
        drop(queue);
        Some((fence, Err(self.timed_out(epoch, timeout))))
    }

    fn open_gate(&self, epoch: u64) {
        if self.queue.lock().gates.pop_front_if(|gate| gate.epoch == epoch).is_some() {
            self.shards
                .iter()
                .for_each(|shard| shard.with_hurry(|schedule| schedule.open_gate(epoch)));
        }
    }

    fn timed_out(&self, epoch: u64, timeout: Duration) -> Error {
        let obstacles = self.shards.iter().filter_map(|shard| shard.with(|it| it.obstacle(epoch)));
        let obstacle = match obstacles.min_by_key(|&(epoch, _)| epoch) {
            Some((_, key)) => format!("the turn of the key {}", key.label()),
            None => "earlier work, such as a call to fire timers that is not being polled".into(),
        };
        let message = format!("the checkpoint gave up after waiting {timeout:?} for {obstacle}");
        Error::new(ErrorKind::TimedOut, message)
    }
}
