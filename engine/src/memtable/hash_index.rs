//! Finds a record by its key's hash.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

use super::arena::Record;
use crate::key;
use crate::raw::{self, HUGE_PAGE, LINE_LEN, Region};
use crate::table::Fingerprint;

/// A key's hash for memtables. Its seed is random, so nobody can choose keys that collide. It is never 0.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    #[inline(always)]
    pub(crate) fn of(key: &[u8]) -> Self {
        static SEEDS: LazyLock<(u64, SharedSeed)> = LazyLock::new(|| {
            let [own, shared] = [0, 1].map(|at: u8| RandomState::new().hash_one(at));
            (own, SharedSeed::from_u64(shared))
        });
        let ((own, shared), (group, rest)) = (&*SEEDS, key::split_group(key));
        let mut hasher = FoldHasher::with_seed(*own, shared);
        hasher.write(rest);
        hasher.write_u16(group);
        Self((hasher.finish() >> 32) as u32 | 1)
    }

    /// Its low bits, which are never 0.
    #[inline(always)]
    pub(super) fn tag(self) -> u16 {
        self.0 as u16
    }

    #[inline(always)]
    pub(crate) fn fingerprint(self) -> Fingerprint {
        Fingerprint::of(self.0)
    }

    /// A number below `count`, or 0. The high bits choose.
    #[inline(always)]
    pub(crate) fn among(self, count: usize) -> usize {
        ((u64::from(self.0) * count as u64) >> 32) as usize
    }
}

/// Cache lines of eight hashes and their records, so a lookup touches one line here and one in the arena,
/// and growing touches no key. A hash whose line is full goes to the next. Nothing is ever removed.
///
/// A large one grows a little at a time, from the highest hashes down, so that no write pauses for it.
#[derive(Debug, Default)]
pub(super) struct HashIndex {
    lines: Region,
    /// While it grows, the smaller table, which is the home of the hashes below `unmoved`.
    outgrown: Region,
    unmoved: u64,
    len: usize,
    /// The bytes that it will probably grow to.
    expected: usize,
}

const ENTRY_LEN: usize = 8;
/// Growing is over before a sixteenth of the outgrown table's entries are added to it.
const LINES_PER_MOVE: usize = 32;
const INSERTS_PER_MOVE: usize = 16;

/// The hashes, and then the records. It fills from the start.
type Line = [u8; LINE_LEN];

#[inline(always)]
fn places_of(line: &Line, hash: u32) -> u32 {
    raw::matching_wide_lanes(&line.as_chunks().0[0], hash)
}

#[inline(always)]
fn entry_at(line: &Line, place: usize) -> (u32, Record) {
    let word = |at: usize| u32::from_le_bytes(line.as_chunks().0[at]);
    (word(place % 8), word(8 + place % 8))
}

#[inline(always)]
fn has_room(line: &Line) -> bool {
    entry_at(line, 7).0 == 0
}

impl HashIndex {
    /// An empty one that will skip most steps of growing to this one's size, or to `most` bytes. The
    /// budget hears of the skip only afterwards, so a long one could make the writer wait for a whole flush.
    pub(super) fn successor(&self, most: usize) -> Self {
        let wanted = (self.len * 3 / 2).next_power_of_two() * ENTRY_LEN;
        let expected = wanted.min(most.checked_ilog2().map_or(0, |bits| 1 << bits));
        Self { expected, ..Self::default() }
    }

    /// At least what the next doubling will need, so that only a skip to `expected` is a jump.
    pub(super) fn memory(&self) -> usize {
        (self.lines.len() + self.outgrown.len()).max(3 * ENTRY_LEN * self.len)
    }

    pub(super) fn memory_for_growing(&self) -> usize {
        self.memory() - self.lines.len()
    }

    #[inline(always)]
    fn table_of(&self, hash: u32) -> &[u8] {
        if u64::from(hash) < self.unmoved { &self.outgrown } else { &self.lines }
    }

    #[inline(always)]
    pub(super) fn find(
        &self,
        KeyHash(hash): KeyHash,
        matches: impl Fn(Record) -> bool,
    ) -> Option<Record> {
        let table = self.table_of(hash);
        let (lines, mut at) = (table.as_chunks().0, home(table, hash));
        loop {
            let line = lines.get(at)?;
            let mut places = places_of(line, hash);
            while places != 0 {
                let (_, record) = entry_at(line, places.trailing_zeros() as usize);
                if matches(record) {
                    return Some(record);
                }
                places &= places - 1;
            }
            if has_room(line) {
                return None;
            }
            at = (at + 1) & (lines.len() - 1);
        }
    }

