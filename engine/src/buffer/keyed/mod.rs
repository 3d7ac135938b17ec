//! The write buffer of point and prefix keyspaces: a memtable, and the work that it has yet to hear of.

mod carry;

use std::sync::Arc;

use super::staged::StagedWrites;
use super::{Base, BufferMemory};
use crate::error::Result;
use crate::key::{KeyRange, PrefixRule};
use crate::memtable::{KeyHash, Memtable, Place};
use crate::raw::Prefault;
use crate::read::{Cleanup, Cleanups, Found, Frozen, Hints, Sought, View};
use crate::resources::Spare;
use crate::table::{Pinned, Reading};
use crate::value::{Kind, MergeBuffer, Value};

const HITS_IN_A_ROW: u8 = 8;

#[derive(Debug)]
pub(crate) struct KeyedBuffer {
    pub(crate) base: Base,
    memtable: Memtable,
    /// For the next memtable.
    rule: Option<PrefixRule>,
    /// Only while the memtable is too large for the processor's cache.
    staged: Option<Box<StagedWrites>>,
    /// From the last call, if that was a read.
    cleanups: Vec<Cleanup>,
    /// Staging gains nothing if the next call is a read too.
    was_read: bool,
    /// Until the memtable has answered so many more lookups, the next may well need the other layers.
    hits_wanted: u8,
    /// The lookups that the memtable has answered.
    hits: usize,
    /// Whether the last seal has left the memtable out. It counts as hot until the next.
    was_kept: bool,
    /// The memtable before, while this one carries its values over a checkpoint.
    carry_source: Option<Spare<Frozen>>,
    /// So many checkpoints pass before it tries again to carry its values over one.
    rests: u8,
}

/// A key that the memtable does not have.
pub(crate) struct Vacant<'a> {
    /// Its value in the frozen layers.
    pub(crate) old: Option<Pinned<'a>>,
    pub(crate) memtable: &'a mut Memtable,
}

impl KeyedBuffer {
    pub(super) fn new(base: Base) -> Self {
        let rule = base.header.definition.access.prefix_rule();
        let (memtable, cleanups) = (Memtable::new(rule), Vec::new());
        Self {
            base,
            memtable,
            rule,
            staged: None,
            cleanups,
            was_read: true,
            hits_wanted: 0,
            hits: 0,
            was_kept: false,
            carry_source: None,
            rests: 0,
        }
    }

    /// Takes effect as soon as the memtable is empty.
    pub(super) fn order_by(&mut self, rule: Option<PrefixRule>) {
        self.rule = rule;
        if self.memtable().is_empty() {
            self.memtable = self.next_memtable();
        }
    }

    fn next_memtable(&self) -> Memtable {
        self.memtable.successor(self.rule, self.base.buffer_limit)
    }

    /// The one way to a memtable that is up to date.
    #[inline(always)]
    pub(crate) fn memtable(&mut self) -> &mut Memtable {
        self.by_key().list_all();
        &mut self.memtable
    }

    /// A memtable that is up to date for reads and writes of single keys.
    #[inline(always)]
    pub(super) fn by_key(&mut self) -> &mut Memtable {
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
        self.write_hashed(key, KeyHash::of(key), Value { kind, expiry, bytes });
    }

    /// For a key that was just read, where staging would gain nothing.
    #[inline(always)]
    pub(super) fn write_hashed(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>) {
        const CACHED: usize = 1 << 20;
        self.by_key();
        let Self { base, memtable, staged, .. } = self;
        memtable.write_hashed(key, hash, value, base.header.merge());
        if staged.is_none() && memtable.record_bytes() >= CACHED.min(base.buffer_limit / 4) / 2 {
            *staged = Some(StagedWrites::new());
        }
        self.was_read = false;
    }

    pub(crate) fn delete_range(&mut self, range: &KeyRange) {
        let has_older = !self.base.layers.is_empty();
        self.memtable().delete_range(range, has_older);
    }

    /// As [`Memtable::find_plain`], but it looks only if the key is probably there.
    #[inline(always)]
    pub(super) fn find_hot(
        &mut self,
        Sought { key, hash, hint }: Sought<'_>,
        may_be_part: bool,
    ) -> Option<Place> {
        if hint.is_none() && self.hits_wanted > 0 {
            return None;
        }
        // A cleanup may concern an operand, but no put that never expires.
        if !self.was_read || may_be_part {
            self.by_key();
        }
        let place = match hint {
            Some(hint) => self.memtable.find_guessed(key, hint.guess(), may_be_part)?,
            None => self.memtable.find_plain(key, hash, may_be_part)?,
        };
        self.hits += 1;
        Some(place)
    }

    #[inline(always)]
    pub(crate) fn plain_value(&self, place: Place) -> &[u8] {
        self.memtable.plain_value(place)
    }

    #[inline(always)]
    pub(super) fn replace_plain(&mut self, place: Place, bytes: &[u8]) {
        self.memtable.replace_plain(place, bytes);
    }

    pub(super) fn contains(&mut self, key: &[u8], reading: Reading<'_>) -> Result<bool> {
        self.by_key();
        self.base.view_by_key(&self.memtable, reading).contains(key)
    }

