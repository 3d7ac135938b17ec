//! The order of a memtable's keys, in two levels.
//!
//! Keys with a prefix are in their group's list, which a hash of the prefix finds. The top list
//! orders the groups, and the keys that have no prefix. Only a read across prefixes needs it, so
//! it is lazy. A point keyspace has no prefixes, and so only the top list.

use super::arena::{Arena, PREFETCH_DISTANCE, Record};
use super::hash_index::{HashIndex, KeyHash};
use super::lazy::Lazy;
use super::leaf::Keys;
use super::list::List;
use crate::key::{self, Key, KeyRange, PrefixRule};

#[derive(Debug, Default)]
pub(super) struct Order {
    pub(super) rule: Option<PrefixRule>,
    groups: Vec<List>,
    group_index: HashIndex,
    top: Lazy<Top>,
    /// Records that are to go to their lists together, which keeps the lists in the processor's cache.
    unlisted: Vec<Record>,
    /// The records in the order, with groups.
    len: usize,
}

#[derive(Debug, Default)]
struct Top {
    list: List,
    /// They stay outside the list until a read needs them in order.
    waiting: Vec<Record>,
    /// Groups that were emptied, and that may still be in the list or waiting. Some have returned since.
    leaving: Vec<Record>,
}

impl Top {
    fn settle(&mut self, arena: &Arena) {
        let keys = Keys { arena, skip: 0 };
        if !self.leaving.is_empty() {
            self.waiting.retain(|&record| !arena.is_outside(record));
            self.waiting.sort_unstable();
            self.waiting.dedup();
        }
        for prefix in std::mem::take(&mut self.leaving).into_iter().map(|group| arena.key(group)) {
            self.list.remove(keys, (prefix, Some(&key::just_after(prefix))), &mut Vec::new());
        }
        self.list.insert_all(keys, &self.waiting);
        self.waiting.clear();
        self.waiting.shrink_to(MOST_KEPT);
    }
}

/// As many waiting records as gather between two polls of a busy queue.
const MOST_KEPT: usize = 1024;
const MOST_UNLISTED: usize = 8192;
/// A record's slot, with its share of the spare room in leaves.
const MEMORY_PER_RECORD: usize = 24;

/// A range's bounds without the prefix of the list that it is applied to.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

impl Order {
    pub(super) fn new(rule: Option<PrefixRule>) -> Self {
        Self { rule, ..Self::default() }
    }

    /// Includes what sorting the top list will need, but no group that is yet to be listed.
    pub(super) fn memory(&self, arena: &Arena) -> usize {
        const LEAST_LEAF: usize = 40;
        arena.records() * MEMORY_PER_RECORD
            + self.groups.capacity() * size_of::<List>()
            + self.groups.len() * LEAST_LEAF
            + self.unlisted.capacity() * size_of::<Record>()
            + self.group_index.memory()
    }

    pub(super) fn memory_for_sorting(&self, arena: &Arena) -> usize {
        let in_top = if self.rule.is_some() { self.groups.len() } else { arena.records() };
        in_top * (MEMORY_PER_RECORD - size_of::<Record>())
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The records of the top list that no read has needed in order, from the oldest on.
    pub(super) fn waiting(&mut self) -> &mut [Record] {
        &mut self.top.get_mut().waiting
    }

    #[inline(always)]
    pub(super) fn prefix_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        self.rule.as_ref()?.prefix_of(key)
    }

