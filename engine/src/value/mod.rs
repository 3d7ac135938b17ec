//! What one layer holds for a key, and how the layers' holdings combine.
//!
//! A key's value is a sequence of *parts*: perhaps a put, then merge operands, each with its own
//! expiry. A read folds the parts that have not expired, oldest first. Parts are folded for good
//! only with neighbours of equal expiry, and only if the fold succeeds, so compaction can never change
//! an answer.

mod clock;
mod merge;
mod merge_buffer;

pub(crate) use clock::Clock;
pub use merge::Merge;
pub(crate) use merge_buffer::{FoldError, MergeBuffer};

use crate::encoding::{Decoder, Encoder};
use crate::{key, varint};

/// The expiry of what does not expire.
pub(crate) const NEVER: i64 = i64::MAX;

#[inline(always)]
pub(crate) fn is_expired(expiry: i64, now: i64) -> bool {
    expiry <= now && expiry != NEVER
}

/// A whole word, so that a [`Value`] has no padding and the compiler can keep it in registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Kind {
    Put = 0,
    Delete = 1,
    /// One part, to be folded onto older layers.
    Operand = 2,
    /// Several parts, to be folded onto older layers.
    Operands = 3,
    /// Several parts that hide older layers.
    Parts = 4,
}

impl Kind {
    #[inline(always)]
    pub(crate) fn hides_older(self) -> bool {
        !matches!(self, Self::Operand | Self::Operands)
    }

    #[inline(always)]
    pub(crate) fn has_many_parts(self) -> bool {
        matches!(self, Self::Operands | Self::Parts)
    }

    /// The kind for a value of one or of many parts.
    pub(crate) fn of_parts(many: bool, hides_older: bool) -> Self {
        match (many, hides_older) {
            (false, true) => Self::Put,
            (false, false) => Self::Operand,
            (true, true) => Self::Parts,
            (true, false) => Self::Operands,
        }
    }

    #[inline(always)]
    pub(crate) fn from_tag(tag: u8) -> Option<Self> {
        // A table, since a match would become a jump.
        use Kind::{Delete, Operand, Operands, Parts, Put};
        const { &[Put, Delete, Operand, Operands, Parts] }.get(usize::from(tag & 7)).copied()
    }
}

