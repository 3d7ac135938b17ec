//! The order of a memtable's keys, in two levels.
//!
//! Keys with a prefix are in their group's list, which a hash of the prefix finds. The top list
//! orders the groups, and the keys that have no prefix. Only a read across prefixes needs it, so
//! new members wait in a backlog until there is one.
//!
//! A queue is written far more often than polled, so each of its groups has a backlog too, and a
//! chunk of the arena to itself. A write then touches two cache lines, and a group is sorted and
//! read within a few pages.

use super::arena::{Arena, Chunk, Record};
use super::backlog::Backlog;
use super::hash_index::HashIndex;
use super::leaf::{Keys, Leaf};
use super::list::{Footprint, List};
use super::shortcuts::Shortcuts;
use crate::key::{self, KeyRange, PrefixRule, Slot};
use crate::keyspace::Access;
use crate::value::{Kind, Value};

#[derive(Debug)]
pub(super) struct Order {
    rule: Option<PrefixRule>,
    /// A queue's memtable has no hash index, so its keys are found here.
    is_queue: bool,
    groups: Vec<List>,
    /// One for each group of a queue.
    tails: Vec<Tail>,
    group_index: HashIndex,
    /// Only to groups that are in the top list or its backlog.
    shortcuts: Shortcuts,
    top: List,
    backlog: Backlog,
    footprint: Footprint,
}

#[derive(Debug, Default)]
struct Tail {
    chunk: Chunk,
    backlog: Backlog,
}

/// A range's bounds without the prefix of the list that it is applied to.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

impl Order {
    pub(super) fn new(access: Access) -> Self {
        Self {
            rule: access.prefix_rule(),
            is_queue: access.is_queue(),
            groups: Vec::new(),
            tails: Vec::new(),
            group_index: HashIndex::default(),
            shortcuts: Shortcuts::default(),
            top: List::default(),
            backlog: Backlog::default(),
            footprint: Footprint::default(),
        }
    }

    /// Includes the buffers that sorting the backlogs will need.
    pub(super) fn memory(&self) -> usize {
        const ALLOCATOR_OVERHEAD: usize = 16;
        self.footprint.memory
            + self.groups.capacity() * size_of::<List>()
            + self.groups.len() * ALLOCATOR_OVERHEAD
            + self.tails.capacity() * size_of::<Tail>()
            + self.group_index.memory()
            + self.shortcuts.memory()
            + self.footprint.waiting * size_of::<Slot>()
    }

    /// The records in the order, with groups and with duplicates that are not yet found.
    pub(super) fn len(&self) -> usize {
        self.footprint.slots + self.footprint.waiting
    }

