//! Parting a bucket that has grown too large.

use super::TimerBuffer;
use super::fences::Fences;
use super::pages::{Bucket, Offset};
use crate::key::{self, Bound, Position};
use crate::sort::{self, Slot, Versions};

const SAMPLES: usize = 31;
/// With more parts a record is moved less often, but writes have more places to go to.
const PARTS: usize = 8;

impl TimerBuffer {
    /// Parts a bucket at sampled quantiles, or shrinks it by dropping old versions. False if it is
    /// down to one record.
    #[inline(never)]
    pub(super) fn split(&mut self, at: usize) -> bool {
        let mut samples = self.sorted_samples(at);
        if samples.array_windows().any(|[a, b]| self.position(*a).equals(self.position(*b))) {
            self.drop_old_versions(at);
            if self.buckets[at].full_pages() < self.bucket_pages / 2 {
                return true;
            }
            samples = self.sorted_samples(at);
        }
        if samples.len() < 2 {
            return false;
        }
        let parts = PARTS.min(samples.len());
        let quantiles = (1..parts).map(|part| samples[part * samples.len() / parts]);
        self.split_at(at, quantiles.map(|record| Bound::at(self.position(record))).collect());
        true
    }

    /// Timeouts of one length come in the queue's order, so a fence behind them does what a split would, and
    /// moves nothing. The bucket is half full, which leaves room for their cancellations.
    pub(super) fn end_last_if_ascending(&mut self) {
        self.partition_inbox();
        let at = self.buckets.len() - 1;
        let last = &self.buckets[at];
        let head_of =
            |key: &[u8]| key::head(key::abbreviate(Position::of(key, self.prefix_len).suffix));
        let mut heads =
            Vec::from_iter(last.pages().map(|page| head_of(self.pages.key(page.start))));
        if heads.array_windows().filter(|[a, b]| a < b).count() <= heads.len() * 3 / 4 {
            return;
        }
        let mut greatest = 0;
        self.pages.for_each(last, |_, key| greatest = greatest.max(head_of(key)));
        // Behind a far timer, the fence would leave all later writes in this bucket. Such a timer may start a page.
        heads.sort_unstable();
        let [low, .., high, _] = heads[..] else { return };
        if greatest < high.saturating_add(high - low) {
            let suffix = &(greatest + 1).to_be_bytes();
            self.fences.insert(at, vec![Bound::at(Position { suffix, prefix: &[] })]);
            self.buckets.push(Bucket::default());
        } else {
            self.split(at);
        }
    }

    fn sorted_samples(&self, at: usize) -> Vec<Offset> {
        let bucket = &self.buckets[at];
        let mut samples = Vec::with_capacity(SAMPLES);
        if bucket.full_pages() >= SAMPLES / 2 {
            samples.extend(bucket.pages().map(|page| page.start));
        } else {
            self.pages.for_each(bucket, |record, _| samples.push(record));
            samples = samples.iter().copied().step_by(samples.len() / SAMPLES + 1).collect();
        }
        samples.sort_unstable_by(|&a, &b| self.position(a).compare(self.position(b)));
        samples
    }

    /// Replaces a bucket by the buckets that `bounds` part it into.
    pub(super) fn split_at(&mut self, at: usize, bounds: Vec<Bound>) {
        let mut parts: Vec<_> = (0..=bounds.len()).map(|_| Bucket::default()).collect();
        let (whole, fences) = (std::mem::take(&mut self.buckets[at]), Fences::new(bounds));
        self.pages.partition(whole, (&mut parts, &fences), self.prefix_len, |_, _| {});
        self.buckets.splice(at..=at, parts);
        self.fences.insert(at, fences.into_bounds());
    }

    fn drop_old_versions(&mut self, at: usize) {
        let (old, mut sorter) = (std::mem::take(&mut self.buckets[at]), Sorter::default());
        sorter.sort(self, &old);
        sorter.newest().for_each(|record| self.pages.copy_to(&mut self.buckets[at], record));
        self.records -= sorter.records.len() - sorter.slots.len();
        self.pages.release(old);
    }
}

/// The buffers for sorting one bucket after another.
#[derive(Debug, Default)]
pub(super) struct Sorter {
    /// Oldest first.
    records: Vec<Offset>,
    /// They refer to `records` by index, since pages are in no order of age.
    slots: Vec<Slot>,
}

impl Sorter {
    pub(super) fn sort(&mut self, timers: &TimerBuffer, bucket: &Bucket) {
        let Self { records, slots } = self;
        records.clear();
        slots.clear();
        let mut longest_suffix = 0;
        timers.pages.for_each(
            bucket,
            #[inline(always)]
            |record, key| {
                let suffix = Position::of(key, timers.prefix_len).suffix;
                longest_suffix = longest_suffix.max(suffix.len());
                slots.push(Slot::new(suffix, records.len() as u32));
                records.push(record);
            },
        );
        let position = |index: u32| timers.position(records[index as usize]);
        sort::sort_by_position(slots, longest_suffix, Versions::Newest, position);
    }

    /// Each key's newest record, in the queue's order.
    pub(super) fn newest(&self) -> impl Iterator<Item = Offset> {
        self.slots.iter().map(|slot| self.records[slot.reference() as usize])
    }
}
