//! The head of a queue, sorted in memory.
//!
//! It holds *every* live entry below its bound, so it can answer a poll alone, and a write above
//! the bound costs it one comparison. It is only a cache, except for one thing: what was consumed
//! is deleted from the memtable later, with one range delete for each group.

use std::collections::{BTreeSet, VecDeque};

use super::position::{Bound, Position};
use super::refill::Pace;
use crate::key::{self, Key, KeyRange, PrefixRule, Slot, Stem};
use crate::memtable::{Arena, Record};
use crate::read::Entry;
use crate::value::{NEVER, Value, is_expired};

#[derive(Debug)]
pub(crate) struct ReadAhead {
    pub(super) prefix_len: usize,
    pub(super) arena: Arena,
    /// None if the whole queue is here.
    pub(super) bound: Option<Bound>,
    /// A key whose abbreviated suffix is above this is neither here nor consumed.
    watched: u128,
    /// What the last refill fetched, in order. Those from `next` on are left, unless marked removed.
    pub(super) fetched: Vec<Slot>,
    next: usize,
    /// What the slots leave out of the suffixes.
    pub(super) stem: Stem,
    /// What was written below the bound since, in order, each with the fetched entry it goes before.
    added: VecDeque<(Slot, usize)>,
    /// The first of both.
    first: Option<Record>,
    /// No entry here changes by itself before this time.
    pub(super) first_expiry: i64,

    /// The groups of all entries in the arena.
    pub(super) groups: BTreeSet<Key>,
    /// The latest entry that is consumed and still in the memtable or below.
    last_taken: Option<Record>,
    /// The number of such entries, and they themselves until they are more than the groups.
    taken_count: usize,
    taken: Vec<Record>,
    pub(super) pace: Pace,
}

impl ReadAhead {
    pub(crate) fn new(prefix_len: usize) -> Self {
        Self {
            prefix_len,
            arena: Arena::default(),
            bound: Some(Bound::default()),
            watched: 0,
            fetched: Vec::new(),
            next: 0,
            stem: Stem::default(),
            added: VecDeque::new(),
            first: None,
            first_expiry: NEVER,
            groups: BTreeSet::new(),
            last_taken: None,
            taken_count: 0,
            taken: Vec::new(),
            pace: Pace::default(),
        }
    }

    #[inline]
    pub(crate) fn prefix_len(&self) -> usize {
        self.prefix_len
    }

    /// With the buffers that sorting a slice needs.
    pub(crate) fn memory(&self) -> usize {
        let slots = self.fetched.capacity() + 2 * self.fetched.len() + self.added.capacity();
        self.arena.capacity() + slots * size_of::<Slot>() + self.groups.len() * 2 * size_of::<Key>()
    }

