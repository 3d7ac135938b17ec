//! All of the engine's `unsafe`, behind safe faces.
#![expect(unsafe_code, reason = "memory maps and prefetch have no safe form")]

mod region;

use std::fs::File;
use std::io;

use bytes::Bytes;

pub(crate) use region::{HUGE_PAGE, Region};

/// Maps a file that is never written or truncated again.
pub(crate) fn map_immutable(file: &File) -> io::Result<Bytes> {
    // SAFETY: only finished tables are mapped. The engine never writes or truncates one, and the
    // directory lock keeps other stores out. Readers check bounds, so bytes that change through
    // outside damage give wrong data or an error, but no access beyond the map.
    let map = unsafe { memmap2::Mmap::map(file) }?;
    Ok(Bytes::from_owner(map))
}

/// Starts loading the cache line of `bytes[index]`. An index out of range does no harm.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], index: usize) {
    let address = bytes.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
