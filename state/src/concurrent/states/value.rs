use std::convert::identity;
use std::marker::PhantomData;

use super::{decoded, read};
use crate::backend::{DeclaredState, Kind};
use crate::codec::value_bytes;
use crate::concurrent::request::{Get, Update};
use crate::concurrent::scope::StateRef;
use crate::handle::{Types, copyable_handle};
use crate::keyed::namespaces::Move;
use crate::keyed::write_set::{Edit, View};
use crate::{AsyncBackend, Call, Codec, EncodeAs, Namespaced, Result, Scope, StateSpec};

/// A [`ValueState`](crate::ValueState) of an [`AsyncBackend`].
pub struct AsyncValueState<K, V> {
    pub(super) state: StateRef,
    types: Types<(K, V)>,
}

copyable_handle!(AsyncValueState<K, V>, state);

impl AsyncBackend {
    /// Opens or creates a value state. Fails if the name holds another kind or type.
    pub async fn value<K: Codec, V: Codec + Send + 'static>(
        &self,
        spec: impl Into<StateSpec>,
    ) -> Result<AsyncValueState<K, V>> {
        AsyncValueState::declare(self, spec.into(), Kind::Value).await
    }
}

impl<K: Codec, V: Codec + Send + 'static> AsyncValueState<K, V> {
    pub(super) async fn declare(
        backend: &AsyncBackend,
        spec: StateSpec,
        kind: Kind,
    ) -> Result<Self> {
        let state = backend.declare(move |it| it.declare::<K, V>(&spec, kind)).await?;
        Ok(Self { state, types: PhantomData })
    }

    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { state: StateRef { event_time, ..self.state }, ..*self }
    }

    /// The key's value.
    pub fn get(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<Option<V>> {
        self.state.ask(scope, key, Get(|view, declared, key| read(view, declared, key, decoded)))
    }

    /// Whether the key has a value. It is not decoded.
    pub fn contains(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<bool> {
        self.state.ask(scope, key, Get(|view, declared, key| view.contains(declared, key)))
    }

    /// Sets the key's value, without reading.
    pub fn put(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        value: &(impl EncodeAs<V> + ?Sized),
    ) -> Call<()> {
        self.state.write_key(scope, key, |key| Ok(Edit::Put(key, value_bytes(value)?)))
    }

    /// Removes the key's value, if there is one, without reading.
    pub fn clear(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<()> {
        self.state.write_key(scope, key, |key| Ok(Edit::Delete(key)))
    }

    /// Replaces the key's value by `change` of it, and gives the new value. `change` runs on the
    /// shard's thread, so it should be quick.
    pub fn update(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        change: impl FnOnce(Option<V>) -> V + Send + 'static,
    ) -> Call<V> {
        self.state.ask(scope, key, Update { change, finish: identity })
    }
}

impl<K: Codec, N: Codec, V: Codec + Send + 'static> AsyncValueState<Namespaced<K, N>, V> {
    /// As [`ValueState::merge_namespaces`](crate::ValueState::merge_namespaces).
    pub fn merge_namespaces(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
        merge: impl FnMut(V, V) -> V + Send + 'static,
    ) -> Call<()> {
        self.state.update(scope, key, |groups| {
            let moved = Move::of_points(groups, key, target, sources)?;
            Ok(|view: &mut View<'_>, declared: &DeclaredState| moved.values(view, declared, merge))
        })
    }
}
