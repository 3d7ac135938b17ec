//! What a general key-value store needs on top to hold a stream operator's state.

mod timer_cache;
mod tournament;

#[cfg(feature = "peers")]
pub(super) use self::timer_cache::{Change, Firing, TimerCache, TimerKey, TimerTable, Tuning};

/// Every stored key starts with its key group, in this many big-endian bytes.
pub(super) const GROUP_LEN: usize = 2;
