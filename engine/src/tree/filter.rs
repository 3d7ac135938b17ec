//! A bloom filter of all the keys that a flush wrote, kept in memory while their run lasts.
//!
//! Most runs are young and small, and lack the key that is sought. Learning that from a table takes a
//! search for the table, a cache miss and a checksum. Here it takes one word.

use std::sync::Arc;

use super::Version;
use crate::memtable::KeyHash;
use crate::raw::{self, Region};
use crate::read::{Frozen, Layer};
use crate::resources::{Account, Charge};

/// About one absent key in a hundred passes.
const BITS_PER_KEY: usize = 12;

#[derive(Debug)]
pub(crate) struct RunFilter {
    words: Region,
    charge: Charge,
}

/// A key's hash, and the bits that it sets in its word.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fingerprint(KeyHash, u64);

impl Fingerprint {
    #[inline(always)]
    pub(crate) fn of(hash: KeyHash) -> Self {
        let mixed = hash.mixed();
        Self(hash, [40, 46, 52, 58].iter().fold(0, |bits, at| bits | 1 << ((mixed >> at) % 64)))
    }
}

impl RunFilter {
    /// It takes its memory out of `room`. None if that is too little, or if there are range deletes, which
    /// no filter knows of.
    pub(crate) fn new(
        layers: &[Arc<Frozen>],
        room: &mut usize,
        account: &Arc<Account>,
    ) -> Option<Self> {
        let memtables = layers.iter().map(|frozen| match frozen.layer() {
            Layer::Memtable(memtable) if !memtable.has_range_deletes() => Some(memtable),
            _ => None,
        });
        let memtables: Vec<_> = memtables.collect::<Option<_>>()?;
        let keys: usize = memtables.iter().map(|memtable| memtable.records()).sum();
        let len = (keys * BITS_PER_KEY / 64 + 1) * size_of::<u64>();
        *room = room.checked_sub(len)?;
        let (charge, mut bytes) = (account.charge(len), Region::zeroed(len));
        let words = bytes.as_chunks_mut().0;
        for memtable in memtables {
            memtable.for_each_hash(|hash| {
                let word = &mut words[hash.among(words.len())];
                *word = (u64::from_ne_bytes(*word) | Fingerprint::of(hash).1).to_ne_bytes();
            });
        }
        Some(Self { words: bytes, charge })
    }

    pub(crate) fn memory_in(version: &Version) -> usize {
        let runs = version.values().flat_map(|tree| &tree.runs);
        runs.flat_map(|run| &run.filter).map(|filter| filter.charge.bytes()).sum()
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: KeyHash) {
        let words = self.words.as_chunks::<8>().0;
        raw::prefetch(words, hash.among(words.len()));
    }

    #[inline(always)]
    pub(crate) fn may_hold(&self, Fingerprint(hash, bits): Fingerprint) -> bool {
        let words = self.words.as_chunks().0;
        u64::from_ne_bytes(words[hash.among(words.len())]) & bits == bits
    }
}
