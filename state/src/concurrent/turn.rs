use std::fmt::{self, Debug};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;

use super::call::{Call, closed, polled_again};
use super::key::Key;
use super::request::{Request, Target};
use super::shard::Origin;
use super::submission::Submission;
use super::transaction::{Subject, Transaction};
use crate::{AsyncBackend, Backend, Codec, EncodeAs, Error, ErrorKind, Result};

/// The sole right to one key, in all states and namespaces, for as long as it is held.
///
/// Pass it to calls in place of the backend. They see the turn's own writes, which nobody else does
/// until [`commit`](Self::commit) applies them all at once. Dropping the turn, as a panic or an
/// early return does, discards them and frees the key.
///
/// After a turn has panicked, failed or been dropped with writes, checkpoints
/// [fail](AsyncBackend::failures), since they would pass its record. To give the record up, end the
/// turn with [`abandon`](Self::abandon). A turn that has only read may simply be dropped.
///
/// Like a lock, a turn must not await what is waiting for it: a call on its key through the
/// backend, a follow-up on its key, a watermark or a checkpoint.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # async fn price_of(_: &str) -> u64 { 30 }
/// # futures_executor::block_on(async {
/// let backend = slackwater_state::AsyncBackend::open(&dir)?;
/// let spent = backend.value::<String, u64>("spent").await?;
///
/// let turn = backend.turn("ada").await?;
/// let before = spent.get(&turn, "ada").await?.unwrap_or(0);
/// spent.put(&turn, "ada", &(before + price_of("tea").await)).await?;
/// turn.commit().await?;
/// assert_eq!(spent.get(&backend, "ada").await?, Some(30));
/// # Ok::<(), slackwater_state::Error>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a turn's writes are discarded unless it is committed"]
pub struct Turn {
    // Before `submission`, so that a failure is on record before a checkpoint stops waiting for it.
    transaction: Arc<Transaction>,
    // Before `backend`, whose last clone waits for all places to be left.
    pub(super) submission: Submission,
    /// The highest watermark that had been submitted before this turn.
    pub(super) announced: i64,
    pub(super) backend: AsyncBackend,
}

/// Unfinished work that asks for a turn: another turn, or the firing of timers.
#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    pub(super) epoch: u64,
    pub(super) announced: i64,
    pub(super) submission: Option<&'a Submission>,
}

impl AsyncBackend {
    /// Asks for `key`'s turn. The place in line is taken now, and not when the result is polled.
    pub fn turn<K: Codec + Debug>(&self, key: &(impl EncodeAs<K> + ?Sized)) -> PendingTurn {
        self.line_up(key, Subject::Record, None)
    }

    pub(super) fn line_up<K: Codec + Debug>(
        &self,
        key: &(impl EncodeAs<K> + ?Sized),
        subject: Subject,
        parent: Option<Parent<'_>>,
    ) -> PendingTurn {
        let lined_up = Key::labelled(self.key_groups(), key).and_then(|key| {
            let origin = parent.map_or(Origin::Caller, |Parent { epoch, submission, .. }| {
                let holder = submission
                    .filter(|submission| submission.key == key)
                    .map(|submission| submission.request);
                Origin::Work { epoch, holder }
            });
            let shard = self.shard_of(key.group)?;
            let (submission, begun) = self.shards()[shard].turn(key, origin)?;
            // Read after lining up, so no watermark whose timers go first can be missed.
            let announced = parent.map_or_else(|| self.announced(), |parent| parent.announced);
            let (key, failures) = (submission.key.clone(), submission.shard.failures.clone());
            let transaction =
                Arc::new(Transaction::new(subject, key, submission.request.epoch, failures));
            Ok((Turn { transaction, submission, announced, backend: self.share() }, begun))
        });
        PendingTurn(Some(lined_up.map_err(|error| {
            let error = match subject {
                Subject::Record => self.refuse("a turn", parent.map(|parent| parent.epoch), error),
                Subject::Timer => error,
            };
            (error, self.clone())
        })))
    }
}

