//! A queue's newest writes, kept in the order in which polls will want them.
//!
//! Memtables and tables are in key order, group by group, so a poll must gather from all groups and
//! sort. A timer buffer partitions its records by their *position* instead, into buckets that each cover one
//! stretch of the queue. A bucket is unsorted and small enough to be sorted within the processor's
//! cache when its turn comes. What is consumed before the next flush is never put in key order, and
//! its pages are used again.
//!
//! It takes only puts and deletes that are short and never expire, and cannot be read by key until it
//! is frozen.

mod fences;
mod frozen;
mod guide;
mod pages;
mod partitioner;
mod split;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use frozen::{FrozenTimers, TimerCursor};

use self::fences::Fences;
use self::pages::{Bucket, Offset, Pages};
use crate::key::{Bound, Position};
use crate::raw::Prefault;
use crate::value::{Kind, NEVER, Value};

#[derive(Debug)]
pub(crate) struct TimerBuffer {
    prefix_len: usize,
    page_len: usize,
    /// The size at which a bucket is split.
    bucket_pages: usize,
    pages: Pages,
    /// The latest writes whose bucket takes a search, and those with long keys that are not above all fences. A page of
    /// them is partitioned at once, so that the searches overlap, and before the fences change, so that a key's records
    /// stay in order.
    inbox: Bucket,
    /// In the queue's order, and never none.
    buckets: Vec<Bucket>,
    fences: Fences,
    records: usize,
}

impl TimerBuffer {
    pub(crate) fn new(prefix_len: usize, write_buffer: usize) -> Self {
        let bucket_len = (write_buffer / 256).clamp(256, 128 << 10);
        let page_len = (bucket_len / 8).next_power_of_two().clamp(128, pages::MOST_PAGE_LEN);
        Self::with_sizes(prefix_len, page_len, bucket_len / page_len)
    }

    fn with_sizes(prefix_len: usize, page_len: usize, bucket_pages: usize) -> Self {
        Self {
            prefix_len,
            page_len,
            bucket_pages,
            pages: Pages::new(page_len),
            inbox: Bucket::default(),
            buckets: vec![Bucket::default()],
            fences: Fences::new(Vec::new()),
            records: 0,
        }
    }

    /// An empty one with the fences of the buckets that have filled. Later writes are often spread
    /// in the same way, and then need no splits.
    pub(crate) fn successor(&self) -> Self {
        let is_filled = |bucket: &Bucket| bucket.full_pages() >= self.bucket_pages.div_ceil(8);
        let filled = self.buckets.iter().zip(self.fences.bounds()).filter(|it| is_filled(it.0));
        let bounds = Vec::from_iter(filled.map(|(_, bound)| bound.clone()));
        let buckets = (0..=bounds.len()).map(|_| Bucket::default()).collect();
        let empty = Self::with_sizes(self.prefix_len, self.page_len, self.bucket_pages);
        Self { buckets, fences: Fences::new(bounds), ..empty }
    }

    pub(crate) fn prefix_len(&self) -> usize {
        self.prefix_len
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub(crate) fn records(&self) -> usize {
        self.records
    }

    /// Whether all its records would fit into so many buckets.
    pub(crate) fn fits_in_buckets(&self, buckets: usize) -> bool {
        self.buckets.iter().chain([&self.inbox]).map(Bucket::len).sum::<usize>()
            <= buckets * self.bucket_pages * self.page_len
    }

    /// With the key order that closing it will need, and half as much again for building that.
    pub(crate) fn memory(&self) -> usize {
        self.pages.memory()
            + self.fences.memory()
            + size_of_val(&self.buckets[..])
            + self.records * size_of::<Offset>() * 3 / 2
    }

    pub(super) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.pages.next_prefault()
    }

    #[inline(always)]
    pub(crate) fn accepts(&self, key: &[u8], value: Value<'_>) -> bool {
        value.is_plain() && self.pages.can_hold(key, value.bytes) && !self.pages.is_full()
    }

    /// Adds a write that it [accepts](Self::accepts).
    #[inline(always)]
    pub(crate) fn push(&mut self, key: &[u8], value: Value<'_>) {
        let head = Position::of(key, self.prefix_len).suffix.first_chunk();
        let (at, is_sure) = match head.map(|head| u64::from_be_bytes(*head)) {
            Some(head) if key.len() < pages::SHORT_RECORD => self.fences.guides().guess(head),
            // A long record takes a new cache line each time, and from the inbox those misses overlap.
            // Ascending ones skip it: they all go to the last bucket, whose lines stay in the cache.
            Some(head) => (self.buckets.len() as u32 - 1, self.fences.are_below(head)),
            None => (0, false),
        };
        // Without a branch, since many timers may share one time, in no order.
        let own = &mut self.buckets[at as usize];
        let bucket = std::hint::select_unpredictable(is_sure, own, &mut self.inbox);
        self.records += 1;
        if bucket.has_room(pages::most_record_len(key, value.bytes)) {
            return self.pages.push(bucket, key, value);
        }
        self.push_on_new_page(is_sure.then_some(at as usize), key, (value.kind, value.bytes));
    }