    pub(super) fn sole_prefix<'r>(&self, range: &'r KeyRange) -> Option<&'r [u8]> {
        range.sole_prefix(self.rule?)
    }

    /// The prefix, if `range` is all of one.
    pub(super) fn whole_prefix<'r>(&self, range: &'r KeyRange) -> Option<&'r [u8]> {
        let prefix =
            self.sole_prefix(range).filter(|prefix| prefix.len() == range.start().len())?;
        range.end().is_none_or(|end| !key::starts_with(end, prefix)).then_some(prefix)
    }

    pub(super) fn is_cleared(&self, arena: &Arena, prefix: &[u8]) -> bool {
        self.group_record(arena, prefix).is_some_and(|group| arena.is_cleared(group))
    }

    #[inline]
    fn group_record(&self, arena: &Arena, prefix: &[u8]) -> Option<Record> {
        self.group_index.find(KeyHash::of(prefix), |record| arena.has_key(record, prefix))
    }

    pub(super) fn group(&self, arena: &Arena, prefix: &[u8]) -> Option<&List> {
        assert!(self.unlisted.is_empty(), "all records are listed before a read in order");
        Some(self.numbered(number_of(arena, self.group_record(arena, prefix)?)))
    }

    pub(super) fn numbered(&self, number: usize) -> &List {
        &self.groups[number]
    }

    pub(super) fn top(&self, arena: &Arena) -> &List {
        assert!(self.unlisted.is_empty(), "all records are listed before a read in order");
        &self.top.get(|top| top.settle(arena)).list
    }

    /// No list may be read before [`Self::list_all`].
    #[inline(always)]
    pub(super) fn insert(&mut self, record: Record) {
        self.len += 1;
        match self.rule {
            None => self.top.get_mut().waiting.push(record),
            Some(_) => self.unlisted.push(record),
        }
    }

    /// As `insert` where there is no rule, and with no branch.
    #[inline(always)]
    pub(super) fn insert_if(&mut self, record: Record, is_new: bool) {
        let waiting = &mut self.top.get_mut().waiting;
        let len = waiting.len() + usize::from(is_new);
        waiting.push(record);
        waiting.truncate(len);
        self.len += usize::from(is_new);
    }

    #[inline(always)]
    pub(super) fn list_all(&mut self, arena: &mut Arena) {
        if !self.unlisted.is_empty() {
            self.list_unlisted(arena);
        }
    }

    /// Whether they are few enough to wait: listing them is a short pause, and their new groups would
    /// add little to the memory.
    pub(super) fn has_few_unlisted(&self) -> bool {
        self.unlisted.len() < MOST_UNLISTED.min(self.len / 64)
    }

    #[inline(never)]
    fn list_unlisted(&mut self, arena: &mut Arena) {
        let mut unlisted = std::mem::take(&mut self.unlisted);
        for (at, &record) in unlisted.iter().enumerate() {
            unlisted.get(at + PREFETCH_DISTANCE).inspect(|&&ahead| arena.prefetch(ahead));
            self.list(arena, record);
        }
        unlisted.clear();
        unlisted.shrink_to(2 * MOST_UNLISTED);
        self.unlisted = unlisted;
    }

    #[inline(always)]
    fn list(&mut self, arena: &mut Arena, record: Record) {
        let Some(prefix) = self.prefix_of(arena.key(record)) else {
            return self.top.get_mut().waiting.push(record);
        };
        let skip = prefix.len();
        let group = match self.group_record(arena, prefix) {
            Some(group) => group,
            None => self.add_group(arena, &Key::from_slice(&arena.key(record)[..skip])),
        };
        if arena.is_outside(group) {
            self.enter_group(arena, group);
        }
        let keys = Keys { arena, skip };
        self.groups[number_of(arena, group)].insert(keys, keys.of(record), record);
    }

    /// The group's record. One that is outside the top list is marked as such.
    #[inline(always)]
    pub(super) fn group_or_new(&mut self, arena: &mut Arena, prefix: &[u8]) -> Record {
        self.group_record(arena, prefix).unwrap_or_else(|| self.add_group(arena, prefix))
    }

    #[inline(never)]
    fn add_group(&mut self, arena: &mut Arena, prefix: &[u8]) -> Record {
        let group = arena.push_group(prefix, self.groups.len());
        self.groups.push(List::default());
        self.group_index.insert(KeyHash::of(prefix), group);
        group
    }

    fn enter_group(&mut self, arena: &mut Arena, group: Record) {
        let top = self.top.get_mut();
        // Or groups that come and go would take ever more memory.
        if top.leaving.len() > self.groups.len().max(MOST_KEPT) {
            top.settle(arena);
        }
        arena.set_outside(group, false);
        top.waiting.push(group);
        self.len += 1;
    }

    /// Takes `range`, which is not empty, out of the order, and gives its records.
    pub(super) fn remove(&mut self, arena: &Arena, range: &KeyRange) -> Vec<Record> {
        let mut removed = Vec::new();
        match self.sole_prefix(range) {
            Some(prefix) => {
                // A scan would pass an empty group again and again.
                let emptied = self.remove_in_group(arena, prefix, range, &mut removed);
                let emptied = emptied.filter(|&group| !arena.is_outside(group));
                removed.extend(emptied.inspect(|&group| self.top.get_mut().leaving.push(group)));
            }
            None => self.remove_across_groups(arena, range, &mut removed),
        }
        self.len -= removed.len();
        removed
    }

    /// Gives the group if it is now empty.
    fn remove_in_group(
        &mut self,
        arena: &Arena,
        prefix: &[u8],
        range: &KeyRange,
        removed: &mut Vec<Record>,
    ) -> Option<Record> {
        let group = self.group_record(arena, prefix)?;
        let list = &mut self.groups[number_of(arena, group)];
        list.remove(Keys { arena, skip: prefix.len() }, within(range, prefix), removed);
        list.is_empty().then_some(group)
    }

    fn remove_across_groups(&mut self, arena: &Arena, range: &KeyRange, removed: &mut Vec<Record>) {
        // A bound inside a group cuts that group, which stays in the top list. A group that starts
        // exactly at a bound is wholly inside or outside.
        let cut_by = |bound| self.prefix_of(bound).filter(|prefix| prefix.len() < bound.len());
        let (cut_at_start, cut_at_end) = (cut_by(range.start()), range.end().and_then(cut_by));
        for prefix in [cut_at_start, cut_at_end].into_iter().flatten() {
            self.remove_in_group(arena, prefix, range, removed);
        }

        let (top, first_member) = (self.top.get_mut(), removed.len());
        top.settle(arena);
        top.list.remove(
            Keys { arena, skip: 0 },
            (range.start(), cut_at_end.or(range.end())),
            removed,
        );
        for at in first_member..removed.len() {
            if arena.group(removed[at]).is_some() {
                self.remove_in_group(arena, arena.key(removed[at]), range, removed);
            }
        }
    }
}

