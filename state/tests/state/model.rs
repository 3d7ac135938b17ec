//! Random operations on every kind of state, and what plain collections say they give.
//!
//! All states have (key, namespace) as their key and numbers as their contents, and the folds depend
//! on order. Lists and maps expire on event time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use slackwater_state::{Aggregator, Namespaced};

pub(crate) type Key = Namespaced<String, u8>;
pub(crate) type Span = (Bound<i16>, Bound<i16>);

pub(crate) const TTL: i64 = 40;
pub(crate) const KEYS: [&str; 12] = [
    "",
    "a",
    "aa",
    "ab",
    "a\0",
    "a\u{1}",
    "b",
    "ada",
    "bob",
    "zoe",
    "\u{10ffff}",
    "a longer key than most",
];
pub(crate) const NAMESPACES: u8 = 3;

pub(crate) fn fold(a: i64, b: i64) -> i64 {
    a.wrapping_mul(31).wrapping_add(b)
}

/// Counts and folds.
pub(crate) struct Tally;

impl Aggregator for Tally {
    type Input = i64;
    type Accumulator = (i64, i64);
    type Output = Vec<i64>;

    fn create(&self) -> (i64, i64) {
        (0, 0)
    }

    fn add(&self, so_far: &mut (i64, i64), input: &i64) {
        self.merge(so_far, (1, *input));
    }

    fn merge(&self, so_far: &mut (i64, i64), other: (i64, i64)) {
        *so_far = (so_far.0 + other.0, fold(so_far.1, other.1));
    }

