//! What a general key-value store needs on top to hold a stream operator's state.

mod timer_cache;
mod tournament;

#[cfg(feature = "peers")]
pub(super) use self::timer_cache::{Change, Firing, TimerCache, TimerKey, TimerTable, Tuning};

const GROUPS: usize = 128;

/// Every stored key starts with its key group, in this many big-endian bytes.
pub(super) const GROUP_LEN: usize = 2;

/// One multiplication, so that hashing costs a peer next to nothing.
pub(super) fn group_of(key: u64) -> u16 {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - GROUPS.ilog2())) as u16
}
