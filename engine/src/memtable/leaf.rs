//! Records of neighbouring keys, sorted only when they are read.

use std::cmp::Ordering;

use super::arena::{Arena, Record};
use crate::sort::{Slot, sort_slots};

/// A leaf that is mostly sorted splits at this size, so that keeping it sorted is cheap.
pub(super) const LEAF_SLOTS: usize = 512;
/// One that nobody reads grows to this, so that writes have few places to go to. A poll sorts one
/// of each group at once.
const UNREAD_LEAF_SLOTS: usize = 2048;

/// The keys behind the slots of one list, without the prefix that they all share.
#[derive(Debug, Clone, Copy)]
pub(super) struct Keys<'a> {
    pub(super) arena: &'a Arena,
    pub(super) skip: usize,
}

impl<'a> Keys<'a> {
    #[inline(always)]
    pub(super) fn of(self, record: Record) -> &'a [u8] {
        &self.arena.key(record)[self.skip..]
    }

    /// Compares a slot's key with `key`, whose own slot is `probe`.
    #[inline]
    pub(super) fn compare(self, slot: Slot, probe: Slot, key: &[u8]) -> Ordering {
        slot.abbreviation()
            .cmp(&probe.abbreviation())
            .then_with(|| self.of(slot.reference()).cmp(key))
    }

    /// How many of the sorted `slots` are below `key`.
    pub(super) fn count_below(self, slots: &[Slot], key: &[u8]) -> usize {
        let probe = Slot::new(key, 0);
        slots.partition_point(|&slot| self.compare(slot, probe, key).is_lt())
    }

    /// As `count_below`, for the key of `slot`, which is read only if it must be.
    #[inline]
    fn count_before(self, slots: &[Slot], slot: Slot) -> usize {
        let below = slots.partition_point(|other| other.abbreviation() < slot.abbreviation());
        match &slots[below..] {
            rest @ [next, ..] if next.ties(slot) => {
                below + self.count_below(rest, self.of(slot.reference()))
            }
            _ => below,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Leaf {
    /// First the sorted part; then later writes, in any order.
    slots: Vec<Slot>,
    sorted: usize,
}

impl Leaf {
    pub(super) fn of_sorted(slots: &[Slot]) -> Self {
        Self { slots: slots.to_vec(), sorted: slots.len() }
    }

    /// In order only after [`Self::sort`].
    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline(always)]
    pub(super) fn push(&mut self, slot: Slot) {
        // Keys that arrive in order are never sorted.
        if self.sorted == self.slots.len()
            && self.slots.last().is_none_or(|last| last.abbreviation() < slot.abbreviation())
        {
            self.sorted += 1;
        }
        self.slots.push(slot);
    }

    /// For a leaf that is sorted.
    #[inline(always)]
    pub(super) fn insert_in_order(&mut self, keys: Keys<'_>, slot: Slot) {
        self.slots.insert(keys.count_before(&self.slots, slot), slot);
        self.sorted += 1;
    }

    #[inline(always)]
    fn is_mostly_sorted(&self) -> bool {
        self.sorted >= self.slots.len() / 2
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.slots.len() >= if self.is_mostly_sorted() { LEAF_SLOTS } else { UNREAD_LEAF_SLOTS }
    }

    pub(super) fn sort(&mut self, keys: Keys<'_>) {
        match self.slots.len() - self.sorted {
            0 => {}
            later if later <= self.sorted / 8 => self.merge_later(keys),
            _ => sort_slots(&mut self.slots, &|record| keys.of(record), 0),
        }
        self.sorted = self.slots.len();
    }

    /// Sorts the few later slots and puts them in their places, moving each sorted one once.
    fn merge_later(&mut self, keys: Keys<'_>) {
        let mut later = smallvec::SmallVec::<[Slot; 8]>::from_slice(&self.slots[self.sorted..]);
        sort_slots(&mut later, &|record| keys.of(record), 0);
        let mut unmoved = self.sorted;
        for (before, &slot) in later.iter().enumerate().rev() {
            let place = keys.count_before(&self.slots[..unmoved], slot);
            self.slots.copy_within(place..unmoved, place + before + 1);
            self.slots[place + before] = slot;
            unmoved = place;
        }
    }

    /// Moves the upper half to a new leaf and gives its fence.
    #[cold]
    pub(super) fn split(&mut self, keys: Keys<'_>) -> (Slot, Self) {
        let (fence, at) = self.partition().unwrap_or_else(|| {
            self.sort(keys);
            (self.slots[self.slots.len() / 2], self.slots.len() / 2)
        });
        let upper =
            Self { slots: self.slots.split_off(at), sorted: self.sorted.saturating_sub(at) };
        self.slots.shrink_to_fit();
        self.sorted = self.sorted.min(at);
        (fence, upper)
    }

    /// Parts the slots round an abbreviation without sorting them, unless too many tie with it.
    fn partition(&mut self) -> Option<(Slot, usize)> {
        const SAMPLES: usize = 31;
        if self.is_mostly_sorted() {
            return None;
        }
        let (len, slots) = (self.slots.len(), &mut self.slots[..]);
        let mut samples: [Slot; SAMPLES] = std::array::from_fn(|i| slots[i * len / SAMPLES]);
        let fence = samples.select_nth_unstable(SAMPLES / 2).1.with_reference(0);
        let mut below = 0;
        for at in 0..len {
            // Swapping either way avoids a branch that could not be predicted.
            let is_below = slots[at] < fence;
            slots.swap(at, below);
            below += usize::from(is_below);
        }
        self.sorted = 0;
        (len / 5..=len * 4 / 5).contains(&below).then_some((fence, below))
    }

    /// Removes the keys from `start` up to `end`, where no bound is the leaf's own.
    pub(super) fn remove(
        &mut self,
        keys: Keys<'_>,
        (start, end): (Option<&[u8]>, Option<&[u8]>),
        removed: &mut Vec<Record>,
    ) {
        if start.is_some() || end.is_some() {
            self.sort(keys);
        }
        let from = start.map_or(0, |start| keys.count_below(&self.slots, start));
        let to = end.map_or(self.slots.len(), |end| keys.count_below(&self.slots, end));
        removed.extend(self.slots.drain(from..to).map(Slot::reference));
        self.sorted = self.slots.len();
    }
}
