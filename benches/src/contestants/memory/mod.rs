//! The limit: plain in-memory structures, with no key groups, no budget and nothing on disk.

pub(super) mod time_buckets;

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;

use self::time_buckets::TimeBuckets;
use super::sessions::{KeySessions, SessionTable, Sessions};
use super::{Contestant, Open};
use crate::roles::{
    Element, Event, Lists, MapEntries, Maps, RecordKey, Records, Store, TUMBLE_MS, Tallies, Tally,
    Text, TextTallies, Timeouts, Timers, Window, Windows,
};

pub(super) const ENGINE: &str = "memory";

pub(super) const CONTESTANTS: &[Contestant] = &[
    Contestant::new(ENGINE, "time-buckets", Open::Timers(|_| Ok(Box::<TimeBuckets<_>>::default()))),
    hash_map(Open::Tallies(|_| Ok(Box::<HashMap<_, _>>::default()))),
    hash_map(Open::TextTallies(|_| Ok(Box::<HashMap<_, _>>::default()))),
    hash_map(Open::Timeouts(|_| Ok(Box::<TimedTallies>::default()))),
    hash_map(Open::Lists(|_| Ok(Box::<HashMap<_, _>>::default()))),
    hash_map(Open::Maps(|_| Ok(Box::<HashMap<_, _>>::default()))),
    hash_map(Open::Records(|_| Ok(Box::<HashMap<_, _>>::default()))),
    hash_map(Open::Tumbles(|_| Ok(Box::<Tumbles>::default()))),
    hash_map(Open::Sessions(|_| Ok(Box::new(Sessions(TimedMap::default()))))),
];

const fn hash_map(open: Open) -> Contestant {
    Contestant::new(ENGINE, "hash-map", open)
}

impl<K, V> Store for HashMap<K, V> {}

impl Tallies for HashMap<u64, Tally> {
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        let tally = self.entry(key).or_default();
        *tally = tally.plus(Tally::of(amount));
        Ok(*tally)
    }
}

impl TextTallies for HashMap<String, Tally> {
    fn add(&mut self, key: &str, amount: u64) -> Result<Tally> {
        if let Some(tally) = self.get_mut(key) {
            *tally = tally.plus(Tally::of(amount));
            return Ok(*tally);
        }
        Ok(*self.entry(key.to_owned()).or_insert(Tally::of(amount)))
    }
}

#[derive(Default)]
struct TimedTallies {
    tallies: HashMap<Text, (Tally, i64)>,
    timers: TimeBuckets<Text>,
}

impl Store for TimedTallies {}

impl Timeouts for TimedTallies {
    fn add(&mut self, key: &str, amount: u64, deadline: i64) -> Result<Tally> {
        let key: &Text = key.as_bytes().try_into()?;
        let (tally, earlier) = self.tallies.entry(*key).or_default();
        if tally.count > 0 {
            self.timers.set(*earlier, *key, false);
        }
        self.timers.set(deadline, *key, true);
        (*tally, *earlier) = (tally.plus(Tally::of(amount)), deadline);
        Ok(*tally)
    }

    fn expire(&mut self, watermark: i64) -> Result<Option<(i64, Tally)>> {
        let due = self.timers.take_due(watermark);
        Ok(due.and_then(|(time, key)| Some((time, self.tallies.remove(&key)?.0))))
    }
}

impl Lists for HashMap<u64, Vec<Element>> {
    fn push(&mut self, key: u64, element: &Element) -> Result<()> {
        self.entry(key).or_default().push(*element);
        Ok(())
    }

    fn take(&mut self, key: u64, visit: &mut dyn FnMut(&Element)) -> Result<()> {
        self.remove(&key).iter().flatten().for_each(visit);
        Ok(())
    }
}

impl Maps for HashMap<u64, MapEntries> {
    fn load(&mut self, keys: Vec<u64>, entries_of: fn(u64) -> MapEntries) -> Result<()> {
        self.extend(keys.into_iter().map(|key| (key, entries_of(key))));
        Ok(())
    }

    fn scan(&mut self, key: u64, visit: &mut dyn FnMut(u64, u64)) -> Result<()> {
        self.get(&key).into_iter().flatten().for_each(|&(map_key, value)| visit(map_key, value));
        Ok(())
    }
}

impl Records for HashMap<RecordKey, Box<[u8]>> {
    fn put(&mut self, key: &RecordKey, value: &[u8]) -> Result<()> {
        self.insert(*key, value.into());
        Ok(())
    }

    fn get(&mut self, key: &RecordKey, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        HashMap::get(self, key).into_iter().for_each(|value| visit(value));
        Ok(())
    }

    fn update(&mut self, key: &RecordKey, change: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        change(self.entry(*key).or_default());
        Ok(())
    }
}

/// A hash map for each window's end, which is sorted when the window closes. It needs no timers.
type Tumbles = BTreeMap<i64, HashMap<u64, Tally>>;

impl Store for Tumbles {}

impl Windows for Tumbles {
    fn push(&mut self, events: &[Event]) -> Result<()> {
        events.iter().try_for_each(|&Event { key, time, amount }| {
            let end = time - time.rem_euclid(TUMBLE_MS) + TUMBLE_MS;
            Tallies::add(self.entry(end).or_default(), key, amount).map(drop)
        })
    }

    fn advance(&mut self, watermark: i64, emit: &mut dyn FnMut(u64, Window)) -> Result<()> {
        for (end, tallies) in self.extract_if(..=watermark.saturating_add(1), |_, _| true) {
            let mut tallies = Vec::from_iter(tallies);
            tallies.sort_unstable_by_key(|&(key, _)| key);
            for (key, tally) in tallies {
                emit(key, Window { start: end - TUMBLE_MS, end, tally });
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct TimedMap {
    sessions: HashMap<u64, KeySessions>,
    timers: TimeBuckets<u64>,
}

impl Store for TimedMap {}

impl SessionTable for TimedMap {
    fn timers(&mut self) -> &mut impl Timers {
        &mut self.timers
    }

    fn edit<T>(&mut self, key: u64, change: impl FnOnce(&mut KeySessions) -> T) -> Result<T> {
        Ok(change(self.sessions.entry(key).or_default()))
    }
}