    /// In a bucket, or else in the inbox. The value comes in parts, so that the caller can keep it in registers.
    #[inline(never)]
    fn push_on_new_page(&mut self, at: Option<usize>, key: &[u8], (kind, bytes): (Kind, &[u8])) {
        let is_last = at == Some(self.buckets.len() - 1);
        let (bucket, most_pages) = match at {
            Some(at) => (&mut self.buckets[at], self.bucket_pages),
            None => (&mut self.inbox, 1),
        };
        self.pages.turn_page(bucket);
        self.pages.push(bucket, key, Value { kind, expiry: NEVER, bytes });
        if bucket.full_pages() >= most_pages {
            self.partition_inbox_and_split(Vec::from_iter(at));
        } else if is_last && bucket.full_pages() >= most_pages / 2 {
            self.end_last_if_ascending();
        }
    }

    /// Hides the key's records, if there are any.
    pub(crate) fn hide(&mut self, key: &[u8]) {
        if !self.is_empty() && self.pages.can_hold(key, &[]) {
            self.push(key, Value::DELETE);
        }
    }

    #[inline(always)]
    fn position(&self, record: Offset) -> Position<'_> {
        Position::of(self.pages.key(record), self.prefix_len)
    }

    fn partition_inbox(&mut self) {
        if self.inbox.records() > 0 {
            self.partition_inbox_and_split(Vec::new());
        }
    }

    /// Splits the buckets that are `overgrown`, or become so.
    #[inline(never)]
    fn partition_inbox_and_split(&mut self, mut overgrown: Vec<usize>) {
        let (inbox, buckets) =
            (std::mem::take(&mut self.inbox), (&mut self.buckets[..], &self.fences));
        self.pages.partition(inbox, buckets, self.prefix_len, |at, bucket| {
            overgrown.extend((bucket.full_pages() >= self.bucket_pages).then_some(at));
        });
        overgrown.sort_unstable();
        overgrown.dedup();
        // From the last, since a split moves the buckets behind it.
        for at in overgrown.into_iter().rev() {
            self.split(at);
        }
    }

    /// Where the first `len` bytes of records end, roughly; none if that is all of them.
    pub(crate) fn end_of_first(&mut self, len: usize) -> Option<Bound> {
        self.partition_inbox();
        self.end_of_next(0, len)
    }

    /// The same from the bucket `at` on. It splits those that are too large.
    fn end_of_next(&mut self, mut at: usize, len: usize) -> Option<Bound> {
        let mut sum = 0;
        while at < self.buckets.len() && sum < len / 2 {
            let bucket_len = self.buckets[at].len();
            if bucket_len <= 2 * len || !self.split(at) {
                (at, sum) = (at + 1, sum + bucket_len);
            }
        }
        self.fences.bounds().get(at.saturating_sub(1)).cloned()
    }

    /// All records below `end` and perhaps some more, encoded as in tables, each key's from the
    /// oldest on. It must follow [`Self::end_of_first`].
    pub(crate) fn first_pages(&self, end: Option<&Bound>) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.pages_of(0..self.buckets_below(end))
    }

    /// Copies about `len` bytes of buckets from `start` on, and says where they end. None, with nothing
    /// copied, unless that is from one fence to another.
    pub(super) fn copy_buckets(
        &mut self,
        start: &Bound,
        len: usize,
        out: &mut Vec<u8>,
    ) -> Option<Bound> {
        self.partition_inbox();
        let first = self.bucket_starting_at(start)?;
        let end = self.end_of_next(first, len)?;
        for bucket in &self.buckets[first..self.buckets_below(Some(&end))] {
            self.pages.prefetch_starts(bucket);
            self.pages.encoded(bucket).for_each(|page| out.extend_from_slice(page));
        }
        Some(end)
    }

    fn bucket_starting_at(&self, bound: &Bound) -> Option<usize> {
        let at = self.bucket_of(bound);
        self.fences.bounds()[..at].last()?.position().equals(bound.position()).then_some(at)
    }

    pub(super) fn bucket_of(&self, bound: &Bound) -> usize {
        self.fences.search(bound.position())
    }

    /// Where the buckets from `first` on have more than `len` bytes; none if that takes all of them.
    pub(super) fn end_of(&self, first: usize, len: usize) -> Option<&Bound> {
        let mut sum = 0;
        let reaches = |bucket: &Bucket| {
            sum += bucket.len();
            sum > len
        };
        self.fences.bounds().get(first + self.buckets[first..].iter().position(reaches)?)
    }

    /// How many buckets start below `end`.
    pub(super) fn buckets_below(&self, end: Option<&Bound>) -> usize {
        end.map_or(self.buckets.len(), |end| {
            1 + self.fences.bounds().partition_point(|fence| end.is_above(fence.position()))
        })
    }

    pub(super) fn pages_of(&self, buckets: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.buckets[buckets].iter().flat_map(|bucket| self.pages.encoded(bucket))
    }

    /// Hands over all records, each key's from the oldest on. The pages are kept.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(&[u8], Value<'_>)) {
        // What the inbox has of a key is its newest, so it can do without being partitioned.
        self.buckets.push(std::mem::take(&mut self.inbox));
        for bucket in &self.buckets {
            self.pages.for_each(bucket, |record, _| {
                let (key, value) = self.pages.entry(record);
                visit(key, value);
            });
        }
        self.drop_buckets(self.buckets.len());
    }

    /// Forgets all records below `floor`, also the deletes.
    pub(crate) fn drop_below(&mut self, floor: &Bound) {
        self.partition_inbox();
        if let Some(cut) = self.bucket_starting_at(floor) {
            return self.drop_buckets(cut);
        }
        let cut = self.bucket_of(floor);
        self.split_at(cut, vec![floor.clone()]);
        self.drop_buckets(cut + 1 + usize::from(self.buckets[cut + 1].records() == 0));
    }

    fn drop_buckets(&mut self, count: usize) {
        for bucket in self.buckets.drain(..count) {
            self.records -= bucket.records();
            self.pages.release(bucket);
        }
        self.fences.drop_first(count.min(self.fences.bounds().len()));
        if self.buckets.is_empty() {
            self.buckets.push(Bucket::default());
        }
    }

    /// Gives back the pages of a drained queue by copying what is left, if that is a short pause.
    pub(crate) fn reclaim(&mut self) {
        const MOST_COPIED: usize = 2 << 20;
        let (held, free) = self.pages.held_and_free();
        if held <= MOST_COPIED && free > 3 * held {
            let empty = Self::with_sizes(self.prefix_len, self.page_len, self.bucket_pages);
            std::mem::replace(self, empty).drain(|key, value| self.push(key, value));
        }
    }

    pub(crate) fn freeze(mut self) -> FrozenTimers {
        self.partition_inbox();
        FrozenTimers::new(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Half of the writes share a time, many keys are written again, and some are long.
    fn fill(timers: &mut TimerBuffer, writes: u32, seed: u64) -> BTreeMap<Vec<u8>, [u8; 4]> {
        let (mut rng, mut model) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
        for version in (0..writes).map(u32::to_le_bytes) {
            let (time, key) =
                if rng.bool() { (1500, rng.u16(..3000)) } else { (rng.u64(..3000), 0) };
            let tail = vec![key as u8; if key % 4 == 1 { usize::from(key % 90) } else { 0 }];
            let key = [&[rng.u8(..2)], &time.to_be_bytes()[..], &key.to_be_bytes(), &tail].concat();
            timers.push(&key, Value::put(&version, NEVER));
            model.insert(key, version);
        }
        assert!(timers.fences.bounds().is_sorted_by(|a, b| b.is_above(a.position())));
        model
    }

    #[test]
    fn a_successor_keeps_each_newest_version_and_seldom_splits() {
        let mut first = TimerBuffer::with_sizes(1, 256, 16);
        fill(&mut first, 20_000, 1);
        let mut second = first.successor();
        let inherited = second.buckets.len();
        let model = fill(&mut second, 20_000, 2);
        assert!(second.buckets.len() < 2 * inherited, "{inherited} to {}", second.buckets.len());
        let frozen = second.freeze();
        assert_eq!(frozen.by_key().len(), model.len());
        for (key, version) in model {
            assert_eq!(frozen.get(&key), Some(Value::put(&version, NEVER)));
        }
    }

    #[test]
    fn timeouts_of_one_length_need_no_split_and_an_outlier_loses_none() {
        for (tail, outlier) in [(0, None), (36, None), (36, Some(1 << 40)), (0, Some(u64::MAX))] {
            let mut timers = TimerBuffer::with_sizes(1, 256, 32);
            let (mut rng, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
            let mut write = |time: u64, value| {
                let key = [&[time as u8 % 2], &time.to_be_bytes()[..], &vec![7; 1 + tail]].concat();
                timers.push(&key, value);
                model.insert(key, value);
            };
            for time in 0..10_000 {
                write(outlier.filter(|_| time == 5000).unwrap_or(time), Value::put(&[], NEVER));
                if time % 4 == 0 {
                    write(time - rng.u64(..=time.min(500)), Value::DELETE);
                }
            }
            let has_split = timers.fences.bounds().iter().any(|fence| fence.suffix.len() > 8);
            assert_eq!(has_split, outlier.is_some(), "{tail} {outlier:?}");
            assert!(timers.fences.are_below(10_001), "no fence is behind the outlier");
            let frozen = timers.freeze();
            assert_eq!(frozen.by_key().len(), model.len());
            model.iter().for_each(|(key, value)| assert_eq!(frozen.get(key), Some(*value)));
        }
    }

    #[test]
    fn fences_that_few_writes_need_are_not_handed_on() {
        let mut first = TimerBuffer::with_sizes(1, 256, 2);
        fill(&mut first, 5_000, 1);
        let mut second = first.successor();
        fill(&mut second, 50, 2);
        assert!(second.buckets.len() > 50);
        assert_eq!(second.successor().buckets.len(), 1);
    }
}
