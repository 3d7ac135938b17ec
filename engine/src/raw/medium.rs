//! Asking for bytes ahead of their use.

use std::cell::Cell;
use std::ffi::c_long;

use super::LINE_LEN;

/// Where mapped bytes probably have to come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    Memory,
    /// Asking for them costs a system call.
    Disk,
}

impl Medium {
    /// The disk, from when this thread has had to wait for a mapped page, for as long as it goes on
    /// reading from one. Reading alone may be of the caller's own files.
    pub(crate) fn of_late() -> Self {
        const CALLS_PER_LOOK: u32 = 8;
        thread_local! {
            static SEEN: Cell<(u32, Reads, Medium)> = const { Cell::new((0, Reads::NONE, Medium::Memory)) };
        }
        let (calls, mut reads, mut medium) = SEEN.get();
        if calls.is_multiple_of(CALLS_PER_LOOK) {
            let before = std::mem::replace(&mut reads, Reads::of_this_thread());
            let goes_on = medium == Self::Disk && reads.blocks > before.blocks;
            medium =
                if goes_on || reads.faults > before.faults { Self::Disk } else { Self::Memory };
        }
        SEEN.set((calls.wrapping_add(1), reads, medium));
        medium
    }

    /// Starts loading the `len` bytes at `offset`, as far as `map` has them.
    #[inline(always)]
    pub(crate) fn prefetch(self, map: &[u8], offset: usize, len: usize) {
        /// The processor follows a longer stretch by itself.
        const MOST_LEN: usize = 1024;
        if self == Self::Disk {
            return ask_disk(map, offset, len);
        }
        // A short stretch takes no branch that depends on its place.
        let end = offset + len.min(MOST_LEN);
        super::prefetch(map, offset);
        let mut at = offset + LINE_LEN;
        while at < end {
            super::prefetch(map, at);
            at += LINE_LEN;
        }
        super::prefetch(map, end.wrapping_sub(1));
    }

    /// As [`Self::prefetch`], for whole cache lines.
    #[inline(always)]
    pub(crate) fn prefetch_lines<const COUNT: usize>(self, map: &[u8], offset: usize) {
        match self {
            Self::Memory => (0..COUNT).for_each(|at| super::prefetch(map, offset + at * LINE_LEN)),
            Self::Disk => ask_disk(map, offset, COUNT * LINE_LEN),
        }
    }
}

#[inline(never)]
fn ask_disk(map: &[u8], offset: usize, len: usize) {
    map.get(offset..map.len().min(offset + len)).into_iter().for_each(super::will_need);
}

#[derive(Clone, Copy)]
struct Reads {
    faults: c_long,
    blocks: c_long,
}

impl Reads {
    const NONE: Self = Self { faults: 0, blocks: 0 };

    #[cfg(target_os = "linux")]
    fn of_this_thread() -> Self {
        // SAFETY: the structure holds only numbers, and the call writes to nothing else.
        let usage = unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
            usage
        };
        Self { faults: usage.ru_majflt, blocks: usage.ru_inblock }
    }

    #[cfg(not(target_os = "linux"))]
    fn of_this_thread() -> Self {
        Self::NONE
    }
}
