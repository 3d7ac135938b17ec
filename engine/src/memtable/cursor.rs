//! Walks a memtable in key order, either way, without changing it.

use super::Memtable;
use super::arena::{PREFETCH_DISTANCE, Record};
use super::leaf::Keys;
use super::list::List;
use crate::key::KeyRange;
use crate::sort::Slot;
use crate::value::Value;

#[derive(Debug)]
struct ListCursor<'a> {
    list: &'a List,
    keys: Keys<'a>,
    reverse: bool,
    leaf: usize,
    slots: &'a [Slot],
    /// Out of range once the list is used up.
    at: usize,
}

impl<'a> ListCursor<'a> {
    /// Forwards, stands on the first key at or above `bound`; in reverse, on the last below it.
    /// No bound is the list's own start or end.
    fn new(list: &'a List, keys: Keys<'a>, reverse: bool, bound: Option<&[u8]>) -> Self {
        let leaf = match bound {
            None if !reverse => 0,
            bound => list.leaf_for(keys, bound),
        };
        let slots = list.in_order(keys, leaf);
        let unbounded = if reverse { slots.len() } else { 0 };
        let below = bound.map_or(unbounded, |bound| keys.count_below(slots, bound));
        let at = below.wrapping_sub(reverse.into());
        let mut cursor = Self { list, keys, reverse, leaf, slots, at };
        cursor.enter_leaf();
        cursor
    }

    #[inline(always)]
    fn record(&self) -> Option<Record> {
        self.slots.get(self.at).map(|slot| slot.reference())
    }

    #[inline(always)]
    fn ahead(&self, from: usize, distance: usize) -> usize {
        if self.reverse { from.wrapping_sub(distance) } else { from + distance }
    }

    #[inline(always)]
    fn prefetch(&self, distance: usize) {
        if let Some(slot) = self.slots.get(self.ahead(self.at, distance)) {
            self.keys.arena.prefetch_whole(slot.reference());
        }
    }

    /// Lists and other values that have grown lie apart from their records. The record says where the
    /// cell is, and that how long it is, so each is loaded a few steps after the other.
    #[inline(never)]
    fn prefetch_cells(&self) {
        let record = |distance| Some(self.slots.get(self.ahead(self.at, distance))?.reference());
        record(PREFETCH_DISTANCE / 2).inspect(|&it| self.keys.arena.prefetch_cell(it));
        record(PREFETCH_DISTANCE / 4).inspect(|&it| self.keys.arena.prefetch_value(it));
    }

    #[inline(always)]
    fn step(&mut self) {
        self.at = self.ahead(self.at, 1);
        if self.at < self.slots.len() {
            self.prefetch(PREFETCH_DISTANCE);
            if self.keys.arena.has_many_cells() {
                self.prefetch_cells();
            }
        } else {
            self.enter_leaf()
        }
    }

    fn enter_leaf(&mut self) {
        while self.at >= self.slots.len() {
            let next = self.ahead(self.leaf, 1);
            if next >= self.list.leaf_count() {
                return;
            }
            self.leaf = next;
            self.slots = self.list.in_order(self.keys, next);
            self.at = if self.reverse { self.slots.len().wrapping_sub(1) } else { 0 };
        }
        (0..=PREFETCH_DISTANCE).for_each(|distance| self.prefetch(distance));
    }
}

#[derive(Debug)]
pub(crate) struct MemtableCursor<'a> {
    memtable: &'a Memtable,
    reverse: bool,
    /// The length of the one prefix that the walk stays in, which spares it the top list.
    sole_prefix_len: Option<usize>,
    top: Option<ListCursor<'a>>,
    group: Option<ListCursor<'a>>,
    /// None at the end.
    pub(crate) current: Option<(&'a [u8], Value<'a>)>,
}

impl<'a> MemtableCursor<'a> {
    /// A cursor for keys in `range`, which may run past it. It stands nowhere until it seeks.
    pub(crate) fn new(memtable: &'a Memtable, range: &KeyRange, reverse: bool) -> Self {
        let sole_prefix_len = memtable.order.sole_prefix(range).map(<[u8]>::len);
        Self { memtable, reverse, sole_prefix_len, top: None, group: None, current: None }
    }

    /// Forwards, to the first key in `rest`; in reverse, to its last. `rest` is not empty and lies
    /// in the cursor's range.
    pub(crate) fn seek(&mut self, rest: &KeyRange) {
        let Memtable { arena, order, .. } = self.memtable;
        let enter =
            |list, skip, bound| ListCursor::new(list, Keys { arena, skip }, self.reverse, bound);
        if let Some(len) = self.sole_prefix_len {
            let prefix = &rest.start()[..len];
            let (start, end) = super::order::within(rest, prefix);
            let bound = if self.reverse { end } else { Some(start) };
            self.group = order.group(arena, prefix).map(|list| enter(list, len, bound));
        } else {
            // Start inside the group that the bound falls in, with the top list just past it.
            let bound = if self.reverse { rest.end() } else { Some(rest.start()) };
            let cut = bound.and_then(|bound| Some(bound.split_at(order.prefix_of(bound)?.len())));
            let mut top = enter(order.top(arena), 0, cut.map(|(prefix, _)| prefix).or(bound));
            self.group = cut.and_then(|(prefix, suffix)| {
                if top.record().is_some_and(|record| arena.has_key(record, prefix)) {
                    top.step();
                }
                Some(enter(order.group(arena, prefix)?, prefix.len(), Some(suffix)))
            });
            self.top = Some(top);
        }
        self.take_next();
    }

    #[inline(always)]
    pub(crate) fn step(&mut self) {
        if let Some(group) = &mut self.group {
            group.step();
        }
        self.take_next();
    }

    /// Stands on the group's record, or else takes the next member of the top list.
    #[inline(always)]
    fn take_next(&mut self) {
        match self.group.as_ref().and_then(ListCursor::record).or_else(|| self.take_from_top()) {
            Some(record) => self.current = Some(self.memtable.arena.entry(record)),
            None => self.current = None,
        }
    }

    fn take_from_top(&mut self) -> Option<Record> {
        let Memtable { arena, order, .. } = self.memtable;
        self.group = None;
        let top = self.top.as_mut()?;
        loop {
            let member = top.record()?;
            top.step();
            let Some(number) = arena.group(member) else { return Some(member) };
            let keys = Keys { arena, skip: arena.key(member).len() };
            let group = ListCursor::new(order.numbered(number), keys, self.reverse, None);
            if let Some(record) = group.record() {
                self.group = Some(group);
                return Some(record);
            }
        }
    }
}