    #[inline(always)]
    pub(super) fn position(&self, record: Record) -> Position<'_> {
        Position::of(self.arena.key(record), self.prefix_len)
    }

    /// Whether the first entry below `below`, or that there is none, is known without a refill.
    #[inline(always)]
    pub(crate) fn can_answer(&self, below: Option<&[u8]>) -> bool {
        self.first.is_some() || self.knows_all_below(below)
    }

    fn knows_all_below(&self, below: Option<&[u8]>) -> bool {
        self.bound.as_ref().is_none_or(|bound| {
            below.is_some_and(|below| key::compare(below, &bound.suffix).is_le())
        })
    }

    #[inline(always)]
    fn entry_below(&self, record: Record, below: Option<&[u8]>) -> Option<Entry<'_>> {
        let (key, value) = self.arena.entry(record);
        key::is_before(Position::of(key, self.prefix_len).suffix, below)
            .then(|| Entry::new(key, value.bytes, value.expiry))
    }

    #[inline(always)]
    pub(crate) fn first(&self, below: Option<&[u8]>) -> Option<Entry<'_>> {
        self.entry_below(self.first?, below)
    }

    /// What is left, in order.
    fn slots(&self) -> impl Iterator<Item = Slot> {
        let (mut next, mut added) = (self.next, self.added.iter().peekable());
        let all = std::iter::from_fn(move || {
            added.next_if(|(_, before)| *before <= next).map(|(slot, _)| *slot).or_else(|| {
                next += 1;
                self.fetched.get(next - 1).copied()
            })
        });
        all.filter(|slot| !self.arena.is_removed(slot.reference()))
    }

    pub(crate) fn leading(&self, below: Option<Key>) -> impl Iterator<Item = Entry<'_>> {
        self.slots().map_while(move |slot| self.entry_below(slot.reference(), below.as_deref()))
    }

    #[inline(always)]
    fn find_first(&mut self) {
        const PREFETCH_DISTANCE: usize = 12;
        self.first = loop {
            if let Some((slot, _)) = self.added.front().filter(|(_, before)| *before <= self.next) {
                break Some(slot.reference());
            }
            if let Some(ahead) = self.fetched.get(self.next + PREFETCH_DISTANCE) {
                self.arena.prefetch(ahead.reference());
            }
            match self.fetched.get(self.next).map(|slot| slot.reference()) {
                Some(record) if self.arena.is_removed(record) => self.next += 1,
                record => break record,
            }
        };
    }

    /// Consumes the first entry that is here, and gives its key and the length of its value.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<(&[u8], usize)> {
        let record = self.first?;
        if self.added.front().is_some_and(|(added, _)| added.reference() == record) {
            self.added.pop_front();
        } else {
            self.next += 1;
        }
        self.owe_deletes(record, 1);
        self.find_first();
        let (key, value) = self.arena.entry(record);
        Some((key, value.bytes.len()))
    }

    /// `count` more entries are gone, and `last` is the last of them.
    #[inline(always)]
    pub(super) fn owe_deletes(&mut self, last: Record, count: usize) {
        self.last_taken = Some(last);
        self.pace.taken += count;
        self.taken_count += count;
        if self.taken_count <= self.groups.len() {
            self.taken.push(last);
        }
    }

    /// Whether a read or write of `key` may concern the read-ahead at all.
    #[inline(always)]
    pub(crate) fn watches(&self, key: &[u8]) -> bool {
        key::abbreviate(Position::of(key, self.prefix_len).suffix) <= self.watched
    }

    /// Whether a range delete that is still owed could cover `key`.
    pub(crate) fn has_passed(&self, key: &[u8]) -> bool {
        let position = Position::of(key, self.prefix_len);
        self.last_taken.is_some_and(|last| position.compare(self.position(last)).is_le())
    }

    /// Whether a write to `key` must be reported.
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.bound.as_ref().is_none_or(|bound| bound.is_above(Position::of(key, self.prefix_len)))
    }

    /// Hands over the range deletes that are owed.
    pub(crate) fn settle(&mut self, mut delete: impl FnMut(&KeyRange)) {
        let Some(last) = self.last_taken.take() else { return };
        let floor = Bound::just_after(self.position(last));
        let mut delete_in = |prefix: &[u8]| delete(&floor.range_in(prefix, self.prefix_len));
        if self.taken.len() == self.taken_count {
            self.taken.iter().for_each(|&record| delete_in(self.position(record).prefix));
        } else {
            self.groups.iter().for_each(|prefix| delete_in(prefix));
        }
        self.taken.clear();
        self.taken_count = 0;
    }

    /// Where `position` is or belongs, in `fetched` and in `added`.
    fn search(&self, position: Position<'_>) -> [Result<usize, usize>; 2] {
        let probe = self.stem.slot(position.suffix, 0);
        let compare = |slot: &Slot| {
            if slot.ties(probe) {
                self.position(slot.reference()).compare(position)
            } else {
                slot.cmp(&probe)
            }
        };
        let left = self.fetched[self.next..].binary_search_by(compare);
        let added = self.added.binary_search_by(|(slot, _)| compare(slot));
        [left.map(|at| at + self.next).map_err(|at| at + self.next), added]
    }

    pub(crate) fn note_delete(&mut self, key: &[u8]) {
        match self.search(Position::of(key, self.prefix_len)) {
            [_, Ok(at)] => drop(self.added.remove(at)),
            [Ok(at), _] => self.arena.set_removed(self.fetched[at].reference(), true),
            _ => {}
        }
        self.find_first();
    }

    /// `first_expiry` is when the value will first change by itself.
    pub(crate) fn note_put(&mut self, key: &[u8], value: Value<'_>, first_expiry: i64) {
        const MOST_ADDED: usize = 2048;
        let position = Position::of(key, self.prefix_len);
        self.first_expiry = self.first_expiry.min(first_expiry);
        let [fetched, added] = self.search(position);
        let old = added
            .map(|at| self.added[at].0)
            .or(fetched.map(|at| self.fetched[at]))
            .map(Slot::reference);
        let old = old.ok().filter(|&old| !self.arena.is_removed(old));
        if old.is_some_and(|old| self.arena.value(old) == value) {
            return;
        }
        if self.arena.used() + value.bytes.len() > 2 * self.pace.target {
            return self.forget();
        }
        if old.is_some() {
            // Values that change, such as accumulators, change often. Knowing less makes that free.
            self.cut_at(position, Bound::just_after(position));
        }
        self.note_group(position.prefix);
        let (Ok(before) | Err(before), Ok(at) | Err(at)) = (fetched, added);
        self.added
            .insert(at, (self.stem.slot(position.suffix, self.arena.push(key, value)), before));
        if self.added.len() == MOST_ADDED {
            self.fetched = self.slots().collect();
            self.next = 0;
            self.added.clear();
        }
        self.find_first();
    }

    pub(super) fn note_group(&mut self, prefix: &[u8]) {
        if !self.groups.contains(prefix) {
            self.groups.insert(Key::from_slice(prefix));
        }
    }

    pub(crate) fn note_range_delete(&mut self, range: &KeyRange) {
        if range.sole_prefix(PrefixRule::Fixed(self.prefix_len)).is_none() {
            self.forget();
        } else if self.covers(range.start()) {
            let start = Position::of(range.start(), self.prefix_len);
            self.cut_at(start, Bound::at(start));
        }
    }

    #[inline]
    pub(crate) fn note_clock(&mut self, now: i64) {
        if is_expired(self.first_expiry, now) {
            self.forget();
        }
    }

    /// Lets go of the entries from `position` on.
    fn cut_at(&mut self, position: Position<'_>, bound: Bound) {
        let [Ok(fetched) | Err(fetched), Ok(added) | Err(added)] = self.search(position);
        self.fetched.truncate(fetched);
        self.added.truncate(added);
        self.bound = Some(bound);
        self.start_serving();
    }

    /// Knows nothing from now on, but still owes its range deletes.
    pub(crate) fn forget(&mut self) {
        self.fetched.clear();
        self.added.clear();
        (self.next, self.bound, self.first_expiry) = (0, Some(Bound::default()), NEVER);
        self.start_serving();
    }

    /// Must follow a change of the bound.
    pub(super) fn start_serving(&mut self) {
        let known = self.bound.as_ref().map_or(u128::MAX, |bound| key::abbreviate(&bound.suffix));
        let taken = self.last_taken.map_or(0, |last| key::abbreviate(self.position(last).suffix));
        self.watched = known.max(taken);
        self.find_first();
    }
}
