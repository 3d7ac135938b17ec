use std::sync::Arc;

use super::AsyncValueState;
use crate::backend::Kind;
use crate::handle::debug_handle;
use crate::keyed::reduced;
use crate::{AsyncBackend, Call, Codec, EncodeAs, Namespaced, Result, Scope, StateSpec};

/// A [`ReducingState`](crate::ReducingState) of an [`AsyncBackend`]. The function runs on the
/// shards' threads.
pub struct AsyncReducingState<K, V> {
    values: AsyncValueState<K, V>,
    reduce: Arc<dyn Fn(V, V) -> V + Send + Sync>,
}

impl<K, V> Clone for AsyncReducingState<K, V> {
    fn clone(&self) -> Self {
        Self { values: self.values, reduce: self.reduce.clone() }
    }
}

debug_handle!(AsyncReducingState<K, V>, values);

impl AsyncBackend {
    /// Opens or creates a state that keeps `reduce(so_far, added)`. Fails if the name holds another
    /// kind or type.
    pub async fn reducing<K: Codec, V: Codec + Send + 'static>(
        &self,
        spec: impl Into<StateSpec>,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Result<AsyncReducingState<K, V>> {
        let values = AsyncValueState::declare(self, spec.into(), Kind::Reducing).await?;
        Ok(AsyncReducingState { values, reduce: Arc::new(reduce) })
    }
}

impl<K: Codec, V: Codec + Send + 'static> AsyncReducingState<K, V> {
    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { values: self.values.at(event_time), reduce: self.reduce.clone() }
    }

    /// Reduces `value` into the key's, and gives the result.
    pub fn add(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized), value: V) -> Call<V> {
        let reduce = self.reduce.clone();
        self.values.update(scope, key, move |so_far| reduced(&*reduce, so_far, value))
    }

    /// The key's reduction, if anything was added.
    pub fn get(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<Option<V>> {
        self.values.get(scope, key)
    }

    /// Forgets what was added to the key, without reading.
    pub fn clear(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<()> {
        self.values.clear(scope, key)
    }
}

impl<K: Codec, N: Codec, V: Codec + Send + 'static> AsyncReducingState<Namespaced<K, N>, V> {
    /// As [`ReducingState::merge_namespaces`](crate::ReducingState::merge_namespaces).
    pub fn merge_namespaces(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
    ) -> Call<()> {
        let reduce = self.reduce.clone();
        self.values.merge_namespaces(scope, key, target, sources, move |a, b| reduce(a, b))
    }
}
