//! The order of a memtable's keys, in two levels.
//!
//! Keys with a prefix are in their group's list, which a hash of the prefix finds. The top list
//! orders the groups, and the keys that have no prefix. Only a read across prefixes needs it, so
//! it is lazy. A point keyspace has no prefixes, and so only the top list.

use super::arena::{Arena, Record};
use super::hash_index::{HashIndex, KeyHash};
use super::lazy::Lazy;
use super::leaf::Keys;
use super::list::List;
use crate::key::{self, KeyRange, PrefixRule};

#[derive(Debug, Default)]
pub(super) struct Order {
    pub(super) rule: Option<PrefixRule>,
    groups: Vec<List>,
    group_index: HashIndex,
    top: Lazy<Top>,
    /// The records in the order, with groups.
    len: usize,
}

#[derive(Debug, Default)]
struct Top {
    list: List,
    /// They stay outside the list until a read needs them in order.
    waiting: Vec<Record>,
}

impl Top {
    fn insert_waiting(&mut self, arena: &Arena) {
        /// As many as gather between two polls of a busy queue.
        const MOST_KEPT: usize = 1024;
        self.list.insert_all(Keys { arena, skip: 0 }, &self.waiting);
        self.waiting.clear();
        self.waiting.shrink_to(MOST_KEPT);
    }
}

/// A record's slot, with its share of the spare room in leaves.
const MEMORY_PER_RECORD: usize = 24;

/// A range's bounds without the prefix of the list that it is applied to.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

impl Order {
    pub(super) fn new(rule: Option<PrefixRule>) -> Self {
        Self { rule, ..Self::default() }
    }

    /// Includes what sorting the top list will need.
    pub(super) fn memory(&self, arena: &Arena) -> usize {
        const LEAST_LEAF: usize = 40;
        arena.records() * MEMORY_PER_RECORD
            + self.groups.capacity() * size_of::<List>()
            + self.groups.len() * LEAST_LEAF
            + self.group_index.memory()
    }

    pub(super) fn memory_for_sorting(&self, arena: &Arena) -> usize {
        let in_top = if self.rule.is_some() { self.groups.len() } else { arena.records() };
        in_top * (MEMORY_PER_RECORD - size_of::<Record>())
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn prefix_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        self.rule?.prefix_of(key)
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

    #[inline]
    fn group_number(&self, arena: &Arena, prefix: &[u8]) -> Option<usize> {
        self.group_record(arena, prefix).map(|group| number_of(arena, group))
    }

    pub(super) fn group(&self, arena: &Arena, prefix: &[u8]) -> Option<&List> {
        Some(self.numbered(self.group_number(arena, prefix)?))
    }

    pub(super) fn numbered(&self, number: usize) -> &List {
        &self.groups[number]
    }

    pub(super) fn top(&self, arena: &Arena) -> &List {
        &self.top.get(|top| top.insert_waiting(arena)).list
    }

    #[inline]
    pub(super) fn insert(&mut self, arena: &mut Arena, key: &[u8], record: Record) {
        self.len += 1;
        let Some(prefix) = self.prefix_of(key) else {
            return self.top.get_mut().waiting.push(record);
        };
        let group = self.enter_group(arena, prefix);
        let number = number_of(arena, group);
        let keys = Keys { arena, skip: prefix.len() };
        self.groups[number].insert(keys, &key[prefix.len()..], record);
    }

    /// The group's record, which is added if need be.
    #[inline(always)]
    pub(super) fn enter_group(&mut self, arena: &mut Arena, prefix: &[u8]) -> Record {
        match self.group_record(arena, prefix) {
            Some(group) if !arena.is_removed(group) => group,
            removed => self.add_group(arena, prefix, removed),
        }
    }

    #[inline(never)]
    fn add_group(&mut self, arena: &mut Arena, prefix: &[u8], removed: Option<Record>) -> Record {
        let group = removed.unwrap_or_else(|| {
            let group = arena.push_group(prefix, self.groups.len());
            self.groups.push(List::default());
            self.group_index.insert(KeyHash::of(prefix), group);
            group
        });
        arena.set_removed(group, false);
        self.top.get_mut().waiting.push(group);
        self.len += 1;
        group
    }

    /// Takes `range`, which is not empty, out of the order, and gives its records.
    pub(super) fn remove(&mut self, arena: &Arena, range: &KeyRange) -> Vec<Record> {
        let mut removed = Vec::new();
        match self.sole_prefix(range) {
            Some(prefix) => self.remove_in_group(arena, prefix, range, &mut removed),
            None => self.remove_across_groups(arena, range, &mut removed),
        }
        self.len -= removed.len();
        removed
    }

    fn remove_in_group(
        &mut self,
        arena: &Arena,
        prefix: &[u8],
        range: &KeyRange,
        removed: &mut Vec<Record>,
    ) {
        let Some(number) = self.group_number(arena, prefix) else { return };
        let keys = Keys { arena, skip: prefix.len() };
        self.groups[number].remove(keys, within(range, prefix), removed);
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
        top.insert_waiting(arena);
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
