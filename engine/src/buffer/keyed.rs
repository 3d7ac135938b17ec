//! The write buffer of point and prefix keyspaces: a memtable, and the work that it has yet to hear of.

use super::staged::StagedWrites;
use super::{Base, BufferMemory};
use crate::error::Result;
use crate::key::KeyRange;
use crate::memtable::{KeyHash, Memtable};
use crate::read::{Cleanup, Cleanups, Frozen, View};
use crate::table::Reading;
use crate::value::{Kind, MergeBuffer, Value};

#[derive(Debug)]
pub(crate) struct KeyedBuffer {
    pub(crate) base: Base,
    memtable: Memtable,
    /// Only while the memtable is too large for the processor's cache.
    staged: Option<Box<StagedWrites>>,
    /// From the last call, if that was a read.
    cleanups: Vec<Cleanup>,
    /// Staging gains nothing if the next call is a read too.
    was_read: bool,
}

impl KeyedBuffer {
    pub(super) fn new(base: Base) -> Self {
        let memtable = Memtable::new(base.header.definition.access);
        Self { base, memtable, staged: None, cleanups: Vec::new(), was_read: true }
    }

    /// For a buffer that was just frozen.
    pub(super) fn restart(&mut self) {
        self.memtable = Memtable::new(self.base.header.definition.access);
    }

    /// The one way to a memtable that is up to date.
    #[inline(always)]
    pub(crate) fn memtable(&mut self) -> &mut Memtable {
        self.was_read = true;
        if let Some(staged) = self.staged.as_mut().filter(|staged| !staged.is_empty()) {
            staged.apply(&mut self.memtable, self.base.header.merge());
        }
        if !self.cleanups.is_empty() {
            self.clean_up();
        }
        &mut self.memtable
    }

    #[inline(always)]
    pub(crate) fn view<'a>(&'a mut self, reading: Reading<'a>) -> (View<'a>, Cleanups<'a>) {
        self.memtable();
        (self.base.view(&self.memtable, reading), Cleanups::Writer(&mut self.cleanups))
    }

    /// Cleanups change no answer, so they need no log, and can be left out when memory is short.
    #[cold]
    fn clean_up(&mut self) {
        let (Base { layers, buffer_limit, charge, .. }, before) =
            (&mut self.base, self.memtable.memory());
        let has_room = before < *buffer_limit && !charge.is_pressed();
        for cleanup in std::mem::take(&mut self.cleanups).into_iter().filter(|_| has_room) {
            cleanup.apply(&mut self.memtable, !layers.is_empty());
        }
        charge.resize(charge.bytes() + self.memtable.memory().saturating_sub(before));
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, key: &[u8], value: Value<'_>) {
        match &mut self.staged {
            Some(staged) if !self.was_read && StagedWrites::accepts(key, value) => {
                staged.push(key, value, (&mut self.memtable, self.base.header.merge()));
            }
            _ => self.write_through(key, (value.kind, value.expiry, value.bytes)),
        }
    }

    /// The value comes in parts, so that the caller can keep it in registers.
    #[inline(never)]
    fn write_through(&mut self, key: &[u8], (kind, expiry, bytes): (Kind, i64, &[u8])) {
        const CACHED: usize = 1 << 20;
        self.memtable();
        let Self { base, memtable, staged, .. } = self;
        memtable.write_hashed(
            key,
            KeyHash::of(key),
            Value { kind, expiry, bytes },
            base.header.merge(),
        );
        if staged.is_none() && memtable.record_bytes() >= CACHED.min(base.buffer_limit / 4) / 2 {
            *staged = Some(StagedWrites::new());
        }
        self.was_read = false;
    }

    pub(crate) fn delete_range(&mut self, range: &KeyRange) {
        let has_older = !self.base.layers.is_empty();
        self.memtable().delete_range(range, has_older);
    }

    /// In place, if the key is in the memtable. It gives what was written.
    #[inline(always)]
    pub(super) fn update<'v>(
        &mut self,
        (key, hash): (&[u8], KeyHash),
        (merge_buffer, reading): (&mut MergeBuffer, Reading<'_>),
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<Value<'v>>>,
    ) -> Result<Option<Value<'v>>> {
        self.memtable();
        let Self { base, memtable, .. } = self;
        let hit = memtable.find(key, hash);
        let found;
        let old = match hit.map(|hit| memtable.value(hit)) {
            Some(Value { kind: Kind::Put, expiry, bytes }) => {
                (!base.header.clock.has_expired(key, expiry)).then_some(bytes)
            }
            _ => {
                let view = base.view(memtable, reading);
                found = view.find(key, hash, merge_buffer, Cleanups::Unwanted)?;
                found.as_ref().map(|found| found.bytes(merge_buffer))
            }
        };
        let Some(value) = change(old)? else { return Ok(None) };
        match hit {
            Some(hit) => memtable.overwrite(hit, value),
            None => memtable.write_hashed(key, hash, value, None),
        }
        Ok(Some(value))
    }

    /// Hashes the key, and starts loading what each layer's index has for it.
    #[inline(always)]
    pub(crate) fn prefetch_key(&self, key: &[u8]) -> KeyHash {
        let hash = KeyHash::of(key);
        self.memtable.prefetch_index(hash);
        self.base.layers.prefetch_indexes(key, hash);
        hash
    }

    /// As `prefetch_key` for each, and then their entries.
    #[inline]
    pub(crate) fn prefetch_keys(
        &self,
        keys: &[impl AsRef<[u8]>],
    ) -> [KeyHash; View::PREFETCHED_KEYS] {
        self.base.view(&self.memtable, Reading::Quiet).prefetch(keys)
    }

    /// The bytes that a flush would free at the time `now`, as far as that is known.
    pub(crate) fn expired_memory(&self, now: i64) -> usize {
        let has_expired = self.memtable.last_expiry().is_some_and(|last| last <= now);
        if has_expired { self.memtable.memory() } else { 0 }
    }

    /// Says whether that has made a layer.
    pub(crate) fn freeze(&mut self) -> bool {
        let has_cleanups = self.base.take_up_cleanups();
        if self.memtable().is_empty() {
            return has_cleanups;
        }
        let fresh = self.memtable.successor();
        let full = std::mem::replace(&mut self.memtable, fresh);
        self.base.push(|charge| Frozen::memtable(full, charge));
        self.staged = None;
        true
    }

    pub(super) fn reclaim(&mut self) {
        let has_older = !self.base.layers.is_empty();
        if self.memtable.is_worth_reclaiming(has_older) {
            self.memtable().reclaim(has_older);
            self.staged = None;
        }
    }

    pub(super) fn memory(&self) -> BufferMemory {
        BufferMemory {
            written: self.memtable.memory(),
            reserved: self.memtable.reserved_memory(),
            working: self.staged.as_ref().map_or(0, |_| StagedWrites::MEMORY),
        }
    }
}
