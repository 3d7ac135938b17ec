//! The write buffer of a keyspace that is polled. It stands above a keyed one, which has what is older
//! or was read by key.

use std::sync::Arc;

use super::cache::QueueCache;
use super::refill::Background;
use super::timer_buffer::TimerBuffer;
use crate::buffer::{Base, BufferMemory, KeyedBuffer};
use crate::error::Result;
use crate::key::KeyRange;
use crate::keyspace::Access;
use crate::memtable::KeyHash;
use crate::raw::Prefault;
use crate::read::{Cleanups, Frozen};
use crate::table::Reading;
use crate::value::{Kind, MergeBuffer, Value};

#[derive(Debug)]
pub(crate) struct QueueBuffer {
    /// The newest writes. None unless the keyspace was declared as a queue in the order of its polls.
    timers: Option<TimerBuffer>,
    cache: QueueCache,
}

impl QueueBuffer {
    pub(crate) fn new(prefix_len: usize, base: &Base) -> Box<Self> {
        let is_declared = base.header.definition.access == Access::Queue { prefix_len };
        let timers = is_declared.then(|| TimerBuffer::new(prefix_len, base.buffer_limit));
        Box::new(Self { timers, cache: QueueCache::new(prefix_len) })
    }

    #[inline(always)]
    pub(crate) fn cache(&mut self) -> &mut QueueCache {
        &mut self.cache
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, key: &[u8], value: Value<'_>, keyed: &mut KeyedBuffer) {
        let is_near_head = self.cache.watches(key);
        if is_near_head {
            self.apply_deletes_pending_for(key, keyed);
        }
        match &mut self.timers {
            Some(timers) if timers.accepts(key, value) => timers.push(key, value),
            _ => {
                self.index_timers(keyed);
                keyed.write(key, value);
            }
        }
        if is_near_head {
            self.update_cache(key, (value.kind, value.expiry, value.bytes), keyed);
        }
    }

    /// Whether it may know of `key`, or must hear of a write to it.
    #[inline(always)]
    pub(crate) fn is_concerned_with(&self, key: &[u8]) -> bool {
        self.cache.watches(key) || self.timers.as_ref().is_some_and(|timers| !timers.is_empty())
    }

    /// The value comes in parts, so that the caller can keep it in registers.
    #[inline(never)]
    fn update_cache(&mut self, key: &[u8], parts: (Kind, i64, &[u8]), keyed: &mut KeyedBuffer) {
        let (kind, expiry, bytes) = parts;
        match kind {
            _ if !self.cache.covers(key) => {
                self.cache.note_ahead(key, Value { kind, expiry, bytes })
            }
            Kind::Put if !keyed.base.header.clock.has_expired(key, expiry) => {
                self.cache.note_put(key, Value::put(bytes, expiry), expiry);
            }
            Kind::Put | Kind::Delete => self.cache.note_delete(key),
            Kind::Operand | Kind::Operands | Kind::Parts => {
                let (view, _) = keyed.view(Reading::Quiet);
                let merged = &mut MergeBuffer::default();
                match view.find(key, KeyHash::of(key), merged, Cleanups::Unwanted) {
                    Ok(Some(found)) => {
                        let value = Value::put(found.bytes(merged), found.expiry);
                        self.cache.note_put(key, value, found.first_expiry(merged));
                    }
                    Ok(None) => self.cache.note_delete(key),
                    // The next poll will meet the error and report it.
                    Err(_) => self.cache.forget(),
                }
            }
        }
    }

    pub(crate) fn before_range_delete(&mut self, range: &KeyRange, keyed: &mut KeyedBuffer) {
        self.index_timers(keyed);
        self.cache.note_range_delete(range);
    }

    /// Gives `keyed` all that there is to know of `key`.
    #[inline(always)]
    pub(crate) fn hand_down(&mut self, key: &[u8], keyed: &mut KeyedBuffer) {
        if self.cache.watches(key) {
            self.apply_deletes_pending_for(key, keyed);
        }
        self.index_timers(keyed);
    }

    pub(crate) fn hand_down_all(&mut self, keyed: &mut KeyedBuffer) {
        self.apply_pending_deletes(keyed);
        self.index_timers(keyed);
    }

    #[inline(never)]
    fn apply_deletes_pending_for(&mut self, key: &[u8], keyed: &mut KeyedBuffer) {
        if self.cache.has_passed(key) {
            self.apply_pending_deletes(keyed);
        }
    }

    pub(crate) fn apply_pending_deletes(&mut self, keyed: &mut KeyedBuffer) {
        let has_older = !keyed.base.layers.is_empty() || !keyed.memtable().is_empty();
        let delete = |range: &KeyRange| keyed.delete_range(range);
        self.cache.apply_pending_deletes(self.timers.as_mut(), has_older, delete);
    }

    /// Moves the timers to where a read by key finds them.
    #[inline(always)]
    fn index_timers(&mut self, keyed: &mut KeyedBuffer) {
        /// An index takes several times the memory, and building it is a pause.
        const MOST_INDEXED_BUCKETS: usize = 4;
        if self.timers.as_ref().is_some_and(|timers| !timers.is_empty()) {
            self.move_timers(MOST_INDEXED_BUCKETS, keyed);
        }
    }

    /// Into the memtable if they fit in so many buckets, or else into a layer of their own.
    #[inline(never)]
    fn move_timers(&mut self, buckets: usize, keyed: &mut KeyedBuffer) {
        let Some(timers) = &mut self.timers else { return };
        if timers.fits_in_buckets(buckets) {
            let memtable = keyed.memtable();
            return timers.drain(|key, value| memtable.write(key, value, None));
        }
        let fresh = timers.successor();
        keyed.freeze();
        keyed.base.push(|charge| Frozen::timers(std::mem::replace(timers, fresh), charge));
        self.cache.note_new_layer();
    }

    pub(crate) fn freeze(&mut self, keyed: &mut KeyedBuffer) {
        self.apply_pending_deletes(keyed);
        // Unlike timer buffers, small memtables can be merged.
        self.move_timers(1, keyed);
        self.reclaim(keyed);
        if keyed.freeze() {
            self.cache.note_new_layer();
        }
    }

    /// Refills the cache until it knows the first entry below `below`, or that there is none.
    pub(crate) fn refill(
        &mut self,
        below: Option<&[u8]>,
        keyed: &mut KeyedBuffer,
        (reading, background): (Reading<'_>, Background<'_>),
        most: usize,
    ) -> Result<()> {
        loop {
            self.apply_pending_deletes(keyed);
            let (layers, (view, _)) = (Arc::clone(&keyed.base.layers), keyed.view(reading));
            self.cache.refill((view, layers), self.timers.as_mut(), background, below, most)?;
            if self.cache.can_answer(below) {
                return Ok(());
            }
        }
    }

    /// It applies the pending deletes if `keyed` can then be reclaimed, since the next poll may come too late.
    pub(crate) fn reclaim(&mut self, keyed: &mut KeyedBuffer) {
        if keyed.is_worth_reclaiming(self.cache.taken_count) {
            self.apply_pending_deletes(keyed);
        }
        self.timers.iter_mut().for_each(TimerBuffer::reclaim);
    }

    pub(crate) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.timers.as_mut()?.next_prefault()
    }

    pub(crate) fn add_memory_to(&self, memory: &mut BufferMemory) {
        memory.written += self.timers.as_ref().map_or(0, TimerBuffer::memory);
        memory.additions += self.timers.as_ref().map_or(0, TimerBuffer::records);
        memory.working += self.cache.memory();
    }
}
