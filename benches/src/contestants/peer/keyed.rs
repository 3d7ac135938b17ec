//! Values, lists and maps over an ordered store.

use anyhow::{Context, Result};

use super::{Change, KEY_LEN, OrderedStore, stored_key, stored_pair, stored_text};
use crate::roles::{
    Element, GROUPS, Lists, MapEntries, Maps, RecordKey, Records, Store, Tallies, Tally,
    TextTallies, group_of,
};

pub(crate) struct Keyed<S> {
    store: S,
    value: Vec<u8>,
    /// Numbers the elements of all lists, so that appending needs no read.
    appended: u64,
}

impl<S> Keyed<S> {
    pub(crate) fn new(store: S) -> Box<Self> {
        Box::new(Self { store, value: Vec::new(), appended: 0 })
    }
}

impl<S: Store> Store for Keyed<S> {
    fn settle(&mut self) -> Result<()> {
        self.store.settle()
    }

    fn rest(&mut self) -> Result<()> {
        self.store.rest()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.store.checkpoint()
    }
}

pub(crate) fn encode_tally(tally: Tally) -> [u8; 16] {
    (u128::from(tally.count) << 64 | u128::from(tally.sum)).to_le_bytes()
}

pub(crate) fn decode_tally(bytes: &[u8]) -> Result<Tally> {
    if bytes.is_empty() {
        return Ok(Tally::default());
    }
    let both = u128::from_le_bytes(bytes.try_into().context("a tally is not 16 bytes long")?);
    Ok(Tally { count: (both >> 64) as u64, sum: both as u64 })
}

pub(super) fn add_to_tally(value: &mut Vec<u8>, amount: u64) -> Result<Tally> {
    let tally = decode_tally(value)?.plus(Tally::of(amount));
    encode_tally(tally)[..].clone_into(value);
    Ok(tally)
}

impl<S: OrderedStore> Tallies for Keyed<S> {
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        self.store.update(&stored_key(key), &mut self.value, |value| add_to_tally(value, amount))
    }

    fn add_many(&mut self, updates: &[(u64, u64)], results: &mut [Tally]) -> Result<()> {
        let mut order: Vec<_> =
            updates.iter().enumerate().map(|(at, &(key, _))| (group_of(key), key, at)).collect();
        order.sort_unstable();
        let mut by_key = order.chunk_by(|a, b| a.1 == b.1);
        let keys: Vec<_> = by_key.clone().map(|same| stored_key(same[0].1)).collect();
        let mut values = Vec::with_capacity(keys.len());
        self.store.get_many(&keys, |stored| {
            let mut tally = decode_tally(stored)?;
            for &(_, _, at) in by_key.next().context("more values than keys")? {
                tally = tally.plus(Tally::of(updates[at].1));
                results[at] = tally;
            }
            values.push(encode_tally(tally));
            Ok(())
        })?;
        self.store.write(keys.iter().zip(values).map(|(key, value)| Change::Put(key, value)))
    }

    fn load(&mut self, keys: u64) -> Result<()> {
        let in_order = (0..GROUPS as u64).flat_map(|group| (group..keys).step_by(GROUPS));
        self.store.load(in_order.map(|key| (stored_key(key), encode_tally(Tally::of(key)))))
    }
}

impl<S: OrderedStore> TextTallies for Keyed<S> {
    fn add(&mut self, key: &str, amount: u64) -> Result<Tally> {
        let key = stored_text(key.as_bytes().try_into()?);
        self.store.update(&key, &mut self.value, |value| add_to_tally(value, amount))
    }
}

/// Each element is an entry, under `group | key | number`.
impl<S: OrderedStore> Lists for Keyed<S> {
    fn push(&mut self, key: u64, element: &Element) -> Result<()> {
        self.appended += 1;
        self.store.put(&stored_pair(group_of(key), key, self.appended), element)
    }

    fn take(&mut self, key: u64, visit: &mut dyn FnMut(&Element)) -> Result<()> {
        let [start, end] = [0, u64::MAX].map(|number| stored_pair(group_of(key), key, number));
        self.store
            .scan_prefix(&start..&end, |_, element| Ok(element.try_into().map(&mut *visit)?))?;
        self.store.write(std::iter::once(Change::<_>::DeleteRange(start..end)))
    }
}

/// Each entry is under `group | key | map key`.
impl<S: OrderedStore> Maps for Keyed<S> {
    fn load(&mut self, mut keys: Vec<u64>, entries_of: fn(u64) -> MapEntries) -> Result<()> {
        keys.sort_unstable_by_key(|&key| (group_of(key), key));
        self.store.load(keys.into_iter().flat_map(|key| {
            entries_of(key).map(|(map_key, value)| {
                (stored_pair(group_of(key), key, map_key), value.to_le_bytes())
            })
        }))
    }

    fn scan(&mut self, key: u64, visit: &mut dyn FnMut(u64, u64)) -> Result<()> {
        let [start, end] = [0, u64::MAX].map(|map_key| stored_pair(group_of(key), key, map_key));
        self.store.scan_prefix(&start..&end, |stored, value| {
            let map_key = u64::from_be_bytes(stored[KEY_LEN..].try_into()?);
            visit(map_key, u64::from_le_bytes(value.try_into()?));
            Ok(())
        })
    }
}

impl<S: OrderedStore> Records for Keyed<S> {
    fn put(&mut self, key: &RecordKey, value: &[u8]) -> Result<()> {
        self.store.put(key, value)
    }

    fn get(&mut self, key: &RecordKey, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.store.get(key, |value| {
            if !value.is_empty() {
                visit(value);
            }
        })
    }

    fn update(&mut self, key: &RecordKey, change: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.store.update(key, &mut self.value, |value| {
            change(value);
            Ok(())
        })
    }

    fn update_many(
        &mut self,
        keys: &[RecordKey],
        change: &mut dyn FnMut(usize, &mut [u8]),
    ) -> Result<()> {
        let mut order: Vec<_> = keys.iter().zip(0..).collect();
        order.sort_unstable();
        let mut by_key = order.chunk_by(|a, b| a.0 == b.0);
        let keys: Vec<_> = by_key.clone().map(|same| same[0].0).collect();
        let mut values = Vec::with_capacity(keys.len());
        self.store.get_many(&keys, |stored| {
            let (mut value, same) = (stored.to_vec(), by_key.next());
            same.context("more values than keys")?.iter().for_each(|it| change(it.1, &mut value));
            values.push(value);
            Ok(())
        })?;
        self.store.write(keys.iter().zip(values).map(|(key, value)| Change::Put(key, value)))
    }

    fn load(
        &mut self,
        keys: &mut dyn Iterator<Item = RecordKey>,
        value_len: usize,
        fill: fn(&RecordKey, &mut [u8]),
    ) -> Result<()> {
        let mut keys: Vec<_> = keys.map(u128::from_be_bytes).collect();
        keys.sort_unstable();
        self.store.load(keys.into_iter().map(u128::to_be_bytes).map(|key| {
            let mut value = vec![0; value_len];
            fill(&key, &mut value);
            (key, value)
        }))
    }
}
