use std::sync::Arc;

use super::{AsyncValueState, decoded, point, reading};
use crate::backend::Kind;
use crate::concurrent::request::Update;
use crate::keyed::aggregating::added;
use crate::{
    Aggregator, AsyncBackend, Call, Codec, EncodeAs, Namespaced, Result, Scope, StateSpec,
};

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
        self.accumulators.state.ask(scope, key, Update { change: add, finish: drop })
    }

    /// The key's result, if anything was added.
    pub fn get(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Call<Option<A::Output>> {
        let aggregator = self.aggregator.clone();
        self.accumulators.state.read(scope, key, |groups| {
            Ok(reading(point(groups, key)?, move |bytes| {
                Ok(decoded(bytes)?.map(|stored| aggregator.finish(stored)))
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
