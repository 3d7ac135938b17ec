//! The memtable's records, in one block of memory.
//!
//! ```text
//! record:  header (8) | key | payload                                        8-byte aligned
//! header:  flags (8 bits) | key length (25) | slack (7) | payload length (24)
//! payload: [expiry (8)] | value
//! cell:    payload length (4) | capacity (4) | payload
//! ```
//!
//! A record stays where it is, unless it moves to its [home](Homes). A payload that outgrows its place goes to a
//! cell, and the record then holds the cell's reference in place of slack and length. One that shrinks leaves
//! slack, counted in units of the alignment, so that a key that is deleted and put again stays in place.

use std::ops::Range;
use std::sync::Arc;

use super::hash_index::KeyHash;
use super::homes::Homes;
use crate::key;
use crate::raw::{self, LINE_LEN, Medium, Prefault, Region};
use crate::value::{Kind, NEVER, TAG_EXPIRES, Value};

/// A record's offset, in units of the alignment. Never 0.
pub(super) type Record = u32;

/// Records are in the order of writing, so taking them in key order is random access.
pub(super) const PREFETCH_DISTANCE: usize = 12;

const ALIGN: usize = 8;
const HEADER_LEN: usize = 8;
const EXPIRY_LEN: usize = 8;

const KEY_LEN_SHIFT: u32 = 8;
const SLACK_SHIFT: u32 = 33;
const LEN_SHIFT: u32 = 40;
const MOST_SLACK: usize = 0x7f;
/// A longer payload starts out in a cell.
const MOST_INLINE_LEN: usize = (1 << (64 - LEN_SHIFT)) - ALIGN;
/// What the reference to a cell can reach.
const MOST_BYTES: usize = ALIGN << (64 - SLACK_SHIFT);
const _: () = assert!(crate::MAX_KEY_LEN >> (SLACK_SHIFT - KEY_LEN_SHIFT) == 0);

const TAG: u8 = 0x0f;
const IN_CELL: u8 = 0x10;
/// Not in the order, but still found by its hash: it is [clean](super::carry), an empty group, or removed
/// by a range delete.
const OUTSIDE: u8 = 0x20;
/// Stands for a group: the key is its prefix and the value its number.
const GROUP: u8 = 0x40;
/// Of a group: its prefix is hidden from older layers.
const CLEARED: u8 = 0x80;

#[derive(Debug, Default)]
pub(super) struct Arena {
    bytes: Region,
    used: usize,
    records: usize,
    /// Either all records outside the order are clean, or none is.
    clean: usize,
    cells: usize,
    /// The size that it starts with.
    least_len: usize,
    pub(super) homes: Homes,
    /// The bytes that its records took when they were first written.
    pushed: usize,
    /// The most that one of them took.
    longest: usize,
    /// By how much payloads have outgrown their places.
    grown: usize,
}

/// Where a value is, until the memtable is next written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub(super) record: Record,
    start: usize,
    len: u32,
}

impl Place {
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len as usize
    }
}

/// Where a payload is.
struct Payload {
    start: usize,
    len: usize,
    capacity: usize,
}

#[inline(always)]
fn key_len(header: u64) -> usize {
    (header % (1 << SLACK_SHIFT)) as usize >> KEY_LEN_SHIFT
}

impl Arena {
    /// An empty one that skips the first steps of growing.
    pub(super) fn successor(&self) -> Self {
        Self { least_len: (self.used.next_power_of_two() / 2).min(1024), ..Self::default() }
    }

    /// Enough for all records, or for most if their lengths vary much.
    pub(super) fn usual_record_len(&self) -> usize {
        self.longest.min((2 * self.pushed / self.records.max(1)).next_multiple_of(ALIGN))
    }

    /// The same for copies, whose payloads would leave their cells.
    pub(super) fn usual_copy_len(&self) -> usize {
        self.usual_record_len() + (self.grown / self.records.max(1) + ALIGN / 2) / ALIGN * ALIGN
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.resident(self.used) + self.homes.memory()
    }

    #[inline]
    pub(super) fn used(&self) -> usize {
        self.used
    }

    #[inline]
    pub(super) fn has_many_cells(&self) -> bool {
        self.cells > self.records / 16
    }

    /// Without the clean ones.
    pub(super) fn records(&self) -> usize {
        self.records - self.clean
    }

    #[inline(always)]
    pub(super) fn clean(&self) -> usize {
        self.clean
    }

    /// They count as removed from now on.
    pub(super) fn forget_clean(&mut self) {
        self.clean = 0;
    }

