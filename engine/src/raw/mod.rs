//! All of the engine's `unsafe`, behind safe faces.
#![expect(unsafe_code, reason = "maps, epochs, prefetch and vector loads have no safe form")]

mod medium;
mod published;
mod region;

use std::fs::File;
use std::io;

use bytes::Bytes;
use memmap2::MmapMut;
use rustix::mm::Advice;

pub(crate) use medium::Medium;
pub(crate) use published::{Publisher, Subscriber};
pub(crate) use region::{HUGE_PAGE, Prefault, Region};

/// Of a line of the processor's cache.
pub(crate) const LINE_LEN: usize = 64;

/// Maps a file that is never written or truncated again.
pub(crate) fn map_immutable(file: &File) -> io::Result<Bytes> {
    // SAFETY: only finished tables are mapped, and the engine never writes or truncates one. That
    // nobody else does is an assumption, which no lock can enforce and `ReadMode::Mapped` states.
    let map = unsafe { memmap2::Mmap::map(file) }?;
    // Or each lookup that misses the system's cache would read hundreds of kilobytes. Only a hint.
    let _ = map.advise(memmap2::Advice::Random);
    Ok(Bytes::from_owner(map))
}

/// Has the system start reading these bytes of a map from the disk.
pub(crate) fn will_need(bytes: &[u8]) {
    advise(bytes, Advice::WillNeed);
}

/// Waits until these bytes of a map have been read, where the system can do that. Unlike touching them,
/// it raises no signal if the disk fails.
pub(crate) fn wait_for(bytes: &[u8]) {
    #[cfg(target_os = "linux")]
    advise(bytes, Advice::LinuxPopulateRead);
    #[cfg(not(target_os = "linux"))]
    let _ = bytes;
}

fn advise(bytes: &[u8], advice: Advice) {
    let before = bytes.as_ptr().addr() % rustix::param::page_size();
    let start = bytes.as_ptr().wrapping_sub(before).cast_mut().cast();
    // SAFETY: the callers' advice changes no byte, and all the pages hold some of `bytes`.
    let _ = unsafe { rustix::mm::madvise(start, before + bytes.len(), advice) };
}

/// Maps bytes that the file already has, for its one writer.
pub(crate) fn map_for_writing(file: &File, offset: u64, len: usize) -> io::Result<MmapMut> {
    // SAFETY: the writer owns both the file and the map, so it writes through one at a time, and it
    // drops the map before it truncates. That nobody else writes is assumed as above.
    let map = unsafe { memmap2::MmapOptions::new().offset(offset).len(len).map_mut(file) }?;
    // One call in place of a fault for each page. Only a hint: a kernel before 5.14 refuses it.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::PopulateWrite);
    Ok(map)
}

/// Starts loading the cache line of `items[index]`. An index out of range does no harm.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts loading the `len` bytes at `offset`, for one use. They then leave the processor's cache, and
/// push nothing else out.
#[inline(always)]
pub(crate) fn prefetch_once(bytes: &[u8], offset: usize, len: usize) {
    for at in (offset - offset % LINE_LEN..offset + len).step_by(LINE_LEN) {
        let address = bytes.as_ptr().wrapping_add(at);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_NTA, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_NTA>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }
}

/// A bit for each of eight little-endian 16-bit lanes that equals `wanted`, from the lowest on.
#[inline(always)]
pub(crate) fn matching_lanes(lanes: &[u8; 16], wanted: u16) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2, and the load is of exactly `lanes`, at any alignment.
    unsafe {
        use std::arch::x86_64 as sse2;
        let lanes = sse2::_mm_loadu_si128(lanes.as_ptr().cast());
        let equal = sse2::_mm_cmpeq_epi16(lanes, sse2::_mm_set1_epi16(wanted.cast_signed()));
        sse2::_mm_movemask_epi8(sse2::_mm_packs_epi16(equal, sse2::_mm_setzero_si128())) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    matching_lanes_portably(lanes, wanted.to_le_bytes())
}

/// As [`matching_lanes`], for eight lanes of 32 bits.
#[inline(always)]
pub(crate) fn matching_wide_lanes(lanes: &[u8; 32], wanted: u32) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above, and each load is of one half of `lanes`.
    unsafe {
        use std::arch::x86_64 as sse2;
        let wanted = sse2::_mm_set1_epi32(wanted.cast_signed());
        let equal = |at| {
            sse2::_mm_cmpeq_epi32(sse2::_mm_loadu_si128(lanes.as_ptr().add(at).cast()), wanted)
        };
        let equal = sse2::_mm_packs_epi32(equal(0), equal(16));
        sse2::_mm_movemask_epi8(sse2::_mm_packs_epi16(equal, sse2::_mm_setzero_si128())) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    matching_lanes_portably(lanes, wanted.to_le_bytes())
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn matching_lanes_portably<const N: usize>(lanes: &[u8], wanted: [u8; N]) -> u32 {
    lanes.as_chunks().0.iter().zip(0..).map(|(lane, at)| u32::from(*lane == wanted) << at).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_and_portable_matching_agree() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let mut byte = || [0, 1, 0xff][rng.usize(..3)];
            let (lanes, wanted) = ([(); 16].map(|()| byte()), [byte(), byte()]);
            let found = matching_lanes(&lanes, u16::from_le_bytes(wanted));
            assert_eq!(found, matching_lanes_portably(&lanes, wanted));
            let (lanes, wanted) = ([(); 32].map(|()| byte()), [(); 4].map(|()| byte()));
            let found = matching_wide_lanes(&lanes, u32::from_le_bytes(wanted));
            assert_eq!(found, matching_lanes_portably(&lanes, wanted));
        }
    }
}
