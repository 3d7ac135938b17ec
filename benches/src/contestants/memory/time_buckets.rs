//! A timer queue in memory.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use foldhash::HashMap;

use crate::roles::{Store, Timer, Timers};

const BUCKET_MS: i64 = 4096;

/// Appends each change to the bucket for its time, and sorts a bucket when the watermark reaches it.
pub(super) struct TimeBuckets<K> {
    /// The times and keys of all opened buckets, in order.
    ready: VecDeque<(i64, K)>,
    last_opened: Option<i64>,
    unopened: HashMap<i64, Vec<Change<K>>>,
    unopened_in_order: BTreeSet<i64>,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Change<K> {
    key: K,
    /// From the start of the bucket.
    offset_ms: u16,
    live: bool,
}

impl<K> Default for TimeBuckets<K> {
    fn default() -> Self {
        let (ready, last_opened, unopened, unopened_in_order) = Default::default();
        Self { ready, last_opened, unopened, unopened_in_order }
    }
}

impl<K: Copy + Ord> TimeBuckets<K> {
    pub(super) fn set(&mut self, time: i64, key: K, live: bool) {
        let bucket = time.div_euclid(BUCKET_MS);
        if Some(bucket) <= self.last_opened {
            return set_in_sorted(&mut self.ready, (time, key), live);
        }
        let changes = self.unopened.entry(bucket).or_insert_with(|| {
            self.unopened_in_order.insert(bucket);
            Vec::new()
        });
        changes.push(Change { key, offset_ms: time.rem_euclid(BUCKET_MS) as u16, live });
    }

    pub(super) fn take_due(&mut self, watermark: i64) -> Option<(i64, K)> {
        while self.ready.is_empty()
            && let Some(&bucket) = self.unopened_in_order.first()
            && bucket * BUCKET_MS <= watermark
        {
            self.open(bucket);
        }
        self.ready.pop_front_if(|(time, _)| *time <= watermark)
    }

    fn open(&mut self, bucket: i64) {
        self.last_opened = Some(bucket);
        self.unopened_in_order.remove(&bucket);
        let changes = sorted(&self.unopened.remove(&bucket).unwrap_or_default());
        let timer =
            |change: &Change<K>| (bucket * BUCKET_MS + i64::from(change.offset_ms), change.key);
        let latest = changes.chunk_by(|a, b| timer(a) == timer(b)).filter_map(<[_]>::last);
        self.ready.extend(latest.filter(|change| change.live).map(timer));
    }
}

/// A counting sort by time, and then each instant by key. Changes to one timer keep their order.
fn sorted<K: Copy + Ord>(changes: &[Change<K>]) -> Vec<Change<K>> {
    let mut places = [0_u32; BUCKET_MS as usize];
    for change in changes {
        places[usize::from(change.offset_ms)] += 1;
    }
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    let mut sorted = changes.to_vec();
    for change in changes {
        let place = &mut places[usize::from(change.offset_ms)];
        sorted[*place as usize] = *change;
        *place += 1;
    }
    for instant in sorted.chunk_by_mut(|a, b| a.offset_ms == b.offset_ms) {
        instant.sort_by_key(|change| change.key);
    }
    sorted
}

/// Makes `item` present in a sorted set, or absent from it.
pub(crate) fn set_in_sorted<T: Ord>(items: &mut VecDeque<T>, item: T, present: bool) {
    match (items.binary_search(&item), present) {
        (Err(at), true) => items.insert(at, item),
        (Ok(at), false) => drop(items.remove(at)),
        _ => {}
    }
}

impl Store for TimeBuckets<u64> {}

impl Timers for TimeBuckets<u64> {
    fn register(&mut self, timer: Timer) -> Result<()> {
        self.set(timer.time, timer.key, true);
        Ok(())
    }

    fn cancel(&mut self, timer: Timer) -> Result<()> {
        self.set(timer.time, timer.key, false);
        Ok(())
    }

    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
        Ok(self.take_due(watermark).map(|(time, key)| Timer { time, key }))
    }
}
