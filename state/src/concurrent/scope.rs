//! Sending a typed handle's call to its key's shard, alone or as part of a turn.

use std::sync::Arc;

use super::call::{Call, Place, contained};
use super::failures::{Failures, RUNNING};
use super::job::Job;
use super::key::Key;
use super::request::{Other, Request, Target};
use super::shard::Shard;
use crate::backend::DeclaredState;
use crate::codec::Owned;
use crate::keyed::write_set::{Edit, View};
use crate::{AsyncBackend, Backend, EncodeAs, Error, KeyGroups, Result, Turn};

/// Where a call on async state runs: on the [`AsyncBackend`], by itself and in its key's order, or
/// in a [`Turn`] that holds its key.
pub trait Scope: Sealed {}

pub trait Sealed {
    fn parts(&self) -> (&AsyncBackend, Option<&Turn>);
}

impl Scope for AsyncBackend {}

impl Sealed for AsyncBackend {
    fn parts(&self) -> (&AsyncBackend, Option<&Turn>) {
        (self, None)
    }
}

impl Scope for Turn {}

impl Sealed for Turn {
    fn parts(&self) -> (&AsyncBackend, Option<&Turn>) {
        (&self.backend, Some(self))
    }
}

/// What every async handle is, beneath its types: an index into each shard's slots.
#[derive(Debug, Clone, Copy)]
pub(super) struct StateRef {
    pub(super) backend: u64,
    pub(super) index: usize,
    pub(super) event_time: i64,
}

impl StateRef {
    /// `prepare` encodes the arguments here and now, and gives what to run on the store's thread.
    pub(super) fn read<K, T, W>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        prepare: impl FnOnce(KeyGroups) -> Result<W>,
    ) -> Call<T>
    where
        T: Send + 'static,
        W: FnOnce(&mut View<'_>, &DeclaredState) -> Result<T> + Send + 'static,
    {
        self.send(scope, key, |groups, _| prepare(groups).map(Other::<W, false>))
    }

    /// As `read`, for work that also writes.
    pub(super) fn update<K, T, W>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        prepare: impl FnOnce(KeyGroups) -> Result<W>,
    ) -> Call<T>
    where
        T: Send + 'static,
        W: FnOnce(&mut View<'_>, &DeclaredState) -> Result<T> + Send + 'static,
    {
        self.send(scope, key, |groups, _| prepare(groups).map(Other::<W, true>))
    }

    /// A write that does not read.
    pub(super) fn write<K>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        prepare: impl FnOnce(KeyGroups) -> Result<Edit>,
    ) -> Call<()> {
        self.send(scope, key, |groups, _| prepare(groups))
    }

    /// As `write`, to the key itself. `prepare` gets its stored form.
    pub(super) fn write_key<K>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        prepare: impl FnOnce(Owned) -> Result<Edit>,
    ) -> Call<()> {
        self.send(scope, key, |_, key| prepare(Owned::from_slice(key.stored())))
    }

    pub(super) fn ask<K, R: Request>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        request: R,
    ) -> Call<R::Output> {
        self.send(scope, key, |_, _| Ok(request))
    }

    #[inline]
    fn send<K, R: Request>(
        self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        prepare: impl FnOnce(KeyGroups, &Key) -> Result<R>,
    ) -> Call<R::Output> {
        let (backend, turn) = scope.parts();
        let sent = self.target(backend, turn, key).and_then(|(shard, target)| {
            let request = prepare(backend.key_groups(), &target.key)?;
            match turn {
                Some(turn) => Ok(turn.send(request, target)),
                None => send_alone(&backend.shards()[shard], request, target),
            }
        });
        sent.unwrap_or_else(|error| {
            Call::done(Err(match turn {
                Some(turn) => turn.fail(error),
                None if R::WRITES => backend.refuse("a write", None, error),
                None => error,
            }))
        })
    }

    /// With the number of its shard.
    #[inline(always)]
    fn target<K>(
        self,
        backend: &AsyncBackend,
        turn: Option<&Turn>,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<(usize, Target)> {
        let key = Key::new(backend.key_groups(), key)?;
        if turn.is_some_and(|turn| turn.submission.key != key) {
            return Err(Error::invalid(
                "a turn was used for a key that it does not hold, or one of another type: \
                 ask for that key's turn with `follow_up`",
            ));
        }
        let shard = backend.shard_of(key.group)?;
        // The store's own watermark may lag behind the one submitted before this call.
        let announced = turn.map_or_else(|| backend.announced(), |turn| turn.announced);
        let event_time = self.event_time.max(announced);
        let declared = DeclaredState { event_time, ..backend.declared(self, shard)? };
        Ok((shard, Target { key, declared }))
    }
}

fn send_alone<R: Request>(
    shard: &Arc<Shard>,
    request: R,
    target: Target,
) -> Result<Call<R::Output>> {
    if R::MAY_BE_QUICK
        && let Some(mut loan) = shard.borrow(&target.key, false)
        && request.is_quick(loan.store(), &target)
    {
        return Ok(Call::done_here(run_alone(loan.store(), &shard.failures, request, &target)));
    }
    let (key, reads) = (target.key.clone(), target.read_by::<R>());
    let (mut job, answer) =
        Job::new(move |backend, failures| run_alone(backend, failures, request, &target));
    job.reads = reads;
    let place = shard.submit(key, job)?.map_or_else(
        || Place::Inbox(shard.clone()),
        |mut submission| {
            submission.is_write = R::WRITES;
            Place::Line(Box::new(submission))
        },
    );
    Ok(Call::sent(answer, place))
}

fn run_alone<R: Request>(
    backend: &mut Backend,
    failures: &Failures,
    request: R,
    target: &Target,
) -> Result<R::Output> {
    contained(|| request.run_alone(backend, target)).map_err(|error| {
        if !R::WRITES {
            return error;
        }
        let number =
            failures.record(RUNNING, format_args!("a write to {} failed: {error}", target.key));
        error.numbered(number)
    })
}
