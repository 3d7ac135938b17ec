//! One keyspace's newest layer: an arena that is updated in place and put in order lazily.

mod arena;
mod carry;
mod cursor;
mod hash_index;
mod homes;
mod lazy;
mod leaf;
mod list;
mod order;
mod range_deletes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use arena::Place;
pub(crate) use cursor::MemtableCursor;
pub(crate) use hash_index::KeyHash;

use self::arena::{Arena, Record};
use self::carry::Carry;
use self::hash_index::HashIndex;
use self::homes::Move;
use self::order::Order;
use self::range_deletes::RangeDeletes;
use crate::key::{self, KeyRange, PrefixRule};
use crate::raw::Prefault;
use crate::read::BATCH_LEN;
use crate::value::{Kind, Merge, NEVER, Part, Value};

#[derive(Debug, Default)]
pub(crate) struct Memtable {
    arena: Arena,
    index: HashIndex,
    order: Order,
    moving: Move,
    carry: Carry,
    /// They hide older layers only. What they covered here is gone.
    range_deletes: RangeDeletes,
    /// The point deletes in the order.
    deletes: usize,
    appends: usize,
    /// The latest expiry written, leaving out what never expires.
    last_expiry: Option<i64>,
    scratch: Vec<u8>,
    stamp: Stamp,
}

/// Tells a memtable from all others, and from itself once its records have moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp(u64);

impl Default for Stamp {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The record that each key of a batch probably has, or 0.
#[derive(Debug)]
pub(crate) struct Guesses {
    records: [Record; BATCH_LEN],
    stamp: Stamp,
}

impl Guesses {
    #[inline(always)]
    pub(crate) fn has(&self, at: usize) -> bool {
        self.records[at] != 0
    }
}

impl Memtable {
    /// Keys are kept together by their prefix under `rule`.
    pub(crate) fn new(rule: Option<PrefixRule>) -> Self {
        Self { order: Order::new(rule), ..Self::default() }
    }

    /// An empty one that expects to grow as large, but not beyond `limit` bytes.
    pub(crate) fn successor(&self, rule: Option<PrefixRule>, limit: usize) -> Self {
        let (arena, index) = (self.arena.successor(), self.index.successor(limit / 4));
        Self { arena, index, ..Self::new(rule) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_entries() && !self.has_range_deletes()
    }

    /// Whether it has entries, clean or not, as opposed to range deletes.
    pub(crate) fn has_entries(&self) -> bool {
        self.arena.records() + self.arena.clean() > 0
    }

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.arena.memory()
            + self.index.memory()
            + self.order.memory(&self.arena)
            + self.range_delete_memory()
            + self.scratch.capacity()
    }

    /// The part of its memory that no write has asked for so far.
    pub(crate) fn reserved_memory(&self) -> usize {
        self.index.memory_for_growing()
            + self.order.memory_for_sorting(&self.arena)
            + self.carried_memory()
    }

    /// Without the clean ones.
    pub(crate) fn records(&self) -> usize {
        self.arena.records()
    }

    /// The writes that have taken more memory, as opposed to changing what was there.
    pub(crate) fn additions(&self) -> usize {
        self.records() + self.appends
    }

    /// The bytes of its records: a quick measure of its size.
    #[inline]
    pub(crate) fn record_bytes(&self) -> usize {
        self.arena.used()
    }

    /// Of all keys in the order. Some may come twice, and so may a few others.
    pub(crate) fn for_each_hash(&self, mut visit: impl FnMut(KeyHash)) {
        if !self.has_carried() {
            return self.index.for_each_hash(visit);
        }
        let records = (0..self.places()).filter_map(|place| self.record_at(place));
        let in_order = records.filter(|&record| !self.arena.is_outside(record));
        in_order.for_each(|record| visit(KeyHash::of(self.arena.key(record))));
    }

    /// Its homes, and then the places of its index.
    fn places(&self) -> usize {
        self.arena.homes.count() + self.index.places()
    }

