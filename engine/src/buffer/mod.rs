//! A keyspace's write buffer: all that is newer than its frozen layers.
//!
//! A buffer holds work back to do it in bulk, so its memtable alone does not tell the truth. The
//! memtable is therefore private. A read asks here for a view, and the buffer first catches up as far
//! as that read needs.

mod base;
mod keyed;
mod staged;

use std::sync::{Arc, Weak};

pub(crate) use self::base::Base;
pub(crate) use self::keyed::{KeyedBuffer, Vacant};
use crate::error::Result;
use crate::key::{KeyRange, PrefixRule};
use crate::keyspace::Access;
use crate::memtable::{KeyHash, Place};
use crate::queue::{QueueBuffer, QueueCache};
use crate::read::{Cleanups, Found, Sought, View};
use crate::resources::{Priority, Work, WorkQueue};
use crate::table::Reading;
use crate::value::{MergeBuffer, Value};

/// A buffer's bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BufferMemory {
    /// What freezing would hand on.
    pub(crate) written: usize,
    /// The part of that which is only set aside: for sorting, for growing and for clean records.
    pub(crate) reserved: usize,
    /// The part of that which has gone to clean records.
    pub(crate) carried: usize,
    /// What stays with the buffer.
    pub(crate) working: usize,
    /// The number of writes that have added to it, as opposed to changing what was there.
    pub(crate) additions: usize,
}

#[derive(Debug)]
pub(crate) struct WriteBuffer {
    /// For queues, and for any other keyspace from its first poll on. It stands above `keyed`.
    queue: Option<Box<QueueBuffer>>,
    keyed: KeyedBuffer,
}

impl WriteBuffer {
    pub(crate) fn new(base: Base) -> Self {
        Self { queue: Self::declared_queue(&base), keyed: KeyedBuffer::new(base) }
    }

    fn declared_queue(base: &Base) -> Option<Box<QueueBuffer>> {
        let Access::Queue { prefix_len } = base.header.definition.access else { return None };
        Some(QueueBuffer::new(prefix_len, base))
    }

    #[inline(always)]
    pub(crate) fn base(&self) -> &Base {
        &self.keyed.base
    }

    pub(crate) fn base_mut(&mut self) -> &mut Base {
        &mut self.keyed.base
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, key: &[u8], value: Value<'_>) {
        match &mut self.queue {
            None => self.keyed.write(key, value),
            Some(queue) => queue.write(key, value, &mut self.keyed),
        }
    }

    /// As [`Self::write`], for a key that was just read.
    #[inline(always)]
    pub(crate) fn write_back(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>) {
        match &mut self.queue {
            None => self.keyed.write_hashed(key, hash, value),
            Some(queue) => queue.write(key, value, &mut self.keyed),
        }
    }

    /// `range` is not empty.
    pub(crate) fn delete_range(&mut self, range: &KeyRange) {
        self.queue.iter_mut().for_each(|queue| queue.before_range_delete(range, &mut self.keyed));
        self.keyed.delete_range(range);
    }

    /// Where the key's value is, if it was expected in the memtable, is there, never expires, and can be
    /// changed with no one told.
    #[inline(always)]
    pub(crate) fn find_hot(&mut self, sought: Sought<'_>, may_be_part: bool) -> Option<Place> {
        self.alone_with(sought.key)?.find_hot(sought, may_be_part)
    }