    /// The key's place in the memtable, if that is free and finding the old value takes no search.
    #[inline(always)]
    pub(super) fn find_vacant<'a>(
        &'a mut self,
        Sought { key, hash, hint }: Sought<'_>,
        reading: Reading<'a>,
    ) -> Option<Vacant<'a>> {
        if hint.is_none() && self.hits_wanted > 0 {
            return None;
        }
        self.by_key();
        let Self { base: Base { header, layers, .. }, memtable, .. } = self;
        if !memtable.is_vacant(key, hash) {
            return None;
        }
        let old = match memtable.is_complete() || layers.is_empty() {
            true => None,
            false => View { header, active: None, layers, reading }.follow(hint?, key)?,
        };
        Some(Vacant { old: old.and_then(|found| found.stored), memtable })
    }

    /// As [`View::find`].
    #[inline(always)]
    pub(super) fn find<'a>(
        &'a mut self,
        Sought { key, hash, hint }: Sought<'_>,
        merge_buffer: &mut MergeBuffer,
        reading: Reading<'a>,
    ) -> Result<Option<Found<'a>>> {
        self.by_key();
        let view = self.base.view_by_key(&self.memtable, reading);
        if let Some(hint) = hint
            && self.memtable.is_vacant(key, hash)
            && let Some(found) = view.follow(hint, key)
        {
            return Ok(found);
        }
        let found = view.find(key, hash, merge_buffer, Cleanups::Writer(&mut self.cleanups))?;
        if found.as_ref().is_some_and(|found| found.is_hot) {
            (self.hits_wanted, self.hits) = (self.hits_wanted.saturating_sub(1), self.hits + 1);
        } else {
            self.hits_wanted = if view.layers.is_empty() { 0 } else { HITS_IN_A_ROW };
        }
        Ok(found)
    }

    #[inline]
    pub(crate) fn prefetch_keys(&self, keys: &[impl AsRef<[u8]>]) -> Hints {
        match self.memtable.is_complete() {
            true => self.prefetch_hot_keys(keys),
            false => Hints::of_layers(&self.memtable, &self.base.layers, keys),
        }
    }

    /// As `prefetch_keys`, in the memtable alone.
    #[inline]
    pub(crate) fn prefetch_hot_keys(&self, keys: &[impl AsRef<[u8]>]) -> Hints {
        Hints::of_memtable(&self.memtable, keys)
    }

    /// The bytes that a flush would free at the time `now`, as far as that is known.
    pub(crate) fn expired_memory(&self, now: i64) -> usize {
        let has_expired = self.memtable.last_expiry().is_some_and(|last| last <= now);
        if has_expired { self.memtable.memory() } else { 0 }
    }

    /// Says whether that has made a layer.
    pub(crate) fn freeze(&mut self) -> bool {
        self.was_kept = false;
        let has_cleanups = self.base.take_up_cleanups();
        if self.memtable().is_empty() {
            return has_cleanups;
        }
        self.hits = 0;
        self.stop_carry();
        let fresh = self.next_memtable();
        let full = std::mem::replace(&mut self.memtable, fresh);
        self.base.push(|charge| Frozen::memtable(full, charge));
        self.staged = None;
        true
    }

    /// As [`Memtable::is_worth_reclaiming`].
    pub(crate) fn is_worth_reclaiming(&self, doomed: usize) -> bool {
        self.memtable.is_worth_reclaiming(!self.base.layers.is_empty(), doomed)
    }

    pub(super) fn reclaim(&mut self) {
        if self.is_worth_reclaiming(0) {
            let (has_older, fresh) = (!self.base.layers.is_empty(), self.next_memtable());
            self.memtable().reclaim(has_older, fresh);
            (self.staged, self.hits, self.was_kept) = (None, 0, false);
        }
    }

    pub(super) fn is_hot(&self) -> bool {
        (self.was_kept || self.has_many_hits()) && self.base.unsealed == 0
    }

    fn has_many_hits(&self) -> bool {
        self.hits > self.memtable.records() / 4
    }

    /// Old lookups count for less each time, so the memtable is kept only while they go on.
    pub(super) fn keep_if_hot(&mut self) -> bool {
        self.was_kept = self.is_hot() && self.has_many_hits();
        if self.was_kept {
            self.hits /= 2;
        }
        self.was_kept
    }

    /// Gives the memtable homes if it answers many lookups. They take their memory out of `room`.
    pub(super) fn favor_lookups(&mut self, room: &mut usize) {
        let (records, before) = (self.memtable.records(), self.memtable.record_bytes());
        let expected = if self.hits >= 2 * records { records / 4 * 5 } else { 0 };
        self.memtable.step_toward_homes(expected, (self.base.buffer_limit / 4).min(*room));
        *room = room.saturating_sub(self.memtable.record_bytes() - before);
    }

    pub(super) fn list_if_many(&mut self) {
        self.memtable.list_if_many();
    }

    pub(super) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.memtable.next_prefault()
    }

    pub(super) fn memory(&self) -> BufferMemory {
        BufferMemory {
            written: self.memtable.memory(),
            reserved: self.memtable.reserved_memory(),
            carried: self.memtable.carried_memory(),
            additions: self.memtable.additions(),
            working: self.staged.as_ref().map_or(0, |_| StagedWrites::MEMORY),
        }
    }
}