    #[inline(always)]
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
        self.shortcuts.get(prefix).or_else(|| arena.group(self.group_record(arena, prefix)?))
    }

    pub(super) fn group(&self, arena: &Arena, prefix: &[u8]) -> Option<&List> {
        let number = self.group_number(arena, prefix)?;
        Some(self.numbered(Keys { arena, skip: prefix.len() }, number))
    }

    pub(super) fn numbered(&self, keys: Keys<'_>, number: usize) -> &List {
        let list = &self.groups[number];
        self.tails.get(number).map_or(list, |tail| tail.backlog.joined(list, keys))
    }

    /// The group in order, if reading it would otherwise leave a sorted copy behind.
    pub(super) fn sort_for_one_use(&self, keys: Keys<'_>, number: usize) -> Option<Leaf> {
        let backlog = &self.tails.get(number)?.backlog;
        let is_needed = !backlog.records().is_empty() && !backlog.is_joined();
        is_needed.then(|| self.groups[number].sorted_with(keys, backlog.records()))
    }

    pub(super) fn top(&self, arena: &Arena) -> &List {
        self.backlog.joined(&self.top, Keys { arena, skip: 0 })
    }

    /// Adds a record that the memtable's hash index knows.
    #[inline]
    pub(super) fn insert(&mut self, arena: &mut Arena, key: &[u8], record: Record) {
        let Some(prefix) = self.prefix_of(key) else {
            return self.backlog.push(record, &mut self.footprint);
        };
        let number = self.shortcuts.get(prefix).unwrap_or_else(|| self.enter_group(arena, prefix));
        let keys = Keys { arena, skip: prefix.len() };
        self.groups[number].insert(keys, &key[prefix.len()..], record, &mut self.footprint);
    }

    /// Writes to a queue.
    #[inline(always)]
    pub(super) fn append(&mut self, arena: &mut Arena, key: &[u8], value: Value<'_>) {
        /// Bounds the pause of putting one group in order.
        const MOST_WAITING: usize = 1 << 14;
        let Some(prefix) = self.prefix_of(key) else {
            let record = arena.push(key, value);
            return self.insert_outside_groups(arena, key, record);
        };
        let number = self.shortcuts.get(prefix).unwrap_or_else(|| self.enter_group(arena, prefix));
        let Tail { chunk, backlog } = &mut self.tails[number];
        backlog.push(arena.push_in(chunk, key, value), &mut self.footprint);
        if backlog.records().len() >= MOST_WAITING {
            self.clear_tail(Keys { arena, skip: prefix.len() }, number);
        }
    }

    #[cold]
    fn insert_outside_groups(&mut self, arena: &Arena, key: &[u8], record: Record) {
        self.clear_backlog(arena);

        self.top.insert(Keys { arena, skip: 0 }, key, record, &mut self.footprint);
    }

    /// The number of the group, which is added if need be.
    #[inline(never)]
    fn enter_group(&mut self, arena: &mut Arena, prefix: &[u8]) -> usize {
        let group = match self.group_record(arena, prefix) {
            Some(group) if !arena.is_removed(group) => group,
            removed => self.add_group(arena, prefix, removed),
        };
        let number = arena.group(group).unwrap_or_default();
        self.shortcuts.set(prefix, number, self.groups.len());
        number
    }

    fn add_group(&mut self, arena: &mut Arena, prefix: &[u8], removed: Option<Record>) -> Record {
        let group = removed.unwrap_or_else(|| {
            let group = arena.push_group(prefix, self.groups.len());
            self.groups.push(List::default());
            self.tails.extend(self.is_queue.then(Tail::default));
            self.group_index.insert(key::hash(prefix), group);
            group
        });
        arena.set_removed(group, false);
        self.backlog.push(group, &mut self.footprint);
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
        self.top.insert_all(Keys { arena, skip: 0 }, self.backlog.records(), &mut self.footprint);
        self.backlog.clear(&mut self.footprint);
    }

    #[inline(never)]
    fn clear_tail(&mut self, keys: Keys<'_>, number: usize) {
        let Some(tail) =
            self.tails.get_mut(number).filter(|tail| !tail.backlog.records().is_empty())
        else {
            return;
        };
        self.groups[number].insert_each(keys, tail.backlog.records(), &mut self.footprint);
        tail.backlog.clear(&mut self.footprint);
    }

    /// Readies `key` for [`Self::find`].
    pub(super) fn prepare_key(&mut self, arena: &Arena, key: &[u8]) {
        if let Some(prefix) = self.prefix_of(key)
            && let Some(number) = self.group_number(arena, prefix)
        {
            self.clear_tail(Keys { arena, skip: prefix.len() }, number);
        }
    }

    /// Readies `range` for a cursor.
    pub(super) fn prepare(&mut self, arena: &Arena, range: &KeyRange) {
        let (numbers, skip) = match (self.sole_prefix(range), self.rule) {
            (Some(prefix), _) => {
                let Some(number) = self.group_number(arena, prefix) else { return };
                (number..number + 1, prefix.len())
            }
            (None, rule) => {
                self.clear_backlog(arena);
                self.top.tidy(Keys { arena, skip: 0 }, &mut self.footprint);
                let Some(PrefixRule::Fixed(skip)) = rule else { return };
                (0..if self.footprint.waiting > 0 { self.tails.len() } else { 0 }, skip)
            }
        };
        for number in numbers {
            self.clear_tail(Keys { arena, skip }, number);
            self.groups[number].tidy(Keys { arena, skip }, &mut self.footprint);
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
            deletes += usize::from(arena.kind(record) == Kind::Delete);
        }
        if self.is_queue { 0 } else { deletes }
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
        self.clear_tail(keys, number);
        self.groups[number].remove(
            keys,
            within(range, prefix),
            &mut self.footprint,
            &mut |slots| {
                if !self.is_queue {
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
                self.shortcuts.clear();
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
