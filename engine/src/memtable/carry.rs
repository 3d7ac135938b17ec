//! Carrying a hot memtable's values over a checkpoint.
//!
//! A checkpoint empties the memtable, so each key's next lookup would have to ask the older layers.
//! The full memtable's successor therefore copies its values, a few thousand at a time, as *clean* records.
//! Those answer lookups, but are outside the order until they are written, so no scan or flush sees them.

use super::arena::{Arena, PREFETCH_DISTANCE, Record};
use super::hash_index::HashIndex;
use super::{KeyHash, Memtable, homes};
use crate::value::{Kind, Value};

/// The [places](Memtable::places) that are gone through together.
const CHUNK_LEN: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Carry {
    stage: Stage,
    /// Whether the source's own clean records come along.
    with_clean: bool,
    /// Whether the older layers have no key but those that are here, or are still to be copied.
    has_all: bool,
    /// How many records have been copied, and the bytes that were taken for them.
    copied: usize,
    memory: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Stage {
    WaitingForRoom,
    /// So many chunks are done.
    Copying(usize),
    #[default]
    Over,
}

impl Carry {
    /// Lookups will need the older layers.
    pub(super) fn leave_out(&mut self) {
        self.has_all = false;
    }
}

impl Memtable {
    /// Whether it has all that a lookup needs, so that a key that is not here is nowhere.
    #[inline(always)]
    pub(crate) fn is_complete(&self) -> bool {
        self.carry.has_all && !self.is_carrying()
    }

    #[inline(always)]
    pub(crate) fn is_carrying(&self) -> bool {
        self.carry.stage != Stage::Over
    }

    pub(super) fn has_carried(&self) -> bool {
        self.carry.copied > 0
    }

    pub(crate) fn carried_memory(&self) -> usize {
        self.carry.memory
    }

    /// Whether under a quarter of the records that it has copied were written since.
    pub(crate) fn has_carried_in_vain(&self) -> bool {
        4 * self.arena.clean() > 3 * self.carry.copied
    }

    /// For an empty one, right above `source`. That `is_alone` if it has no older layer.
    pub(crate) fn begin_carry(&mut self, source: &Self, is_alone: bool) {
        let is_plain =
            self.order.rule.is_none() && source.order.rule.is_none() && !source.has_range_deletes();
        if !is_plain || source.arena.usual_copy_len() > homes::MOST_LEN {
            return;
        }
        // Or keys that have gone cold would be carried for ever.
        let with_clean = source.arena.clean() <= source.records();
        let has_all = with_clean && (is_alone || source.is_complete());
        self.carry =
            Carry { stage: Stage::WaitingForRoom, with_clean, has_all, copied: 0, memory: 0 };
        // Most copies will be at home and not in the index, so that need not grow as large.
        self.index = HashIndex::default();
    }

    pub(crate) fn is_waiting_to_carry(&self) -> bool {
        self.carry.stage == Stage::WaitingForRoom
    }

    /// Goes through records of the `source` that it began with, and takes their number from `effort`. It
    /// starts once all copies fit in `room` more bytes.
    pub(crate) fn step_carry(&mut self, source: &Self, effort: &mut usize, room: usize) {
        let before = self.arena.used();
        match self.carry.stage {
            Stage::Over => {}
            _ if self.is_moving() => {
                self.step_toward_homes(0, 0);
                *effort = 0;
            }
            Stage::WaitingForRoom => self.carry.stage = self.make_room_for(source, room),
            Stage::Copying(done) => self.carry.stage = self.copy_chunks(source, done, effort),
        }
        self.carry.memory += self.arena.used() - before;
    }

    /// The copies so far stay.
    pub(crate) fn stop_carry(&mut self) {
        self.carry.has_all &= !self.is_carrying();
        self.carry.stage = Stage::Over;
    }

    fn make_room_for(&mut self, source: &Self, room: usize) -> Stage {
        let clean = if self.carry.with_clean { source.arena.clean() } else { 0 };
        let records = source.order.len() - source.deletes + clean;
        let len = source.arena.usual_copy_len();
        if records * len > room / 8 * 7 {
            return Stage::WaitingForRoom;
        }
        self.moving = self.plan_homes(records, len, room);
        Stage::Copying(0)
    }

    fn copy_chunks(&mut self, source: &Self, done: usize, effort: &mut usize) -> Stage {
        let chunks = source.places().div_ceil(CHUNK_LEN);
        // Places are in the order of hashes. In that order, they would crowd one end of a small index.
        let rounded = chunks.next_power_of_two();
        let scattered = (done..rounded).map(|at| (at, at.wrapping_mul(0x9e37_79b9) % rounded));
        let mut records = Vec::with_capacity(CHUNK_LEN);
        for (at, chunk) in scattered.filter(|&(_, chunk)| chunk < chunks) {
            if *effort == 0 {
                return Stage::Copying(at);
            }
            records.clear();
            let places = chunk * CHUNK_LEN..source.places().min((chunk + 1) * CHUNK_LEN);
            records.extend(places.filter_map(|place| source.record_at(place)));
            *effort = effort.saturating_sub(1 + records.len());
            self.copy_all(&source.arena, &records);
        }
        Stage::Over
    }

    /// In passes, so that the cache misses of each overlap.
    fn copy_all(&mut self, source: &Arena, records: &[Record]) {
        let with_outside = self.carry.with_clean && source.clean() > 0;
        let mut live = Vec::with_capacity(records.len());
        for (at, &record) in records.iter().enumerate() {
            records.get(at + 2 * PREFETCH_DISTANCE).inspect(|&&ahead| source.prefetch(ahead));
            let (hash, len) = (KeyHash::of(source.key(record)), live.len());
            self.prefetch_index(hash);
            // Without a branch, since deletes come in no order.
            let is_wanted = with_outside | !source.is_outside(record);
            live.push((record, hash));
            live.truncate(len + usize::from(is_wanted & (source.kind(record) != Kind::Delete)));
        }
        for (at, &(record, hash)) in live.iter().enumerate() {
            live.get(at + PREFETCH_DISTANCE)
                .inspect(|ahead| self.arena.prefetch_free_home(ahead.1));
            self.copy(source.entry(record), hash);
        }
    }

    #[inline(always)]
    fn copy(&mut self, (key, value): (&[u8], Value<'_>), hash: KeyHash) {
        if self.record_of(key, hash).is_some() {
            return;
        }
        if value.kind != Kind::Put || key.len() + value.bytes.len() > 2 * homes::MOST_LEN {
            return self.carry.leave_out();
        }
        let copy = self.arena.push_clean(key, hash, value);
        match self.arena.is_at_home(copy) {
            true => self.arena.homes.has_unindexed = true,
            false => self.index.insert(hash, copy),
        }
        self.carry.copied += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::NEVER;

    /// The successor of one whose keys have had values of these lengths in turn.
    fn carried(keys: u32, value_lens: &[usize]) -> Memtable {
        let (mut source, mut next) = (Memtable::new(None), Memtable::new(None));
        for (&len, key) in value_lens.iter().flat_map(|len| (0..keys).map(move |key| (len, key))) {
            source.write(&key.to_be_bytes(), Value::put(&vec![7; len], NEVER), None);
        }
        next.begin_carry(&source, true);
        while next.is_carrying() {
            next.step_carry(&source, &mut 1000, usize::MAX);
        }
        next
    }

    #[test]
    fn a_filter_hears_of_written_keys_alone() {
        for keys in [1000, 40_000] {
            let (mut memtable, mut hashes) = (carried(keys, &[16]), 0);
            memtable.write(&5u32.to_be_bytes(), Value::DELETE, None);
            memtable.for_each_hash(|_| hashes += 1);
            assert_eq!(hashes, 1);
        }
    }

    #[test]
    fn values_that_have_grown_get_homes_of_their_new_length() {
        let memtable = carried(40_000, &[4, 30]);
        let homes = 0..memtable.arena.homes.count();
        assert!(homes.filter_map(|it| memtable.arena.record_in_home(it)).count() > 37_000);
        assert_eq!(carried(100, &[4, 230]).arena.clean(), 0);
    }
}