/// Set in a tag when an expiry is stored.
pub(crate) const TAG_EXPIRES: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Value<'a> {
    pub(crate) kind: Kind,
    /// That of the longest-lived part.
    pub(crate) expiry: i64,
    /// The one part, or for many parts `(expiry, length, bytes)` of each, oldest first.
    pub(crate) bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub(crate) const DELETE: Self = Self { kind: Kind::Delete, expiry: NEVER, bytes: &[] };

    #[inline(always)]
    pub(crate) fn put(bytes: &'a [u8], expiry: i64) -> Self {
        Self { kind: Kind::Put, expiry, bytes }
    }

    #[inline(always)]
    pub(crate) fn operand(bytes: &'a [u8], expiry: i64) -> Self {
        Self { kind: Kind::Operand, expiry, bytes }
    }

    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        matches!(self.kind, Kind::Put | Kind::Delete) && self.expiry == NEVER
    }

    /// Four bits: the kind, and whether it expires.
    #[inline(always)]
    pub(crate) fn tag(self) -> u8 {
        self.kind as u8 | if self.expiry == NEVER { 0 } else { TAG_EXPIRES }
    }

    pub(crate) fn parts(self) -> impl Iterator<Item = Part<'a>> {
        let only = matches!(self.kind, Kind::Put | Kind::Operand)
            .then_some(Part { expiry: self.expiry, bytes: self.bytes });
        let mut many = Decoder::new(if self.kind.has_many_parts() { self.bytes } else { &[] });
        only.into_iter().chain(std::iter::from_fn(move || Part::decode(&mut many)))
    }

    /// Appends an entry, as tables and logs hold it:
    ///
    /// ```text
    /// key length (varint) | value length << 4 | tag (varint) | [expiry (8)] | key | value
    /// ```
    #[inline(always)]
    pub(crate) fn encode_entry(self, key: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + self.most_entry_len(key), 0);
        let len = self.write_entry(key, &mut out[start..]);
        out.truncate(start + len);
    }

    /// No entry is longer.
    #[inline(always)]
    pub(crate) fn most_entry_len(self, key: &[u8]) -> usize {
        const MOST_HEADER_LEN: usize = 4 + 6 + 8;
        MOST_HEADER_LEN + key.len() + self.bytes.len()
    }

    /// As [`Self::encode_entry`], at the start of `room`. It gives the entry's length.
    #[inline(always)]
    pub(crate) fn write_entry(self, key: &[u8], room: &mut [u8]) -> usize {
        let len_and_tag = self.bytes.len() << 4 | self.kind as usize;
        let (is_usual, mut len) = (key.len() < 0x80 && self.expiry == NEVER, 2);
        if is_usual && len_and_tag < 1 << 7 {
            room[..len].copy_from_slice(&[key.len() as u8, len_and_tag as u8]);
        } else if is_usual && len_and_tag < 1 << 14 {
            let header = [key.len() as u8, len_and_tag as u8 | 0x80, (len_and_tag >> 7) as u8];
            len = header.len();
            room[..len].copy_from_slice(&header);
        } else {
            len = varint::write(key.len() as u64, room);
            len += varint::write(
                (self.bytes.len() as u64) << 4 | u64::from(self.tag()),
                &mut room[len..],
            );
            if self.expiry != NEVER {
                room[len..][..8].copy_from_slice(&self.expiry.to_le_bytes());
                len += 8;
            }
        }
        let (key_place, value_place) =
            room[len..][..key.len() + self.bytes.len()].split_at_mut(key.len());
        key::copy_key(key, key_place);
        key::copy(self.bytes, value_place);
        len + key.len() + self.bytes.len()
    }

    /// The key of the entry that `bytes` start with.
    #[inline(always)]
    pub(crate) fn decode_key(bytes: &[u8]) -> Option<&[u8]> {
        let mut input = Decoder::new(bytes);
        let (key_len, len_and_tag) = (input.len()?, input.varint()?);
        if len_and_tag as u8 & TAG_EXPIRES != 0 {
            input.i64()?;
        }
        input.take(key_len)
    }

    #[inline(always)]
    pub(crate) fn decode_entry(input: &mut Decoder<'a>) -> Option<(&'a [u8], Self)> {
        // The usual entry: a put or delete that never expires, with a short key and under 1 KiB of value.
        let mut rest = input.clone();
        if let Some([key_len, low]) = rest.array()
            && u16::from_le_bytes([key_len, low]) & 0x0e80 == 0
            && let Some(high @ ..0x80) = if low < 0x80 { Some(0) } else { rest.u8() }
        {
            let value_len = usize::from(low >> 4 & 7) | usize::from(high) << 3;
            let (key, bytes) = (rest.take(key_len.into())?, rest.take(value_len)?);
            *input = rest;
            let kind = if low & 1 == 0 { Kind::Put } else { Kind::Delete };
            return Some((key, Self { kind, expiry: NEVER, bytes }));
        }
        let (key_len, len_and_tag) = (input.len()?, input.varint()?);
        let tag = len_and_tag as u8;
        let kind = Kind::from_tag(tag)?;
        let expiry = if tag & TAG_EXPIRES == 0 { NEVER } else { input.i64()? };
        let key = input.take(key_len)?;
        let bytes = input.take((len_and_tag >> 4).try_into().ok()?)?;
        (!kind.has_many_parts() || are_parts(bytes)).then_some((key, Self { kind, expiry, bytes }))
    }
}

fn are_parts(bytes: &[u8]) -> bool {
    let mut input = Decoder::new(bytes);
    while input.remaining() > 0 {
        if Part::decode(&mut input).is_none() {
            return false;
        }
    }
    true
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) expiry: i64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Part<'a> {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.put_i64(self.expiry);
        out.put_bytes(self.bytes);
    }

    fn decode(input: &mut Decoder<'a>) -> Option<Self> {
        Some(Self { expiry: input.i64()?, bytes: input.bytes()? })
    }
}
