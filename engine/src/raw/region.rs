//! Zeroed memory that goes straight back to the system when it is dropped.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::MmapMut;
// Not loom's: its regions are too small to be mapped.
use parking_lot::Mutex;

use super::LINE_LEN;

/// From this size a region is its own mapping: an allocator may keep freed memory, and the budget
/// would then be a fiction.
const MAPPED_FROM: usize = 256 << 10;
/// From this size it asks for huge pages, which spare random access most of its TLB misses.
const HUGE_FROM: usize = HUGE_PAGE;
pub(crate) const HUGE_PAGE: usize = 2 << 20;
const PREFAULTED: usize = 2 * HUGE_PAGE;

pub(crate) struct Region {
    /// The owner's bytes, so that reading them does not branch on the kind of owner.
    bytes: NonNull<[u8]>,
    owner: Owner,
}

enum Owner {
    Heap(Vec<u8>),
    /// With the last request for its pages.
    Mapped(Arc<Mutex<MmapMut>>, Option<Arc<Prefault>>),
}

/// Pages that a region will soon use, for another thread to get from the system.
#[derive(Debug)]
pub(crate) struct Prefault {
    map: Arc<Mutex<MmapMut>>,
    end: usize,
}

impl Prefault {
    /// Only a hint: Linux before 5.14 refuses it.
    pub(crate) fn run(&self) {
        #[cfg(target_os = "linux")]
        let advice = memmap2::Advice::PopulateWrite;
        #[cfg(not(target_os = "linux"))]
        let advice = memmap2::Advice::WillNeed;
        let _ = self.map.lock().advise_range(advice, self.end - PREFAULTED, PREFAULTED);
    }
}

// SAFETY: `bytes` points into `owner`, which is `Send`. A `Prefault` shares the map, but neither reads
// nor changes its bytes.
unsafe impl Send for Region {}
// SAFETY: a shared region gives only shared access to its bytes.
unsafe impl Sync for Region {}

impl Region {
    pub(crate) fn zeroed(len: usize) -> Self {
        let map = if len >= MAPPED_FROM { MmapMut::map_anon(len).ok() } else { None };
        let mapped = |map| Owner::Mapped(Arc::new(Mutex::new(map)), None);
        Self::owned_by(map.map_or_else(|| Owner::Heap(vec![0; len]), mapped))
    }

    /// For an index or filter, which is read before it is written. Reading a fresh page maps a shared one of zeros,
    /// and replacing that interrupts all threads of the process.
    pub(crate) fn touched(len: usize) -> Self {
        let mut region = Self::zeroed(len);
        region.touch(0..len);
        region
    }

    /// Has the system supply the pages of an unused range.
    pub(crate) fn touch(&mut self, range: Range<usize>) {
        self[range].chunks_mut(4096).for_each(|page| page[0] = 0);
    }

    fn owned_by(mut owner: Owner) -> Self {
        static LINE: [u8; LINE_LEN] = [0; _];
        let bytes = match &mut owner {
            // A prefetch at a dangling address would walk the page tables, each time anew.
            Owner::Heap(heap) if heap.is_empty() => NonNull::from(&LINE[..0]),
            Owner::Heap(heap) => NonNull::from(heap.as_mut_slice()),
            Owner::Mapped(map, _) => {
                let mut map = map.lock();
                #[cfg(target_os = "linux")]
                if map.len() >= HUGE_FROM {
                    // Only a hint: a kernel without huge pages refuses it.
                    let _ = map.advise(memmap2::Advice::HugePage);
                }
                NonNull::from(&mut map[..])
            }
        };
        Self { bytes, owner }
    }

    /// Grows to `len` bytes, keeping the first `used`.
    #[cold]
    pub(crate) fn grow(&mut self, len: usize, used: usize) {
        #[cfg(target_os = "linux")]
        if let Owner::Mapped(map, _) = &self.owner {
            let options = memmap2::RemapOptions::new().may_move(true);
            // SAFETY: the map is anonymous, so all of its new length is backed. `&mut self` rules
            // out borrows of the old address, and `bytes` is renewed before anything reads it.
            if unsafe { map.lock().remap(len, options) }.is_ok() {
                *self = Self::owned_by(std::mem::replace(&mut self.owner, Owner::Heap(Vec::new())));
                return;
            }
        }
        let mut grown = Self::zeroed(len);
        grown[..used].copy_from_slice(&self[..used]);
        *self = grown;
    }

    /// The pages after the first `used` bytes, if it is time to ask for them. The region is large by
    /// then, so they are a small part of it.
    pub(crate) fn next_prefault(&mut self, used: usize) -> Option<&Arc<Prefault>> {
        let end = (used.next_multiple_of(HUGE_PAGE) + PREFAULTED).min(self.len());
        let Owner::Mapped(map, last) = &mut self.owner else { return None };
        let is_time = used >= 2 * PREFAULTED && last.as_ref().is_none_or(|last| last.end < end);
        is_time.then(|| &*last.insert(Arc::new(Prefault { map: map.clone(), end })))
    }

    /// The memory taken once the first `used` bytes have been written.
    pub(crate) fn resident(&self, used: usize) -> usize {
        match &self.owner {
            Owner::Heap(heap) => heap.len(),
            Owner::Mapped(_, ahead) if self.len() >= HUGE_FROM => {
                used.next_multiple_of(HUGE_PAGE).max(ahead.as_ref().map_or(0, |it| it.end))
            }
            Owner::Mapped(..) => used,
        }
    }
}

impl Default for Region {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: `owner` keeps the bytes alive, at an address that moving it does not change.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow unique.
        unsafe { self.bytes.as_mut() }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Region({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_keeps_the_bytes_from_heap_to_huge_pages() {
        let mut region = Region::zeroed(8);
        region[..3].copy_from_slice(b"abc");
        for len in [1000, MAPPED_FROM, 2 * MAPPED_FROM, 2 * HUGE_FROM] {
            region.grow(len, 3);
            assert_eq!((region.len(), &region[..3], region[len - 1]), (len, &b"abc"[..], 0));
        }
    }

    #[test]
    fn prefaulted_pages_are_asked_for_once_and_counted_and_keep_their_bytes() {
        let (mut region, used) = (Region::zeroed(16 << 20), 9 << 20);
        assert!(region.next_prefault(1 << 20).is_none());
        let prefault = region.next_prefault(used).unwrap().clone();
        assert!(region.next_prefault(used).is_none());
        assert_eq!(region.resident(used), 14 << 20);
        region[11 << 20] = 7;
        region.grow(64 << 20, 12 << 20);
        prefault.run();
        assert_eq!((region[11 << 20], region[13 << 20]), (7, 0));
    }
}
