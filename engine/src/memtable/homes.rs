//! Places in the arena that a key's hash leads to.
//!
//! A lookup waits for memory twice: for the index, and then for the record that it names. A record
//! that lies in its *home* is found by a tag of two bytes, and mostly loads while that does.
//! Homes take more memory, so a memtable gets them once it is read often.

use super::hash_index::KeyHash;
use super::{Memtable, Stamp};
use crate::raw::{self, HUGE_PAGE};

/// The homes that one hash may take.
const ROW_LEN: usize = 8;
/// Longer records take about as long to read as to wait for.
pub(super) const MOST_LEN: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Homes {
    start: usize,
    /// Of each one.
    len: usize,
    /// Each row's tags, which differ. A free home has 0.
    rows: Vec<[u8; 2 * ROW_LEN]>,
    /// Records that were [carried](super::carry) here are not in the index. All others are.
    pub(super) has_unindexed: bool,
}

/// Records move in a few at a time, so that no write pauses for long.
#[derive(Debug, Default)]
pub(super) enum Move {
    #[default]
    None,
    /// The system has supplied the pages of the new homes up to this offset.
    Preparing(Homes, usize),
    /// So many of the records that wait for their order have moved.
    Underway(usize),
}

impl Homes {
    pub(super) fn count(&self) -> usize {
        self.rows.len() * ROW_LEN
    }

    /// Beside the arena.
    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    fn end(&self) -> usize {
        self.start + self.count() * self.len
    }

    pub(super) fn contain(&self, offset: usize) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    /// The row of `hash`, and the home in it that it takes if it can.
    #[inline(always)]
    fn choice(&self, hash: KeyHash) -> (usize, u32) {
        (hash.among(self.rows.len()), u32::from(hash.tag()) >> (u16::BITS - ROW_LEN.ilog2()))
    }

    /// The number of the first home with this tag, going round the row from the choice of `hash`.
    #[inline(always)]
    fn first_tagged(&self, hash: KeyHash, tag: u16) -> Option<usize> {
        let (row, chosen) = self.choice(hash);
        let homes = raw::matching_lanes(self.rows.get(row)?, tag) as u8;
        let passed = homes.rotate_right(chosen).trailing_zeros();
        (homes != 0).then(|| row * ROW_LEN + (chosen + passed) as usize % ROW_LEN)
    }

    /// Starts loading the home that `hash` takes if it has `passed` so many that were taken.
    #[inline(always)]
    pub(super) fn prefetch(&self, hash: KeyHash, passed: usize, arena: &[u8]) {
        let (row, chosen) = self.choice(hash);
        let at = self.start + (row * ROW_LEN + (chosen as usize + passed) % ROW_LEN) * self.len;
        raw::prefetch(arena, at);
        raw::prefetch(arena, at + self.len - 1);
    }

    /// Where in the `arena` the record of `hash` probably is.
    #[inline(always)]
    pub(super) fn guess(&self, hash: KeyHash, arena: &[u8]) -> Option<usize> {
        self.rows.get(self.choice(hash).0)?;
        // Most records have the home that they chose, so it can load while the tags do.
        self.prefetch(hash, 0, arena);
        self.tagged(hash)
    }

    /// As `guess`, but it loads no record.
    #[inline(always)]
    pub(super) fn tagged(&self, hash: KeyHash) -> Option<usize> {
        Some(self.start + self.first_tagged(hash, hash.tag())? * self.len)
    }

    #[inline(always)]
    pub(super) fn prefetch_tags(&self, hash: KeyHash) {
        raw::prefetch(&self.rows, self.choice(hash).0);
    }

    /// Where the home with this number is, if it has a record.
    #[inline(always)]
    pub(super) fn taken(&self, number: usize) -> Option<usize> {
        let tag = self.rows.as_flattened().as_chunks().0[number];
        (tag != [0; 2]).then_some(self.start + number * self.len)
    }

    /// Where a new record of `hash` would go.
    #[inline(always)]
    pub(super) fn free_for(&self, hash: KeyHash) -> Option<usize> {
        Some(self.start + self.first_tagged(hash, 0)? * self.len)
    }

    /// Where a record of `len` bytes goes, if it fits, its row has room, and its tag is new there.
    #[inline(always)]
    pub(super) fn take(&mut self, hash: KeyHash, len: usize) -> Option<usize> {
        let home = self
            .first_tagged(hash, 0)
            .filter(|_| len <= self.len && self.tagged(hash).is_none())?;
        debug_assert_ne!(hash.tag(), 0, "a memtable with groups has no homes");
        self.rows.as_flattened_mut().as_chunks_mut().0[home] = hash.tag().to_le_bytes();
        Some(self.start + home * self.len)
    }
}

impl Memtable {
    pub(super) fn is_moving(&self) -> bool {
        !matches!(self.moving, Move::None)
    }

    /// Takes a step toward homes for so many `records`, if that pays. They take `most_bytes` at most.
    pub(crate) fn step_toward_homes(&mut self, records: usize, most_bytes: usize) {
        self.moving = match std::mem::take(&mut self.moving) {
            Move::None => self.plan_homes(records, self.arena.usual_record_len(), most_bytes),
            Move::Preparing(homes, from) if from < homes.end() => {
                let to = homes.end().min(from + HUGE_PAGE);
                self.arena.touch(from..to);
                Move::Preparing(homes, to)
            }
            Move::Preparing(homes, _) => {
                self.arena.homes = homes;
                Move::Underway(0)
            }
            Move::Underway(done) => self.move_home(done),
        };
    }

