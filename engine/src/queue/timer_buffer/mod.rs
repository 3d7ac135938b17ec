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
    /// The latest writes. Partitioning a page of them at once lets their searches overlap.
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
        self.pages.held_and_free().0 <= buckets * self.bucket_pages * self.page_len
    }

    /// With the key order that closing it will need, which is built through a copy.
    pub(crate) fn memory(&self) -> usize {
        self.pages.memory()
            + self.fences.memory()
            + size_of_val(&self.buckets[..])
            + 2 * self.records * size_of::<Offset>()
    }

    pub(super) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.pages.next_prefault()
    }

    #[inline(always)]
    pub(crate) fn accepts(&self, key: &[u8], value: Value<'_>) -> bool {
        matches!(value.kind, Kind::Put | Kind::Delete)
            && value.expiry == NEVER
            && self.pages.can_hold(key, value.bytes)
            && !self.pages.is_full()
    }

    /// Adds a write that it [accepts](Self::accepts).
    #[inline(always)]
    pub(crate) fn push(&mut self, key: &[u8], value: Value<'_>) {
        if !self.inbox.has_room(pages::most_record_len(key, value.bytes)) {
            self.partition_inbox();
        }
        self.pages.push(&mut self.inbox, key, value);
        self.records += 1;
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

    #[inline(never)]
    fn partition_inbox(&mut self) {
        if self.inbox.records() == 0 {
            return;
        }
        let mut overgrown = Vec::new();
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
        let (mut at, mut sum) = (0, 0);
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
        // The inbox holds the newest, so it can do without being partitioned.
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
        let cut = self.bucket_of(floor);
        if self.fences.bounds()[..cut]
            .last()
            .is_some_and(|start| start.position().equals(floor.position()))
        {
            return self.drop_buckets(cut);
        }
        self.split_at(cut, vec![floor.clone()]);
        self.drop_buckets(cut + 1 + usize::from(self.buckets[cut + 1].records() == 0));
    }

    fn drop_buckets(&mut self, count: usize) {
        for bucket in self.buckets.drain(..count) {
            self.records -= bucket.records();
            self.pages.release(bucket);
        }
        self.fences.replace(0, count.min(self.fences.bounds().len()), Vec::new());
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
