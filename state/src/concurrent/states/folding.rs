//! Reducing and aggregating state: value state with a function of the caller's.

use std::sync::Arc;

use super::{AsyncValueState, decoded, point, reading, updating};
use crate::backend::Kind;
use crate::handle::debug_handle;
use crate::keyed::aggregating::added;
use crate::keyed::reduced;
use crate::{
    Aggregator, AsyncBackend, Call, Codec, EncodeAs, Namespaced, Result, Scope, StateSpec,
};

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

/// An [`AggregatingState`](crate::AggregatingState) of an [`AsyncBackend`]. The aggregator runs on
/// the shards' threads.
pub struct AsyncAggregatingState<K, A: Aggregator> {
    accumulators: AsyncValueState<K, A::Accumulator>,
    aggregator: Arc<A>,
}

impl<K, A: Aggregator> Clone for AsyncAggregatingState<K, A> {
    fn clone(&self) -> Self {
        Self { accumulators: self.accumulators, aggregator: self.aggregator.clone() }
    }
}

impl<K, A: Aggregator> std::fmt::Debug for AsyncAggregatingState<K, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("AsyncAggregatingState").field(&self.accumulators).finish()
    }
}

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

    /// Opens or creates an aggregating state. Fails if the name holds another kind or type.
    pub async fn aggregating<K: Codec, A: Aggregator<Accumulator: Send + 'static>>(
        &self,
        spec: impl Into<StateSpec>,
        aggregator: A,
    ) -> Result<AsyncAggregatingState<K, A>> {
        let accumulators = AsyncValueState::declare(self, spec.into(), Kind::Aggregating).await?;
        Ok(AsyncAggregatingState { accumulators, aggregator: Arc::new(aggregator) })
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

impl<K: Codec, A> AsyncAggregatingState<K, A>
where
    A: Aggregator<Input: Send, Accumulator: Send, Output: Send> + Send + Sync + 'static,
{
    /// This state, with an [event-time TTL](crate::Ttl::event_time) counting from a record's time.
    #[must_use]
    pub fn at(&self, event_time: i64) -> Self {
        Self { accumulators: self.accumulators.at(event_time), aggregator: self.aggregator.clone() }
    }

    /// Folds `input` into the key's accumulator.
    pub fn add(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        input: A::Input,
    ) -> Call<()> {
        let aggregator = self.aggregator.clone();
        let add = move |old| added(&*aggregator, old, &input);
        self.accumulators
            .state
            .call(scope, key, |groups| Ok(updating(point(groups, key)?, add, drop)))
    }

    /// The key's result, if anything was added.
    pub fn get(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Call<Option<A::Output>> {
        let aggregator = self.aggregator.clone();
        self.accumulators.state.call(scope, key, |groups| {
            Ok(reading(point(groups, key)?, move |bytes| {
                Ok(decoded(bytes)?.map(|stored| aggregator.result(stored)))
            }))
        })
    }

    /// Forgets what was added to the key, without reading.
    pub fn clear(&self, scope: &impl Scope, key: &(impl EncodeAs<K> + ?Sized)) -> Call<()> {
        self.accumulators.clear(scope, key)
    }
}

impl<K: Codec, N: Codec, A> AsyncAggregatingState<Namespaced<K, N>, A>
where
    A: Aggregator<Accumulator: Send> + Send + Sync + 'static,
{
    /// As [`AggregatingState::merge_namespaces`](crate::AggregatingState::merge_namespaces).
    pub fn merge_namespaces(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        target: &N,
        sources: &[N],
    ) -> Call<()> {
        let aggregator = self.aggregator.clone();
        self.accumulators.merge_namespaces(scope, key, target, sources, move |mut so_far, next| {
            aggregator.merge(&mut so_far, next);
            so_far
        })
    }
}
