use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use slackwater_engine::{Cursor, Entry, KeyRange};

use super::write_set::View;
use super::{Keys, namespaces};
use crate::backend::{DeclaredState, Kind, cell};
use crate::codec::{key_from, value_from, whole};
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::{Backend, Codec, EncodeAs, Namespaced, Result, StateSpec};

/// A map for each key, ordered by the [key form](Codec) of `M`. Each entry is stored by itself, so
/// one map may be larger than memory.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let mut backend = slackwater_state::Backend::open(&dir)?;
/// let rates = backend.map::<String, i64, f64>("rates")?;
/// for (since, rate) in [(10, 1.1), (20, 1.2), (30, 1.3)] {
///     rates.put(&mut backend, "EUR", &since, &rate)?;
/// }
/// let mut earlier = rates.range_reverse(&mut backend, "EUR", ..=25)?;
/// assert_eq!(earlier.next(&mut backend)?, Some((20, 1.2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MapState<K, M, V> {
    pub(crate) declared: DeclaredState,
    types: Types<(K, M, V)>,
}

copyable_handle!(MapState<K, M, V>);

impl Backend {
    /// Opens or creates a map state. Fails if the name holds another kind or type.
    pub fn map<K: Codec, M: Codec, V: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
    ) -> Result<MapState<K, M, V>> {
        let declared = self.declare::<K, V>(&spec.into(), Kind::map::<M>())?;
        Ok(MapState { declared, types: PhantomData })
    }
}

