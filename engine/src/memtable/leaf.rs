//! A few hundred records of neighbouring keys, sorted only when they are read.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::arena::{Arena, Record};
use crate::key::{Slot, sort_slots};

/// A leaf splits when it has this many slots.
pub(super) const LEAF_SLOTS: usize = 512;

/// The keys behind the slots of one list, without the prefix that they all share.
#[derive(Debug, Clone, Copy)]
pub(super) struct Keys<'a> {
    pub(super) arena: &'a Arena,
    pub(super) skip: usize,
}

impl<'a> Keys<'a> {
    #[inline]
    pub(super) fn of(self, record: Record) -> &'a [u8] {
        &self.arena.key(record)[self.skip..]
    }

    #[inline]
    pub(super) fn slot(self, record: Record) -> Slot {
        Slot::new(self.of(record), record)
    }

    /// Compares a slot's key with `key`, whose own slot is `probe`.
    #[inline]
    pub(super) fn compare(self, slot: Slot, probe: Slot, key: &[u8]) -> Ordering {
        slot.abbreviation()
            .cmp(&probe.abbreviation())
            .then_with(|| self.of(slot.reference()).cmp(key))
    }

    #[inline]
    fn compare_slots(self, a: Slot, b: Slot) -> Ordering {
        a.abbreviation()
            .cmp(&b.abbreviation())
            .then_with(|| self.of(a.reference()).cmp(self.of(b.reference())))
    }

    /// How many of the sorted `slots` are below `key`.
    pub(super) fn count_below(self, slots: &[Slot], key: &[u8]) -> usize {
        let probe = Slot::new(key, 0);
        slots.partition_point(|&slot| self.compare(slot, probe, key).is_lt())
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Leaf {
    /// First the sorted part, with no key twice; then later writes, in any order.
    slots: Vec<Slot>,
    sorted: usize,
}

impl Leaf {
    pub(super) fn unsorted(slots: Vec<Slot>) -> Self {
        Self { slots, sorted: 0 }
    }

    pub(super) fn sorted(slots: Vec<Slot>) -> Self {
        Self { sorted: slots.len(), slots }
    }

    /// In order only after [`Self::tidy`].
    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.slots.capacity() * size_of::<Slot>()
    }

    #[inline]
    pub(super) fn push(&mut self, slot: Slot) {
        // Keys that arrive in order are never sorted.
        if self.sorted == self.slots.len()
            && self.slots.last().is_none_or(|last| last.abbreviation() < slot.abbreviation())
        {
            self.sorted += 1;
        }
        self.slots.push(slot);
    }

    /// The newest record of `key`.
    pub(super) fn find(&self, keys: Keys<'_>, key: &[u8]) -> Option<Record> {
        let probe = Slot::new(key, 0);
        let (sorted, later) = self.slots.split_at(self.sorted);
        let candidates = later.iter().chain(sorted.get(keys.count_below(sorted, key)));
        candidates
            .filter(|slot| slot.ties(probe) && keys.of(slot.reference()) == key)
            .map(|slot| slot.reference())
            .max()
    }

    /// Sorts, and keeps only the newest record of each key.
    pub(super) fn tidy(&mut self, keys: Keys<'_>) {
        const INSERTED_ONE_BY_ONE: usize = 8;
        if self.slots.len() - self.sorted > INSERTED_ONE_BY_ONE {
            sort_slots(&mut self.slots, &|record| keys.of(record));
            self.slots.dedup_by(|newer, older| {
                let is_same = newer.ties(*older) && keys.compare_slots(*newer, *older).is_eq();
                if is_same {
                    *older = *newer;
                }
                is_same
            });
            self.sorted = self.slots.len();
        }
        while let Some(&slot) = self.slots.get(self.sorted) {
            let sorted = &self.slots[..self.sorted];
            match sorted.binary_search_by(|&other| keys.compare_slots(other, slot)) {
                Ok(same) => {
                    self.slots[same] = self.slots[same].max(slot);
                    self.slots.swap_remove(self.sorted);
                }
                Err(place) => {
                    self.slots.copy_within(place..self.sorted, place + 1);
                    self.slots[place] = slot;
                    self.sorted += 1;
                }
            }
        }
    }

    /// The slots in order, through a copy if the leaf is not tidy.
    pub(super) fn in_order(&self, keys: Keys<'_>) -> Cow<'_, [Slot]> {
        if self.sorted == self.slots.len() {
            return Cow::Borrowed(&self.slots);
        }
        let mut copy = self.clone();
        copy.tidy(keys);
        Cow::Owned(copy.slots)
    }

    /// Moves the upper half to a new leaf and gives its fence. If dropping duplicates makes enough
    /// room, there is no split.
    pub(super) fn split(&mut self, keys: Keys<'_>) -> Option<(Slot, Self)> {
        let (fence, at) = self.partition().or_else(|| {
            self.tidy(keys);
            let at = self.slots.len() / 2;
            (self.slots.len() > LEAF_SLOTS * 3 / 4).then(|| (self.slots[at], at))
        })?;
        let mut slots = Vec::with_capacity(LEAF_SLOTS);
        slots.extend(self.slots.drain(at..));
        let upper = Self { slots, sorted: self.sorted.saturating_sub(at) };
        self.sorted = self.sorted.min(at);
        Some((fence, upper))
    }

    /// Parts the slots round an abbreviation without sorting them, unless too many tie with it.
    fn partition(&mut self) -> Option<(Slot, usize)> {
        const SAMPLES: usize = 31;
        let len = self.slots.len();
        if self.sorted == len {
            return None;
        }
        let mut samples: [Slot; SAMPLES] = std::array::from_fn(|i| self.slots[i * len / SAMPLES]);
        let fence = samples.select_nth_unstable(SAMPLES / 2).1.with_reference(0);
        let mut below = 0;
        for at in 0..len {
            // Swapping either way avoids a branch that could not be predicted.
            let is_below = self.slots[at] < fence;
            self.slots.swap(at, below);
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
        removed: &mut impl FnMut(&[Slot]),
    ) {
        if start.is_some() || end.is_some() {
            self.tidy(keys);
        }
        let from = start.map_or(0, |start| keys.count_below(&self.slots, start));
        let to = end.map_or(self.slots.len(), |end| keys.count_below(&self.slots, end));
        removed(&self.slots[from..to]);
        self.slots.drain(from..to);
        self.sorted = self.slots.len();
    }
}
