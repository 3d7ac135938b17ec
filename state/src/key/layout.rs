//! The three layouts of a stored key. `group` is two bytes, big-endian, `time` is eight, and `key`
//! is the user's key and namespace in key form.
//!
//! ```text
//! point   group | key                              values, lists, reductions, aggregates
//! map     group | LEB128 length | key | map key    the length makes `key` a prefix for the engine
//! timed   group | time | key                       timers, time tables
//! ```
//!
//! The function of each layout replaces the contents of `out`, and gives the key's group.

use std::ops::Range;

use slackwater_engine::KeyRange;

use crate::codec::wire::{put_len, take_array, take_sized, take_time, time_bytes};
use crate::{EncodeAs, KeyGroups, Result};

pub(crate) const GROUP_LEN: usize = 2;

/// Appends the key to a head that starts with room for the group. It gives the group, and where the
/// key's namespace begins.
#[inline(always)]
fn compose<K>(
    out: &mut Vec<u8>,
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
) -> Result<(u16, usize)> {
    let (start, route) = (out.len(), key.encode_routed_as(out)?);
    let group = groups.require(groups.route(&out[start..route.key_end], route))?;
    out[..GROUP_LEN].copy_from_slice(&group.to_be_bytes());
    Ok((group, route.key_end))
}

#[inline(always)]
pub(crate) fn point<K>(
    out: &mut Vec<u8>,
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
) -> Result<u16> {
    Ok(point_and_key_end(out, groups, key)?.0)
}

/// As [`point`], and where the key's namespace begins.
#[inline(always)]
pub(crate) fn point_and_key_end<K>(
    out: &mut Vec<u8>,
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
) -> Result<(u16, usize)> {
    out.clear();
    out.extend_from_slice(&[0; GROUP_LEN]);
    compose(out, groups, key)
}

/// The part that all entries of one map share.
#[inline]
pub(crate) fn map_prefix<K>(
    out: &mut Vec<u8>,
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
) -> Result<u16> {
    out.clear();
    out.extend_from_slice(&[0; GROUP_LEN + 1]);
    let (group, _) = compose(out, groups, key)?;
    let len = out.len() - GROUP_LEN - 1;
    if len < 0x80 {
        out[GROUP_LEN] = len as u8;
    } else {
        out.remove(GROUP_LEN);
        put_len(out, len);
        let digits = out.len() - GROUP_LEN - len;
        out[GROUP_LEN..].rotate_right(digits);
    }
    Ok(group)
}

#[inline(always)]
pub(crate) fn timed<K>(
    out: &mut Vec<u8>,
    groups: KeyGroups,
    key: &(impl EncodeAs<K> + ?Sized),
    time: i64,
) -> Result<u16> {
    out.clear();
    out.extend_from_slice(&[0; GROUP_LEN]);
    out.extend_from_slice(&time_bytes(time));
    Ok(compose(out, groups, key)?.0)
}

/// As [`point`], for the key of a timed entry.
#[inline]
pub(crate) fn point_of_timed(out: &mut Vec<u8>, stored: &[u8]) -> Result<u16> {
    let (group, _, key) = split_timed(stored)?;
    out.clear();
    out.extend_from_slice(&group.to_be_bytes());
    out.extend_from_slice(key);
    Ok(group)
}

#[inline]
pub(crate) fn time_prefix(group: u16, time: i64) -> [u8; GROUP_LEN + 8] {
    let mut prefix = [0; GROUP_LEN + 8];
    prefix[..GROUP_LEN].copy_from_slice(&group.to_be_bytes());
    prefix[GROUP_LEN..].copy_from_slice(&time_bytes(time));
    prefix
}

/// The group, and all that follows it.
#[inline]
pub(crate) fn split_group(mut stored: &[u8]) -> Result<(u16, &[u8])> {
    Ok((u16::from_be_bytes(take_array(&mut stored)?), stored))
}

/// The group, the key and the map key.
#[inline]
pub(crate) fn split_map(stored: &[u8]) -> Result<(u16, &[u8], &[u8])> {
    let (group, mut rest) = split_group(stored)?;
    Ok((group, take_sized(&mut rest)?, rest))
}

/// The group, the time and the key.
#[inline]
pub(crate) fn split_timed(stored: &[u8]) -> Result<(u16, i64, &[u8])> {
    let (group, mut rest) = split_group(stored)?;
    Ok((group, take_time(&mut rest)?, rest))
}

pub(crate) fn group_range(groups: Range<u16>) -> KeyRange {
    KeyRange::new(&groups.start.to_be_bytes(), &groups.end.to_be_bytes())
}
