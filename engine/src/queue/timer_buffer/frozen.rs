//! A timer buffer that is written no more, read in key order like any other layer.

use std::sync::OnceLock;

use super::TimerBuffer;
use super::pages::{Offset, Pages};
use super::split::Sorter;
use crate::key::{self, KeyRange, Position};
use crate::value::Value;

/// Longer prefixes share their numbers.
const MOST_NUMBERED_LEN: usize = 2;

#[derive(Debug)]
pub(crate) struct FrozenTimers {
    pub(crate) timers: TimerBuffer,
    /// Each key's newest record, in key order. The first reader by key makes it.
    by_key: OnceLock<Vec<Offset>>,
}

impl FrozenTimers {
    pub(super) fn new(timers: TimerBuffer) -> Self {
        Self { timers, by_key: OnceLock::new() }
    }

    /// Whether reading it by key costs no sort.
    pub(crate) fn is_sorted(&self) -> bool {
        self.by_key.get().is_some()
    }

    pub(crate) fn by_key(&self) -> &[Offset] {
        self.by_key.get_or_init(|| sort_by_key(&self.timers))
    }

    fn count_below(&self, key: &[u8]) -> usize {
        let is_below = |&record: &Offset| key::compare(self.timers.pages.key(record), key).is_lt();
        self.by_key().partition_point(is_below)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Value<'_>> {
        let (found, value) = self.timers.pages.entry(*self.by_key().get(self.count_below(key))?);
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

/// Partitions the records by group as they come in the queue's order, which leaves each group in order.
fn sort_by_key(timers: &TimerBuffer) -> Vec<Offset> {
    let TimerBuffer { pages, prefix_len, .. } = timers;
    let mut groups = Vec::<Vec<Offset>>::new();
    let mut sorter = Sorter::default();
    for (at, bucket) in timers.buckets.iter().enumerate() {
        timers.buckets.get(at + 1).inspect(|next| pages.prefetch_starts(next));
        sorter.sort(timers, bucket);
        for record in sorter.newest() {
            let group = group_number(pages.key(record), *prefix_len);
            if group >= groups.len() {
                groups.resize_with(group + 1, Vec::new);
            }
            let group = &mut groups[group];
            if group.len() == group.capacity() {
                // Most groups have the same share of every bucket.
                let expected = group.len() * timers.buckets.len() / (at + 1);
                group.reserve_exact(
                    (expected - group.len()).min(3 * group.len()) + group.len() / 16 + 4,
                );
            }
            group.push(record);
        }
    }
    for group in groups.iter_mut().filter(|_| *prefix_len > MOST_NUMBERED_LEN) {
        group.sort_by_key(|&record| timers.position(record).prefix);
    }
    concatenated(groups)
}

/// The longest grows to hold all, and each other is freed once it is copied. So at most half is there twice.
fn concatenated(mut groups: Vec<Vec<Offset>>) -> Vec<Offset> {
    let len_of = |groups: &[Vec<Offset>]| groups.iter().map(Vec::len).sum();
    let longest = (0..groups.len()).max_by_key(|&at| groups[at].len()).unwrap_or(0);
    let (len, before): (usize, usize) = (len_of(&groups), len_of(&groups[..longest]));
    groups.rotate_left(longest);
    let mut groups = groups.into_iter();
    let mut all = groups.next().unwrap_or_default();
    all.reserve_exact(len - all.len());
    groups.for_each(|group| all.extend(group));
    all.rotate_right(before);
    all
}

/// It stands nowhere until it seeks, and may run past the end of its range.
#[derive(Debug)]
pub(crate) struct TimerCursor<'a> {
    frozen: &'a FrozenTimers,
    pages: &'a Pages,
    by_key: &'a [Offset],
    /// 1, or its negative in a reverse walk.
    stride: usize,
    at: usize,
    /// None at the end.
    pub(crate) current: Option<(&'a [u8], Value<'a>)>,
}

/// Neighbours in a group are far apart in memory.
const PREFETCH_DISTANCE: usize = 24;

impl<'a> TimerCursor<'a> {
    pub(crate) fn new(frozen: &'a FrozenTimers, reverse: bool) -> Self {
        let (pages, stride) = (&frozen.timers.pages, if reverse { usize::MAX } else { 1 });
        Self { frozen, pages, by_key: frozen.by_key(), stride, at: 0, current: None }
    }

    /// Forwards, to the first key in `rest`; in reverse, to its last.
    pub(crate) fn seek(&mut self, rest: &KeyRange) {
        self.at = if self.stride == 1 {
            self.frozen.count_below(rest.start())
        } else {
            rest.end().map_or(self.by_key.len(), |end| self.frozen.count_below(end)).wrapping_sub(1)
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
