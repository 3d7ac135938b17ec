//! Records in key order, put in order lazily.
//!
//! A write finds its leaf by binary search over fences and is appended there. A full leaf is
//! parted round its median, and a leaf is sorted when a read reaches it. So no step handles more
//! than one leaf, there is no long pause, and a reader sees a single run.

use super::arena::Record;
use super::leaf::{Keys, LEAF_SLOTS, Leaf};
use crate::key::Slot;

/// What a memtable's lists hold in all, kept current by every change.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    pub(super) slots: usize,
    pub(super) memory: usize,
}

impl Footprint {
    #[inline]
    fn add(&mut self, leaf: &Leaf) {
        self.slots += leaf.slots().len();
        self.memory += leaf.memory();
    }

    #[inline]
    fn subtract(&mut self, leaf: &Leaf) {
        self.slots -= leaf.slots().len();
        self.memory -= leaf.memory();
    }

    #[inline]
    fn track<T>(&mut self, leaf: &mut Leaf, change: impl FnOnce(&mut Leaf) -> T) -> T {
        self.subtract(leaf);
        let outcome = change(leaf);
        self.add(leaf);
        outcome
    }
}

/// Most lists are the few entries of one prefix, and cost only their one leaf.
#[derive(Debug)]
pub(super) enum List {
    Short(Leaf),
    Long(Box<Leaves>),
}

#[derive(Debug, Default)]
pub(super) struct Leaves {
    leaves: Vec<Leaf>,
    /// `fences[i]` is the least key that belongs in `leaves[i + 1]`. One with reference 0 stands
    /// below all keys of its abbreviation.
    fences: Vec<Slot>,
}

impl Default for List {
    fn default() -> Self {
        Self::Short(Leaf::default())
    }
}

impl List {
    /// Never empty.
    #[inline]
    pub(super) fn leaves(&self) -> &[Leaf] {
        match self {
            Self::Short(leaf) => std::slice::from_ref(leaf),
            Self::Long(long) => &long.leaves,
        }
    }

    #[inline]
    fn leaves_mut(&mut self) -> &mut [Leaf] {
        match self {
            Self::Short(leaf) => std::slice::from_mut(leaf),
            Self::Long(long) => &mut long.leaves,
        }
    }

    #[inline]
    pub(super) fn leaf_for(&self, keys: Keys<'_>, key: &[u8]) -> usize {
        let Self::Long(long) = self else { return 0 };
        let probe = Slot::new(key, 0);
        let passed = long.fences.partition_point(|&fence| fence <= probe);
        match &long.fences[passed..] {
            rest @ [next, ..] if next.ties(probe) => {
                passed + rest.partition_point(|&fence| keys.compare(fence, probe, key).is_le())
            }
            _ => passed,
        }
    }

    /// The last leaf that may hold keys before `end`.
    pub(super) fn leaf_for_end(&self, keys: Keys<'_>, end: Option<&[u8]>) -> usize {
        end.map_or(self.leaves().len() - 1, |end| self.leaf_for(keys, end))
    }

    #[inline]
    pub(super) fn insert(
        &mut self,
        keys: Keys<'_>,
        key: &[u8],
        record: Record,
        footprint: &mut Footprint,
    ) {
        let at = self.leaf_for(keys, key);
        let leaf = &mut self.leaves_mut()[at];
        footprint.track(leaf, |leaf| leaf.push(Slot::new(key, record)));
        if leaf.slots().len() >= LEAF_SLOTS {
            self.split(keys, at, footprint);
        }
    }

    fn split(&mut self, keys: Keys<'_>, at: usize, footprint: &mut Footprint) {
        let split = footprint.track(&mut self.leaves_mut()[at], |leaf| leaf.split(keys));
        let Some((fence, upper)) = split else { return };
        footprint.add(&upper);
        match self {
            Self::Short(lower) => {
                let leaves = vec![std::mem::take(lower), upper];
                *self = Self::Long(Box::new(Leaves { leaves, fences: vec![fence] }));
            }
            Self::Long(long) => {
                long.fences.insert(at, fence);
                long.leaves.insert(at + 1, upper);
            }
        }
    }

    pub(super) fn find(&self, keys: Keys<'_>, key: &[u8]) -> Option<Record> {
        self.leaves()[self.leaf_for(keys, key)].find(keys, key)
    }

    /// Sorts the leaves in `range` for good, where a reader would sort a copy.
    pub(super) fn tidy(
        &mut self,
        keys: Keys<'_>,
        range: std::ops::RangeInclusive<usize>,
        footprint: &mut Footprint,
    ) {
        for leaf in &mut self.leaves_mut()[range] {
            footprint.track(leaf, |leaf| leaf.tidy(keys));
        }
    }

    /// Removes the keys from `start` up to `end`. Leaves in between go unsorted.
    pub(super) fn remove(
        &mut self,
        keys: Keys<'_>,
        (start, end): (&[u8], Option<&[u8]>),
        footprint: &mut Footprint,
        removed: &mut impl FnMut(&[Slot]),
    ) {
        let (first, last) = (self.leaf_for(keys, start), self.leaf_for_end(keys, end));
        for (leaf, at) in self.leaves_mut()[first..=last].iter_mut().zip(first..) {
            let start = Some(start).filter(|start| at == first && !start.is_empty());
            let bounds = (start, end.filter(|_| at == last));
            footprint.track(leaf, |leaf| leaf.remove(keys, bounds, removed));
        }

        let Self::Long(long) = self else { return };
        let is_kept = |at: usize| usize::from(!long.leaves[at].slots().is_empty());
        let (from, to) = (first + is_kept(first), last + 1 - is_kept(last));
        if from < to {
            long.leaves.drain(from..to).for_each(|leaf| footprint.subtract(&leaf));
            match from.checked_sub(1) {
                _ if long.leaves.is_empty() => *self = Self::default(),
                Some(before) => drop(long.fences.drain(before..to - 1)),
                None => drop(long.fences.drain(..to)),
            }
        }
    }

    /// All records of the list and `more`, sorted at once into one oversized leaf.
    pub(super) fn sorted_with(&self, keys: Keys<'_>, more: &[Record]) -> Leaf {
        let present = self.leaves().iter().map(Leaf::slots);
        let mut slots =
            Vec::with_capacity(more.len() + present.clone().map(<[_]>::len).sum::<usize>());
        present.for_each(|present| slots.extend_from_slice(present));
        slots.extend(more.iter().map(|&record| keys.slot(record)));
        let mut leaf = Leaf::unsorted(slots);
        leaf.tidy(keys);
        leaf
    }

    pub(super) fn insert_all(
        &mut self,
        keys: Keys<'_>,
        records: &[Record],
        footprint: &mut Footprint,
    ) {
        if records.len() < self.leaves().len() * LEAF_SLOTS {
            records
                .iter()
                .for_each(|&record| self.insert(keys, keys.of(record), record, footprint));
            return;
        }
        let all = self.sorted_with(keys, records);
        self.leaves().iter().for_each(|leaf| footprint.subtract(leaf));
        let chunks = all.slots().chunks(LEAF_SLOTS / 2);
        let fences = chunks.clone().skip(1).map(|chunk| chunk[0]).collect();
        let leaves: Vec<_> = chunks.map(|chunk| Leaf::sorted(chunk.to_vec())).collect();
        leaves.iter().for_each(|leaf| footprint.add(leaf));
        *self = Self::Long(Box::new(Leaves { leaves, fences }));
    }
}
