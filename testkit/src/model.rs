//! What a store should answer, written to be obviously right.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::history::{KeyspaceId, Write};
use slackwater_engine::{Entry, KeyRange};

pub(super) const NEVER: i64 = i64::MAX;

/// The keyspaces that exist. Clones share those that have not changed since.
pub(super) type Model = BTreeMap<KeyspaceId, Arc<Space>>;

/// How a keyspace combines operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Combine {
    Refuse,
    Append,
    Compose,
}

impl Combine {
    pub(super) fn fold(self, value: &mut Vec<u8>, operand: &[u8]) {
        match self {
            Self::Compose => compose(value, operand),
            Self::Append | Self::Refuse => value.extend_from_slice(operand),
        }
    }
}

/// Reads any bytes as a map `x -> a * x + b` and composes two. That is associative, and an operand
/// that is lost, repeated or out of order changes the result.
pub(super) fn compose(accumulator: &mut Vec<u8>, operand: &[u8]) {
    let decode = |bytes: &[u8]| {
        let word = bytes.try_into().map_or_else(|_| xxh3_64(bytes), u64::from_be_bytes);
        ((word >> 32) as u32 | 1, word as u32)
    };
    let ((a, b), (c, d)) = (decode(accumulator), decode(operand));
    accumulator.clear();
    accumulator.extend(a.wrapping_mul(c).to_be_bytes());
    accumulator.extend(b.wrapping_mul(c).wrapping_add(d).to_be_bytes());
}

/// An owned [`Entry`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) key: Bytes,
    pub(super) value: Bytes,
    pub(super) expires_at: Option<i64>,
}

impl From<Entry<'_>> for Row {
    fn from(entry: Entry<'_>) -> Self {
        Row {
            key: Bytes::copy_from_slice(entry.key),
            value: Bytes::copy_from_slice(entry.value),
            expires_at: entry.expires_at,
        }
    }
}

/// One keyspace. Nothing is ever folded or purged ahead of a read.
#[derive(Debug, Clone)]
pub(super) struct Space {
    pub(super) combine: Combine,
    pub(super) count: u64,
    /// Each key's last put and the operands since, oldest first, with their expiry.
    parts: BTreeMap<Bytes, Vec<(Bytes, i64)>>,
    /// Each clock holds from its key up to the next. The empty key always has one.
    clocks: BTreeMap<Bytes, i64>,
}

impl Space {
    pub(super) fn new(combine: Combine) -> Self {
        let clocks = BTreeMap::from([(Bytes::new(), i64::MIN)]);
        Space { combine, count: 0, parts: BTreeMap::new(), clocks }
    }

    pub(super) fn write(&mut self, write: &Write) {
        match write.clone() {
            Write::Put(key, value, until) => drop(self.parts.insert(key, vec![(value, until)])),
            Write::Merge(key, value, until) => {
                self.parts.entry(key).or_default().push((value, until));
            }
            Write::Delete(key) => drop(self.parts.remove(&key)),
            Write::DeleteRange(range) => {
                for key in within(&self.parts, &range).map(|e| e.0.clone()).collect::<Vec<_>>() {
                    self.parts.remove(&key);
                }
            }
        }
    }

    pub(super) fn advance_clock(&mut self, now: i64) {
        self.clocks.values_mut().for_each(|clock| *clock = now.max(*clock));
    }

    pub(super) fn clock(&self, key: &[u8]) -> i64 {
        let up_to_key = (Bound::Unbounded, Bound::Included(key));
        *self.clocks.range::<[u8], _>(up_to_key).next_back().unwrap().1
    }

    /// How many puts and operands make up the key, expired ones included.
    pub(super) fn part_count(&self, key: &[u8]) -> usize {
        self.parts.get(key).map_or(0, Vec::len)
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Row> {
        self.parts.get_key_value(key).and_then(|(key, parts)| self.read(key, parts))
    }

    fn read(&self, key: &Bytes, parts: &[(Bytes, i64)]) -> Option<Row> {
        let clock = self.clock(key);
        let mut live = parts.iter().filter(|(_, until)| *until == NEVER || *until > clock);
        let (first, mut longest) = live.next()?.clone();
        let mut folded = None;
        for (operand, until) in live {
            self.combine.fold(folded.get_or_insert_with(|| first.to_vec()), operand);
            longest = longest.max(*until);
        }
        let value = folded.map_or(first, Bytes::from);
        Some(Row { key: key.clone(), value, expires_at: (longest != NEVER).then_some(longest) })
    }

    pub(super) fn rows(
        &self,
        range: &KeyRange,
        reverse: bool,
    ) -> Box<dyn Iterator<Item = Row> + '_> {
        let rows = within(&self.parts, range).filter_map(|(key, parts)| self.read(key, parts));
        if reverse { Box::new(rows.rev()) } else { Box::new(rows) }
    }

    /// The first `count` entries in queue order whose suffix is under `below`.
    pub(super) fn queue(&self, prefix_len: usize, below: Option<&[u8]>, count: usize) -> Vec<Row> {
        let mut order: Vec<_> = (self.parts.keys())
            .map(|key| {
                let (prefix, suffix) = key.split_at(prefix_len.min(key.len()));
                (suffix, prefix, key)
            })
            .filter(|(suffix, ..)| below.is_none_or(|below| *suffix < below))
            .collect();
        order.sort();
        order.into_iter().filter_map(|(.., key)| self.get(key)).take(count).collect()
    }

    /// The times that keys in `range` have reached, each with the key from which it holds.
    fn clocks_in(&self, range: &KeyRange) -> Vec<(Bytes, i64)> {
        let first = (Bytes::copy_from_slice(range.start()), self.clock(range.start()));
        within(&self.clocks, range).map(|(key, time)| (key.clone(), *time)).chain([first]).collect()
    }
}

/// The model of a store restored from these models, each clipped to its range. The ranges ascend.
pub(super) fn restored(parts: &[(&Model, &KeyRange)]) -> Model {
    let join = |id: KeyspaceId, combine| {
        let mut joined = Space::new(combine);
        let unused = Arc::new(joined.clone());
        let pieces =
            || parts.iter().map(|(model, range)| (model.get(&id).unwrap_or(&unused), range));
        let clocks = pieces().flat_map(|(space, range)| space.clocks_in(range));
        let earliest = clocks.map(|(_, time)| time).min().unwrap();
        joined.advance_clock(earliest);
        for (space, range) in pieces() {
            joined.count = joined.count.max(space.count);
            joined.parts.extend(within(&space.parts, range).map(|(k, v)| (k.clone(), v.clone())));
            joined.clocks.extend(space.clocks_in(range));
            joined.clocks.extend(range.end().map(|end| (Bytes::copy_from_slice(end), earliest)));
        }
        (id, Arc::new(joined))
    };
    parts.iter().flat_map(|(model, _)| *model).map(|(&id, space)| join(id, space.combine)).collect()
}

fn within<'a, V>(
    map: &'a BTreeMap<Bytes, V>,
    range: &KeyRange,
) -> std::collections::btree_map::Range<'a, Bytes, V> {
    let end = range.end().map_or(Bound::Unbounded, |end| Bound::Excluded(end.max(range.start())));
    map.range::<[u8], _>((Bound::Included(range.start()), end))
}