impl Turn {
    /// Applies the turn's writes, all or none, and frees the key. It happens whether or not the
    /// result is awaited. If any call in the turn failed, so does this, with nothing applied.
    pub fn commit(mut self) -> Call<()> {
        if let Some(transaction) = Arc::get_mut(&mut self.transaction) {
            if transaction.commit_if_empty() {
                return Call::done(Ok(()));
            }
            if let Some(done) = self.submission.end_turn_here(|it| transaction.commit_at_once(it)) {
                return Call::done_here(done);
            }
        }
        let transaction = self.transaction.clone();
        let (job, call) = Call::job(move |backend: &mut Backend| transaction.commit(backend));
        self.submission.end_turn(job);
        call
    }

    /// Discards the turn's writes and frees the key, and lets checkpoints pass it, even if a call in
    /// it has failed. Its record is then lost, unless you handle it again in a
    /// [follow-up](Self::follow_up) that you asked for before.
    pub fn abandon(self) {
        self.transaction.abandon();
    }

    /// Asks for another turn as part of this one's work. It does not wait for room, and watermarks
    /// and checkpoints that wait for this turn wait for it too. On this turn's own key it goes
    /// next, so await it only after this one has ended.
    pub fn follow_up<K: Codec + Debug>(&self, key: &(impl EncodeAs<K> + ?Sized)) -> PendingTurn {
        self.transaction.note_follow_up();
        let (epoch, announced) = (self.submission.request.epoch, self.announced);
        self.backend.line_up(
            key,
            Subject::Record,
            Some(Parent { epoch, announced, submission: Some(&self.submission) }),
        )
    }

    /// The key's watermark as of when the turn was asked for, by which its record is late.
    pub fn watermark(&self) -> i64 {
        self.backend.group_watermark(self.submission.key.group, self.announced)
    }

    /// Dooms the turn.
    pub(super) fn fail(&self, error: Error) -> Error {
        self.transaction.fail(error)
    }

    pub(super) fn send<R: Request>(&self, mut request: R, target: Target) -> Call<R::Output> {
        let Self { transaction, submission: Submission { shard, key, .. }, .. } = self;
        // Otherwise it would overtake the calls before it.
        if Arc::strong_count(transaction) == 1 {
            request = match request.edit(&transaction.write_set, &target) {
                Ok(done) => return Call::done(Ok(done)),
                Err(request) => request,
            };
            if R::MAY_BE_QUICK
                && let Some(mut loan) = shard.borrow(key, true)
                && request.is_quick(loan.store(), &target)
            {
                return Call::done_here(transaction.run(loan.store(), request, &target));
            }
        }
        let (transaction, reads) = (transaction.clone(), target.read_by::<R>());
        let (mut job, call) = Call::job(move |backend| transaction.run(backend, request, &target));
        job.reads = reads;
        shard.with_hurry(|schedule| schedule.push(Some(key), job));
        call
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.submission.is_left() {
            self.fail(Error::new(ErrorKind::Aborted, "its task panicked"));
        }
    }
}

impl Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("group", &self.submission.key.group).finish_non_exhaustive()
    }
}

/// A place in a key's line, as a future that gives the [`Turn`].
///
/// Those behind it wait until it has been awaited and its turn has ended. Dropping it gives the
/// place up, and makes checkpoints [fail](AsyncBackend::failures), since its record was never handled.
#[derive(Debug)]
#[must_use = "dropping it gives up the place in line"]
pub struct PendingTurn(Option<Result<LinedUp, Refusal>>);

/// The turn, and the signal that it has come, unless it has already.
type LinedUp = (Turn, Option<oneshot::Receiver<()>>);

/// Why there is no place in line, and who has that on record.
type Refusal = (Error, AsyncBackend);

impl PendingTurn {
    /// Gives up the place in line, and lets checkpoints pass it.
    pub fn abandon(mut self) {
        match self.0.take() {
            Some(Ok((turn, _))) => turn.abandon(),
            Some(Err((error, backend))) => _ = backend.abandon(&error),
            None => {}
        }
    }
}

impl Drop for PendingTurn {
    fn drop(&mut self) {
        if let Some(Ok((turn, _))) = &self.0 {
            turn.fail(Error::new(ErrorKind::Aborted, "it was dropped before it began"));
        }
    }
}

impl Future for PendingTurn {
    type Output = Result<Turn>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(Ok((_, Some(begun)))) = &mut self.0 {
            ready!(Pin::new(begun).poll(context)).map_err(|_| closed())?;
        }
        Poll::Ready(
            self.0
                .take()
                .ok_or_else(polled_again)?
                .map(|(turn, _)| turn)
                .map_err(|(error, _)| error),
        )
    }
}