    /// The record that the hash has in its own line, or else 0. It does not branch on the answer. If
    /// that line is full, it starts loading the next.
    #[inline(always)]
    pub(super) fn guess(&self, KeyHash(hash): KeyHash) -> Record {
        let table = self.table_of(hash);
        let at = home(table, hash);
        let Some(line) = table.as_chunks().0.get(at) else { return 0 };
        raw::prefetch(table, (at + usize::from(!has_room(line))) * LINE_LEN);
        let places = places_of(line, hash);
        std::hint::select_unpredictable(
            places != 0,
            entry_at(line, places.trailing_zeros() as usize).1,
            0,
        )
    }

    /// The number of places for [`Self::record_at`].
    pub(super) fn places(&self) -> usize {
        (self.lines.len() + self.outgrown.len()) / ENTRY_LEN
    }

    /// Each record is at one place.
    #[inline(always)]
    pub(super) fn record_at(&self, place: usize) -> Option<Record> {
        let (table, place, end) = match place.checked_sub(self.lines.len() / ENTRY_LEN) {
            None => (&self.lines, place, u64::MAX),
            Some(place) => (&self.outgrown, place, self.unmoved),
        };
        let (hash, record) = entry_at(table.as_chunks().0.get(place / 8)?, place);
        (1..end).contains(&hash.into()).then_some(record)
    }

    /// Some may come twice, and so may one that no key has.
    pub(super) fn for_each_hash(&self, mut visit: impl FnMut(KeyHash)) {
        for line in [&self.lines, &self.outgrown].into_iter().flat_map(|it| it.as_chunks().0) {
            // Free places too, since the end of a line cannot be predicted.
            (0..8).for_each(|place| visit(KeyHash(entry_at(line, place).0)));
        }
    }

    /// Adds a record whose key is not here yet.
    #[inline]
    pub(super) fn insert(&mut self, KeyHash(hash): KeyHash, record: Record) {
        if 3 * ENTRY_LEN * self.len >= 2 * self.lines.len() {
            self.grow();
        }
        if self.unmoved > 0 && self.len.is_multiple_of(INSERTS_PER_MOVE) {
            self.move_lines(LINES_PER_MOVE);
        }
        let is_unmoved = u64::from(hash) < self.unmoved;
        place(if is_unmoved { &mut self.outgrown } else { &mut self.lines }, hash, record);
        self.len += 1;
    }

