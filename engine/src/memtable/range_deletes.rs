//! What a memtable hides from older layers.

use super::Memtable;
use super::arena::{PREFETCH_DISTANCE, Record};
use super::lazy::Lazy;
use crate::key::{KeyRange, RangeSet};
use crate::sort::{Slot, sort_slots};
use crate::value::Kind;

/// Clearing a whole prefix only marks its group, which costs what deleting one key does. Those
/// groups are put in order when a read across prefixes needs that.
#[derive(Debug, Default)]
pub(super) struct RangeDeletes {
    pub(super) ranges: RangeSet,
    /// The marked groups: those that are in order, and the later ones.
    cleared: Lazy<(RangeSet, Vec<Record>)>,
    /// Their number, and what they take once all are in order.
    pub(super) cleared_len: usize,
    cleared_memory: usize,
}

impl Memtable {
    /// With no older layer to hide, nothing is remembered of the range.
    pub(crate) fn delete_range(&mut self, range: &KeyRange, has_older: bool) {
        if range.is_empty() {
            return;
        }
        // The order cannot tell which clean records the range covers.
        self.arena.forget_clean();
        self.stop_carry();
        self.carry.leave_out();
        self.list_all();
        let removed = self.order.remove(&self.arena, range);
        for (at, &record) in removed.iter().enumerate() {
            removed.get(at + PREFETCH_DISTANCE).inspect(|&&ahead| self.arena.prefetch(ahead));
            self.arena.set_outside(record, true);
            self.deletes -= usize::from(self.arena.kind(record) == Kind::Delete);
        }
        let deletes = &mut self.range_deletes;
        match self.order.whole_prefix(range) {
            _ if !has_older => {}
            None => deletes.ranges.insert(range),
            Some(prefix) => {
                let group = self.order.group_or_new(&mut self.arena, prefix);
                if !self.arena.is_cleared(group) {
                    self.arena.set_cleared(group);
                    deletes.cleared.get_mut().1.push(group);
                    deletes.cleared_len += 1;
                    deletes.cleared_memory += RangeSet::memory_of(range);
                }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn has_range_deletes(&self) -> bool {
        self.range_delete_memory() > 0
    }

    #[inline(always)]
    pub(crate) fn range_delete_memory(&self) -> usize {
        self.range_deletes.ranges.memory() + self.range_deletes.cleared_memory
    }

    #[inline(always)]
    pub(crate) fn hides(&self, key: &[u8]) -> bool {
        self.has_range_deletes()
            && (self.order.prefix_of(key).is_some_and(|prefix| self.has_cleared(prefix))
                || self.range_deletes.ranges.covers(key))
    }

    fn has_cleared(&self, prefix: &[u8]) -> bool {
        self.range_deletes.cleared_memory > 0 && self.order.is_cleared(&self.arena, prefix)
    }

    /// The first hidden stretch of `range`, or in reverse the last.
    pub(crate) fn first_hidden(&self, range: &KeyRange, reverse: bool) -> Option<KeyRange> {
        let hidden = || self.range_deletes.ranges.first_within(range, reverse);
        let cleared = match self.order.sole_prefix(range) {
            Some(prefix) => return self.has_cleared(prefix).then(|| range.clone()).or_else(hidden),
            None => self.cleared().first_within(range, reverse),
        };
        [cleared, hidden()].into_iter().flatten().reduce(|a, b| match a.overlaps(&b) {
            true => a.hull(&b),
            false if (a.start() < b.start()) != reverse => a,
            false => b,
        })
    }

    /// In no order.
    pub(crate) fn range_deletes(&self) -> impl Iterator<Item = KeyRange> {
        self.range_deletes.ranges.iter().chain(self.cleared().iter())
    }

    pub(super) fn cleared(&self) -> &RangeSet {
        let prefix = |group| self.arena.key(group);
        let (ranges, _) = self.range_deletes.cleared.get(|(ranges, later)| {
            let mut groups: Vec<_> = later.drain(..).map(|it| Slot::new(prefix(it), it)).collect();
            sort_slots(&mut groups, &prefix, 0);
            groups.iter().for_each(|it| ranges.insert(&KeyRange::prefix(prefix(it.reference()))));
        });
        ranges
    }
}
