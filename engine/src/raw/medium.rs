//! Asking for bytes ahead of their use.

use std::cell::Cell;

/// Where mapped bytes probably have to come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    Memory,
    /// Asking for them costs a system call.
    Disk,
}

impl Medium {
    /// The disk, if this thread has read from one between its last few calls.
    pub(crate) fn of_late() -> Self {
        const CALLS_PER_LOOK: u32 = 8;
        thread_local! {
            static SEEN: Cell<(u32, i64, Medium)> = const { Cell::new((0, 0, Medium::Memory)) };
        }
        let (calls, mut blocks, mut medium) = SEEN.get();
        if calls.is_multiple_of(CALLS_PER_LOOK) {
            let before = std::mem::replace(&mut blocks, blocks_read());
            medium = if blocks > before { Self::Disk } else { Self::Memory };
        }
        SEEN.set((calls.wrapping_add(1), blocks, medium));
        medium
    }

    /// Starts loading the `len` bytes at `offset`, as far as `map` has them.
    #[inline(always)]
    pub(crate) fn prefetch(self, map: &[u8], offset: usize, len: usize) {
        const LINE_LEN: usize = 64;
        /// The processor follows a longer stretch by itself.
        const MOST_LEN: usize = 1024;
        if self == Self::Disk {
            return map.get(offset..offset + len).into_iter().for_each(super::will_need);
        }
        let (mut at, end) = (offset / LINE_LEN * LINE_LEN, offset + len.min(MOST_LEN));
        while at < end {
            super::prefetch(map, at);
            at += LINE_LEN;
        }
    }
}

#[cfg(target_os = "linux")]
fn blocks_read() -> i64 {
    // SAFETY: the structure holds only numbers, and the call writes to nothing else.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    usage.ru_inblock as _
}

#[cfg(not(target_os = "linux"))]
fn blocks_read() -> i64 {
    0
}
