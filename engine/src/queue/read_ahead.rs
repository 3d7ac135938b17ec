//! The head of a queue, sorted in memory.
//!
//! It holds *every* live entry below its bound, so it can answer a poll alone, and a write above
//! the bound costs it one comparison. It is only a cache, except for one thing: what was consumed
//! is deleted from the memtable later, with one range delete for each group.

use std::collections::{BTreeMap, VecDeque};

use super::entries::{Bound, Entries, Position};
use crate::key::{self, Key, KeyRange, PrefixRule, Slot};
use crate::read::Entry;
use crate::value::NEVER;

#[derive(Debug)]
pub(crate) struct ReadAhead {
    pub(super) entries: Entries,
    /// None if the whole queue is here.
    pub(super) bound: Option<Bound>,
    /// What the last refill fetched. Those from `next` on are left, and that one is not deleted.
    pub(super) sorted: Vec<Slot>,
    pub(super) next: usize,
    /// What was written below the bound since, in order.
    pub(super) added: VecDeque<Slot>,
    /// No entry here changes by itself before this time.
    pub(super) first_expiry: i64,
    /// The size that a refill aims at.
    pub(super) target: usize,

    pub(super) group_numbers: BTreeMap<Key, u32>,
    pub(super) groups: Vec<Group>,
    /// The groups that have a `last_taken`.
    taken_from: Vec<u32>,
    /// The latest entry that is consumed and still in the memtable or below.
    last_taken: Option<Slot>,
    /// The size of what was consumed since the last refill.
    pub(super) taken_size: usize,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    /// Its part of the last refill.
    pub(super) fetched: usize,
    last_taken: Option<Slot>,
}

impl ReadAhead {
    pub(crate) fn new(prefix_len: usize) -> Self {
        Self {
            entries: Entries::new(prefix_len),
            bound: Some(Bound::default()),
            sorted: Vec::new(),
            next: 0,
            added: VecDeque::new(),
            first_expiry: NEVER,
            target: 0,
            group_numbers: BTreeMap::new(),
            groups: Vec::new(),
            taken_from: Vec::new(),
            last_taken: None,
            taken_size: 0,
        }
    }

    #[inline]
    pub(crate) fn prefix_len(&self) -> usize {
        self.entries.prefix_len
    }

    pub(crate) fn memory(&self) -> usize {
        let slots = self.sorted.capacity() + self.added.capacity();
        self.entries.memory()
            + slots * size_of::<Slot>()
            + self.groups.len() * (size_of::<Group>() + 2 * size_of::<Key>())
    }

    /// Whether the first entry below `below`, or that there is none, is known without a refill.
    #[inline]
    pub(crate) fn can_answer(&self, below: Option<&[u8]>) -> bool {
        self.next < self.sorted.len()
            || !self.added.is_empty()
            || self.bound.as_ref().is_none_or(|bound| {
                below.is_some_and(|below| key::compare(below, &bound.suffix).is_le())
            })
    }

    /// The earlier of the two, and whether it is the added one.
    #[inline(always)]
    fn earlier(&self, fetched: Option<&Slot>, added: Option<&Slot>) -> Option<(Slot, bool)> {
        match (fetched, added) {
            (Some(&fetched), Some(&added)) if self.entries.compare(fetched, added).is_lt() => {
                Some((fetched, false))
            }
            (_, Some(&added)) => Some((added, true)),
            (fetched, None) => fetched.map(|&fetched| (fetched, false)),
        }
    }