    fn finish(&self, (count, folded): (i64, i64)) -> Vec<i64> {
        vec![count, folded]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Value,
    List,
    Map,
    Reducing,
    Aggregating,
}

pub(crate) const STATES: [State; 5] =
    [State::Value, State::List, State::Map, State::Reducing, State::Aggregating];

#[derive(Debug, Clone)]
pub(crate) enum Op {
    Get(State),
    /// An update, a push or an add. A map's entry is chosen by the second number.
    Add(State, i64, i16),
    Clear(State),
    Merge(State, Vec<u8>),
    Put(i64),
    Replace(Vec<i64>),
    MapPut(i16, i64),
    MapGet(i16),
    MapRemove(i16),
    MapRemoveRange(Span),
    MapFirst(Span, usize),
    MapLast(Span, usize),
    Register(i64),
    Cancel(i64),
    AddTimer(i64),
    RemoveTimer(i64),
    HasTimer(i64),
}

pub(crate) fn random_key(random: &mut Rng) -> Key {
    Key { key: KEYS[random.usize(..KEYS.len())].into(), namespace: random.u8(..NAMESPACES) }
}

pub(crate) fn every_key() -> impl Iterator<Item = Key> {
    KEYS.into_iter()
        .flat_map(|key| (0..NAMESPACES).map(move |namespace| Key { key: key.into(), namespace }))
}

pub(crate) fn random_op(random: &mut Rng, watermark: i64) -> Op {
    let (state, number) = (STATES[random.usize(..5)], random.i64(..));
    let map_key = |random: &mut Rng| random.i16(-4..4) * 100;
    let bound = |random: &mut Rng| match random.u8(..3) {
        0 => Bound::Unbounded,
        1 => Bound::Included(map_key(random)),
        _ => Bound::Excluded(map_key(random)),
    };
    let (entry, span, count) = (map_key(random), (bound(random), bound(random)), random.usize(..6));
    let time = match random.u8(..40) {
        0 => i64::MIN,
        1 => i64::MAX,
        _ => watermark + random.i64(-3..12),
    };
    match random.u8(..34) {
        0..4 => Op::Get(state),
        4..12 => Op::Add(state, number, entry),
        12 => Op::Clear(state),
        13..15 => Op::Merge(state, (0..count).map(|_| random.u8(..NAMESPACES)).collect()),
        15 => Op::Put(number),
        16 => Op::Replace((0..count).map(|_| random.i64(..)).collect()),
        17..21 => Op::MapPut(entry, number),
        21 => Op::MapGet(entry),
        22 => Op::MapRemove(entry),
        23 => Op::MapRemoveRange(span),
        24 => Op::MapFirst(span, count),
        25 => Op::MapLast(span, count),
        26..30 => Op::Register(time),
        30 => Op::Cancel(time),
        31 => Op::AddTimer(time),
        32 => Op::RemoveTimer(time),
        _ => Op::HasTimer(time),
    }
}

pub(crate) fn flat(entries: impl IntoIterator<Item = (i16, i64)>) -> Vec<i64> {
    entries.into_iter().flat_map(|(map_key, value)| [map_key.into(), value]).collect()
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Model {
    pub(crate) watermark: i64,
    /// Values, reductions and accumulators, each with a count of what went into it.
    folded: BTreeMap<(State, Key), (i64, i64)>,
    /// Elements and entries carry their expiry.
    lists: BTreeMap<Key, Vec<(i64, i64)>>,
    maps: BTreeMap<Key, BTreeMap<i16, (i64, i64)>>,
    pub(crate) timers: BTreeSet<(i64, Key)>,
}

impl Model {
    pub(crate) fn expire(&mut self, now: i64) {
        self.lists.values_mut().for_each(|list| list.retain(|&(_, expiry)| expiry > now));
        self.maps.values_mut().for_each(|map| map.retain(|_, &mut (_, expiry)| expiry > now));
    }

    pub(crate) fn apply(&mut self, key: &Key, op: &Op) -> Vec<i64> {
        let expiry = self.watermark + TTL;
        let list = self.lists.entry(key.clone()).or_default();
        let map = self.maps.entry(key.clone()).or_default();
        let entries = Vec::from_iter(map.iter().map(|(&map_key, &(value, _))| (map_key, value)));
        let within = |span: Span| entries.iter().copied().filter(move |(it, _)| span.contains(it));
        let timer = |time| (time, key.clone());
        match *op {
            Op::Get(State::List) => return list.iter().map(|&(element, _)| element).collect(),
            Op::Get(State::Map) => return flat(entries),
            Op::Get(state) => {
                return match self.folded.get(&(state, key.clone())) {
                    Some(&stored) if state == State::Aggregating => Tally.finish(stored),
                    stored => stored.map(|&(_, folded)| folded).into_iter().collect(),
                };
            }
            Op::Add(State::List, number, _) => list.push((number, expiry)),
            Op::Add(State::Map, number, map_key) => {
                let old = map.get(&map_key).map_or(0, |&(value, _)| value);
                map.insert(map_key, (fold(old, number), expiry));
            }
            Op::Add(state, number, _) => {
                Tally.add(self.folded.entry((state, key.clone())).or_default(), &number);
            }
            Op::Clear(State::List) => list.clear(),
            Op::Clear(State::Map) => map.clear(),
            Op::Clear(state) => drop(self.folded.remove(&(state, key.clone()))),
            Op::Merge(state, ref sources) => {
                for &namespace in sources.iter().filter(|&&source| source != key.namespace) {
                    self.merge(state, key, Key { namespace, ..key.clone() });
                }
            }
            Op::Put(number) => drop(self.folded.insert((State::Value, key.clone()), (1, number))),
            Op::Replace(ref numbers) => *list = numbers.iter().map(|&it| (it, expiry)).collect(),
            Op::MapPut(map_key, number) => drop(map.insert(map_key, (number, expiry))),
            Op::MapGet(map_key) => return map.get(&map_key).map(|it| it.0).into_iter().collect(),
            Op::MapRemove(map_key) => drop(map.remove(&map_key)),
            Op::MapRemoveRange(span) => map.retain(|map_key, _| !span.contains(map_key)),
            Op::MapFirst(span, count) => return flat(within(span).take(count)),
            Op::MapLast(span, count) => return flat(within(span).rev().take(count)),
            Op::Register(time) => drop(self.timers.insert(timer(time))),
            Op::Cancel(time) => drop(self.timers.remove(&timer(time))),
            Op::AddTimer(time) => return vec![self.timers.insert(timer(time)).into()],
            Op::RemoveTimer(time) => return vec![self.timers.remove(&timer(time)).into()],
            Op::HasTimer(time) => return vec![self.timers.contains(&timer(time)).into()],
        }
        Vec::new()
    }

    fn merge(&mut self, state: State, target: &Key, source: Key) {
        match state {
            State::List => {
                let moved = self.lists.remove(&source).unwrap_or_default();
                let latest = moved.iter().map(|&(_, expiry)| expiry).max().unwrap_or(0);
                let list = self.lists.entry(target.clone()).or_default();
                list.extend(moved.into_iter().map(|(element, _)| (element, latest)));
            }
            State::Map => {
                for (map_key, (value, expiry)) in self.maps.remove(&source).unwrap_or_default() {
                    let map = self.maps.entry(target.clone()).or_default();
                    let present = map.entry(map_key).or_insert((0, expiry));
                    *present = (fold(present.0, value), present.1.max(expiry));
                }
            }
            _ => {
                if let Some(moved) = self.folded.remove(&(state, source)) {
                    Tally.merge(self.folded.entry((state, target.clone())).or_default(), moved);
                }
            }
        }
    }
}
