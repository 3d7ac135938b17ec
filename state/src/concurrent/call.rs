use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;

use super::job::{Answer, Job};
use super::shard::Shard;
use super::submission::Submission;
use crate::{Error, ErrorKind, Result};

/// The outcome of a call on async state, as a future for any executor.
///
/// The call took its place in its key's order when it was made, and runs without being polled.
/// Dropping this withdraws a call that is still waiting for its key or for room. So a dropped call
/// has either happened wholly or not at all. A write that fails or is withdrawn makes checkpoints
/// [fail](crate::AsyncBackend::failures), until it is given up.
#[must_use = "dropping a call may withdraw it"]
pub struct Call<T>(State<T>);

enum State<T> {
    Done(Option<Result<T>>),
    /// Done, but it first lets the executor run other tasks.
    Yielding(Option<Result<T>>),
    Sent(Arc<dyn Answer<T>>, Place),
    Promised(oneshot::Receiver<Result<T>>),
}

/// Where a job was left.
pub(super) enum Place {
    /// With a thread that knows of it.
    Known,
    /// In the inbox of a shard that may be gathering a batch, until somebody waits for it.
    Inbox(Arc<Shard>),
    /// Before the inbox, from where it can be withdrawn.
    Line(Box<Submission>),
}

impl<T> Call<T> {
    pub(super) fn done(outcome: Result<T>) -> Self {
        Self(State::Done(Some(outcome)))
    }

    /// For work that ran on this thread. A task that never had to wait would starve the others.
    pub(super) fn done_here(outcome: Result<T>) -> Self {
        const CALLS_PER_YIELD: u32 = 128;
        thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
        CALLS.set((CALLS.get() + 1) % CALLS_PER_YIELD);
        if CALLS.get() == 0 { Self(State::Yielding(Some(outcome))) } else { Self::done(outcome) }
    }

    pub(super) fn channel() -> (oneshot::Sender<Result<T>>, Self) {
        let (reply, outcome) = oneshot::channel();
        (reply, Self(State::Promised(outcome)))
    }

    pub(super) fn job<S>(work: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> (Job<S>, Self)
    where
        T: Send + 'static,
    {
        let (job, answer) = Job::new(move |store, _| work(store));
        (job, Self::sent(answer, Place::Known))
    }

    pub(super) fn sent(answer: Arc<dyn Answer<T>>, place: Place) -> Self {
        Self(State::Sent(answer, place))
    }
}

// The outcome is moved out, and never pinned.
impl<T> Unpin for Call<T> {}

impl<T> Future for Call<T> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Poll::Ready(match &mut self.0 {
            State::Done(outcome) => outcome.take().unwrap_or_else(|| Err(polled_again())),
            State::Yielding(outcome) => {
                self.0 = State::Done(outcome.take());
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            State::Sent(answer, place) => {
                let outcome = answer.poll(context);
                match (std::mem::replace(place, Place::Known), outcome.is_ready()) {
                    (Place::Inbox(shard), false) => shard.hurry(),
                    (Place::Line(submission), true) => submission.forget(),
                    (Place::Line(submission), false) => {
                        submission.shard.hurry();
                        *place = Place::Line(submission);
                    }
                    _ => {}
                }
                ready!(outcome)
            }
            State::Promised(outcome) => {
                ready!(Pin::new(outcome).poll(context)).unwrap_or_else(|_| Err(closed()))
            }
        })
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// The outcomes of one call to each shard.
pub(super) async fn gather<T>(calls: Vec<Call<T>>) -> Result<Vec<T>> {
    let mut outcomes = Vec::with_capacity(calls.len());
    for call in calls {
        outcomes.push(call.await);
    }
    outcomes.into_iter().collect()
}

/// Keeps a panic in a caller's function or codec from taking the shard's thread with it.
pub(super) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Aborted, format!("a call on async state panicked: {text}")))
    })
}

#[cold]
pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the async backend is closed")
}

#[cold]
pub(super) fn polled_again() -> Error {
    Error::invalid("a future was polled again after it had finished")
}