#[inline(always)]
fn number_of(arena: &Arena, group: Record) -> usize {
    arena.group(group).unwrap_or_else(|| unreachable!("the index of groups holds only groups"))
}

/// The part of `range` under `prefix`, which it must overlap.
pub(super) fn within<'r>(range: &'r KeyRange, prefix: &[u8]) -> Bounds<'r> {
    let start = range.start().strip_prefix(prefix).unwrap_or_default();
    (start, range.end().and_then(|end| end.strip_prefix(prefix)))
}

#[cfg(test)]
mod tests {
    use super::super::Memtable;
    use super::*;
    use crate::value::Value;

    #[test]
    fn emptied_groups_leave_the_top_list_however_often_they_return() {
        let mut memtable = Memtable::new(Some(PrefixRule::Fixed(1)));
        let (mut rng, mut is_filled) = (fastrand::Rng::with_seed(1), [false; 100]);
        for step in 0..30_000 {
            let (group, fills) = (rng.u8(..100), rng.bool());
            is_filled[usize::from(group)] = fills;
            match fills {
                true => memtable.write(&[group, 0], Value::DELETE, None),
                false => memtable.delete_range(&KeyRange::prefix(&[group]), rng.bool()),
            }
            assert!(memtable.order.top.get_mut().leaving.len() <= 2 * MOST_KEPT);
            if step % 10_000 < 100 {
                let (arena, top) = (&memtable.arena, memtable.order.top(&memtable.arena));
                let slots =
                    (0..top.leaf_count()).flat_map(|at| top.in_order(Keys { arena, skip: 0 }, at));
                let listed = slots.map(|slot| usize::from(arena.key(slot.reference())[0]));
                assert!(listed.eq((0..100).filter(|&group| is_filled[group])));
            }
        }
    }
}
