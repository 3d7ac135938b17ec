use std::marker::PhantomData;

use super::write_set::View;
use super::{Keys, namespaces};
use crate::backend::{DeclaredState, Kind, cell, compose_batch};
use crate::codec::{value_from, whole};
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::{Backend, Codec, EncodeAs, Namespaced, Result, StateSpec};

/// One value for each key. An empty value, such as `""` or `()`, is not an absent one.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::Backend;
///
/// let mut backend = Backend::open(&dir)?;
/// let clicks = backend.value::<String, u64>("clicks")?;
/// assert_eq!(clicks.update(&mut backend, "ada", |n| n.unwrap_or(0) + 1)?, 1);
/// assert_eq!(clicks.get(&mut backend, "bob")?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ValueState<K, V> {
    pub(crate) declared: DeclaredState,
    types: Types<(K, V)>,
}

copyable_handle!(ValueState<K, V>);

impl Backend {
    /// Opens or creates a value state. Fails if the name holds another kind or type.
    pub fn value<K: Codec, V: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
    ) -> Result<ValueState<K, V>> {
        self.declare::<K, V>(&spec.into(), Kind::Value).map(ValueState::new)
    }
}

impl<K: Codec, V: Codec> ValueState<K, V> {
    pub(super) fn new(declared: DeclaredState) -> Self {
        Self { declared, types: PhantomData }
    }

    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { declared: DeclaredState { event_time, ..self.declared }, ..*self }
    }

    /// The key's value.
    #[inline]
    pub fn get(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<Option<V>> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::get(backend, &self.declared)
    }

    /// As [`get`](Self::get) for values that allocate. The value is decoded into `reused`. If there is
    /// none, the answer is false and `reused` is as it was.
    #[inline]
    pub fn get_reusing(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        reused: &mut V,
    ) -> Result<bool> {
        layout::point(&mut backend.key, backend.groups, key)?;
        let Some(bytes) = cell::read(backend, &self.declared)? else { return Ok(false) };
        whole::<V, _>(bytes, |input| reused.decode_value_into(input)).map(|()| true)
    }

    /// Whether the key has a value. It is not decoded.
    #[inline]
    pub fn contains(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<bool> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::contains(backend, &self.declared)
    }

    /// Sets the key's value, without reading.
    #[inline]
    pub fn put(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        value: &(impl EncodeAs<V> + ?Sized),
    ) -> Result<()> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::put(backend, &self.declared, value)
    }

    /// Removes the key's value, if there is one, without reading.
    #[inline]
    pub fn clear(&self, backend: &mut Backend, key: &(impl EncodeAs<K> + ?Sized)) -> Result<()> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::delete(backend, &self.declared)
    }

    /// Replaces the key's value by `change` of it, in one lookup, and returns the new value.
    #[inline]
    pub fn update(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        change: impl FnOnce(Option<V>) -> V,
    ) -> Result<V> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::update(backend, &self.declared, change)
    }

    /// As [`update`](Self::update) for values that allocate. The stored value is decoded into
    /// `reused`, and `change(reused, found)` edits it. If none was found, `reused` is as it was.
    #[inline]
    pub fn update_reusing(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        reused: &mut V,
        change: impl FnOnce(&mut V, bool),
    ) -> Result<()> {
        layout::point(&mut backend.key, backend.groups, key)?;
        cell::update_reusing(backend, &self.declared, reused, change)
    }

    /// Calls `visit` with each key's position in the batch and its value. The lookups overlap, which
    /// makes batches of some dozens much faster than single reads when the state is large.
    #[inline]
    pub fn get_many<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl IntoIterator<Item = &'k Q>,
        mut visit: impl FnMut(usize, Option<V>),
    ) -> Result<()> {
        backend.before_read(&self.declared)?;
        let groups = backend.groups;
        let keys = compose_batch(&mut backend.batch_keys, keys, |out, key| {
            layout::point(out, groups, key)
        })?;
        let mut outcome = Ok(());
        backend.store.get_many(self.declared.keyspace, keys, |index, bytes| {
            if outcome.is_ok() {
                outcome = bytes.map(value_from).transpose().map(|value| visit(index, value));
            }
        })?;
        outcome
    }

    /// Starts loading these keys' values into the processor's cache, for calls that are about to be
    /// made one at a time. Some dozens pay best.
    #[inline]
    pub fn prefetch<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> Result<()> {
        let groups = backend.groups;
        let keys = compose_batch(&mut backend.batch_keys, keys, |out, key| {
            layout::point(out, groups, key)
        })?;
        Ok(backend.store.prefetch(self.declared.keyspace, keys)?)
    }

    /// As [`update`](Self::update) for each key in turn, with their lookups overlapped. `change`
    /// gets the position in the batch. A key may repeat. An error ends the batch where it stands.
    #[inline]
    pub fn update_many<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl IntoIterator<Item = &'k Q>,
        mut change: impl FnMut(usize, Option<V>) -> V,
    ) -> Result<()> {
        if self.declared.ttl.is_some() {
            // Each key's expiry comes from the store, which a batch keeps borrowed.
            return backend.as_one_change(self.declared.keyspace, |backend| {
                keys.into_iter().enumerate().try_for_each(|(index, key)| {
                    self.update(backend, key, |old| change(index, old)).map(drop)
                })
            });
        }
        let groups = backend.groups;
        let keys = compose_batch(&mut backend.batch_keys, keys, |out, key| {
            layout::point(out, groups, key)
        })?;
        let len = keys.len();
        cell::update_many::<V, false>(backend, &self.declared, len, change)
    }

    /// Removes what every key has, without reading.
    pub fn clear_all(&self, backend: &mut Backend) -> Result<()> {
        cell::delete_all(backend, &self.declared)
    }

    /// The keys that have a value.
    pub fn keys(&self) -> Keys<K> {
        Keys::of_points(self.declared)
    }
}

impl<K: Codec, N: Codec, V: Codec> ValueState<Namespaced<K, N>, V> {
    /// Moves the values under `sources` into `target`, all at once or not at all. `merge(so_far,
    /// next)` starts from the target's own value and takes the sources in the order given.
    pub fn merge_namespaces(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
        merge: impl FnMut(V, V) -> V,
    ) -> Result<()> {
        let moved = namespaces::Move::of_points(backend.groups, key, target, sources)?;
        View::atomically(backend, |view| moved.values(view, &self.declared, merge))
    }
}
