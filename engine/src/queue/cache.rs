//! The head of a queue, sorted in memory.
//!
//! It holds *every* live entry below its bound, so it can answer a poll alone, and a write above
//! the bound costs it one comparison. It is only a cache, except for one thing: what was consumed
//! is deleted from the memtable later, with one range delete for each group.

use std::collections::VecDeque;

use super::entries::Record;
use super::head_batch::HeadBatch;
use super::prefetch::Prefetch;
use super::timer_buffer::TimerBuffer;
use crate::key::{self, Bound, Key, KeyRange, Position, PrefixRule};
use crate::read::Entry;
use crate::sort::Slot;
use crate::value::{NEVER, Value, is_expired};

/// Deleting so many entries one by one costs less than a pass over a bucket of the timer buffer.
const FEW_TAKEN: usize = 64;

#[derive(Debug)]
pub(crate) struct QueueCache {
    /// What the last refill fetched, in order. Those from `next` on are left, unless marked removed.
    pub(super) batch: HeadBatch,
    next: usize,
    /// The head batch that follows, for as long as this one's bound and the layers' contents stay.
    pub(super) prefetch: Option<Prefetch>,
    /// Whether the timer buffer has dropped all that it had below the bound.
    pub(super) is_swept: bool,
    /// A key whose abbreviated suffix is above this is not here, fetched ahead or consumed.
    watched: u128,
    /// What was written below the bound since, in order, each with the fetched entry it goes before.
    added: VecDeque<(Slot, usize)>,
    /// The place in the head batch before which nothing is added.
    undisturbed_until: usize,
    /// The first of both.
    first: Option<Record>,
    /// Its suffix is not below any time of eight bytes that is less than this.
    due_from: u64,
    /// No entry here changes by itself before this time.
    pub(super) first_expiry: i64,

    /// The latest entry that is consumed and still in the memtable or below.
    last_taken: Option<Record>,
    /// The number of such entries, and those that were polled, until a pass over the groups is cheaper.
    pub(super) taken_count: usize,
    taken: Vec<Record>,
    /// The frozen layers have no live entry below this.
    pub(super) floor: Option<Bound>,
}

/// The usual limit of a poll is a time, of eight bytes.
#[inline(always)]
fn as_time(below: Option<&[u8]>) -> Option<u64> {
    below?.try_into().ok().map(u64::from_be_bytes)
}

impl QueueCache {
    pub(super) fn new(prefix_len: usize) -> Self {
        Self {
            batch: HeadBatch::new(prefix_len),
            next: 0,
            prefetch: None,
            is_swept: false,
            watched: 0,
            added: VecDeque::new(),
            undisturbed_until: usize::MAX,
            first: None,
            due_from: 0,
            first_expiry: NEVER,
            last_taken: None,
            taken_count: 0,
            taken: Vec::new(),
            floor: None,
        }
    }

    #[inline]
    pub(crate) fn prefix_len(&self) -> usize {
        self.batch.prefix_len
    }

    pub(super) fn memory(&self) -> usize {
        let ahead = self.prefetch.as_ref().map_or(0, |it| it.memory() + self.batch.memory());
        self.batch.memory() + ahead + self.added.capacity() * size_of::<(Slot, usize)>()
    }