    #[inline(always)]
    fn entry_below(&self, slot: Slot, below: Option<&[u8]>) -> Option<Entry<'_>> {
        let entry = self.entries.entry(slot);
        key::is_before(Position::of(entry.key, self.prefix_len()).suffix, below).then_some(entry)
    }

    #[inline]
    pub(crate) fn first(&self, below: Option<&[u8]>) -> Option<Entry<'_>> {
        let (slot, _) = self.earlier(self.sorted.get(self.next), self.added.front())?;
        self.entry_below(slot, below)
    }

    pub(crate) fn leading(&self, below: Option<Key>) -> impl Iterator<Item = Entry<'_>> {
        let mut fetched = self.sorted[self.next..]
            .iter()
            .filter(|&&slot| !self.entries.is_deleted(slot))
            .peekable();
        let mut added = self.added.iter().peekable();
        std::iter::from_fn(move || {
            let (slot, is_added) = self.earlier(fetched.peek().copied(), added.peek().copied())?;
            let entry = self.entry_below(slot, below.as_deref())?;
            if is_added {
                added.next()
            } else {
                fetched.next()
            };
            Some(entry)
        })
    }

    /// Consumes the first entry that is here, and gives it.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Entry<'_>> {
        let (slot, is_added) = self.earlier(self.sorted.get(self.next), self.added.front())?;
        if is_added {
            self.added.pop_front();
        } else {
            self.next += 1;
            self.skip_deleted();
        }
        let group = self.entries.group(slot);
        if self.groups[group as usize].last_taken.replace(slot).is_none() {
            self.taken_from.push(group);
        }
        self.last_taken = Some(slot);
        let entry = self.entries.entry(slot);
        self.taken_size += entry.key.len() + entry.value.len() + Entries::OVERHEAD;
        Some(entry)
    }

    #[inline]
    fn skip_deleted(&mut self) {
        while self.sorted.get(self.next).is_some_and(|&slot| self.entries.is_deleted(slot)) {
            self.next += 1;
        }
    }

    /// Whether a range delete that is still owed could cover `key`.
    #[inline]
    pub(crate) fn has_passed(&self, key: &[u8]) -> bool {
        let position = Position::of(key, self.prefix_len());
        self.last_taken.is_some_and(|last| position.compare(self.entries.position(last)).is_le())
    }

    /// Hands over the range deletes that are owed.
    pub(crate) fn settle(&mut self, mut delete: impl FnMut(&KeyRange)) {
        self.last_taken = None;
        for group in self.taken_from.drain(..) {
            if let Some(last) = self.groups[group as usize].last_taken.take() {
                delete(&KeyRange::inclusive(
                    self.entries.position(last).prefix,
                    self.entries.entry(last).key,
                ));
            }
        }
    }

    /// Whether a write to `key` must be reported.
    #[inline(always)]
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.bound.as_ref().is_none_or(|bound| bound.is_above(Position::of(key, self.prefix_len())))
    }

    /// Where `position` is or belongs, in `sorted` and in `added`.
    fn search(&self, position: Position<'_>) -> [Result<usize, usize>; 2] {
        let probe = Slot::new(position.suffix, 0);
        let compare = |&slot: &Slot| self.entries.compare_to(slot, probe, position);
        let left = self.sorted[self.next..].binary_search_by(compare);
        [
            left.map(|at| at + self.next).map_err(|at| at + self.next),
            self.added.binary_search_by(compare),
        ]
    }

    pub(crate) fn note_delete(&mut self, key: &[u8]) {
        match self.search(Position::of(key, self.prefix_len())) {
            [_, Ok(at)] => drop(self.added.remove(at)),
            [Ok(at), _] => {
                self.entries.delete(self.sorted[at]);
                self.skip_deleted();
            }
            _ => {}
        }
    }

    /// `first_expiry` is when the value will first change by itself.
    pub(crate) fn note_put(&mut self, entry: Entry<'_>, first_expiry: i64) {
        const MOST_ADDED: usize = 1024;
        let position = Position::of(entry.key, self.prefix_len());
        self.first_expiry = self.first_expiry.min(first_expiry);
        let [fetched, added] = self.search(position);
        let fetched =
            fetched.ok().map(|at| self.sorted[at]).filter(|&slot| !self.entries.is_deleted(slot));
        let old = added.ok().map(|at| self.added[at]).or(fetched);
        if old.is_some_and(|old| self.entries.entry(old) == entry) {
            return;
        }
        if self.entries.size() + entry.value.len() > 3 * self.target {
            return self.forget();
        }
        if old.is_some() {
            // Values that change, such as accumulators, change often. Knowing less makes that free.
            self.cut_at(position);
            self.bound = Some(Bound::just_after(position));
        }
        let group = self.group_number(position.prefix);
        let (Ok(at) | Err(at)) = added;
        self.added.insert(at, self.entries.push(entry, group));
        if self.added.len() == MOST_ADDED {
            self.sorted.drain(..std::mem::take(&mut self.next));
            self.sorted.retain(|&slot| !self.entries.is_deleted(slot));
            self.sorted.extend(self.added.drain(..));
            self.sorted.sort_by(|&a, &b| self.entries.compare(a, b));
        }
    }

    pub(super) fn group_number(&mut self, prefix: &[u8]) -> u32 {
        self.group_numbers.get(prefix).copied().unwrap_or_else(|| {
            let number = self.groups.len() as u32;
            self.groups.push(Group::default());
            self.group_numbers.insert(Key::from_slice(prefix), number);
            number
        })
    }

    pub(crate) fn note_range_delete(&mut self, range: &KeyRange) {
        if range.sole_prefix(PrefixRule::Fixed(self.prefix_len())).is_none() {
            self.forget();
        } else if self.covers(range.start()) {
            let start = Position::of(range.start(), self.prefix_len());
            self.cut_at(start);
            self.bound = Some(Bound::at(start));
        }
    }

    #[inline]
    pub(crate) fn note_clock(&mut self, now: i64) {
        if crate::value::is_expired(self.first_expiry, now) {
            self.forget();
        }
    }

    /// Lets go of the entries from `position` on.
    fn cut_at(&mut self, position: Position<'_>) {
        let [Ok(fetched) | Err(fetched), Ok(added) | Err(added)] = self.search(position);
        self.sorted.truncate(fetched);
        self.added.truncate(added);
    }

    /// Knows nothing from now on, but still owes its range deletes.
    pub(crate) fn forget(&mut self) {
        self.sorted.clear();
        self.added.clear();
        (self.next, self.bound, self.first_expiry) = (0, Some(Bound::default()), NEVER);
    }
}
