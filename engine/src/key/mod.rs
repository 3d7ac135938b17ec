//! Keys: their hash, prefixes, ranges and places in a queue.

mod position;
mod prefix;
mod range;
mod range_set;

use std::cmp::Ordering;

use smallvec::SmallVec;

pub(crate) use position::{Bound, Position, group_range};
pub use prefix::PrefixRule;
pub use range::KeyRange;
pub(crate) use range_set::RangeSet;

/// An owned key. Short ones need no allocation.
pub(crate) type Key = SmallVec<[u8; 32]>;

/// The hash behind every index and filter. Tables store its bits, so it can never change.
#[inline]
pub(crate) fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

/// The first 16 bytes as a number, padded with zeros: keys that differ in it order as it does.
#[inline(always)]
pub(crate) fn abbreviate(key: &[u8]) -> u128 {
    // Two overlapping loads cover every length without a variable-length copy.
    let len = key.len();
    if let Some(all) = key.first_chunk() {
        u128::from_be_bytes(*all)
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let rest = u64::from_be_bytes(*last).unbounded_shl(8 * (16 - len as u32));
        u128::from(u64::from_be_bytes(*first)) << 64 | u128::from(rest)
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let (first, last) = (u32::from_be_bytes(*first), u32::from_be_bytes(*last));
        u128::from(u64::from(first) << 32 | u64::from(last) << (8 * (8 - len))) << 64
    } else if len > 0 {
        let byte = |index: usize| u32::from(key[index]) << (24 - 8 * index);
        u128::from(byte(0) | byte(len / 2) | byte(len - 1)) << 96
    } else {
        0
    }
}

/// An abbreviation's first eight bytes.
#[inline(always)]
pub(crate) fn head(abbreviation: u128) -> u64 {
    (abbreviation >> 64) as u64
}

/// Byte order, without a call to `memcmp` for keys that differ early.
#[inline(always)]
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    abbreviate(a).cmp(&abbreviate(b)).then_with(|| a.cmp(b))
}

/// A key's first two bytes, and the rest. The two are usually its group, and were stored a moment ago.
/// A load across both would wait until that store has reached the cache, and so for all earlier misses.
#[inline(always)]
pub(crate) fn split_group(key: &[u8]) -> (u16, &[u8]) {
    key.split_first_chunk().map_or((0, key), |(group, rest)| (u16::from_ne_bytes(*group), rest))
}

/// Equality, without a call to `memcmp` for the usual lengths.
#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn by_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    let (Some((a_group, a)), Some((b_group, b))) =
        (a.split_first_chunk::<2>(), b.split_first_chunk())
    else {
        return a == b;
    };
    a.len() == b.len()
        && (a_group == b_group)
            & match b.len() {
                4..=7 => by_ends::<4>(a, b),
                8..=16 => by_ends::<8>(a, b),
                2..=3 => by_ends::<2>(a, b),
                17..=32 => by_ends::<16>(a, b),
                33..=64 => by_ends::<32>(a, b),
                _ => a == b,
            }
}

#[inline(always)]
pub(crate) fn starts_with(key: &[u8], prefix: &[u8]) -> bool {
    key.get(..prefix.len()).is_some_and(|start| equal(start, prefix))
}

/// Copies to the start of `to`, without a call to `memcpy` for the usual lengths.
#[inline(always)]
pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
    // Through numbers, since the compiler would join the arms' copies of slices into one such call.
    macro_rules! words_at {
        ($word:ty: $($at:expr),*) => {{
            const LEN: usize = size_of::<$word>();
            $(if let (Some(from), Some(to)) = (from[$at..].first_chunk(), to[$at..].first_chunk_mut::<LEN>()) {
                *to = <$word>::from_ne_bytes(*from).to_ne_bytes();
            })*
        }};
    }
    let len = from.len();
    let to = &mut to[..len];
    match len {
        0 => {}
        8..=16 => words_at!(u64: 0, len - 8),
        17..=32 => words_at!(u128: 0, len - 16),
        33..=64 => words_at!(u128: 0, 16, len - 32, len - 16),
        4..=7 => words_at!(u32: 0, len - 4),
        1..=3 => words_at!(u8: 0, len / 2, len - 1),
        _ => to.copy_from_slice(from),
    }
}

