//! Finds a record by its key's hash.

use super::arena::Record;
use crate::raw::{self, Region};

/// Linear probing over words of `hash (32 bits) | record (32 bits)`, so a lookup touches one cache
/// line here and one in the arena, and growing touches no key. Nothing is ever removed.
#[derive(Debug, Default)]
pub(super) struct HashIndex {
    words: Region,
    len: usize,
    /// The bytes that it will probably grow to.
    expected: usize,
}

const WORD_LEN: usize = 8;

impl HashIndex {
    /// An empty one that will skip most steps of growing to this one's size.
    pub(super) fn successor(&self) -> Self {
        let expected = (self.len * 3 / 2).next_power_of_two() * WORD_LEN;
        Self { expected, ..Self::default() }
    }

    /// At least what the next doubling will need, so that only a skip to `expected` is a jump.
    pub(super) fn memory(&self) -> usize {
        self.words.len().max(3 * WORD_LEN * self.len)
    }

    pub(super) fn memory_for_growing(&self) -> usize {
        self.memory() - self.words.len()
    }

    #[inline]
    fn words(&self) -> &[[u8; WORD_LEN]] {
        self.words.as_chunks().0
    }

    /// The high bits choose, so growing copies in order.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.words().len() as u64) >> 32) as usize
    }

    #[inline]
    pub(super) fn find(&self, hash: u64, matches: impl Fn(Record) -> bool) -> Option<Record> {
        let (words, mut at) = (self.words(), self.home(hash));
        loop {
            let word = u64::from_ne_bytes(*words.get(at)?);
            if word == 0 {
                return None;
            }
            if word >> 32 == hash >> 32 && matches(word as Record) {
                return Some(word as Record);
            }
            at = (at + 1) & (words.len() - 1);
        }
    }

    /// Adds a record whose key is not here yet.
    #[inline]
    pub(super) fn insert(&mut self, hash: u64, record: Record) {
        if 3 * self.len >= 2 * self.words().len() {
            self.grow();
        }
        self.place(hash >> 32 << 32 | u64::from(record));
        self.len += 1;
    }

    #[inline]
    fn place(&mut self, word: u64) {
        let mut at = self.home(word);
        let words: &mut [[u8; WORD_LEN]] = self.words.as_chunks_mut().0;
        while words[at] != [0; WORD_LEN] {
            at = (at + 1) & (words.len() - 1);
        }
        words[at] = word.to_ne_bytes();
    }

    #[cold]
    fn grow(&mut self) {
        let doubled = (2 * self.words.len()).max(8 * WORD_LEN);
        let is_on_its_way = doubled >= self.expected / 8;
        let grown =
            Region::zeroed(if is_on_its_way { doubled.max(self.expected) } else { doubled });
        let old = std::mem::replace(&mut self.words, grown);
        let words = old.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        words.filter(|&word| word != 0).for_each(|word| self.place(word));
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u64) {
        raw::prefetch(&self.words, self.home(hash) * WORD_LEN);
    }
}