    #[inline(always)]
    fn position(&self, record: Record) -> Position<'_> {
        self.batch.position(record)
    }

    /// Whether the first entry below `below`, or that there is none, is known without a refill.
    #[inline(always)]
    pub(crate) fn can_answer(&self, below: Option<&[u8]>) -> bool {
        self.first.is_some() || self.knows_all_below(below)
    }

    fn knows_all_below(&self, below: Option<&[u8]>) -> bool {
        self.batch.bound.as_ref().is_none_or(|bound| {
            below.is_some_and(|below| key::compare(below, &bound.suffix).is_le())
        })
    }

    #[inline(always)]
    fn entry_below(&self, record: Record, below: Option<&[u8]>) -> Option<Entry<'_>> {
        let (key, value) = self.batch.entries.get(record);
        self.is_below(key, below).then(|| Entry::new(key, value.bytes, value.expiry))
    }

    #[inline(always)]
    pub(crate) fn is_below(&self, key: &[u8], below: Option<&[u8]>) -> bool {
        let suffix = Position::of(key, self.batch.prefix_len).suffix;
        match (suffix.first_chunk(), as_time(below)) {
            (Some(time), Some(limit)) => u64::from_be_bytes(*time) < limit,
            _ => key::is_before(suffix, below),
        }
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
                self.batch.slots.get(next - 1).copied()
            })
        });
        all.filter(|slot| !self.batch.entries.is_removed(slot.reference()))
    }

    pub(crate) fn leading(&self, below: Option<Key>) -> impl Iterator<Item = Entry<'_>> {
        self.slots().map_while(move |slot| self.entry_below(slot.reference(), below.as_deref()))
    }

    fn find_first(&mut self) {
        self.first = loop {
            if let Some((slot, _)) = self.added.front().filter(|(_, before)| *before <= self.next) {
                break Some(slot.reference());
            }
            match self.batch.slots.get(self.next).map(|slot| slot.reference()) {
                Some(record) if self.batch.entries.is_removed(record) => self.next += 1,
                record => break record,
            }
        };
        self.due_from = 0;
        self.undisturbed_until = self.added.front().map_or(usize::MAX, |(_, before)| *before);
    }

    /// Tells without reading the first entry. Whether one is due cannot be predicted, so the processor
    /// loses less the sooner it knows.
    #[inline(always)]
    pub(crate) fn surely_has_none(&self, below: Option<&[u8]>) -> bool {
        as_time(below).is_some_and(|time| time < self.due_from)
    }

    /// The first entry, with what [`Self::take`] needs to consume it.
    #[inline(always)]
    pub(crate) fn offer(&self) -> Option<(Record, Entry<'_>)> {
        let record = self.first?;
        let (key, value) = self.batch.entries.get(record);
        Some((record, Entry::new(key, value.bytes, value.expiry)))
    }

    /// Consumes the entry that is on offer.
    #[inline(always)]
    pub(crate) fn take(&mut self, offered: Record) {
        const PREFETCH_DISTANCE: usize = 12;
        self.defer_deletes(offered, 1);
        if self.taken_count <= self.batch.groups.len().max(FEW_TAKEN) {
            self.taken.push(offered);
        }
        let after = self.next + 1;
        if after < self.undisturbed_until
            && let Some([second, .., ahead]) =
                self.batch.slots.get(after..after + PREFETCH_DISTANCE)
            && !self.batch.entries.is_removed(second.reference())
        {
            self.batch.entries.prefetch(ahead.reference());
            (self.next, self.first) = (after, Some(second.reference()));
            self.due_from = self.batch.common_prefix.first_time_above(*second);
        } else {
            self.pass_first();
        }
    }

    #[inline(never)]
    fn pass_first(&mut self) {
        if self.next < self.undisturbed_until {
            self.next += 1;
        } else {
            self.added.pop_front();
        }
        self.find_first();
    }

    /// `count` more entries are gone, and `last` is the last of them.
    #[inline(always)]
    pub(super) fn defer_deletes(&mut self, last: Record, count: usize) {
        self.last_taken = Some(last);
        self.taken_count += count;
    }

    /// Whether a read or write of `key` may concern the queue cache at all.
    #[inline(always)]
    pub(super) fn watches(&self, key: &[u8]) -> bool {
        // The time alone usually tells.
        let suffix = Position::of(key, self.batch.prefix_len).suffix;
        suffix.first_chunk().is_none_or(|time| u64::from_be_bytes(*time) <= key::head(self.watched))
            && key::abbreviate(suffix) <= self.watched
    }

    /// Whether a range delete that is still pending could cover `key`.
    pub(super) fn has_passed(&self, key: &[u8]) -> bool {
        let position = Position::of(key, self.batch.prefix_len);
        self.last_taken.is_some_and(|last| position.compare(self.position(last)).is_le())
    }

    /// Whether a write to `key` must be reported.
    pub(super) fn covers(&self, key: &[u8]) -> bool {
        self.batch
            .bound
            .as_ref()
            .is_none_or(|bound| bound.is_above(Position::of(key, self.batch.prefix_len)))
    }

    /// Takes what was consumed out of the timer buffer, and hands over the range deletes for the
    /// layers below it, if it `has_older` ones.
    pub(super) fn apply_pending_deletes(
        &mut self,
        timers: Option<&mut TimerBuffer>,
        has_older: bool,
        mut delete: impl FnMut(&KeyRange),
    ) {
        let Some(last) = self.last_taken.take() else { return };
        // A head batch that is used up goes as a whole, which spares the timer buffer splitting a bucket.
        let whole = self
            .batch
            .bound
            .clone()
            .filter(|bound| self.first.is_none() && bound.is_above(self.position(last)));
        let are_few = self.taken.len() == self.taken_count;
        self.is_swept = whole.is_some() && !are_few;
        let floor = whole.unwrap_or_else(|| Bound::just_after(self.position(last)));
        let mut delete_in = |prefix: &[u8]| delete(&floor.range_in(prefix, self.batch.prefix_len));
        if are_few {
            for &record in self.taken.iter().filter(|_| has_older) {
                delete_in(self.position(record).prefix);
            }
            if let Some(timers) = timers {
                self.taken.iter().for_each(|&record| timers.hide(self.batch.entries.key(record)));
            }
        } else {
            // This covers whatever the timer buffer's deletes were hiding, since the head batch had that too.
            if has_older {
                self.batch.groups.for_each(delete_in);
            }
            timers.into_iter().for_each(|timers| timers.drop_below(&floor));
        }
        if self.floor.as_ref().is_none_or(|old| floor.is_above(old.position())) {
            self.floor = Some(floor);
        }
        self.taken.clear();
        self.batch.sizer.taken += std::mem::take(&mut self.taken_count);
    }

    /// Where `position` is or belongs, in the head batch and in `added`.
    fn search(&self, position: Position<'_>) -> [Result<usize, usize>; 2] {
        let probe = self.batch.common_prefix.slot(position.suffix, 0);
        let compare = |slot: &Slot| {
            if slot.ties(probe) {
                self.position(slot.reference()).compare(position)
            } else {
                slot.cmp(&probe)
            }
        };
        let left = self.batch.slots[self.next..].binary_search_by(compare);
        let added = self.added.binary_search_by(|(slot, _)| compare(slot));
        [left.map(|at| at + self.next).map_err(|at| at + self.next), added]
    }

    pub(super) fn note_delete(&mut self, key: &[u8]) {
        match self.search(Position::of(key, self.batch.prefix_len)) {
            [_, Ok(at)] => drop(self.added.remove(at)),
            [Ok(at), _] => self.batch.entries.remove(self.batch.slots[at].reference()),
            _ => {}
        }
        self.find_first();
    }

    /// `first_expiry` is when the value will first change by itself.
    pub(super) fn note_put(&mut self, key: &[u8], value: Value<'_>, first_expiry: i64) {
        const MOST_ADDED: usize = 2048;
        let position = Position::of(key, self.batch.prefix_len);
        self.first_expiry = self.first_expiry.min(first_expiry);
        let [fetched, added] = self.search(position);
        let old = added
            .map(|at| self.added[at].0)
            .or(fetched.map(|at| self.batch.slots[at]))
            .map(Slot::reference);
        let old = old.ok().filter(|&old| !self.batch.entries.is_removed(old));
        if old.is_some_and(|old| self.batch.entries.get(old).1 == value) {
            return;
        }
        if self.batch.entries.len() + value.bytes.len() > 2 * self.batch.sizer.target {
            return self.forget();
        }
        if old.is_some() {
            // Values that change, such as accumulators, change often. Knowing less makes that free.
            self.cut_at(position, Bound::just_after(position));
        }
        self.batch.groups.insert(position.prefix);
        let (Ok(before) | Err(before), Ok(at) | Err(at)) = (fetched, added);
        self.added.insert(
            at,
            (
                self.batch.common_prefix.slot(position.suffix, self.batch.entries.push(key, value)),
                before,
            ),
        );
        if self.added.len() == MOST_ADDED {
            self.batch.slots = self.slots().collect();
            self.next = 0;
            self.added.clear();
        }
        self.find_first();
    }

    /// For a write above the bound.
    pub(super) fn note_ahead(&mut self, key: &[u8], value: Value<'_>) {
        let position = Position::of(key, self.batch.prefix_len);
        self.prefetch.take_if(|prefetch| !prefetch.try_note(position, key, value));
    }

    /// Must follow when writes have moved to the layers.
    pub(super) fn note_new_layer(&mut self) {
        (self.prefetch, self.floor) = (None, None);
    }

    pub(super) fn note_range_delete(&mut self, range: &KeyRange) {
        self.prefetch = None;
        if range.sole_prefix(PrefixRule::Fixed(self.batch.prefix_len)).is_none() {
            self.forget();
        } else if self.covers(range.start()) {
            let start = Position::of(range.start(), self.batch.prefix_len);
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
        self.batch.slots.truncate(fetched);
        self.added.truncate(added);
        (self.batch.bound, self.prefetch) = (Some(bound), None);
        self.start_serving();
    }

    /// Knows nothing from now on, but its deletes are still pending.
    pub(super) fn forget(&mut self) {
        self.batch.slots.clear();
        self.added.clear();
        (self.prefetch, self.is_swept) = (None, false);
        (self.next, self.batch.bound, self.first_expiry) = (0, Some(Bound::default()), NEVER);
        self.start_serving();
    }

    /// Must follow a change of the bound.
    pub(super) fn start_serving(&mut self) {
        let copied = self.prefetch.as_ref().and_then(Prefetch::end_of_timers);
        let known = copied.or(self.batch.bound.as_ref());
        let known = known.map_or(u128::MAX, |bound| key::abbreviate(&bound.suffix));
        let taken = self.last_taken.map_or(0, |last| key::abbreviate(self.position(last).suffix));
        self.watched = known.max(taken);
        self.find_first();
    }
}
