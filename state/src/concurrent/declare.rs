//! Opening a state in every shard, and finding it again from a handle that is only an index.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::call::{contained, gather};
use super::scope::StateRef;
use crate::backend::DeclaredState;
use crate::{AsyncBackend, Backend, Codec, Error, Result, StateSpec};

type InEachShard = OnceLock<Vec<DeclaredState>>;

pub(super) struct Declared {
    /// Tells this backend's handles from those of others.
    id: u64,
    /// Makes all shards see declarations in one order.
    order: Mutex<()>,
    /// The index of each state, by what the first shard calls it.
    indexes: Mutex<HashMap<DeclaredState, usize>>,
    /// The states by index. Chunks double in size, and never move, so calls take no lock.
    chunks: [OnceLock<Box<[InEachShard]>>; usize::BITS as usize],
}

impl Declared {
    pub(super) fn new() -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Self {
            id: OPENED.fetch_add(1, Ordering::Relaxed),
            order: Mutex::new(()),
            indexes: Mutex::default(),
            chunks: [const { OnceLock::new() }; _],
        }
    }

    #[inline]
    fn slot(&self, index: usize) -> &InEachShard {
        let chunk = (index + 1).ilog2();
        let slots =
            self.chunks[chunk as usize].get_or_init(|| vec![OnceLock::new(); 1 << chunk].into());
        &slots[index + 1 - (1 << chunk)]
    }

    fn intern(&self, in_each_shard: Vec<DeclaredState>) -> StateRef {
        let mut indexes = self.indexes.lock();
        let next = indexes.len();
        let index = *indexes.entry(in_each_shard[0]).or_insert_with(|| {
            self.slot(next).get_or_init(|| in_each_shard);
            next
        });
        StateRef { backend: self.id, index, event_time: i64::MIN }
    }
}

impl AsyncBackend {
    pub(super) async fn declare(
        &self,
        declare: impl FnOnce(&mut Backend) -> Result<DeclaredState> + Clone + Send + 'static,
    ) -> Result<StateRef> {
        let calls = {
            let _order = self.0.declared.order.lock();
            self.shards().iter().map(|shard| shard.run(declare.clone())).collect()
        };
        Ok(self.0.declared.intern(gather(calls).await?))
    }

    #[inline]
    pub(super) fn declared(&self, state: StateRef, shard: usize) -> Result<DeclaredState> {
        let declared = &self.0.declared;
        let found =
            (state.backend == declared.id).then(|| declared.slot(state.index).get()).flatten();
        found
            .map(|in_each_shard| in_each_shard[shard])
            .ok_or_else(|| Error::invalid("the handle is from another backend"))
    }

    /// As [`Backend::migrate`], after all earlier work. Each shard converts by itself, so after an
    /// error checkpoints [fail](Self::failures) until it has been called again, with success.
    pub fn migrate<Old: Codec + 'static, New: Codec + 'static>(
        &self,
        spec: impl Into<StateSpec>,
        convert: impl FnMut(Old) -> Result<New> + Clone + Send + 'static,
    ) -> Pin<Box<dyn Future<Output = Result<bool>> + Send>> {
        let spec = spec.into();
        let converted = self.on_each_shard(move |shard| {
            let (spec, convert, failures) = (spec.clone(), convert.clone(), shard.failures.clone());
            shard.run(move |backend| {
                let outcome = contained(|| backend.migrate(spec.clone(), convert));
                failures.note_migration(&spec.name, &outcome);
                outcome
            })
        });
        Box::pin(async { Ok(converted.await?.contains(&true)) })
    }

    /// As [`Backend::is_stored_as`], after all earlier work. It is true if any shard is stored so.
    pub fn is_stored_as<V: Codec + 'static>(
        &self,
        spec: impl Into<StateSpec>,
    ) -> Pin<Box<dyn Future<Output = Result<bool>> + Send>> {
        let spec = spec.into();
        let found = self.on_shards(move |backend| Ok(backend.is_stored_as::<V>(spec)));
        Box::pin(async { Ok(found.await?.contains(&true)) })
    }
}
