//! What a call on async state asks of its store.

use parking_lot::Mutex;
use slackwater_engine::Keyspace;

use super::key::Key;
use crate::backend::{DeclaredState, cell};
use crate::codec::{Owned, value_bytes, value_from};
use crate::keyed::write_set::{Edit, View, WriteSet};
use crate::{Backend, Codec, Result};

/// The state and key of a call.
pub(super) struct Target {
    pub(super) declared: DeclaredState,
    pub(super) key: Key,
}

impl Target {
    pub(super) fn read_by<R: Request>(&self) -> Option<(Keyspace, Owned)> {
        R::READS_KEY.then(|| (self.declared.keyspace, Owned::from_slice(self.key.stored())))
    }
}

pub(super) trait Request: Sized + Send + 'static {
    type Output: Send + 'static;

    /// Whether a failure leaves a write undone.
    const WRITES: bool;
    /// Whether it reads what is stored under the key itself.
    const READS_KEY: bool = false;
    /// Whether it ever [is quick](Self::is_quick).
    const MAY_BE_QUICK: bool = false;

    /// Whether it may run on the caller's thread: it waits for nothing, and calls no caller's function.
    fn is_quick(&self, _: &mut Backend, _: &Target) -> bool {
        false
    }

    /// Adds a write that does not read to a turn's, and gives anything else back.
    fn edit(self, _: &Mutex<WriteSet>, _: &Target) -> Result<Self::Output, Self> {
        Err(self)
    }

    fn run(self, view: &mut View<'_>, target: &Target) -> Result<Self::Output>;

    /// Outside a turn.
    fn run_alone(self, backend: &mut Backend, target: &Target) -> Result<Self::Output> {
        View::atomically(backend, |view| self.run(view, target))
    }
}

/// Any work on the key's part of a state.
pub(super) struct Other<W, const WRITES: bool>(pub(super) W);

impl<T: Send + 'static, W, const WRITES: bool> Request for Other<W, WRITES>
where
    W: FnOnce(&mut View<'_>, &DeclaredState) -> Result<T> + Send + 'static,
{
    type Output = T;
    const WRITES: bool = WRITES;

    fn run(self, view: &mut View<'_>, target: &Target) -> Result<T> {
        self.0(view, &target.declared)
    }
}

/// Reads the key's value by means of this function.
pub(super) struct Get<T>(pub(super) fn(&mut View<'_>, &DeclaredState, &[u8]) -> Result<T>);

impl<T: Send + 'static> Request for Get<T> {
    type Output = T;
    const WRITES: bool = false;
    const READS_KEY: bool = true;
    const MAY_BE_QUICK: bool = true;

    /// A time to live may have to move a clock, which is a write.
    fn is_quick(&self, backend: &mut Backend, Target { declared, key }: &Target) -> bool {
        backend.store.can_get_at_once(declared.keyspace, key.stored())
            && (declared.ttl.is_none() || backend.store.can_write_at_once(1, 0))
    }

    fn run(self, view: &mut View<'_>, target: &Target) -> Result<T> {
        self.0(view, &target.declared, target.key.stored())
    }
}

/// Replaces the key's value by `change` of it, and hands the new one to `finish`.
pub(super) struct Update<F, V, T> {
    pub(super) change: F,
    pub(super) finish: fn(V) -> T,
}

impl<F: FnOnce(Option<V>) -> V, V: Codec, T> Update<F, V, T> {
    /// For the value under any stored key.
    pub(super) fn at(self, view: &mut View<'_>, declared: &DeclaredState, key: &[u8]) -> Result<T> {
        let new =
            (self.change)(view.get(declared, key)?.map(|old| value_from(&old.value)).transpose()?);
        view.write_set.edit(declared, Edit::Put(Owned::from_slice(key), value_bytes::<V>(&new)?));
        Ok((self.finish)(new))
    }
}

impl<F, V: Codec + 'static, T: Send + 'static> Request for Update<F, V, T>
where
    F: FnOnce(Option<V>) -> V + Send + 'static,
{
    type Output = T;
    const WRITES: bool = true;
    const READS_KEY: bool = true;

    fn run(self, view: &mut View<'_>, target: &Target) -> Result<T> {
        self.at(view, &target.declared, target.key.stored())
    }

    fn run_alone(self, backend: &mut Backend, target: &Target) -> Result<T> {
        target.key.stored().clone_into(&mut backend.key);
        cell::update(backend, &target.declared, self.change).map(self.finish)
    }
}

impl Request for Edit {
    type Output = ();
    const WRITES: bool = true;
    const MAY_BE_QUICK: bool = true;

    fn is_quick(&self, backend: &mut Backend, _: &Target) -> bool {
        match self {
            Self::Put(key, value) | Self::Append(key, value) => {
                backend.store.can_write_at_once(1, key.len() + value.len())
            }
            Self::Delete(key) => backend.store.can_write_at_once(1, key.len()),
            Self::DeleteRange(_) => false,
        }
    }

    fn edit(self, write_set: &Mutex<WriteSet>, target: &Target) -> Result<(), Self> {
        write_set.lock().edit(&target.declared, self);
        Ok(())
    }

    fn run(self, view: &mut View<'_>, target: &Target) -> Result<()> {
        view.write_set.edit(&target.declared, self);
        Ok(())
    }
}