    /// Each record is at one place.
    #[inline(always)]
    fn record_at(&self, place: usize) -> Option<Record> {
        match place.checked_sub(self.arena.homes.count()) {
            None => self.arena.record_in_home(place),
            Some(place) => self.index.record_at(place).filter(|&it| !self.arena.is_at_home(it)),
        }
    }

    pub(crate) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.arena.next_prefault()
    }

    pub(crate) fn last_expiry(&self) -> Option<i64> {
        self.last_expiry
    }

    /// It may be outside the order.
    #[inline(always)]
    fn record_of(&self, key: &[u8], hash: KeyHash) -> Option<Record> {
        // Homes fill up after a carry, so many records are not in the one that they chose.
        if self.arena.homes.has_unindexed {
            self.index.prefetch(hash);
            self.arena.prefetch_next_homes(hash);
        }
        if let Some(record) = self.arena.at_home(key, hash) {
            return Some(record);
        }
        self.index.find(
            hash,
            #[inline(always)]
            |record| {
                self.arena.prefetch_after_key(record, key.len());
                self.arena.has_key(record, key)
            },
        )
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8], hash: KeyHash) -> Option<Value<'_>> {
        let record = self.record_of(key, hash)?;
        (self.arena.clean() > 0 || !self.arena.is_outside(record)).then(|| self.arena.value(record))
    }

    /// Where the key's value is, if it never expires and is a put, or an operand where that `may_be_part`.
    #[inline(always)]
    pub(crate) fn find_plain(&self, key: &[u8], hash: KeyHash, may_be_part: bool) -> Option<Place> {
        self.arena.find_plain(self.record_of(key, hash)?, key.len(), may_be_part)
    }

    /// As [`Self::find_plain`], if the guess for this key of a batch is right.
    #[inline(always)]
    pub(crate) fn find_guessed(
        &self,
        key: &[u8],
        (guesses, at): (&Guesses, usize),
        may_be_part: bool,
    ) -> Option<Place> {
        let record = guesses.records[at];
        let is_right =
            record != 0 && guesses.stamp == self.stamp && self.arena.has_key(record, key);
        self.arena.find_plain(is_right.then_some(record)?, key.len(), may_be_part)
    }

    #[inline(always)]
    pub(crate) fn plain_value(&self, place: Place) -> &[u8] {
        self.arena.plain_value(place)
    }

    /// The value keeps its kind.
    #[inline(always)]
    pub(crate) fn replace_plain(&mut self, place: Place, bytes: &[u8]) {
        if self.arena.clean() > 0 {
            self.order.insert_if(place.record, self.arena.take_in(place.record));
        }
        self.arena.replace_plain(place, bytes);
    }

    /// Starts loading what leads to the record of `hash`.
    #[inline]
    pub(crate) fn prefetch_index(&self, hash: KeyHash) {
        self.index.prefetch(hash);
        if self.arena.homes.has_unindexed {
            self.arena.homes.prefetch_tags(hash);
        }
    }

    /// Starts loading the index word of `hash`, or its record if that is at home.
    #[inline(always)]
    pub(crate) fn prefetch_lookup(&self, hash: KeyHash) {
        if !self.arena.prefetch_home(hash) {
            self.index.prefetch_both(hash);
        }
    }

    /// Starts loading the record that `hash` probably belongs to, and says whether there is one.
    #[inline]
    pub(crate) fn prefetch_record(&self, hash: KeyHash) -> bool {
        self.first_candidate(hash).inspect(|&record| self.arena.prefetch(record)).is_some()
    }

    /// None only if no key with this hash has a record.
    #[inline(always)]
    fn first_candidate(&self, hash: KeyHash) -> Option<Record> {
        self.arena.guess_unindexed(hash).or_else(|| self.index.find(hash, |_| true))
    }

    /// Starts loading the records of at most [`BATCH_LEN`] hashes whose index lines are on the way, and
    /// then the values that have outgrown them.
    #[inline]
    pub(crate) fn prefetch_values(
        &self,
        hashes: impl Iterator<Item = KeyHash>,
        appends: bool,
    ) -> Guesses {
        let (mut records, mut len) = ([0; BATCH_LEN], 0);
        for (record, hash) in records.iter_mut().zip(hashes) {
            *record = self.arena.guess_unindexed(hash).unwrap_or_else(|| self.index.guess(hash));
            len += 1;
            self.arena.prefetch(*record);
        }
        let found = records[..len].iter().filter(|&&record| record != 0);
        if self.arena.has_many_cells() {
            found.clone().for_each(|&record| self.arena.prefetch_cell(record));
        }
        if appends {
            found.for_each(|&record| self.arena.prefetch_end_of_value(record));
        }
        Guesses { records, stamp: self.stamp }
    }

    /// Whether it has keys under `prefix`. None if it has another rule.
    #[inline(always)]
    pub(crate) fn has_prefix(&self, rule: PrefixRule, prefix: &[u8]) -> Option<bool> {
        if !self.has_entries() {
            return Some(false);
        }
        let is_own_rule = self.order.rule == Some(rule);
        is_own_rule.then(|| self.order.group(&self.arena, prefix).is_some_and(|it| !it.is_empty()))
    }

    /// Applies a value that is newer than all here. An operand is folded in if `merge` can do that.
    pub(crate) fn write(&mut self, key: &[u8], value: Value<'_>, merge: Option<&Merge>) {
        self.write_hashed(key, KeyHash::of(key), value, merge);
        self.list_all();
    }

    /// Must come between [`Self::write_hashed`] and any read in order.
    #[inline(always)]
    pub(crate) fn list_all(&mut self) {
        self.order.list_all(&mut self.arena);
    }

    /// Must precede a count of its memory.
    pub(crate) fn list_if_many(&mut self) {
        if !self.order.has_few_unlisted() {
            self.list_all();
        }
    }

    #[inline(always)]
    pub(crate) fn write_hashed(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        value: Value<'_>,
        merge: Option<&Merge>,
    ) {
        let found = self.record_of(key, hash);
        match found.filter(|&record| !self.arena.is_outside(record)) {
            Some(record) if value.kind.hides_older() => self.overwrite(record, value),
            Some(record) if value.kind == Kind::Operand => {
                self.add_part(record, Part { expiry: value.expiry, bytes: value.bytes }, merge);
            }
            Some(record) => value.parts().for_each(|part| self.add_part(record, part, merge)),
            None => self.insert(key, hash, value, found),
        }
    }

    /// Whether it surely has no record for the key, and does not hide it.
    #[inline(always)]
    pub(crate) fn is_vacant(&self, key: &[u8], hash: KeyHash) -> bool {
        self.first_candidate(hash).is_none() && !self.hides(key)
    }

    /// For a key that [is vacant](Self::is_vacant).
    #[inline(never)]
    pub(crate) fn put_new(&mut self, key: &[u8], hash: KeyHash, bytes: &[u8]) {
        self.insert(key, hash, Value::put(bytes, NEVER), None);
    }

    /// Into the order. The key may have a record `outside` that.
    #[inline(always)]
    fn insert(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>, outside: Option<Record>) {
        if !value.kind.hides_older() {
            self.carry.leave_out();
        }
        let record = match outside {
            Some(record) => {
                self.arena.take_in(record);
                self.arena.set_value(record, value);
                record
            }
            None => {
                let record = self.arena.push(key, hash, value);
                self.index.insert(hash, record);
                record
            }
        };
        self.deletes += usize::from(value.kind == Kind::Delete);
        self.note_expiry(value.expiry);
        self.order.insert(record);
    }

    #[inline(always)]
    fn overwrite(&mut self, record: Record, value: Value<'_>) {
        self.deletes += usize::from(value.kind == Kind::Delete);
        self.deletes -= usize::from(self.arena.kind(record) == Kind::Delete);
        self.note_expiry(value.expiry);
        self.arena.set_value(record, value);
    }

    #[inline]
    fn note_expiry(&mut self, expiry: i64) {
        if expiry != NEVER {
            self.last_expiry = self.last_expiry.max(Some(expiry));
        }
    }

    fn add_part(&mut self, record: Record, part: Part<'_>, merge: Option<&Merge>) {
        let old = self.arena.value(record);
        if old.kind == Kind::Delete {
            return self.overwrite(record, Value::put(part.bytes, part.expiry));
        }
        let can_fold = !old.kind.has_many_parts() && old.expiry == part.expiry;
        if can_fold && merge.is_some_and(Merge::is_append) {
            self.appends += 1;
            return self.arena.extend_value(record, part.bytes, part.expiry);
        }

        let is_folded = merge.and_then(Merge::function).filter(|_| can_fold).is_some_and(|fold| {
            self.scratch.clear();
            key::append(old.bytes, &mut self.scratch);
            fold(&mut self.scratch, part.bytes).is_ok()
        });
        if is_folded {
            let folded = Value { kind: old.kind, expiry: old.expiry, bytes: &self.scratch };
            return self.arena.set_value(record, folded);
        }

        self.scratch.clear();
        let expiry = old.expiry.max(part.expiry);
        if old.kind.has_many_parts() && (expiry == NEVER) == (old.expiry == NEVER) {
            part.encode(&mut self.scratch);
            self.arena.extend_value(record, &self.scratch, expiry);
        } else {
            old.parts().chain([part]).for_each(|part| part.encode(&mut self.scratch));
            let kind = Kind::of_parts(true, old.kind.hides_older());
            self.arena.set_value(record, Value { kind, expiry, bytes: &self.scratch });
        }
        self.note_expiry(expiry);
    }

    fn for_each(&self, mut visit: impl FnMut(&[u8], Value<'_>)) {
        let all = KeyRange::all();
        let mut cursor = MemtableCursor::new(self, &all, false);
        cursor.seek(&all);
        while let Some((key, value)) = cursor.current {
            visit(key, value);
            cursor.step();
        }
    }

    /// One memtable that reads as `newer` over `older`, which are sealed.
    pub(crate) fn combined(older: &Self, newer: &Self, merge: Option<&Merge>) -> Self {
        let mut both = Self::new(newer.order.rule);
        for memtable in [older, newer] {
            memtable.range_deletes().for_each(|range| both.delete_range(&range, true));
            memtable.for_each(|key, value| both.write(key, value, merge));
        }
        both
    }

    /// Whether most of it is dead, and copying the rest would be a short pause. More than that is for a
    /// flush to sort out. It takes `doomed` entries to be gone already.
    pub(crate) fn is_worth_reclaiming(&self, has_older: bool, doomed: usize) -> bool {
        const MOST_COPIED: usize = 1 << 16;
        let walked = self.order.len().saturating_sub(doomed) + self.range_deletes.cleared_len;
        let left = walked.saturating_sub(if has_older { 0 } else { self.deletes });
        left <= MOST_COPIED && walked <= 2 * MOST_COPIED && left * 4 < self.arena.records()
    }

    /// Gives back the space of closed windows and drained queues, by copying what is left to `fresh`.
    pub(crate) fn reclaim(&mut self, has_older: bool, mut fresh: Self) {
        self.for_each(|key, value| {
            if has_older || value.kind != Kind::Delete {
                fresh.write(key, value, None);
            }
        });
        if has_older {
            fresh.range_deletes.ranges = std::mem::take(&mut self.range_deletes.ranges);
            self.cleared().iter().for_each(|range| fresh.range_deletes.ranges.insert(&range));
        }
        *self = fresh;
    }
}
