//! Reading and writing one typed value, under the stored key that is in `backend.key`.

use slackwater_engine::{KeyRange, Keyspace, Queue, Update};

use crate::backend::DeclaredState;
use crate::backend::expiry::NEVER;
use crate::codec::{value_from, whole};
use crate::key::layout::GROUP_LEN;
use crate::{Backend, Codec, EncodeAs, Error, Result};

#[inline]
pub(crate) fn read<'b>(
    backend: &'b mut Backend,
    declared: &DeclaredState,
) -> Result<Option<&'b [u8]>> {
    backend.before_read(declared)?;
    Ok(backend.store.get(declared.keyspace, &backend.key)?)
}

#[inline]
pub(crate) fn contains(backend: &mut Backend, declared: &DeclaredState) -> Result<bool> {
    backend.before_read(declared)?;
    Ok(backend.store.contains(declared.keyspace, &backend.key)?)
}

#[inline]
pub(crate) fn get<V: Codec>(backend: &mut Backend, declared: &DeclaredState) -> Result<Option<V>> {
    match read(backend, declared)? {
        Some(bytes) => Ok(Some(value_from(bytes)?)),
        None => Ok(None),
    }
}

#[inline]
pub(crate) fn put<V>(
    backend: &mut Backend,
    declared: &DeclaredState,
    value: &(impl EncodeAs<V> + ?Sized),
) -> Result<()> {
    backend.value.clear();
    value.encode_value_as(&mut backend.value)?;
    put_encoded(backend, declared)
}

/// Stores what is in `backend.value`.
#[inline]
pub(crate) fn put_encoded(backend: &mut Backend, declared: &DeclaredState) -> Result<()> {
    match backend.expires_at(declared)? {
        NEVER => Ok(backend.store.put(declared.keyspace, &backend.key, &backend.value)?),
        time => {
            Ok(backend.store.put_until(declared.keyspace, &backend.key, &backend.value, time)?)
        }
    }
}

#[inline]
pub(crate) fn delete(backend: &mut Backend, declared: &DeclaredState) -> Result<()> {
    Ok(backend.store.delete(declared.keyspace, &backend.key)?)
}

pub(crate) fn delete_all(backend: &mut Backend, declared: &DeclaredState) -> Result<()> {
    Ok(backend.store.delete_range(declared.keyspace, &KeyRange::all())?)
}

#[inline]
pub(crate) fn update<V: Codec>(
    backend: &mut Backend,
    declared: &DeclaredState,
    change: impl FnOnce(Option<V>) -> V,
) -> Result<V> {
    rewrite(backend, declared, |old, out| {
        let new = change(old.map(value_from).transpose()?);
        new.encode_value(out)?;
        Ok(new)
    })
}

#[inline]
pub(crate) fn update_reusing<V: Codec>(
    backend: &mut Backend,
    declared: &DeclaredState,
    reused: &mut V,
    change: impl FnOnce(&mut V, bool),
) -> Result<()> {
    rewrite(backend, declared, |old, out| {
        if let Some(old) = old {
            whole::<V, _>(old, |input| reused.decode_value_into(input))?;
        }
        change(reused, old.is_some());
        reused.encode_value(out)
    })
}

/// Stores what `change` writes, unless it fails.
#[inline]
fn rewrite<R>(
    backend: &mut Backend,
    declared: &DeclaredState,
    change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Result<R>,
) -> Result<R> {
    let put = match backend.expires_at(declared)? {
        NEVER => Update::Put,
        time => Update::PutUntil(time),
    };
    let mut outcome = None;
    backend.store.update(declared.keyspace, &backend.key, |old, out| {
        if outcome.insert(change(old, out)).is_ok() { put } else { Update::Keep }
    })?;
    outcome.unwrap_or_else(|| Err(Error::invalid("the engine skipped an update")))
}

/// Updates the first `len` of `backend.batch_keys`, in a state without a TTL. Nothing is applied
/// from the first failure on. One that `IS_MERGE` changes only the part of a value that is at hand.
#[inline]
pub(crate) fn update_many<V: Codec, const IS_MERGE: bool>(
    backend: &mut Backend,
    declared: &DeclaredState,
    len: usize,
    mut change: impl FnMut(usize, Option<V>) -> V,
) -> Result<()> {
    backend.as_one_change(declared.keyspace, |Backend { store, batch_keys, .. }| {
        let (mut outcome, keys) = (Ok(()), &batch_keys[..len]);
        let mut rewrite = |index, old: Option<&[u8]>, out: &mut Vec<u8>| {
            if outcome.is_ok() {
                let old = old.map(value_from).transpose();
                outcome = old.and_then(|old| change(index, old).encode_value(out));
            }
            outcome.is_ok()
        };
        if IS_MERGE {
            store.merge_many(declared.keyspace, keys, rewrite)?;
        } else {
            store.update_many(declared.keyspace, keys, |index, old, out| {
                if rewrite(index, old, out) { Update::Put } else { Update::Keep }
            })?;
        }
        outcome
    })
}

/// Removes the first `count` entries of a queue, and says how many there were.
#[inline(always)]
pub(crate) fn consume(backend: &mut Backend, keyspace: Keyspace, count: usize) -> Result<usize> {
    let queue = Queue::new(keyspace, GROUP_LEN);
    // One entry goes whole or not at all.
    if count == 1 {
        return Ok(backend.store.consume(queue, 1)?);
    }
    backend.as_one_change(keyspace, |backend| Ok(backend.store.consume(queue, count)?))
}
