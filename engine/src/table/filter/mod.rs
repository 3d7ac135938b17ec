//! Says from a hash whether a table may hold a key or prefix, and where, in one cache line.

mod bloom;
mod builder;
mod hash_index;
mod probe;

pub(super) use builder::FilterBuilder;
pub(crate) use hash_index::Extent;
pub(super) use hash_index::HashIndex;
pub(crate) use probe::Probe;

use self::bloom::Bloom;
use super::body::Body;
use super::{Pinned, Reading, checksum};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::fs::UniqueId;
use crate::key::PrefixRule;
use crate::raw::{LINE_LEN, Medium};

/// The rest of a line is its checksum.
const PAYLOAD_LEN: usize = LINE_LEN - 4;
type Line = [u8; LINE_LEN];

#[derive(Debug, Clone, Copy)]
pub(super) enum Filter {
    None,
    Keys(HashIndex),
    Bloom(Bloom),
    Prefixes { keys: Bloom, rule: PrefixRule, prefixes: HashIndex },
}

/// Where the lines of a bloom filter or hash index are in the body. There is at least one.
#[derive(Debug, Clone, Copy)]
struct Lines {
    offset: usize,
    count: usize,
}

#[inline(always)]
fn line_of(hash: u64, lines: usize) -> usize {
    (((hash >> 32) * lines as u64) >> 32) as usize
}

/// Fills in the checksums of lines that will stand at `offset`. Each is of a line's first `LEN` bytes.
fn sum_lines<const LEN: usize>(lines: &mut [Line], table: UniqueId, offset: usize) {
    for (line, offset) in lines.iter_mut().zip((offset..).step_by(LINE_LEN)) {
        let checksum = checksum::of_line(&line[..LEN], table, offset);
        line[PAYLOAD_LEN..].copy_from_slice(&checksum.to_le_bytes());
    }
}

#[inline(always)]
fn is_sound<const LEN: usize>(line: &[u8], table: UniqueId, offset: usize) -> bool {
    line[PAYLOAD_LEN..LINE_LEN] == checksum::of_line(&line[..LEN], table, offset).to_le_bytes()
}

impl Lines {
    /// Those that end at `end`.
    fn decode(input: &mut Decoder<'_>, end: usize) -> Option<Self> {
        let count = input.len().filter(|&count| count > 0)?;
        let offset = end.checked_sub(count.checked_mul(LINE_LEN)?)?;
        offset.is_multiple_of(LINE_LEN).then_some(Self { offset, count })
    }

    #[inline(always)]
    fn offset_of(self, line: usize) -> usize {
        self.offset + line * LINE_LEN
    }

    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        line_of(hash, self.count)
    }

    /// Its first `LEN` bytes are checked.
    #[inline(always)]
    fn read<'b, const LEN: usize>(
        self,
        body: &'b Body,
        line: usize,
        reading: Reading<'_>,
    ) -> Result<Pinned<'b>> {
        let offset = self.offset_of(line);
        let bytes = body.read_line(offset..offset + LINE_LEN, self.offset, reading)?;
        if !is_sound::<LEN>(&bytes, body.id(), offset) {
            return Err(body.damaged(offset, "a line of the filter fails its checksum"));
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn prefetch<const COUNT: usize>(self, body: &Body, hash: u64, medium: Medium) {
        medium.prefetch_lines::<COUNT>(body.unchecked(), self.offset_of(self.home(hash)));
    }
}

impl Filter {
    /// False only if no key has this hash.
    pub(super) fn may_hold(&self, body: &Body, hash: u64, reading: Reading<'_>) -> Result<bool> {
        let may_hold = match self {
            Self::None => return Ok(true),
            Self::Keys(index) => index.may_hold(body, hash, reading)?,
            Self::Bloom(keys) | Self::Prefixes { keys, .. } => {
                keys.may_hold(body, hash, reading)?
            }
        };
        reading.count_filter(may_hold);
        Ok(may_hold)
    }

    /// Starts loading the line for a key's hash.
    #[inline(always)]
    pub(super) fn prefetch(&self, body: &Body, hash: u64, medium: Medium) {
        match self {
            Self::None => {}
            Self::Keys(index) => index.prefetch(body, hash, medium),
            Self::Bloom(Bloom(lines)) | Self::Prefixes { keys: Bloom(lines), .. } => {
                lines.prefetch::<1>(body, hash, medium);
            }
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::None => out.push(0),
            Self::Keys(HashIndex(lines)) => {
                out.push(1);
                out.put_len(lines.count);
            }
            Self::Bloom(Bloom(lines)) => {
                out.push(2);
                out.put_len(lines.count);
            }
            Self::Prefixes { keys, rule, prefixes } => {
                out.push(3);
                rule.encode(out);
                out.put_len(prefixes.0.count);
                out.put_len(keys.0.count);
            }
        }
    }

    /// The filter is the last thing in the body.
    pub(super) fn decode(input: &mut Decoder<'_>, body_len: usize) -> Option<Self> {
        Some(match input.u8()? {
            0 => Self::None,
            1 => Self::Keys(HashIndex(Lines::decode(input, body_len)?)),
            2 => Self::Bloom(Bloom(Lines::decode(input, body_len)?)),
            3 => {
                let rule = PrefixRule::decode(input)?;
                let prefixes = HashIndex(Lines::decode(input, body_len)?);
                let keys = Bloom(Lines::decode(input, prefixes.0.offset)?);
                Self::Prefixes { keys, rule, prefixes }
            }
            _ => return None,
        })
    }
}
