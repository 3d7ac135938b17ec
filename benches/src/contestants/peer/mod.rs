//! What a general key-value store needs on top to hold a stream operator's state.
//!
//! A peer implements [`OrderedStore`], and the types here make every role out of that.

mod keyed;
mod ordered_store;
mod timer_cache;
mod tournament;
mod windows;

pub(super) use self::keyed::{Keyed, decode_tally, encode_tally};
pub(super) use self::ordered_store::{Change, OrderedStore};
pub(super) use self::timer_cache::{Firing, TimerCache, Tuning};
pub(super) use self::windows::Timed;
use crate::roles::group_of;

/// Every stored key but a record's starts with its key group, in this many big-endian bytes.
pub(super) const GROUP_LEN: usize = 2;
pub(super) const KEY_LEN: usize = GROUP_LEN + 8;
pub(super) const SUBKEY_LEN: usize = KEY_LEN + 8;

/// `group | key`
pub(super) fn stored_key(key: u64) -> [u8; KEY_LEN] {
    let mut stored = [0; KEY_LEN];
    stored[..GROUP_LEN].copy_from_slice(&group_of(key).to_be_bytes());
    stored[GROUP_LEN..].copy_from_slice(&key.to_be_bytes());
    stored
}

/// `group | first | second`
fn stored_pair(group: u16, first: u64, second: u64) -> [u8; SUBKEY_LEN] {
    let mut stored = [0; SUBKEY_LEN];
    stored[..GROUP_LEN].copy_from_slice(&group.to_be_bytes());
    stored[GROUP_LEN..KEY_LEN].copy_from_slice(&first.to_be_bytes());
    stored[KEY_LEN..].copy_from_slice(&second.to_be_bytes());
    stored
}
