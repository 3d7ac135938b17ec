//! A calendar that is written no more, read in key order like any other layer.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::OnceLock;

use super::Calendar;
use super::pages::{Offset, Pages, Pile};
use super::split::Sorter;
use crate::key::{self, Bound, KeyRange, Position};
use crate::value::Value;

/// Longer prefixes share their numbers.
const MOST_NUMBERED_LEN: usize = 2;

#[derive(Debug)]
pub(crate) struct ClosedCalendar {
    calendar: Calendar,
    /// Each key's newest record, in key order. The first reader by key makes it.
    by_key: OnceLock<Vec<Offset>>,
}

impl ClosedCalendar {
    pub(super) fn new(calendar: Calendar) -> Self {
        Self { calendar, by_key: OnceLock::new() }
    }

    pub(crate) fn prefix_len(&self) -> usize {
        self.calendar.prefix_len
    }

    /// Whether reading it by key costs no sort.
    pub(crate) fn is_sorted(&self) -> bool {
        self.by_key.get().is_some()
    }

    pub(crate) fn pile_of(&self, bound: &Bound) -> usize {
        self.calendar.fences.search(bound.position())
    }

    /// How many piles start below `end`.
    pub(crate) fn piles_below(&self, end: Option<&Bound>) -> usize {
        self.calendar.piles_below(end)
    }

    /// Where the piles from `first` on have more than `len` bytes; none if that takes all of them.
    pub(crate) fn end_of(&self, first: usize, len: usize) -> Option<&Bound> {
        let mut sum = 0;
        let reaches = |pile: &Pile| {
            sum += pile.len();
            sum > len
        };
        let last = first + self.calendar.piles[first..].iter().position(reaches)?;
        self.calendar.fences.bounds().get(last)
    }

    /// Their records, encoded as in tables, each key's from the oldest on.
    pub(crate) fn pages_of(&self, piles: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.calendar.pages_of(piles)
    }

    /// A number above that of every group, if each has its own.
    pub(crate) fn groups(&self) -> Option<usize> {
        let Calendar { leading_bits, prefix_len, .. } = self.calendar;
        let unused_bits = 8 * MOST_NUMBERED_LEN.checked_sub(prefix_len)?;
        Some((usize::from(leading_bits) >> unused_bits) + 1)
    }

    /// The bytes of its records.
    pub(crate) fn len(&self) -> usize {
        self.calendar.pages.held_and_free().0
    }

    /// Shows each key's newest record in the queue's order, with a number that orders its group.
    #[inline(always)]
    pub(crate) fn try_for_each<E>(
        &self,
        mut visit: impl FnMut(usize, &[u8], Value<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Calendar { pages, prefix_len, .. } = &self.calendar;
        each_in_order(
            &self.calendar,
            #[inline(always)]
            |record| {
                let (key, value) = pages.entry(record);
                visit(group_number(key, *prefix_len), key, value)
            },
        )
    }

    fn by_key(&self) -> &[Offset] {
        self.by_key.get_or_init(|| sort_by_key(&self.calendar))
    }

    fn count_below(&self, key: &[u8]) -> usize {
        let is_below =
            |&record: &Offset| key::compare(self.calendar.pages.key(record), key).is_lt();
        self.by_key().partition_point(is_below)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Value<'_>> {
        let (found, value) = self.calendar.pages.entry(*self.by_key().get(self.count_below(key))?);
        key::equal(found, key).then_some(value)
    }
}

#[inline(always)]
fn group_number(key: &[u8], prefix_len: usize) -> usize {
    match *Position::of(key, prefix_len).prefix {
        [] => 0,
        [only] if prefix_len == 1 => usize::from(only),
        [high] => usize::from(high) << 8,
        [high, low, ..] => usize::from(u16::from_be_bytes([high, low])),
    }
}

/// Sorts pile after pile.
#[inline(always)]
fn each_in_order<E>(
    calendar: &Calendar,
    mut visit: impl FnMut(Offset) -> Result<(), E>,
) -> Result<(), E> {
    let mut sorter = Sorter::default();
    for (at, pile) in calendar.piles.iter().enumerate() {
        calendar.piles.get(at + 1).inspect(|next| calendar.pages.prefetch_starts(next));
        sorter.sort(calendar, pile);
        for record in sorter.newest() {
            visit(record)?;
        }
    }
    Ok(())
}

/// Deals the records by group as they come in the queue's order, which leaves each group in order.
fn sort_by_key(calendar: &Calendar) -> Vec<Offset> {
    let Calendar { pages, prefix_len, .. } = calendar;
    let mut hands = Vec::<Vec<Offset>>::new();
    let Ok(()) = each_in_order::<Infallible>(calendar, |record| {
        let hand = group_number(pages.key(record), *prefix_len);
        if hand >= hands.len() {
            hands.resize_with(hand + 1, Vec::new);
        }
        let hand = &mut hands[hand];
        if hand.len() == hand.capacity() {
            hand.reserve_exact(hand.len() / 4 + 4);
        }
        hand.push(record);
        Ok(())
    });
    let mut by_key = Vec::with_capacity(hands.iter().map(Vec::len).sum());
    for mut hand in hands {
        if *prefix_len > MOST_NUMBERED_LEN {
            hand.sort_by_key(|&record| calendar.position(record).prefix);
        }
        by_key.append(&mut hand);
    }
    by_key
}

/// It stands nowhere until it seeks, and may run past the end of its range.
#[derive(Debug)]
pub(crate) struct CalendarCursor<'a> {
    closed: &'a ClosedCalendar,
    pages: &'a Pages,
    by_key: &'a [Offset],
    /// 1, or its negative in a reverse walk.
    stride: usize,
    at: usize,
    current: Option<(&'a [u8], Value<'a>)>,
}

/// Neighbours in a group are far apart in memory.
const PREFETCH_DISTANCE: usize = 24;

impl<'a> CalendarCursor<'a> {
    pub(crate) fn new(closed: &'a ClosedCalendar, reverse: bool) -> Self {
        let (pages, stride) = (&closed.calendar.pages, if reverse { usize::MAX } else { 1 });
        Self { closed, pages, by_key: closed.by_key(), stride, at: 0, current: None }
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> Option<&'a [u8]> {
        self.current.map(|(key, _)| key)
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> Value<'a> {
        self.current.map_or(Value::DELETE, |(_, value)| value)
    }

    /// Forwards, to the first key in `rest`; in reverse, to its last.
    pub(crate) fn seek(&mut self, rest: &KeyRange) {
        self.at = if self.stride == 1 {
            self.closed.count_below(rest.start())
        } else {
            rest.end().map_or(self.by_key.len(), |end| self.closed.count_below(end)).wrapping_sub(1)
        };
        (1..PREFETCH_DISTANCE).for_each(|distance| self.prefetch(distance));
        self.load();
    }

    #[inline(always)]
    pub(crate) fn step(&mut self) {
        self.at = self.at.wrapping_add(self.stride);
        self.load();
    }

    #[inline(always)]
    fn load(&mut self) {
        self.prefetch(PREFETCH_DISTANCE);
        match self.by_key.get(self.at) {
            Some(&record) => self.current = Some(self.pages.entry(record)),
            None => self.current = None,
        }
    }

    #[inline(always)]
    fn prefetch(&self, distance: usize) {
        let ahead = self.at.wrapping_add(self.stride.wrapping_mul(distance));
        if let Some(&record) = self.by_key.get(ahead) {
            self.pages.prefetch(record);
        }
    }
}
