//! Zeroed memory that goes straight back to the system when it is dropped.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::MmapMut;
// Not loom's: nothing that loom could switch threads at happens while the lock is held.
use parking_lot::Mutex;

/// From this size a region is its own mapping: an allocator may keep freed memory, and the budget
/// would then be a fiction.
const MAPPED_FROM: usize = 256 << 10;
/// From this size it asks for huge pages, which spare random access most of its TLB misses.
const HUGE_FROM: usize = 4 << 20;
pub(crate) const HUGE_PAGE: usize = 2 << 20;
const FAULTED_AHEAD: usize = 2 * HUGE_PAGE;

pub(crate) struct Region {
    /// The owner's bytes, so that reading them does not branch on the kind of owner.
    bytes: NonNull<[u8]>,
    owner: Owner,
}

enum Owner {
    Heap(Vec<u8>),
    Mapped(Arc<Mapping>),
}

/// A region's pages, as far as another thread may ask the system for them. It never sees their bytes.
#[derive(Debug)]
pub(crate) struct Mapping {
    map: Mutex<MmapMut>,
    /// Where the pages end that have been asked for ahead of their use.
    wanted: AtomicUsize,
}

impl Mapping {
    fn owner(map: MmapMut) -> Owner {
        Owner::Mapped(Arc::new(Self { map: Mutex::new(map), wanted: AtomicUsize::new(0) }))
    }

    /// Has the system supply and clear the wanted pages, which the writer would otherwise wait for.
    pub(crate) fn fault_in(&self) {
        let start = self.wanted.load(Ordering::Relaxed).saturating_sub(FAULTED_AHEAD);
        let map = self.map.lock();
        // Only a hint: a kernel before 5.14 refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::PopulateWrite, start, FAULTED_AHEAD);
        #[cfg(not(target_os = "linux"))]
        let _ = (map, start);
    }
}

// SAFETY: `bytes` points into `owner`, which is `Send`. Workers may hold its `Mapping` too, but
// they never touch the bytes: they only call `madvise`, under the mutex that remapping takes.
unsafe impl Send for Region {}
// SAFETY: a shared region gives only shared access to its bytes.
unsafe impl Sync for Region {}

impl Region {
    pub(crate) fn zeroed(len: usize) -> Self {
        let map = if len >= MAPPED_FROM { MmapMut::map_anon(len).ok() } else { None };
        Self::owned_by(map.map_or_else(|| Owner::Heap(vec![0; len]), Mapping::owner))
    }

    fn owned_by(mut owner: Owner) -> Self {
        let bytes = match &mut owner {
            Owner::Heap(heap) => NonNull::from(heap.as_mut_slice()),
            Owner::Mapped(mapping) => {
                let mut map = mapping.map.lock();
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
        if let Owner::Mapped(mapping) = &self.owner {
            let options = memmap2::RemapOptions::new().may_move(true);
            // SAFETY: the map is anonymous, so all of its new length is backed. `&mut self` rules
            // out borrows of the old address, and `bytes` is renewed before anything reads it.
            if unsafe { mapping.map.lock().remap(len, options) }.is_ok() {
                *self = Self::owned_by(std::mem::replace(&mut self.owner, Owner::Heap(Vec::new())));
                return;
            }
        }
        let mut grown = Self::zeroed(len);
        grown[..used].copy_from_slice(&self[..used]);
        *self = grown;
    }

    /// Gives the mapping, if it is time to [fault in](Mapping::fault_in) the pages after the first
    /// `used` bytes. A region is large by then, so they are a small part of it.
    pub(crate) fn wants_pages(&self, used: usize) -> Option<&Arc<Mapping>> {
        let Owner::Mapped(mapping) = &self.owner else { return None };
        let wanted = (used.next_multiple_of(HUGE_PAGE) + FAULTED_AHEAD).min(self.len());
        let is_time = used >= 2 * FAULTED_AHEAD && wanted > mapping.wanted.load(Ordering::Relaxed);
        is_time.then(|| mapping.wanted.store(wanted, Ordering::Relaxed)).map(|()| mapping)
    }

    /// The memory taken once the first `used` bytes have been written.
    pub(crate) fn resident(&self, used: usize) -> usize {
        match &self.owner {
            Owner::Heap(heap) => heap.len(),
            Owner::Mapped(mapping) if self.len() >= HUGE_FROM => {
                used.next_multiple_of(HUGE_PAGE).max(mapping.wanted.load(Ordering::Relaxed))
            }
            Owner::Mapped(_) => used,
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
    fn pages_are_wanted_once_and_counted_and_faulting_them_in_changes_no_byte() {
        let (mut region, used) = (Region::zeroed(32 << 20), 9 << 20);
        assert!(region.wants_pages(1 << 20).is_none());
        let mapping = region.wants_pages(used).unwrap().clone();
        assert!(region.wants_pages(used).is_none());
        assert_eq!(region.resident(used), 14 << 20);
        region[11 << 20] = 7;
        region.grow(64 << 20, 12 << 20);
        mapping.fault_in();
        assert_eq!((region[11 << 20], region[13 << 20]), (7, 0));
    }
}
