use std::marker::PhantomData;

use super::read;
use crate::backend::{DeclaredState, Kind};
use crate::codec::elements::{decode_elements, encode_elements};
use crate::codec::owned;
use crate::concurrent::request::Get;
use crate::concurrent::scope::StateRef;
use crate::handle::{Types, copyable_handle};
use crate::keyed::namespaces::Move;
use crate::keyed::write_set::{Edit, View};
use crate::{AsyncBackend, Call, Codec, EncodeAs, Namespaced, Result, Scope, StateSpec};

/// A [`ListState`](crate::ListState) of an [`AsyncBackend`].
pub struct AsyncListState<K, V> {
    state: StateRef,
    types: Types<(K, V)>,
}

copyable_handle!(AsyncListState<K, V>, state);

impl AsyncBackend {
    /// Opens or creates a list state. Fails if the name holds another kind or type.
    pub async fn list<K: Codec, V: Codec + Send + 'static>(
        &self,
        spec: impl Into<StateSpec>,
    ) -> Result<AsyncListState<K, V>> {
        let spec = spec.into();
        let state = self.declare(move |it| it.declare::<K, V>(&spec, Kind::List)).await?;
        Ok(AsyncListState { state, types: PhantomData })
    }
}

impl<K: Codec, V: Codec + Send + 'static> AsyncListState<K, V> {
    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { state: StateRef { event_time, ..self.state }, ..*self }
    }

    /// Appends one element, without reading.
    pub fn push(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        element: &(impl EncodeAs<V> + ?Sized),
    ) -> Call<()> {
        self.extend(scope, key, [element])
    }

    /// Appends all of `elements` or none, without reading.
    pub fn extend<'e, E: EncodeAs<V> + ?Sized + 'e>(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        elements: impl IntoIterator<Item = &'e E>,
    ) -> Call<()> {
        self.state.write_key(scope, key, |key| {
            Ok(Edit::Append(key, owned(|out| encode_elements(out, elements))?))
        })
    }

    /// Replaces the list, without reading.
    pub fn replace<'e, E: EncodeAs<V> + ?Sized + 'e>(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        elements: impl IntoIterator<Item = &'e E>,
    ) -> Call<()> {
        self.state.write_key(scope, key, |key| {
            let bytes = owned(|out| encode_elements(out, elements))?;
            Ok(if bytes.is_empty() { Edit::Delete(key) } else { Edit::Put(key, bytes) })
        })
    }

    /// The elements, oldest first.
    pub fn get(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<Vec<V>> {
        let get = Get(|view, declared, key| {
            read(view, declared, key, |bytes| decode_elements(bytes.unwrap_or_default()))
        });
        self.state.ask(scope, key, get)
    }

    /// Whether the key has no elements.
    pub fn is_empty(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<bool> {
        self.state.ask(scope, key, Get(|view, declared, key| Ok(!view.contains(declared, key)?)))
    }

    /// Removes the key's elements, without reading.
    pub fn clear(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<()> {
        self.state.write_key(scope, key, |key| Ok(Edit::Delete(key)))
    }
}

impl<K: Codec, N: Codec, V: Codec + Send + 'static> AsyncListState<Namespaced<K, N>, V> {
    /// As [`ListState::merge_namespaces`](crate::ListState::merge_namespaces).
    pub fn merge_namespaces(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
    ) -> Call<()> {
        self.state.update(scope, key, |groups| {
            let moved = Move::of_points(groups, key, target, sources)?;
            Ok(|view: &mut View<'_>, declared: &DeclaredState| moved.lists(view, declared))
        })
    }
}