impl<K: Codec, M: Codec, V: Codec> MapState<K, M, V> {
    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { declared: DeclaredState { event_time, ..self.declared }, ..*self }
    }

    /// The value of one entry.
    #[inline]
    pub fn get(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Result<Option<V>> {
        address(backend, key, map_key)?;
        cell::get(backend, &self.declared)
    }

    /// Whether the entry is there. It is not decoded.
    #[inline]
    pub fn contains(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Result<bool> {
        address(backend, key, map_key)?;
        cell::contains(backend, &self.declared)
    }

    /// Sets one entry, without reading.
    #[inline]
    pub fn put(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
        value: &(impl EncodeAs<V> + ?Sized),
    ) -> Result<()> {
        address(backend, key, map_key)?;
        cell::put(backend, &self.declared, value)
    }

    /// Replaces an entry's value by `change` of it, in one lookup, and returns the new value.
    #[inline]
    pub fn update(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
        change: impl FnOnce(Option<V>) -> V,
    ) -> Result<V> {
        address(backend, key, map_key)?;
        cell::update(backend, &self.declared, change)
    }

    /// Removes one entry, if it is there, without reading.
    #[inline]
    pub fn remove(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Result<()> {
        address(backend, key, map_key)?;
        cell::delete(backend, &self.declared)
    }

    /// Removes the entries in `range`, without reading.
    pub fn remove_range(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Result<()> {
        let range = self.stored_range(backend, key, range)?;
        Ok(backend.store.delete_range(self.declared.keyspace, &range)?)
    }

    /// Removes the key's whole map, without reading.
    pub fn clear(&self, backend: &mut Backend, key: &(impl EncodeAs<K> + ?Sized)) -> Result<()> {
        self.remove_range(backend, key, ..)
    }

    /// Whether the key has no entries.
    pub fn is_empty(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<bool> {
        let range = self.stored_range(backend, key, ..)?;
        backend.before_read(&self.declared)?;
        Ok(backend.store.scan(self.declared.keyspace, range)?.next()?.is_none())
    }

    /// Lends each entry in `range` in order, decoding them all into one pair. It is the fastest way
    /// to read a map.
    #[inline]
    pub fn for_each(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
        mut visit: impl FnMut(&M, &V),
    ) -> Result<()> {
        let mut reused: Option<(M, V)> = None;
        self.for_each_stored(
            backend,
            key,
            range,
            #[inline(always)]
            |entry, prefix_len| {
                let (map_key, value) = match &mut reused {
                    Some(pair) => {
                        whole::<M, _>(&entry.key[prefix_len..], |input| pair.0.decode_into(input))?;
                        whole::<V, _>(entry.value, |input| pair.1.decode_value_into(input))?;
                        pair
                    }
                    None => reused.insert(decode_entry(entry, prefix_len)?),
                };
                visit(map_key, value);
                Ok(())
            },
        )
    }

    /// `visit` also gets the length of the map's prefix.
    #[inline(always)]
    fn for_each_stored(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
        mut visit: impl FnMut(Entry<'_>, usize) -> Result<()>,
    ) -> Result<()> {
        layout::map_prefix(&mut backend.key, backend.groups, key)?;
        backend.before_read(&self.declared)?;
        let (Backend { store, key: prefix, value, .. }, keyspace) =
            (backend, self.declared.keyspace);
        if let (Bound::Unbounded, Bound::Unbounded) = (range.start_bound(), range.end_bound()) {
            return store.for_each(
                keyspace,
                prefix,
                #[inline(always)]
                |entry| visit(entry, prefix.len()),
            );
        }
        let mut scan = store.scan(keyspace, range_under(prefix, value, range)?)?;
        while let Some(entry) = scan.next()? {
            visit(entry, prefix.len())?;
        }
        Ok(())
    }

    /// A copy of the entries in `range`, in order. `..` gives them all.
    pub fn entries(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Result<Vec<(M, V)>> {
        let mut entries = Vec::new();
        self.for_each_stored(backend, key, range, |entry, prefix_len| {
            decode_entry(entry, prefix_len).map(|entry| entries.push(entry))
        })?;
        Ok(entries)
    }

    /// Steps through the entries in `range`, in order.
    pub fn range(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Result<MapIter<M, V>> {
        let cursor = Cursor::new(self.declared.keyspace, self.stored_range(backend, key, range)?);
        Ok(MapIter {
            declared: self.declared,
            cursor,
            prefix_len: backend.key.len(),
            types: PhantomData,
        })
    }

    /// Steps through the entries in `range`, from the greatest down.
    pub fn range_reverse(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Result<MapIter<M, V>> {
        let cursor =
            Cursor::reverse(self.declared.keyspace, self.stored_range(backend, key, range)?);
        Ok(MapIter {
            declared: self.declared,
            cursor,
            prefix_len: backend.key.len(),
            types: PhantomData,
        })
    }

    /// Removes what every key has, without reading.
    pub fn clear_all(&self, backend: &mut Backend) -> Result<()> {
        cell::delete_all(backend, &self.declared)
    }

    /// The keys that have entries.
    pub fn keys(&self) -> Keys<K> {
        Keys::of_maps(self.declared)
    }

    /// Leaves the map's prefix in `backend.key`.
    #[inline]
    fn stored_range(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Result<KeyRange> {
        layout::map_prefix(&mut backend.key, backend.groups, key)?;
        range_under(&backend.key, &mut backend.value, range)
    }
}

impl<K: Codec, N: Codec, M: Codec, V: Codec> MapState<Namespaced<K, N>, M, V> {
    /// Moves the maps under `sources` into `target`, all at once or not at all, so they must fit in
    /// memory. Where map keys meet, `merge(so_far, next)` starts from the target's value and takes
    /// the sources in the order given.
    pub fn merge_namespaces(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
        merge: impl FnMut(V, V) -> V,
    ) -> Result<()> {
        let moved = namespaces::Move::of_maps(backend.groups, key, target, sources)?;
        View::atomically(backend, |view| moved.maps(view, &self.declared, merge))
    }
}

#[inline]
fn address<K, M>(
    backend: &mut Backend,
    key: &(impl EncodeAs<K> + ?Sized),
    map_key: &(impl EncodeAs<M> + ?Sized),
) -> Result<()> {
    layout::map_prefix(&mut backend.key, backend.groups, key)?;
    map_key.encode_as(&mut backend.key)
}

/// The stored keys of the entries in `range`, in the map that starts with `prefix`.
#[inline]
pub(crate) fn range_under<M: Codec>(
    prefix: &[u8],
    scratch: &mut Vec<u8>,
    range: impl RangeBounds<M>,
) -> Result<KeyRange> {
    let whole = KeyRange::prefix(prefix);
    // No map key is a prefix of another, so a zero more is above it and below the next.
    let append = |out: &mut Vec<u8>, map_key: &M, above: bool| {
        out.extend_from_slice(prefix);
        map_key.encode(out).map(|()| out.extend(above.then_some(0)))
    };
    scratch.clear();
    match (range.start_bound(), range.end_bound()) {
        (Bound::Unbounded, Bound::Unbounded) => return Ok(whole),
        (Bound::Unbounded, _) => scratch.extend_from_slice(prefix),
        (Bound::Included(start), _) => append(scratch, start, false)?,
        (Bound::Excluded(start), _) => append(scratch, start, true)?,
    }
    let start_len = scratch.len();
    match range.end_bound() {
        Bound::Unbounded => return Ok(whole.intersection(&KeyRange::starting_at(scratch))),
        Bound::Included(end) => append(scratch, end, true)?,
        Bound::Excluded(end) => append(scratch, end, false)?,
    }
    Ok(KeyRange::new(&scratch[..start_len], &scratch[start_len..]))
}

#[inline]
fn decode_entry<M: Codec, V: Codec>(entry: Entry<'_>, prefix_len: usize) -> Result<(M, V)> {
    Ok((key_from(&entry.key[prefix_len..])?, value_from(entry.value)?))
}

/// Reads a range of one key's map. The backend may be written between steps, and each step sees
/// the map as it is then.
#[derive(Debug)]
#[must_use = "nothing is read until `next` is called"]
pub struct MapIter<M, V> {
    declared: DeclaredState,
    cursor: Cursor,
    prefix_len: usize,
    types: Types<(M, V)>,
}

impl<M: Codec, V: Codec> MapIter<M, V> {
    /// The entry after the last one returned.
    #[inline]
    pub fn next(&mut self, backend: &mut Backend) -> Result<Option<(M, V)>> {
        backend.before_read(&self.declared)?;
        let entry = self.cursor.next(&mut backend.store)?;
        entry.map(|entry| decode_entry(entry, self.prefix_len)).transpose()
    }
}
