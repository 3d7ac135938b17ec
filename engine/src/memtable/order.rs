//! The order of a memtable's keys, in two levels.
//!
//! Keys with a prefix are in their group's list, which a hash of the prefix finds. The top list
//! orders the groups, and the keys that have no prefix. Only a read across prefixes needs it, so
//! new members wait in a backlog until there is one.

use std::sync::OnceLock;

use super::arena::{Arena, Record};
use super::hash_index::HashIndex;
use super::leaf::Keys;
use super::list::{Footprint, List};
use crate::key::{self, KeyRange, PrefixRule, Slot};
use crate::keyspace::Access;

#[derive(Debug)]
pub(super) struct Order {
    rule: Option<PrefixRule>,
    /// Whether the memtable has a hash index, which finds keys that wait in the backlog.
    is_indexed: bool,
    groups: Vec<List>,
    group_index: HashIndex,
    top: List,
    backlog: Vec<Record>,
    /// The top list with the backlog in it, made once by the first reader after sealing.
    sealed_top: OnceLock<List>,
    footprint: Footprint,
}

/// A range's bounds without the prefix of the list that it is applied to.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

impl Order {
    pub(super) fn new(access: Access) -> Self {
        Self {
            rule: access.prefix_rule(),
            is_indexed: !access.is_queue(),
            groups: Vec::new(),
            group_index: HashIndex::default(),
            top: List::default(),
            backlog: Vec::new(),
            sealed_top: OnceLock::new(),
            footprint: Footprint::default(),
        }
    }

    /// Includes the buffer that sorting the backlog will need.
    pub(super) fn memory(&self) -> usize {
        const ALLOCATOR_OVERHEAD: usize = 16;
        self.footprint.memory
            + self.groups.capacity() * size_of::<List>()
            + self.groups.len() * ALLOCATOR_OVERHEAD
            + self.group_index.memory()
            + self.backlog.len() * (size_of::<Record>() + size_of::<Slot>())
    }

    /// The records in the order, with groups and with duplicates that are not yet found.
    pub(super) fn len(&self) -> usize {
        self.footprint.slots + self.backlog.len()
    }

