//! Work on its way to a store's thread, and its answer on the way back, in one allocation.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use slackwater_engine::Keyspace;

use super::call::{closed, polled_again};
use super::failures::Failures;
use crate::Result;
use crate::codec::Owned;

/// Dropping it before it has run fails its call.
pub(super) struct Job<S> {
    task: Option<Arc<dyn Task<S>>>,
    /// The stored key that it will read, so that the reads of a batch can overlap.
    pub(super) reads: Option<(Keyspace, Owned)>,
}

trait Task<S>: Send + Sync {
    /// Without a store, it is called off.
    fn end(&self, store: Option<(&mut S, &Failures)>);
}

pub(super) trait Answer<T>: Send + Sync {
    fn poll(&self, context: &Context<'_>) -> Poll<Result<T>>;
}

struct Exchange<W, T> {
    work: Mutex<Option<W>>,
    answer: Mutex<Stage<T>>,
}

enum Stage<T> {
    Waiting(Option<Waker>),
    Answered(Option<Result<T>>),
}

impl<S> Job<S> {
    pub(super) fn new<T: Send + 'static>(
        work: impl FnOnce(&mut S, &Failures) -> Result<T> + Send + 'static,
    ) -> (Self, Arc<dyn Answer<T>>) {
        let (work, answer) = (Mutex::new(Some(work)), Mutex::new(Stage::Waiting(None)));
        let exchange = Arc::new(Exchange { work, answer });
        (Self { task: Some(exchange.clone()), reads: None }, exchange)
    }

    pub(super) fn run(&mut self, store: &mut S, failures: &Failures) {
        // It stays here meanwhile, so that even a panic ends its call.
        self.task.iter().for_each(|task| task.end(Some((store, failures))));
        self.task = None;
    }
}

impl<S> Drop for Job<S> {
    fn drop(&mut self) {
        self.task.iter().for_each(|task| task.end(None));
    }
}

impl<S, T: Send, W: FnOnce(&mut S, &Failures) -> Result<T> + Send> Task<S> for Exchange<W, T> {
    fn end(&self, store: Option<(&mut S, &Failures)>) {
        let work = self.work.lock().take();
        let outcome = work.zip(store).map(|(work, (store, failures))| work(store, failures));
        let answered = Stage::Answered(Some(outcome.unwrap_or_else(|| Err(closed()))));
        let before = std::mem::replace(&mut *self.answer.lock(), answered);
        if let Stage::Waiting(Some(waker)) = before {
            waker.wake();
        }
    }
}

impl<T: Send, W: Send> Answer<T> for Exchange<W, T> {
    fn poll(&self, context: &Context<'_>) -> Poll<Result<T>> {
        match &mut *self.answer.lock() {
            Stage::Answered(outcome) => {
                Poll::Ready(outcome.take().unwrap_or_else(|| Err(polled_again())))
            }
            Stage::Waiting(waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
