//! Copies of queue entries, and their order.

use std::cmp::Ordering;

use crate::key::{self, Key, Slot, sort_slots};
use crate::read::Entry;

/// A key's place in the queue.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position<'a> {
    pub(super) suffix: &'a [u8],
    /// All of the key if it is too short for a group.
    pub(super) prefix: &'a [u8],
}

impl<'a> Position<'a> {
    #[inline(always)]
    pub(super) fn of(key: &'a [u8], prefix_len: usize) -> Self {
        let (prefix, suffix) = key.split_at(prefix_len.min(key.len()));
        Self { suffix, prefix }
    }

    #[inline(always)]
    pub(super) fn compare(self, other: Position<'_>) -> Ordering {
        key::compare(self.suffix, other.suffix).then_with(|| self.prefix.cmp(other.prefix))
    }
}

/// An owned position. The default is before all keys.
#[derive(Debug, Default)]
pub(super) struct Bound {
    pub(super) suffix: Key,
    prefix: Key,
}

impl Bound {
    pub(super) fn at(position: Position<'_>) -> Self {
        Self { suffix: Key::from_slice(position.suffix), prefix: Key::from_slice(position.prefix) }
    }

    pub(super) fn just_after(position: Position<'_>) -> Self {
        Self { suffix: Key::from_slice(position.suffix), prefix: key::just_after(position.prefix) }
    }

    #[inline(always)]
    pub(super) fn is_above(&self, position: Position<'_>) -> bool {
        position.compare(Position { suffix: &self.suffix, prefix: &self.prefix }).is_lt()
    }
}

#[derive(Debug, Clone, Copy)]
struct Item {
    start: usize,
    value_len: usize,
    expiry: i64,
    key_len: u32,
    /// Or [`DELETED`].
    group: u32,
}

const DELETED: u32 = u32::MAX;

/// Slots abbreviate the suffix and refer to an item.
#[derive(Debug, Default)]
pub(super) struct Entries {
    pub(super) prefix_len: usize,
    items: Vec<Item>,
    bytes: Vec<u8>,
}

impl Entries {
    /// What an entry takes beside its bytes.
    pub(super) const OVERHEAD: usize = size_of::<Item>() + size_of::<Slot>();

    pub(super) fn new(prefix_len: usize) -> Self {
        Self { prefix_len, ..Self::default() }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.items.len() * Self::OVERHEAD
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity() + self.items.capacity() * size_of::<Item>()
    }

    /// Keeps room for about `size`.
    pub(super) fn clear(&mut self, size: usize) {
        self.items.clear();
        self.items.shrink_to(size / Self::OVERHEAD);
        self.bytes.clear();
        self.bytes.shrink_to(size);
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry<'_>, group: u32) -> Slot {
        let Entry { key, value, expires_at } = entry;
        let expiry = expires_at.unwrap_or(crate::value::NEVER);
        let slot = Slot::new(Position::of(key, self.prefix_len).suffix, self.items.len() as u32);
        self.items.push(Item {
            start: self.bytes.len(),
            value_len: value.len(),
            expiry,
            key_len: key.len() as u32,
            group,
        });
        self.bytes.extend_from_slice(key);
        if !value.is_empty() {
            self.bytes.extend_from_slice(value);
        }
        slot
    }

    #[inline(always)]
    fn item(&self, slot: Slot) -> &Item {
        &self.items[slot.reference() as usize]
    }

    #[inline(always)]
    pub(super) fn entry(&self, slot: Slot) -> Entry<'_> {
        let Item { start, value_len, expiry, key_len, .. } = *self.item(slot);
        let (key, value) =
            self.bytes[start..][..key_len as usize + value_len].split_at(key_len as usize);
        Entry::new(key, value, expiry)
    }

    #[inline(always)]
    pub(super) fn position(&self, slot: Slot) -> Position<'_> {
        Position::of(self.entry(slot).key, self.prefix_len)
    }

    #[inline]
    pub(super) fn group(&self, slot: Slot) -> u32 {
        self.item(slot).group
    }

    #[inline]
    pub(super) fn is_deleted(&self, slot: Slot) -> bool {
        self.group(slot) == DELETED
    }

    pub(super) fn delete(&mut self, slot: Slot) {
        self.items[slot.reference() as usize].group = DELETED;
    }

    #[inline(always)]
    pub(super) fn compare(&self, a: Slot, b: Slot) -> Ordering {
        a.abbreviation()
            .cmp(&b.abbreviation())
            .then_with(|| self.position(a).compare(self.position(b)))
    }

    /// Compares with `position`, whose own slot is `probe`.
    #[inline(always)]
    pub(super) fn compare_to(&self, slot: Slot, probe: Slot, position: Position<'_>) -> Ordering {
        slot.abbreviation()
            .cmp(&probe.abbreviation())
            .then_with(|| self.position(slot).compare(position))
    }

    /// For entries that were pushed in key order, which settles ties between groups.
    pub(super) fn sort(&self, slots: &mut [Slot]) {
        sort_slots(slots, &|reference| {
            self.position(Slot::default().with_reference(reference)).suffix
        });
    }
}