    #[inline]
    pub(super) fn prefix_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        self.rule?.prefix_of(key)
    }

    pub(super) fn sole_prefix<'r>(&self, range: &'r KeyRange) -> Option<&'r [u8]> {
        range.sole_prefix(self.rule?)
    }

    #[inline]
    fn group_record(&self, arena: &Arena, prefix: &[u8]) -> Option<Record> {
        self.group_index.find(key::hash(prefix), |record| arena.has_key(record, prefix))
    }

    #[inline]
    fn group_number(&self, arena: &Arena, prefix: &[u8]) -> Option<usize> {
        arena.group(self.group_record(arena, prefix)?)
    }

    pub(super) fn group(&self, arena: &Arena, prefix: &[u8]) -> Option<&List> {
        self.group_number(arena, prefix).map(|number| &self.groups[number])
    }

    /// The list of the group that a record of the top list stands for.
    #[inline]
    pub(super) fn group_at(&self, arena: &Arena, record: Record) -> Option<&List> {
        arena.group(record).map(|number| &self.groups[number])
    }

    /// On a memtable that is still written to, [`Self::prepare`] must come first.
    pub(super) fn top(&self, arena: &Arena) -> &List {
        if self.backlog.is_empty() {
            return &self.top;
        }
        let sort = || List::Short(self.top.sorted_with(Keys { arena, skip: 0 }, &self.backlog));
        self.sealed_top.get_or_init(sort)
    }

    #[inline]
    pub(super) fn insert(&mut self, arena: &mut Arena, key: &[u8], record: Record) {
        let Some(prefix) = self.prefix_of(key) else {
            if self.is_indexed {
                self.backlog.push(record);
            } else {
                self.top.insert(Keys { arena, skip: 0 }, key, record, &mut self.footprint);
            }
            return;
        };
        let group = match self.group_record(arena, prefix) {
            Some(group) if !arena.is_removed(group) => group,
            removed => self.add_group(arena, prefix, removed),
        };
        if let Some(number) = arena.group(group) {
            let keys = Keys { arena, skip: prefix.len() };
            self.groups[number].insert(keys, &key[prefix.len()..], record, &mut self.footprint);
        }
    }

    fn add_group(&mut self, arena: &mut Arena, prefix: &[u8], removed: Option<Record>) -> Record {
        let group = removed.unwrap_or_else(|| {
            let group = arena.push_group(prefix, self.groups.len());
            self.groups.push(List::default());
            self.group_index.insert(key::hash(prefix), group);
            group
        });
        arena.set_removed(group, false);
        self.backlog.push(group);
        group
    }

    /// The newest record of `key`, for a memtable without a hash index.
    pub(super) fn find(&self, arena: &Arena, key: &[u8]) -> Option<Record> {
        let (list, skip) = match self.prefix_of(key) {
            Some(prefix) => (self.group(arena, prefix)?, prefix.len()),
            None => (&self.top, 0),
        };
        list.find(Keys { arena, skip }, &key[skip..])
    }

    fn clear_backlog(&mut self, arena: &Arena) {
        debug_assert!(self.sealed_top.get().is_none(), "the top list was read without `prepare`");
        if !self.backlog.is_empty() {
            let backlog = std::mem::take(&mut self.backlog);
            self.top.insert_all(Keys { arena, skip: 0 }, &backlog, &mut self.footprint);
        }
    }

    /// Readies `range` for a cursor, and sorts in place the leaves where one would start.
    pub(super) fn prepare(&mut self, arena: &Arena, range: &KeyRange, reverse: bool) {
        let (list, skip, (start, end)) = match self.sole_prefix(range) {
            Some(prefix) => {
                let Some(number) = self.group_number(arena, prefix) else { return };
                (&mut self.groups[number], prefix.len(), within(range, prefix))
            }
            None => {
                self.clear_backlog(arena);
                (&mut self.top, 0, (range.start(), range.end()))
            }
        };
        let keys = Keys { arena, skip };
        let at = if reverse { list.leaf_for_end(keys, end) } else { list.leaf_for(keys, start) };
        list.tidy(keys, at..=at, &mut self.footprint);
    }

    /// Sorts the first leaves of each group in place, where each poll would sort a copy.
    pub(super) fn tidy_heads(&mut self, arena: &Arena) {
        let Some(PrefixRule::Fixed(skip)) = self.rule else { return };
        for list in &mut self.groups {
            let last = (list.leaves().len() - 1).min(1);
            list.tidy(Keys { arena, skip }, 0..=last, &mut self.footprint);
        }
    }

    /// Takes `range`, which is not empty, out of the order. If the memtable has a hash index, the
    /// records are marked, and the number of deletes among them is returned.
    pub(super) fn remove(&mut self, arena: &mut Arena, range: &KeyRange) -> usize {
        let mut records = Vec::new();
        match self.sole_prefix(range) {
            Some(prefix) => self.remove_in_group(arena, prefix, range, &mut records),
            None => self.remove_across_groups(arena, range, &mut records),
        }
        let mut deletes = 0;
        for record in records {
            arena.set_removed(record, true);
            deletes += usize::from(arena.kind(record) == crate::value::Kind::Delete);
        }
        if self.is_indexed { deletes } else { 0 }
    }

    fn remove_in_group(
        &mut self,
        arena: &Arena,
        prefix: &[u8],
        range: &KeyRange,
        marked: &mut Vec<Record>,
    ) {
        let Some(number) = self.group_number(arena, prefix) else { return };
        let keys = Keys { arena, skip: prefix.len() };
        self.groups[number].remove(
            keys,
            within(range, prefix),
            &mut self.footprint,
            &mut |slots| {
                if self.is_indexed {
                    marked.extend(slots.iter().map(|slot| slot.reference()));
                }
            },
        );
    }

    fn remove_across_groups(&mut self, arena: &Arena, range: &KeyRange, marked: &mut Vec<Record>) {
        self.clear_backlog(arena);
        // A bound inside a group cuts that group, which stays in the top list. A group that starts
        // exactly at a bound is wholly inside or outside.
        let cut_by = |bound| self.prefix_of(bound).filter(|prefix| prefix.len() < bound.len());
        let (cut_at_start, cut_at_end) = (cut_by(range.start()), range.end().and_then(cut_by));
        for prefix in [cut_at_start, cut_at_end].into_iter().flatten() {
            self.remove_in_group(arena, prefix, range, marked);
        }

        let mut members = Vec::new();
        let bounds = (range.start(), cut_at_end.or(range.end()));
        self.top.remove(Keys { arena, skip: 0 }, bounds, &mut self.footprint, &mut |slots| {
            members.extend(slots.iter().map(|slot| slot.reference()));
        });
        for &member in &members {
            if arena.group(member).is_some() {
                self.remove_in_group(arena, arena.key(member), range, marked);
            }
        }
        marked.append(&mut members);
    }
}

/// The part of `range` under `prefix`, which it must overlap.
pub(super) fn within<'r>(range: &'r KeyRange, prefix: &[u8]) -> Bounds<'r> {
    let start = range.start().strip_prefix(prefix).unwrap_or_default();
    (start, range.end().and_then(|end| end.strip_prefix(prefix)))
}