    pub(super) fn replace(&mut self, KeyHash(hash): KeyHash, old: Record, new: Record) {
        let is_unmoved = u64::from(hash) < self.unmoved;
        let table = if is_unmoved { &mut self.outgrown } else { &mut self.lines };
        let (mut at, lines): (_, &mut [Line]) = (home(table, hash), table.as_chunks_mut().0);
        loop {
            if let Some(place) = (0..8).find(|&place| entry_at(&lines[at], place) == (hash, old)) {
                return lines[at].as_chunks_mut().0[8 + place] = new.to_le_bytes();
            }
            assert!(!has_room(&lines[at]), "every record is in the index");
            at = (at + 1) & (lines.len() - 1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        const MOST_MOVED_AT_ONCE: usize = 16 * LINES_PER_MOVE;
        let doubled = (2 * self.lines.len()).max(LINE_LEN);
        let is_on_its_way = doubled >= self.expected / 8;
        let len = if is_on_its_way { doubled.max(self.expected) } else { doubled };
        // A large one takes only a few faults, of huge pages, and all at once would be a pause.
        let grown = if len < HUGE_PAGE { Region::touched(len) } else { Region::zeroed(len) };
        self.outgrown = std::mem::replace(&mut self.lines, grown);
        if !self.outgrown.is_empty() {
            self.unmoved = 1 << 32;
            self.move_lines(MOST_MOVED_AT_ONCE);
        }
    }

    /// Moves the entries whose home is among the last `count` unmoved lines.
    #[inline(never)]
    fn move_lines(&mut self, count: usize) {
        let lines: &[Line] = self.outgrown.as_chunks().0;
        let hashes_per_line = (1 << 32) / lines.len() as u64;
        let end = (self.unmoved / hashes_per_line) as usize;
        let start = end.saturating_sub(count);
        let moving = start as u64 * hashes_per_line..self.unmoved;
        // They may have gone past `end`, but not past a line with room.
        for at in start..start + lines.len() {
            let line = &lines[at & (lines.len() - 1)];
            let entries =
                (0..8).map(|place| entry_at(line, place)).take_while(|(hash, _)| *hash != 0);
            for (hash, record) in entries.filter(|&(hash, _)| moving.contains(&hash.into())) {
                place(&mut self.lines, hash, record);
            }
            if at + 1 >= end && has_room(line) {
                break;
            }
        }
        self.unmoved = moving.start;
        if self.unmoved == 0 {
            self.outgrown = Region::default();
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, KeyHash(hash): KeyHash) {
        let table = self.table_of(hash);
        raw::prefetch(table, home(table, hash) * LINE_LEN);
    }

    /// With the next line, for a lookup that has nothing else to do while that loads.
    #[inline(always)]
    pub(super) fn prefetch_both(&self, KeyHash(hash): KeyHash) {
        let table = self.table_of(hash);
        (0..2).for_each(|next| raw::prefetch(table, (home(table, hash) + next) * LINE_LEN));
    }
}

/// Lines are in the order of hashes, so growing copies in order.
#[inline(always)]
fn home(table: &[u8], hash: u32) -> usize {
    KeyHash(hash).among(table.len() / LINE_LEN)
}

#[inline(always)]
fn place(table: &mut [u8], hash: u32, record: Record) {
    let mut at = home(table, hash);
    let lines: &mut [Line] = table.as_chunks_mut().0;
    while !has_room(&lines[at]) {
        at = (at + 1) & (lines.len() - 1);
    }
    let free = places_of(&lines[at], 0).trailing_zeros() as usize % 8;
    let words = lines[at].as_chunks_mut().0;
    (words[free], words[8 + free]) = (hash.to_le_bytes(), record.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_collide_under_the_hash_of_tables_are_spread() {
        let keys = (0u32..).map(u32::to_le_bytes).filter(|key| key::hash(key) >> 56 == 0);
        let homes = keys.take(1000).map(|key| KeyHash::of(&key).0 >> 24);
        assert!(homes.collect::<std::collections::BTreeSet<_>>().len() > 200);
    }

    #[test]
    fn a_successor_skips_to_the_same_size_but_not_past_its_limit() {
        let filled = |mut index: HashIndex, len: u32| {
            (1..=len).for_each(|it| index.insert(KeyHash::of(&it.to_le_bytes()), it));
            index
        };
        let full = filled(HashIndex::default(), 20_000);
        let len_under = |most| filled(full.successor(most), 2_000).lines.len();
        assert_eq!([len_under(usize::MAX), len_under(100_000)], [full.lines.len(), 64 << 10]);
    }

    #[test]
    fn every_record_is_found_at_every_stage_of_growing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut index, mut hashes, mut checks_in_growth) = (HashIndex::default(), Vec::new(), 0);
        for record in 1..=30_000 {
            // Clusters that wrap around the end, and that cross the border of a move.
            let hash = match record % 200 {
                0 => u32::MAX - rng.u32(..1 << 8),
                1 => (1 << 30) - rng.u32(..1 << 8),
                _ => rng.u32(..),
            } | 1;
            index.insert(KeyHash(hash), record);
            hashes.push(hash);
            if record % 3000 == 0 || (index.unmoved > 0 && record % 50 == 0) {
                checks_in_growth += usize::from(index.unmoved > 0);
                for (record, &hash) in (1..).zip(&hashes) {
                    assert_eq!(index.find(KeyHash(hash), |found| found == record), Some(record));
                }
                let placed = (0..index.places()).filter_map(|place| index.record_at(place));
                assert_eq!(placed.count(), hashes.len());
            }
        }
        assert!(checks_in_growth > 20);
        let free =
            index.lines.as_chunks().0.iter().map(|line| places_of(line, 0).count_ones() as usize);
        assert_eq!(index.lines.len() / ENTRY_LEN - free.sum::<usize>(), hashes.len());
        assert!(index.outgrown.is_empty());
    }
}
