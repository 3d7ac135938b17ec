//! Records in key order, put in order lazily.
//!
//! A write finds its leaf by binary search over fences and is appended there. A full leaf is
//! parted round its median, and a leaf is sorted when a read reaches it. So no step handles more
//! than one leaf, there is no long pause, and a reader sees a single run.

use super::arena::{PREFETCH_DISTANCE, Record};
use super::lazy::Lazy;
use super::leaf::{Keys, LEAF_SLOTS, Leaf};
use crate::sort::{Slot, sort_slots};

const MOST_SHORT: usize = 32;

/// Most lists are the few entries of one prefix. They cost only their one leaf, which stays sorted.
#[derive(Debug)]
pub(super) enum List {
    Short(Leaf),
    Long(Box<Leaves>),
}

#[derive(Debug)]
pub(super) struct Leaves {
    /// Never none.
    leaves: Vec<Lazy<Leaf>>,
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
    fn of_sorted(slots: &[Slot]) -> Self {
        if slots.len() <= MOST_SHORT {
            return Self::Short(Leaf::of_sorted(slots));
        }
        let chunks = slots.chunks(LEAF_SLOTS / 2);
        let fences = chunks.clone().skip(1).map(|chunk| chunk[0]).collect();
        let leaves = chunks.map(|chunk| Lazy::new(Leaf::of_sorted(chunk))).collect();
        Self::Long(Box::new(Leaves { leaves, fences }))
    }

    #[inline]
    pub(super) fn leaf_count(&self) -> usize {
        if let Self::Long(long) = self { long.leaves.len() } else { 1 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Short(leaf) if leaf.slots().is_empty())
    }

    pub(super) fn in_order(&self, keys: Keys<'_>, at: usize) -> &[Slot] {
        match self {
            Self::Short(leaf) => leaf.slots(),
            Self::Long(long) => long.leaves[at].get(|leaf| leaf.sort(keys)).slots(),
        }
    }

    #[inline(always)]
    fn leaf_mut(&mut self, at: usize) -> &mut Leaf {
        match self {
            Self::Short(leaf) => leaf,
            Self::Long(long) => long.leaves[at].get_mut(),
        }
    }

    /// The leaf that `key` belongs in. No key is the end of all.
    #[inline(always)]
    pub(super) fn leaf_for(&self, keys: Keys<'_>, key: Option<&[u8]>) -> usize {
        let (Self::Long(long), Some(key)) = (self, key) else { return self.leaf_count() - 1 };
        let probe = Slot::new(key, 0);
        let passed = long.fences.partition_point(|&fence| fence <= probe);
        match &long.fences[passed..] {
            rest @ [next, ..] if next.ties(probe) => {
                passed + rest.partition_point(|&fence| keys.compare(fence, probe, key).is_le())
            }
            _ => passed,
        }
    }

    /// The list does not have `key` yet.
    #[inline(always)]
    pub(super) fn insert(&mut self, keys: Keys<'_>, key: &[u8], record: Record) {
        let (at, slot) = (self.leaf_for(keys, Some(key)), Slot::new(key, record));
        match self {
            Self::Short(leaf) => {
                leaf.insert_in_order(keys, slot);
                if leaf.slots().len() > MOST_SHORT {
                    *self = Self::of_sorted(leaf.slots());
                }
            }
            Self::Long(long) => {
                let leaf = long.leaves[at].get_mut();
                leaf.push(slot);
                if leaf.is_full() {
                    let (fence, upper) = leaf.split(keys);
                    long.fences.insert(at, fence);
                    long.leaves.insert(at + 1, Lazy::new(upper));
                }
            }
        }
    }

    /// As `insert` for each. If they are many, it sorts all anew.
    pub(super) fn insert_all(&mut self, keys: Keys<'_>, records: &[Record]) {
        let leaves = 0..self.leaf_count();
        if (self.is_empty() || records.len() >= leaves.len() * LEAF_SLOTS)
            && let len = leaves.clone().map(|at| self.leaf_mut(at).slots().len()).sum::<usize>()
            && records.len() >= len / 4
        {
            let mut slots = Vec::with_capacity(len + records.len());
            leaves.for_each(|at| slots.extend(std::mem::take(self.leaf_mut(at)).slots()));
            slots.extend(records.iter().map(|&record| Slot::new(keys.of(record), record)));
            sort_slots(&mut slots, &|record| keys.of(record), 0);
            return *self = Self::of_sorted(&slots);
        }
        for (index, &record) in records.iter().enumerate() {
            records.get(index + PREFETCH_DISTANCE).inspect(|&&ahead| keys.arena.prefetch(ahead));
            self.insert(keys, keys.of(record), record);
        }
    }

    /// Moves the records from `start` up to `end` to `removed`. Leaves in between go unsorted.
    pub(super) fn remove(
        &mut self,
        keys: Keys<'_>,
        (start, end): (&[u8], Option<&[u8]>),
        removed: &mut Vec<Record>,
    ) {
        let (first, last) = (self.leaf_for(keys, Some(start)), self.leaf_for(keys, end));
        for at in first..=last {
            let start = Some(start).filter(|start| at == first && !start.is_empty());
            self.leaf_mut(at).remove(keys, (start, end.filter(|_| at == last)), removed);
        }

        let mut is_kept = |at| usize::from(!self.leaf_mut(at).slots().is_empty());
        let (from, to) = (first + is_kept(first), last + 1 - is_kept(last));
        if let Self::Long(long) = self
            && from < to
        {
            long.leaves.drain(from..to);
            match from.checked_sub(1) {
                _ if long.leaves.is_empty() => *self = Self::default(),
                Some(before) => drop(long.fences.drain(before..to - 1)),
                None => drop(long.fences.drain(..to)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::arena::Arena;
    use super::*;
    use crate::value::Value;

    /// Each removal moves the rest of its leaf.
    #[test]
    fn records_that_come_all_at_once_are_still_in_short_leaves() {
        let (mut arena, mut list) = (Arena::default(), List::default());
        let push =
            |number: u32| arena.push(&number.to_le_bytes(), Default::default(), Value::DELETE);
        let records: Vec<_> = (0..10_000).map(push).collect();
        let keys = Keys { arena: &arena, skip: 0 };
        list.insert_all(keys, &records);
        let lens = (0..list.leaf_count()).map(|at| list.in_order(keys, at).len());
        assert!(lens.clone().sum::<usize>() == records.len() && lens.max() <= Some(LEAF_SLOTS));
    }
}