    #[inline(always)]
    fn allocate(&mut self, len: usize) -> usize {
        let start = self.used.max(ALIGN);
        let end = start + len.next_multiple_of(ALIGN);
        if end > self.bytes.len() {
            assert!(end <= MOST_BYTES, "the limits on memtables and batches keep an arena smaller");
            self.bytes.grow(end.next_power_of_two().max(self.least_len).max(128), self.used);
        }
        self.used = end;
        // A store that misses the cache holds up all later ones, and the loads that need those.
        raw::prefetch(&self.bytes, end + 4 * LINE_LEN);
        start
    }

    /// As `allocate`, at the start of a cache line.
    pub(super) fn allocate_lines(&mut self, len: usize) -> usize {
        self.allocate(len + LINE_LEN).next_multiple_of(LINE_LEN)
    }

    pub(super) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.bytes.next_prefault(self.used)
    }

    /// As [`Region::touch`].
    pub(super) fn touch(&mut self, range: Range<usize>) {
        self.bytes.touch(range);
    }

    #[inline(always)]
    pub(super) fn is_at_home(&self, record: Record) -> bool {
        self.homes.contain(record as usize * ALIGN)
    }

    #[inline(always)]
    pub(super) fn record_in_home(&self, number: usize) -> Option<Record> {
        self.homes.taken(number).map(|at| (at / ALIGN) as Record)
    }

    /// The record that `hash` probably has at home, if the index may lack it.
    #[inline(always)]
    pub(super) fn guess_unindexed(&self, hash: KeyHash) -> Option<Record> {
        let at = self.homes.has_unindexed.then(|| self.homes.tagged(hash))?;
        at.map(|at| (at / ALIGN) as Record)
    }

    /// The copy stands for the record from now on. None if it is at home, or finds no room there.
    pub(super) fn copy_home(&mut self, record: Record, hash: KeyHash) -> Option<Record> {
        let (from, Payload { start, capacity, .. }) =
            (record as usize * ALIGN, self.payload(record));
        if self.is_at_home(record) {
            return None;
        }
        let len = match self.flags(record) & IN_CELL {
            0 => start + capacity - from,
            _ => (HEADER_LEN + self.key(record).len()).next_multiple_of(ALIGN),
        };
        let to = self.homes.take(hash, len)?;
        self.bytes.copy_within(from..from + len, to);
        Some((to / ALIGN) as Record)
    }

    #[inline(always)]
    fn u32_at(&self, at: usize) -> usize {
        let mut word = [0; 4];
        word.copy_from_slice(&self.bytes[at..at + 4]);
        u32::from_le_bytes(word) as usize
    }

    #[inline(always)]
    fn set_u32(&mut self, at: usize, value: usize) {
        self.bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    #[inline(always)]
    fn header(&self, record: Record) -> u64 {
        u64::from_le_bytes(self.bytes.as_chunks().0[record as usize])
    }

    /// Replaces what follows the key's length.
    #[inline(always)]
    fn set_header_end(&mut self, record: Record, end: usize) {
        let header = (self.header(record) % (1 << SLACK_SHIFT)) | ((end as u64) << SLACK_SHIFT);
        self.bytes.as_chunks_mut().0[record as usize] = header.to_le_bytes();
    }

    #[inline(always)]
    fn flags(&self, record: Record) -> u8 {
        self.bytes[record as usize * ALIGN]
    }

    #[inline(always)]
    fn flags_mut(&mut self, record: Record) -> &mut u8 {
        &mut self.bytes[record as usize * ALIGN]
    }

    #[inline(always)]
    pub(super) fn push(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>) -> Record {
        let payload_len = payload_len(value);
        if payload_len > MOST_INLINE_LEN {
            return self.push_long(key, hash, value);
        }
        let len = HEADER_LEN + key.len() + payload_len;
        let aligned = len.next_multiple_of(ALIGN);
        let at = self.homes.take(hash, aligned).unwrap_or_else(|| self.allocate(len));
        let (header, body) = self.bytes[at..at + len].split_at_mut(HEADER_LEN);
        let head = (key.len() << KEY_LEN_SHIFT | usize::from(value.tag())) as u64;
        header.copy_from_slice(&(head | (payload_len as u64) << LEN_SHIFT).to_le_bytes());
        let (key_place, payload) = body.split_at_mut(key.len());
        key::copy_key(key, key_place);
        write_payload(payload, value);
        (self.records, self.pushed) = (self.records + 1, self.pushed + aligned);
        self.longest = self.longest.max(aligned);
        (at / ALIGN) as Record
    }

    #[cold]
    #[inline(never)]
    fn push_long(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>) -> Record {
        let record = self.push(key, hash, Value::DELETE);
        self.set_value(record, value);
        record
    }

    #[inline(always)]
    pub(super) fn push_clean(&mut self, key: &[u8], hash: KeyHash, value: Value<'_>) -> Record {
        let record = self.push(key, hash, value);
        self.set_outside(record, true);
        self.clean += 1;
        record
    }

    /// For a record that is about to be written. It says whether that was outside the order, with no branch.
    #[inline(always)]
    pub(super) fn take_in(&mut self, record: Record) -> bool {
        let was_outside = self.is_outside(record);
        self.set_outside(record, false);
        self.clean = self.clean.saturating_sub(was_outside.into());
        was_outside
    }

    pub(super) fn push_group(&mut self, prefix: &[u8], number: usize) -> Record {
        let number = (number as u32).to_le_bytes();
        let record = self.push(prefix, KeyHash::default(), Value::put(&number, NEVER));
        *self.flags_mut(record) |= GROUP | OUTSIDE;
        record
    }

    #[inline(always)]
    pub(super) fn key(&self, record: Record) -> &[u8] {
        &self.bytes[record as usize * ALIGN + HEADER_LEN..][..key_len(self.header(record))]
    }

    #[inline(always)]
    pub(super) fn has_key(&self, record: Record, key: &[u8]) -> bool {
        let start = record as usize * ALIGN + HEADER_LEN;
        key_len(self.header(record)) == key.len()
            && key::equal(&self.bytes[start..start + key.len()], key)
    }

    /// The key's record, if its tag leads to that.
    #[inline(always)]
    pub(super) fn at_home(&self, key: &[u8], hash: KeyHash) -> Option<Record> {
        let record = (self.homes.guess(hash, &self.bytes)? / ALIGN) as Record;
        self.prefetch_after_key(record, key.len());
        self.has_key(record, key).then_some(record)
    }

    #[inline(always)]
    fn payload(&self, record: Record) -> Payload {
        let header = self.header(record);
        let (end, len) = ((header >> SLACK_SHIFT) as usize, (header >> LEN_SHIFT) as usize);
        if header as u8 & IN_CELL == 0 {
            let start = record as usize * ALIGN + HEADER_LEN + key_len(header);
            let slack = (end & MOST_SLACK) * ALIGN;
            Payload { start, len, capacity: (start + len).next_multiple_of(ALIGN) + slack - start }
        } else {
            let cell = end * ALIGN;
            let (len, capacity) = (self.u32_at(cell), self.u32_at(cell + 4));
            Payload { start: cell + HEADER_LEN, len, capacity }
        }
    }

    #[inline(always)]
    pub(super) fn kind(&self, record: Record) -> Kind {
        let kind = Kind::from_tag(self.flags(record));
        kind.unwrap_or_else(|| unreachable!("a record's tag was made from a kind"))
    }

    #[inline(always)]
    fn unusual_value(&self, record: Record) -> Value<'_> {
        let Payload { start, len, .. } = self.payload(record);
        let (kind, payload) = (self.kind(record), &self.bytes[start..start + len]);
        match payload.split_first_chunk() {
            Some((expiry, bytes)) if self.flags(record) & TAG_EXPIRES != 0 => {
                Value { kind, expiry: i64::from_le_bytes(*expiry), bytes }
            }
            _ => Value { kind, expiry: NEVER, bytes: payload },
        }
    }

    #[inline(always)]
    pub(super) fn entry(&self, record: Record) -> (&[u8], Value<'_>) {
        let (header, body) = self.bytes[record as usize * ALIGN..].split_at(HEADER_LEN);
        // A put or delete in its own place, with no expiry.
        if let Some(header) = header.first_chunk().map(|word| u64::from_le_bytes(*word))
            && header as u8 <= Kind::Delete as u8
        {
            let (key, rest) = body.split_at(key_len(header));
            let kind = if header as u8 == Kind::Put as u8 { Kind::Put } else { Kind::Delete };
            return (
                key,
                Value { kind, expiry: NEVER, bytes: &rest[..(header >> LEN_SHIFT) as usize] },
            );
        }
        (self.key(record), self.unusual_value(record))
    }

    #[inline(always)]
    pub(super) fn value(&self, record: Record) -> Value<'_> {
        self.entry(record).1
    }

    /// Where the value is, if it never expires and is a put, or an operand where that `may_be_part`.
    ///
    /// The caller has the length of the key. So no address waits for the header, and the processor can
    /// go on to the next lookup while the record loads.
    #[inline(always)]
    pub(super) fn find_plain(
        &self,
        record: Record,
        key_len: usize,
        may_be_part: bool,
    ) -> Option<Place> {
        let header = self.header(record);
        let flags = header as u8
            & !if may_be_part { Kind::Operand as u8 } else { 0 }
            & !if self.clean > 0 { OUTSIDE } else { 0 };
        if flags == Kind::Put as u8 {
            let start = record as usize * ALIGN + HEADER_LEN + key_len;
            return Some(Place { record, start, len: (header >> LEN_SHIFT) as u32 });
        }
        let Payload { start, len, .. } = self.payload(record);
        (flags == Kind::Put as u8 | IN_CELL).then_some(Place { record, start, len: len as u32 })
    }

    #[inline(always)]
    pub(super) fn plain_value(&self, Place { start, len, .. }: Place) -> &[u8] {
        &self.bytes[start..][..len as usize]
    }

    #[inline(always)]
    pub(super) fn replace_plain(&mut self, Place { record, start, len }: Place, bytes: &[u8]) {
        match bytes.len() as u32 == len {
            true => key::copy_fresh(bytes, &mut self.bytes[start..]),
            false => self.replace_resized(record, bytes),
        }
    }

    #[inline(never)]
    fn replace_resized(&mut self, record: Record, bytes: &[u8]) {
        let start = self.resize(record, bytes.len(), 0);
        key::copy(bytes, &mut self.bytes[start..]);
    }

    /// Gives the payload the length `len`, keeping its first `kept` bytes, and says where it starts.
    #[inline(always)]
    fn resize(&mut self, record: Record, len: usize, kept: usize) -> usize {
        let old = self.payload(record);
        if len == old.len {
            return old.start;
        }
        if len > old.capacity {
            return self.move_to_cell(record, &old, len, kept);
        }
        if self.flags(record) & IN_CELL == 0 {
            let slack = ((old.capacity - len) / ALIGN).min(MOST_SLACK);
            self.set_header_end(record, len << (LEN_SHIFT - SLACK_SHIFT) | slack);
        } else {
            self.set_u32(old.start - HEADER_LEN, len);
        }
        old.start
    }

    #[inline(never)]
    fn move_to_cell(&mut self, record: Record, old: &Payload, len: usize, kept: usize) -> usize {
        // Doubling keeps a value that grows step by step at constant cost per byte.
        let capacity = len.max(2 * old.len).min(u32::MAX as usize - ALIGN).next_multiple_of(ALIGN);
        assert!(len <= capacity, "the limits on memtables and batches keep a value under 4 GiB");
        let cell = self.allocate(HEADER_LEN + capacity);
        self.set_u32(cell, len);
        self.set_u32(cell + 4, capacity);
        self.bytes.copy_within(old.start..old.start + kept, cell + HEADER_LEN);
        self.set_header_end(record, cell / ALIGN);
        *self.flags_mut(record) |= IN_CELL;
        self.cells += 1;
        self.grown += (len - old.capacity).next_multiple_of(ALIGN);
        cell + HEADER_LEN
    }

    #[inline(always)]
    pub(super) fn set_value(&mut self, record: Record, value: Value<'_>) {
        let len = payload_len(value);
        let start = self.resize(record, len, 0);
        write_payload(&mut self.bytes[start..start + len], value);
        let flags = self.flags_mut(record);
        *flags = *flags & !TAG | value.tag();
    }

    /// Adds to the value. `expiry` replaces the record's, and is `NEVER` exactly if that one is.
    pub(super) fn extend_value(&mut self, record: Record, more: &[u8], expiry: i64) {
        let len = self.payload(record).len;
        let start = self.resize(record, len + more.len(), len);
        if expiry != NEVER {
            self.bytes[start..start + EXPIRY_LEN].copy_from_slice(&expiry.to_le_bytes());
        }
        self.bytes[start + len..][..more.len()].copy_from_slice(more);
    }

    #[inline(always)]
    pub(super) fn is_outside(&self, record: Record) -> bool {
        self.flags(record) & OUTSIDE != 0
    }

    #[inline(always)]
    pub(super) fn set_outside(&mut self, record: Record, is_outside: bool) {
        let flags = self.flags_mut(record);
        *flags = if is_outside { *flags | OUTSIDE } else { *flags & !OUTSIDE };
    }

    #[inline(always)]
    pub(super) fn is_cleared(&self, group: Record) -> bool {
        self.flags(group) & CLEARED != 0
    }

    pub(super) fn set_cleared(&mut self, group: Record) {
        *self.flags_mut(group) |= CLEARED;
    }

    /// The number of the group that the record stands for, if it stands for one.
    #[inline(always)]
    pub(super) fn group(&self, record: Record) -> Option<usize> {
        (self.flags(record) & GROUP != 0).then(|| self.u32_at(self.payload(record).start))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, record: Record) {
        // A short record often crosses into the next cache line.
        let last_word = self.longest.saturating_sub(ALIGN).min(LINE_LEN);
        raw::prefetch(&self.bytes, record as usize * ALIGN);
        raw::prefetch(&self.bytes, record as usize * ALIGN + last_word);
    }

    /// As much as the usual record has, up to four cache lines.
    #[inline(always)]
    pub(super) fn prefetch_whole(&self, record: Record) {
        self.prefetch(record);
        for reach in [LINE_LEN, 2 * LINE_LEN] {
            if self.pushed > (reach + ALIGN) * self.records {
                raw::prefetch(&self.bytes, record as usize * ALIGN + reach + LINE_LEN);
            }
        }
    }

    /// Starts loading the record that `hash` probably has at home, and says whether there is one.
    #[inline(always)]
    pub(super) fn prefetch_home(&self, hash: KeyHash) -> bool {
        self.homes
            .guess(hash, &self.bytes)
            .inspect(|at| self.prefetch((at / ALIGN) as Record))
            .is_some()
    }

    /// The two after the one that `hash` chooses.
    #[inline(always)]
    pub(super) fn prefetch_next_homes(&self, hash: KeyHash) {
        (1..=2).for_each(|passed| self.homes.prefetch(hash, passed, &self.bytes));
    }

    pub(super) fn prefetch_free_home(&self, hash: KeyHash) {
        self.homes.free_for(hash).inspect(|at| self.prefetch((at / ALIGN) as Record));
    }

    /// A short value may end in the next cache line. Its place is otherwise known only from the header.
    #[inline(always)]
    pub(super) fn prefetch_after_key(&self, record: Record, key_len: usize) {
        raw::prefetch(&self.bytes, record as usize * ALIGN + HEADER_LEN + key_len + 15);
    }

    #[inline(always)]
    pub(super) fn prefetch_cell(&self, record: Record) {
        if self.flags(record) & IN_CELL != 0 {
            let cell = (self.header(record) >> SLACK_SHIFT) as usize * ALIGN;
            raw::prefetch(&self.bytes, cell);
            raw::prefetch(&self.bytes, cell + LINE_LEN - 1);
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_value(&self, record: Record) {
        let Payload { start, len, .. } = self.payload(record);
        Medium::Memory.prefetch(&self.bytes, start, len);
    }

    #[inline(always)]
    pub(super) fn prefetch_end_of_value(&self, record: Record) {
        let Payload { start, len, .. } = self.payload(record);
        raw::prefetch(&self.bytes, start + len);
        raw::prefetch(&self.bytes, start + len + 63);
    }
}

#[inline(always)]
fn payload_len(value: Value<'_>) -> usize {
    value.bytes.len() + if value.expiry == NEVER { 0 } else { EXPIRY_LEN }
}

#[inline(always)]
fn write_payload(mut payload: &mut [u8], value: Value<'_>) {
    if value.expiry != NEVER {
        let expiry;
        (expiry, payload) = payload.split_at_mut(EXPIRY_LEN);
        expiry.copy_from_slice(&value.expiry.to_le_bytes());
    }
    key::copy(value.bytes, payload);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_shrinks_and_grows_back_stays_in_its_record() {
        for (key_len, value_len) in [(0, 1), (3, 21), (8, 1000), (crate::MAX_KEY_LEN, 40)] {
            let (mut arena, key) = (Arena::default(), vec![7; key_len]);
            let record =
                arena.push(&key, KeyHash::default(), Value::put(&vec![1; value_len], NEVER));
            let neighbour = arena.push(b"next", KeyHash::default(), Value::put(b"door", NEVER));
            let used = arena.used;
            for len in [0, value_len, value_len / 2, 1, value_len] {
                arena.set_value(record, Value::put(&vec![2; len], NEVER));
                let (found, value) = arena.entry(record);
                assert_eq!((found, value.bytes), (&key[..], &vec![2; len][..]));
            }
            assert_eq!(arena.used, used);
            arena.set_value(record, Value::put(&vec![3; value_len + ALIGN], NEVER));
            assert_eq!(
                (arena.key(neighbour), arena.value(neighbour).bytes),
                (&b"next"[..], &b"door"[..])
            );
        }
    }
}