    /// As [`KeyedBuffer::find_vacant`], if the key can be written with no one told.
    #[inline(always)]
    pub(crate) fn find_vacant<'a>(
        &'a mut self,
        sought: Sought<'_>,
        reading: Reading<'a>,
    ) -> Option<Vacant<'a>> {
        self.alone_with(sought.key)?.find_vacant(sought, reading)
    }

    /// The keyed part, unless the queue may know of `key` or must hear of a write to it.
    #[inline(always)]
    fn alone_with(&mut self, key: &[u8]) -> Option<&mut KeyedBuffer> {
        let is_concerned = self.queue.as_ref().is_some_and(|queue| queue.is_concerned_with(key));
        (!is_concerned).then_some(&mut self.keyed)
    }

    /// The key's value, from any layer.
    #[inline(always)]
    pub(crate) fn find<'a>(
        &'a mut self,
        sought: Sought<'_>,
        merge_buffer: &mut MergeBuffer,
        reading: Reading<'a>,
    ) -> Result<Option<Found<'a>>> {
        self.queue.iter_mut().for_each(|queue| queue.hand_down(sought.key, &mut self.keyed));
        self.keyed.find(sought, merge_buffer, reading)
    }

    #[inline(always)]
    pub(crate) fn replace_plain(&mut self, place: Place, bytes: &[u8]) {
        self.keyed.replace_plain(place, bytes);
    }

    /// Whether reading `key` takes no layer, and moves no timers.
    #[inline]
    pub(crate) fn has_answer(&mut self, key: &[u8]) -> bool {
        let has_all = self.base().layers.is_empty();
        let hides_older = |value: Value<'_>| value.kind.hides_older();
        self.queue.is_none()
            && (has_all || self.keyed.by_key().get(key, KeyHash::of(key)).is_some_and(hides_older))
    }

    pub(crate) fn contains(&mut self, key: &[u8], reading: Reading<'_>) -> Result<bool> {
        self.queue.iter_mut().for_each(|queue| queue.hand_down(key, &mut self.keyed));
        self.keyed.contains(key, reading)
    }

    #[inline(always)]
    pub(crate) fn view<'a>(&'a mut self, reading: Reading<'a>) -> (View<'a>, Cleanups<'a>) {
        self.queue.iter_mut().for_each(|queue| queue.hand_down_all(&mut self.keyed));
        self.keyed.view(reading)
    }

    /// The part that is indexed by key, for what cannot change an answer: hints and estimates.
    #[inline(always)]
    pub(crate) fn keyed(&self) -> &KeyedBuffer {
        &self.keyed
    }

    /// What is known of the head of the queue with this length of prefix.
    #[inline(always)]
    pub(crate) fn queue_cache(&mut self, prefix_len: usize) -> Option<&mut QueueCache> {
        Some(self.queue.as_mut()?.cache()).filter(|cache| cache.prefix_len() == prefix_len)
    }

    /// Turns into a queue with this length of prefix, unless it is one.
    pub(crate) fn as_queue(&mut self, prefix_len: usize) -> (&mut QueueBuffer, &mut KeyedBuffer) {
        let Self { queue, keyed } = self;
        if let Some(mut other) = queue.take_if(|queue| queue.cache().prefix_len() != prefix_len) {
            other.hand_down_all(keyed);
        }
        if queue.is_none() && keyed.base.header.definition.access == Access::Point {
            // Keys that wait for their first reader would all be sorted in one poll.
            keyed.order_by(Some(PrefixRule::Fixed(prefix_len)));
        }
        (queue.get_or_insert_with(|| QueueBuffer::new(prefix_len, &keyed.base)), keyed)
    }

    pub(crate) fn advance_clock(&mut self, now: i64) {
        let clock = &mut self.keyed.base.header.clock;
        clock.advance(now);
        self.queue.iter_mut().for_each(|queue| queue.cache().note_clock(clock.now()));
    }

    /// Must follow a change of the access pattern.
    pub(crate) fn restart(&mut self) {
        self.freeze();
        self.keyed.order_by(self.base().header.definition.access.prefix_rule());
        self.queue = Self::declared_queue(self.base());
    }

    /// Moves all that was written to the layers.
    pub(crate) fn freeze(&mut self) {
        match &mut self.queue {
            None => drop(self.keyed.freeze()),
            Some(queue) => queue.freeze(&mut self.keyed),
        }
    }

    /// As [`Self::freeze`], and it lets go of the memtable before. Hot values may outlast a checkpoint.
    pub(crate) fn seal(&mut self, is_checkpoint: bool) {
        self.keyed.stop_carry();
        match self.queue {
            None if is_checkpoint => self.keyed.freeze_for_checkpoint(),
            _ => self.freeze(),
        }
    }

    /// Goes on copying the values that were hot at the last checkpoint, as [`KeyedBuffer::carry_on`].
    pub(crate) fn carry_on(&mut self, effort: &mut usize, room: impl FnOnce() -> usize) {
        self.keyed.carry_on(effort, room);
    }

    /// Frees what deletes and polls have emptied, if that is cheap.
    pub(crate) fn reclaim(&mut self) {
        self.queue.iter_mut().for_each(|queue| queue.reclaim(&mut self.keyed));
        self.keyed.reclaim();
    }

    /// Whether its memtable answers so many lookups that flushing it would cost the writer dearly.
    pub(crate) fn is_hot(&self) -> bool {
        self.queue.is_none() && self.keyed.is_hot()
    }

    /// Says whether a seal for room should leave it out.
    pub(crate) fn keep_if_hot(&mut self) -> bool {
        self.queue.is_none() && self.keyed.keep_if_hot()
    }

    pub(crate) fn favor_lookups(&mut self, room: &mut usize) {
        self.keyed.favor_lookups(room);
    }

    /// Fresh pages can cost a fast writer a quarter of its time, so a worker gets them ahead of it.
    pub(crate) fn prefault(&mut self, workers: &WorkQueue) {
        let timers = self.queue.as_mut().and_then(|queue| queue.next_prefault());
        for prefault in timers.into_iter().chain(self.keyed.next_prefault()) {
            workers.ask_for_turn(Arc::downgrade(prefault) as Weak<dyn Work>, Priority::Flush);
        }
    }

    /// Applies the deletes that polls have deferred, so that there is more to reclaim.
    pub(crate) fn apply_pending_deletes(&mut self) {
        self.queue.iter_mut().for_each(|queue| queue.apply_pending_deletes(&mut self.keyed));
    }

    pub(crate) fn memory(&self) -> BufferMemory {
        let mut memory = self.keyed.memory();
        self.queue.iter().for_each(|queue| queue.add_memory_to(&mut memory));
        memory
    }

    /// Charges the budget with what it takes now.
    pub(crate) fn recount(&mut self) {
        self.keyed.list_if_many();
        let BufferMemory { written, working, .. } = self.memory();
        self.keyed.base.charge.resize(written + working);
    }
}