    /// With three homes for two records, 19 in 20 find a place.
    pub(super) fn plan_homes(&mut self, records: usize, len: usize, most_bytes: usize) -> Move {
        /// The index and the records of fewer stay in the processor's cache.
        const LEAST_BYTES: usize = 1 << 20;
        let rows = (records / 2 * 3).min(most_bytes / len.max(1)) / ROW_LEN;
        if self.order.rule.is_some()
            || len > MOST_LEN
            || rows * ROW_LEN * len < LEAST_BYTES
            || rows < 2 * self.arena.homes.rows.len()
            || self.arena.homes.has_unindexed
        {
            return Move::None;
        }
        let start = self.arena.allocate_lines(rows * ROW_LEN * len);
        Move::Preparing(Homes { start, len, rows: vec![[0; _]; rows], has_unindexed: false }, start)
    }

    /// A record can move for as long as it waits for its order, since no leaf refers to it yet.
    fn move_home(&mut self, done: usize) -> Move {
        const STEP: usize = 16384;
        const PREFETCHED: usize = 32;
        self.stamp = Stamp::default();
        let Self { arena, index, order, .. } = self;
        let rest = order.waiting().get_mut(done..).unwrap_or_default();
        let step = rest.len().min(STEP);
        for records in rest[..step].chunks_mut(PREFETCHED) {
            let mut hashes = [KeyHash::default(); PREFETCHED];
            for (hash, &record) in hashes.iter_mut().zip(&*records) {
                *hash = KeyHash::of(arena.key(record));
                index.prefetch(*hash);
                arena.prefetch_free_home(*hash);
            }
            for (hash, record) in hashes.into_iter().zip(records) {
                if let Some(moved) = arena.copy_home(*record, hash) {
                    index.replace(hash, std::mem::replace(record, moved), moved);
                }
            }
        }
        if step < STEP { Move::None } else { Move::Underway(done + step) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::key::KeyRange;
    use crate::value::{NEVER, Value};

    fn share_at_home(memtable: &Memtable, keys: impl ExactSizeIterator<Item = [u8; 4]>) -> f64 {
        let len = keys.len();
        let is_at_home = |key: &[u8; 4]| {
            let (Memtable { arena, index, .. }, hash) = (memtable, KeyHash::of(key));
            let indexed = index.find(hash, |record| arena.has_key(record, key)).unwrap();
            arena.at_home(key, hash) == Some(indexed)
        };
        keys.filter(is_at_home).count() as f64 / len as f64
    }

    #[test]
    fn nineteen_in_twenty_records_get_home_whether_they_come_before_or_after() {
        let (mut memtable, keys) = (Memtable::new(None), || (0..40_000u32).map(u32::to_be_bytes));
        for (at, key) in keys().enumerate() {
            memtable.write(&key, Value::put(&[7; 16], NEVER), None);
            if at > 20_000 && at % 1000 == 0 {
                memtable.step_toward_homes(40_000, usize::MAX);
            }
        }
        assert!(share_at_home(&memtable, keys()) > 0.95);
    }

    #[test]
    fn homes_keep_to_their_memory() {
        for (most_bytes, value_len, homes) in
            [(3 << 20, 16, 98_304), (1 << 19, 16, 0), (1 << 30, 120, 0)]
        {
            let mut memtable = Memtable::new(None);
            memtable.write(b"key", Value::put(&vec![7; value_len], NEVER), None);
            (0..20).for_each(|_| memtable.step_toward_homes(1 << 20, most_bytes));
            assert_eq!(memtable.arena.homes.count(), homes);
        }
    }

    #[test]
    fn no_value_changes_while_records_move_among_writes_scans_and_range_deletes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut memtable, mut model) = (Memtable::new(None), BTreeMap::new());
        for round in 0..40 {
            for _ in 0..3000 {
                let (number, most_len) = (rng.u32(..60_000), [20, 20, 20, 200][rng.usize(..4)]);
                let (key, bytes) = (number.to_be_bytes(), vec![rng.u8(..); rng.usize(..most_len)]);
                let expiry = [NEVER, 5][rng.usize(..2)];
                memtable.write(&key, Value::put(&bytes, expiry), None);
                model.insert(key, (bytes, expiry));
            }
            // A second, larger set of homes follows the first.
            memtable.step_toward_homes(if round < 18 { 33_000 } else { 66_000 }, usize::MAX);
            if round % 11 == 10 {
                let [start, end] = [round * 1000u32, round * 1100].map(u32::to_be_bytes);
                memtable.delete_range(&KeyRange::new(&start, &end), false);
                model.retain(|key, _| !(start..end).contains(key));
            }
        }
        assert_eq!(memtable.arena.homes.count(), 99_000);
        assert!(share_at_home(&memtable, model.keys().copied()) > 0.2);
        let mut expected = model.iter();
        memtable.for_each(|key, value| {
            let (expected_key, (bytes, expiry)) = expected.next().unwrap();
            assert_eq!((key, value), (&expected_key[..], Value::put(bytes, *expiry)));
            assert_eq!(memtable.get(key, KeyHash::of(key)), Some(value));
        });
        assert_eq!(expected.next(), None);
    }
}
