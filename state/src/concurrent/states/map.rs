use std::convert::identity;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use slackwater_engine::KeyRange;

use super::{decoded, looking_for, reading};
use crate::backend::{DeclaredState, Kind};
use crate::codec::{Owned, key_from, owned, value_bytes, value_from};
use crate::concurrent::request::Update;
use crate::concurrent::scope::StateRef;
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::keyed::map::range_under;
use crate::keyed::namespaces::Move;
use crate::keyed::write_set::{Edit, End, View};
use crate::{AsyncBackend, Call, Codec, EncodeAs, KeyGroups, Namespaced, Result, Scope, StateSpec};

/// A [`MapState`](crate::MapState) of an [`AsyncBackend`]. A read of a range gives a copy, as of
/// that call's place in the key's order.
pub struct AsyncMapState<K, M, V> {
    state: StateRef,
    types: Types<(K, M, V)>,
}

copyable_handle!(AsyncMapState<K, M, V>, state);

impl AsyncBackend {
    /// Opens or creates a map state. Fails if the name holds another kind or type.
    pub async fn map<K: Codec, M: Codec + Send + 'static, V: Codec + Send + 'static>(
        &self,
        spec: impl Into<StateSpec>,
    ) -> Result<AsyncMapState<K, M, V>> {
        let (spec, kind) = (spec.into(), Kind::map::<M>());
        let state = self.declare(move |it| it.declare::<K, V>(&spec, kind)).await?;
        Ok(AsyncMapState { state, types: PhantomData })
    }
}

impl<K: Codec, M: Codec + Send + 'static, V: Codec + Send + 'static> AsyncMapState<K, M, V> {
    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { state: StateRef { event_time, ..self.state }, ..*self }
    }

    /// The value of one entry.
    pub fn get(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Call<Option<V>> {
        self.state.read(scope, key, |groups| Ok(reading(address(groups, key, map_key)?, decoded)))
    }

    /// Whether the entry is there. It is not decoded.
    pub fn contains(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Call<bool> {
        self.state.read(scope, key, |groups| Ok(looking_for(address(groups, key, map_key)?)))
    }

    /// Sets one entry, without reading.
    pub fn put(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
        value: &(impl EncodeAs<V> + ?Sized),
    ) -> Call<()> {
        self.state.write(scope, key, |groups| {
            Ok(Edit::Put(address(groups, key, map_key)?, value_bytes(value)?))
        })
    }

    /// Replaces an entry's value by `change` of it, and gives the new value. `change` runs on the
    /// shard's thread, so it should be quick.
    pub fn update(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
        change: impl FnOnce(Option<V>) -> V + Send + 'static,
    ) -> Call<V> {
        self.state.update(scope, key, |groups| {
            let (address, update) =
                (address(groups, key, map_key)?, Update { change, finish: identity });
            Ok(move |view: &mut View<'_>, declared: &DeclaredState| {
                update.at(view, declared, &address)
            })
        })
    }

    /// Removes one entry, if it is there, without reading.
    pub fn remove(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        map_key: &(impl EncodeAs<M> + ?Sized),
    ) -> Call<()> {
        self.state.write(scope, key, |groups| address(groups, key, map_key).map(Edit::Delete))
    }

    /// Removes the entries in `range`, without reading.
    pub fn remove_range(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Call<()> {
        self.state.write(scope, key, |groups| Ok(Edit::DeleteRange(stored(groups, key, range)?.1)))
    }

    /// Removes the key's whole map, without reading.
    pub fn clear(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<()> {
        self.remove_range(scope, key, ..)
    }

    /// Whether the key has no entries.
    pub fn is_empty(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<bool> {
        self.state.read(scope, key, |groups| {
            let (_, range) = stored::<K, M>(groups, key, ..)?;
            Ok(move |view: &mut View<'_>, declared: &DeclaredState| {
                Ok(view.scan(declared, &range, End::First, 1)?.is_empty())
            })
        })
    }

    /// The entries in `range`, in order. `..` gives them all.
    pub fn entries(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
    ) -> Call<Vec<(M, V)>> {
        self.first(scope, key, range, usize::MAX)
    }

    /// The least `count` entries in `range`, in order.
    pub fn first(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
        count: usize,
    ) -> Call<Vec<(M, V)>> {
        self.scan(scope, key, range, End::First, count)
    }

    /// The greatest `count` entries in `range`, from the greatest down.
    pub fn last(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
        count: usize,
    ) -> Call<Vec<(M, V)>> {
        self.scan(scope, key, range, End::Last, count)
    }

    fn scan(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        range: impl RangeBounds<M>,
        from: End,
        count: usize,
    ) -> Call<Vec<(M, V)>> {
        self.state.read(scope, key, |groups| {
            let (prefix_len, range) = stored(groups, key, range)?;
            Ok(move |view: &mut View<'_>, declared: &DeclaredState| {
                let entries = view.scan(declared, &range, from, count)?.into_iter();
                entries
                    .map(|(key, found)| {
                        Ok((key_from(&key[prefix_len..])?, value_from(&found.value)?))
                    })
                    .collect()
            })
        })
    }
}

impl<K: Codec, N: Codec, M: Codec + Send + 'static, V: Codec + Send + 'static>
    AsyncMapState<Namespaced<K, N>, M, V>
{
    /// As [`MapState::merge_namespaces`](crate::MapState::merge_namespaces).
    pub fn merge_namespaces(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
        merge: impl FnMut(V, V) -> V + Send + 'static,
    ) -> Call<()> {
        self.state.update(scope, key, |groups| {
            let moved = Move::of_maps(groups, key, target, sources)?;
            Ok(|view: &mut View<'_>, declared: &DeclaredState| moved.maps(view, declared, merge))
        })
    }
}

fn address<K, M>(
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
    map_key: &(impl EncodeAs<M> + ?Sized),
) -> Result<Owned> {
    owned(|out| layout::map_prefix(out, groups, key).and_then(|_| map_key.encode_as(out)))
}

/// The length of the map's prefix, and the stored keys of `range`.
fn stored<K, M: Codec>(
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
    range: impl RangeBounds<M>,
) -> Result<(usize, KeyRange)> {
    let prefix = owned(|out| layout::map_prefix(out, groups, key))?;
    Ok((prefix.len(), range_under(&prefix, &mut Vec::new(), range)?))
}
