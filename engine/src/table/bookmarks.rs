//! Where polls have stopped in each group of a queue's table, to spare the next one its search.

use std::sync::atomic::{AtomicU64, Ordering};

/// An entry by its places in the top index, its index block and its data block.
pub(super) type Place = [usize; 3];

/// Only hints: groups may share one, and a reader checks what it finds there.
#[derive(Debug)]
pub(super) struct Bookmarks(Box<[AtomicU64]>);

impl Bookmarks {
    pub(super) fn new(groups: usize) -> Self {
        let len = if groups > 1 { groups.next_power_of_two() } else { 0 };
        Self((0..len).map(|_| AtomicU64::new(0)).collect())
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&*self.0)
    }

    fn of(&self, key: &[u8]) -> Option<&AtomicU64> {
        let group = usize::from(u16::from_be_bytes(*key.first_chunk()?));
        self.0.get(group & self.0.len().wrapping_sub(1))
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Place> {
        let word = self.of(key)?.load(Ordering::Relaxed);
        (word != 0).then(|| [word >> 32, word >> 16 & 0xffff, word & 0xffff].map(|at| at as usize))
    }

    pub(super) fn set(&self, key: &[u8], [top, index, data]: Place) {
        if let Some(word) = self.of(key) {
            word.store((top << 32 | index << 16 | data) as u64, Ordering::Relaxed);
        }
    }
}
