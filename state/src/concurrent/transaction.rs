//! A turn's writes and how they end: applied, given up by the caller, or recorded as a failure.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::call::contained;
use super::failures::Failures;
use super::key::Key;
use super::request::{Request, Target};
use crate::keyed::write_set::{View, WriteSet};
use crate::{Backend, Error, ErrorKind, Result};

/// What a turn handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    /// It is lost if the turn fails.
    Record,
    /// It stays in its queue if the turn fails, and fires again. But that would repeat its follow-ups.
    Timer,
}

/// The turn has it, and so does each of its calls that is on its way to the store.
pub(super) struct Transaction {
    pub(super) write_set: Mutex<WriteSet>,
    /// The first failure, or `Ok` once it is applied or given up.
    outcome: OnceLock<Result<()>>,
    subject: Subject,
    has_follow_ups: AtomicBool,
    key: Key,
    epoch: u64,
    failures: Arc<Failures>,
}

impl Transaction {
    pub(super) fn new(subject: Subject, key: Key, epoch: u64, failures: Arc<Failures>) -> Self {
        let (write_set, outcome, has_follow_ups) = Default::default();
        Self { write_set, outcome, subject, has_follow_ups, key, epoch, failures }
    }

    pub(super) fn note_follow_up(&self) {
        self.has_follow_ups.store(true, Ordering::Relaxed);
    }

    pub(super) fn run<R: Request>(
        &self,
        backend: &mut Backend,
        request: R,
        target: &Target,
    ) -> Result<R::Output> {
        let write_set = &mut *self.write_set.lock();
        contained(|| request.run(&mut View { backend, write_set }, target))
            .map_err(|error| self.fail(error))
    }

    /// Commits without the store if there is nothing to apply, and says whether it did.
    pub(super) fn commit_if_empty(&mut self) -> bool {
        self.write_set.get_mut().is_empty() && self.outcome.set(Ok(())).is_ok()
    }

    pub(super) fn commit(&self, backend: &mut Backend) -> Result<()> {
        if let Some(Err(cause)) = self.outcome.get() {
            let message = format!("the turn was not applied, because a call in it failed: {cause}");
            return Err(self.fail(Error::new(ErrorKind::Aborted, message)));
        }
        self.write_set.lock().apply(backend).map_err(|error| self.fail(error))?;
        self.outcome.get_or_init(|| Ok(())).clone()
    }

    /// As `commit`, if that cannot wait for anything.
    pub(super) fn commit_at_once(&mut self, backend: &mut Backend) -> Option<Result<()>> {
        self.write_set.get_mut().can_apply_at_once(backend).then(|| self.commit(backend))
    }

    /// Dooms the turn, and gives `error` back as one by which the turn can be given up.
    #[cold]
    pub(super) fn fail(&self, error: Error) -> Error {
        let first = self.outcome.get_or_init(|| {
            Err(match self.subject {
                Subject::Record => {
                    error.clone().numbered(self.record(format_args!("failed: {error}")))
                }
                Subject::Timer => error.clone(),
            })
        });
        match first.as_ref().err().and_then(Error::failure_number) {
            Some(number) => error.numbered(number),
            None => error,
        }
    }

    pub(super) fn abandon(&self) {
        self.has_follow_ups.store(false, Ordering::Relaxed);
        if let Err(first) = self.outcome.get_or_init(|| Ok(())) {
            first.failure_number().map(|number| self.failures.forget(number));
        }
    }

    fn record(&self, how: impl Display) -> u64 {
        let key = contained(|| Ok(self.key.label())).unwrap_or_default();
        self.failures.record(self.epoch, format_args!("the turn of the key {key} {how}"))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let (has_writes, has_follow_ups) =
            (!self.write_set.get_mut().is_empty(), *self.has_follow_ups.get_mut());
        match (self.subject, self.outcome.get()) {
            (Subject::Record, None) if has_writes => _ = self.record("was dropped with writes"),
            (Subject::Timer, None | Some(Err(_))) if has_follow_ups => {
                self.record("did not finish its timer, whose follow-ups would be repeated");
            }
            _ => {}
        }
    }
}
