//! A bloom filter that stays in memory, and answers with one word.
//!
//! Learning from a table that it lacks a key takes a cache miss and a checksum. This is small enough
//! for much of it to stay in the processor's cache.

use std::sync::Arc;

use crate::raw::{self, HUGE_PAGE, Region};
use crate::resources::{Account, Charge};

#[derive(Debug)]
pub(crate) struct MemoryFilter {
    words: Region,
    charge: Charge,
}

/// A hash, and the bits that it sets in its word.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fingerprint(u32, u64);

impl Fingerprint {
    #[inline(always)]
    pub(crate) fn of(hash: u32) -> Self {
        // Its high bits are independent of those that choose the word.
        let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(hash, [40, 46, 52, 58].iter().fold(0, |bits, at| bits | 1 << ((mixed >> at) % 64)))
    }

    #[inline(always)]
    pub(in crate::table) fn of_table_hash(hash: u64) -> Self {
        Self::of(hash as u32)
    }

    #[inline(always)]
    fn word_among(self, words: usize) -> usize {
        ((u64::from(self.0) * words as u64) >> 32) as usize
    }
}

/// The memory that new filters may take.
#[derive(Debug)]
pub(crate) struct FilterRoom {
    pub(crate) bytes: usize,
    /// How much of that those of tables may take.
    pub(crate) for_tables: usize,
    pub(crate) account: Arc<Account>,
}

impl FilterRoom {
    /// An empty filter. None if there is too little room.
    pub(crate) fn take(&mut self, bits: usize) -> Option<MemoryFilter> {
        let len = len_of(bits);
        self.bytes = self.bytes.checked_sub(len)?;
        Some(MemoryFilter { charge: self.account.charge(len), words: Region::touched(len) })
    }

    pub(super) fn take_for_table(&mut self, bits: usize) -> Option<MemoryFilter> {
        self.for_tables = self.for_tables.checked_sub(len_of(bits))?;
        self.take(bits)
    }
}

fn len_of(bits: usize) -> usize {
    let len = (bits / 64 + 1) * size_of::<u64>();
    // Only whole huge pages are mapped as such.
    let whole = (len + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
    if whole.abs_diff(len) <= len / 5 { whole } else { len }
}

impl MemoryFilter {
    pub(crate) fn memory(&self) -> usize {
        self.charge.bytes()
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, fingerprint: Fingerprint) {
        let words = self.words.as_chunks_mut().0;
        let word = &mut words[fingerprint.word_among(words.len())];
        *word = (u64::from_ne_bytes(*word) | fingerprint.1).to_ne_bytes();
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, fingerprint: Fingerprint) {
        let words = self.words.as_chunks::<8>().0;
        raw::prefetch(words, fingerprint.word_among(words.len()));
    }

    #[inline(always)]
    pub(crate) fn may_hold(&self, fingerprint: Fingerprint) -> bool {
        let words = self.words.as_chunks().0;
        u64::from_ne_bytes(words[fingerprint.word_among(words.len())]) & fingerprint.1
            == fingerprint.1
    }
}