/// As [`copy`], with no load across the end of a key's [group](split_group).
#[inline(always)]
pub(crate) fn copy_key(from: &[u8], to: &mut [u8]) {
    if !(10..=18).contains(&from.len()) {
        return copy(from, to);
    }
    to[..2].copy_from_slice(&from[..2]);
    copy(&from[2..], &mut to[2..]);
}

/// As [`copy`], for a value that was encoded a moment ago. A short one was stored byte by byte, and a
/// wider load would [wait](split_group) for those stores.
#[inline(always)]
pub(crate) fn copy_fresh(from: &[u8], to: &mut [u8]) {
    if !(1..=7).contains(&from.len()) {
        return copy(from, to);
    }
    let (len, to) = (from.len(), &mut to[..from.len()]);
    for at in (0..7).map(|at| at.min(len - 1)) {
        to[at] = from[at];
    }
}

/// As `extend_from_slice`, without a call to `memcpy` for a few bytes.
#[inline(always)]
pub(crate) fn append(bytes: &[u8], out: &mut Vec<u8>) {
    if bytes.len() > 16 {
        return out.extend_from_slice(bytes);
    }
    let end = out.len() + bytes.len();
    out.extend_from_slice(&abbreviate(bytes).to_be_bytes());
    out.truncate(end);
}

/// Its first `most_len` bytes, or all.
#[inline]
pub(crate) fn cut(key: &[u8], most_len: usize) -> &[u8] {
    &key[..key.len().min(most_len)]
}

/// The least key above `key`.
pub(crate) fn just_after(key: &[u8]) -> Key {
    let mut after = Key::from_slice(key);
    after.push(0);
    after
}

/// The least key above all that start with `prefix`; none if `prefix` is all `0xFF`.
#[inline]
pub(crate) fn prefix_end(prefix: &[u8]) -> Option<Key> {
    let last = prefix.iter().rposition(|&byte| byte != 0xff)?;
    let mut end = Key::from_slice(&prefix[..=last]);
    end[last] += 1;
    Some(end)
}

/// Whether `key` comes before `end`, where no end is the end of all keys.
#[inline]
pub(crate) fn is_before(key: &[u8], end: Option<&[u8]>) -> bool {
    end.is_none_or(|end| compare(key, end).is_lt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviation_is_the_zero_padded_start_at_every_length() {
        let key: Vec<u8> = (1..=20).map(|byte| byte * 12).collect();
        for len in 0..=key.len() {
            let mut padded = key[..len].to_vec();
            padded.resize(16, 0);
            assert_eq!(abbreviate(&key[..len]).to_be_bytes()[..], padded, "length {len}");
        }
    }

    #[test]
    fn copies_are_equal_and_any_changed_byte_is_not_at_every_length() {
        let key: Vec<u8> = (1..=70).collect();
        for key in (0..=key.len()).map(|len| &key[..len]) {
            let mut other = vec![0; key.len()];
            copy_key(key, &mut other);
            assert!(other == key && equal(key, &other) && !equal(key, &just_after(key)));
            for at in 0..key.len() {
                other[at] = 0;
                assert!(!equal(key, &other), "byte {at} of {}", key.len());
                copy(key, &mut other);
                assert_eq!(other, key);
            }
        }
    }

    /// XXH3 has another path for each of these lengths. The values are those of libxxhash 0.8.1.
    #[test]
    fn the_hash_is_xxh3() {
        let key: Vec<u8> = (0..251).cycle().take(1100).collect();
        for (len, expected) in [
            (0, 0x2d06_8005_38d3_94c2),
            (3, 0x5f42_99fc_161c_9cbb),
            (8, 0x3a1c_2d7c_85af_88f8),
            (16, 0x8355_e3a6_f617_70db),
            (128, 0x85c6_174c_7ff4_c46b),
            (240, 0x375a_384d_957f_e865),
            (1100, 0x5125_463f_d187_5a71),
        ] {
            assert_eq!(hash(&key[..len]), expected, "length {len}");
        }
    }
}
