use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_channel::oneshot;

use crate::bell::Bell;
use crate::threads::{deadline_in, spawn};
use crate::{Error, Result};

/// Commits that are under way. Await it on any executor, or [`wait`](Self::wait).
/// Dropping it cancels nothing.
#[derive(Debug)]
#[must_use = "only the result says whether the commit landed"]
pub struct PendingCommit(oneshot::Receiver<Result<()>>);

impl PendingCommit {
    /// A thread of its own keeps the time limit, since the others may be stuck in a request.
    pub(crate) fn spawn(wait: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        let (sender, receiver) = oneshot::channel();
        // If no thread can be had, the sender is dropped, and that is reported.
        let _ = spawn("kafka-flush", move || drop(sender.send(wait())));
        Self(receiver)
    }

    /// Blocks until they have landed or the time limit has passed.
    pub fn wait(mut self) -> Result<()> {
        let bell = Arc::new(Bell::default());
        let waker = Waker::from(bell.clone());
        loop {
            match Pin::new(&mut self).poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => bell.wait(deadline_in(Duration::MAX)),
            }
        }
    }
}

impl Future for PendingCommit {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let lost = |_| Err(Error::closed("the thread that waits for the commit could not run"));
        Pin::new(&mut self.0).poll(context).map(|outcome| outcome.unwrap_or_else(lost))
    }
}
