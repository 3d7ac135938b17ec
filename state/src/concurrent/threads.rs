//! Starting and ending the threads: one for each store, and one for the fences.

use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};

use super::call::{Call, closed};
use super::fences::{Fences, Kind};
use super::shard::Phase;
use crate::{Backend, Error, ErrorKind, Result};

type Reply = futures_channel::oneshot::Sender<Result<()>>;

pub(super) struct Threads {
    fences: Arc<Fences>,
    /// Who asked to close, to be told once the stores are.
    closer: Arc<parking_lot::Mutex<Option<Reply>>>,
    /// Outlives the others.
    of_fences: Option<JoinHandle<()>>,
    ids: Vec<ThreadId>,
}

/// Stops the stores' threads however their owner ends.
struct Stores {
    fences: Arc<Fences>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Stores {
    fn stop(&mut self) -> Result<()> {
        self.fences.shards.iter().for_each(|shard| shard.enter(Phase::Stopping));
        let ended = self.threads.drain(..).map(|thread| thread.join().map_err(|_| closed())?);
        ended.collect::<Vec<_>>().into_iter().collect()
    }
}

impl Drop for Stores {
    fn drop(&mut self) {
        self.stop().ok();
    }
}

impl Threads {
    pub(super) fn start(fences: &Arc<Fences>, backends: Vec<Backend>) -> Result<Self> {
        let mut stores = Stores { fences: fences.clone(), threads: Vec::new() };
        for (backend, shard) in backends.into_iter().zip(fences.shards.clone()) {
            stores.threads.push(spawn("slackwater-shard", move || shard.serve(backend).close())?);
        }
        let mut ids: Vec<_> = stores.threads.iter().map(|it| it.thread().id()).collect();
        let closer = Arc::<parking_lot::Mutex<Option<Reply>>>::default();
        let to_tell = closer.clone();
        let of_fences = spawn("slackwater-fences", move || {
            stores.fences.serve();
            let outcome = stores.stop();
            let reply = to_tell.lock().take();
            reply.map(|reply| reply.send(outcome));
        })?;
        ids.push(of_fences.thread().id());
        Ok(Self { fences: fences.clone(), closer, of_fences: Some(of_fences), ids })
    }

    pub(super) fn close(&self) -> Call<()> {
        let (closer, (reply, call)) = (self.closer.clone(), Call::channel());
        let placed = self.fences.submission(Kind::Last, move |_, _| {
            *closer.lock() = Some(reply);
            None
        });
        placed.map_or_else(|error| Call::done(Err(error)), |_| call)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        drop(self.close());
        // A caller's function may have carried the last clone of the backend onto one of them.
        if !self.ids.contains(&thread::current().id()) {
            self.of_fences.take().map(JoinHandle::join);
        }
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|error| Error::new(ErrorKind::Io, format!("cannot start a thread: {error}")))
}
