//! A timer queue in memory.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use foldhash::HashMap;

use crate::roles::{Store, Timer, Timers};

const BUCKET_MS: i64 = 4096;

/// Appends each change to the bucket for its time, and sorts a bucket when the watermark reaches it.
#[derive(Default)]
pub(super) struct TimeBuckets {
    /// The timers of all opened buckets, in order.
    ready: VecDeque<Timer>,
    last_opened: Option<i64>,
    unopened: HashMap<i64, Vec<Change>>,
    unopened_in_order: BTreeSet<i64>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
struct Change {
    key: u64,
    /// From the start of the bucket.
    offset_ms: u16,
    live: bool,
}

impl TimeBuckets {
    fn set(&mut self, timer: Timer, live: bool) {
        let bucket = timer.time.div_euclid(BUCKET_MS);
        if Some(bucket) <= self.last_opened {
            return set_in_sorted(&mut self.ready, timer, live);
        }
        let changes = self.unopened.entry(bucket).or_insert_with(|| {
            self.unopened_in_order.insert(bucket);
            Vec::new()
        });
        changes.push(Change {
            key: timer.key,
            offset_ms: timer.time.rem_euclid(BUCKET_MS) as u16,
            live,
        });
    }

    fn open(&mut self, bucket: i64) {
        self.last_opened = Some(bucket);
        self.unopened_in_order.remove(&bucket);
        let changes = sorted(&self.unopened.remove(&bucket).unwrap_or_default());
        let timer = |change: &Change| Timer {
            time: bucket * BUCKET_MS + i64::from(change.offset_ms),
            key: change.key,
        };
        let latest = changes.chunk_by(|a, b| timer(a) == timer(b)).filter_map(<[Change]>::last);
        self.ready.extend(latest.filter(|change| change.live).map(timer));
    }
}

/// A counting sort by time, and then each instant by key. Changes to one timer keep their order.
fn sorted(changes: &[Change]) -> Vec<Change> {
    let mut places = [0_u32; BUCKET_MS as usize];
    for change in changes {
        places[usize::from(change.offset_ms)] += 1;
    }
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    let mut sorted = vec![Change::default(); changes.len()];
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

impl Store for TimeBuckets {}

impl Timers for TimeBuckets {
    fn register(&mut self, timer: Timer) -> Result<()> {
        self.set(timer, true);
        Ok(())
    }

    fn cancel(&mut self, timer: Timer) -> Result<()> {
        self.set(timer, false);
        Ok(())
    }

    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
        while self.ready.is_empty()
            && let Some(&bucket) = self.unopened_in_order.first()
            && bucket * BUCKET_MS <= watermark
        {
            self.open(bucket);
        }
        Ok(self.ready.pop_front_if(|timer| timer.time <= watermark))
    }
}
