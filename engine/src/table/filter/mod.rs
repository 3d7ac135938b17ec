//! Says from a hash whether a table may hold a key or prefix, and where, in a cache line or two.

mod bloom;
mod builder;
mod hash_index;
mod inline_index;
mod memory;
mod probe;

pub(super) use builder::FilterBuilder;
pub(crate) use hash_index::Extent;
pub(super) use hash_index::HashIndex;
pub(super) use inline_index::InlineIndex;
pub(crate) use memory::{FilterRoom, Fingerprint, MemoryFilter};
pub(crate) use probe::{Answer, Probe};

use self::bloom::Bloom;
use super::body::Body;
use super::{Pinned, Reading, checksum};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::fs::UniqueId;
use crate::key::PrefixRule;
use crate::raw::{LINE_LEN, Medium};

/// A line ends with it.
const CHECKSUM_LEN: usize = 4;
const PAYLOAD_LEN: usize = LINE_LEN - CHECKSUM_LEN;
/// No hash is further than this from its line. Only keys that were chosen to collide would need to be.
const MOST_LINES: usize = 256;
type Line = [u8; LINE_LEN];

#[derive(Debug, Clone, Copy)]
pub(super) enum Filter {
    None,
    Keys(HashIndex),
    Inline(InlineIndex),
    Bloom(Bloom),
    Prefixes { keys: Bloom, rule: PrefixRule, prefixes: HashIndex },
}

/// Where the lines or buckets of a filter are in the body. There is at least one.
#[derive(Debug, Clone, Copy)]
struct Lines<const LEN: usize = LINE_LEN> {
    offset: usize,
    count: usize,
}

#[inline(always)]
fn line_of(hash: u64, lines: usize) -> usize {
    (((hash >> 32) * lines as u64) >> 32) as usize
}

/// Fills in the checksums of lines that will stand at `offset`. Each is of a line's first `SUMMED` bytes.
fn sum_lines<const SUMMED: usize, const LEN: usize>(
    lines: &mut [[u8; LEN]],
    table: UniqueId,
    offset: usize,
) {
    for (line, offset) in lines.iter_mut().zip((offset..).step_by(LEN)) {
        let checksum = checksum::of_line(&line[..SUMMED], table, offset);
        line[LEN - CHECKSUM_LEN..].copy_from_slice(&checksum.to_le_bytes());
    }
}

#[inline(always)]
fn is_sound<const SUMMED: usize>(line: &[u8], table: UniqueId, offset: usize) -> bool {
    line.last_chunk() == Some(&checksum::of_line(&line[..SUMMED], table, offset).to_le_bytes())
}

impl<const LEN: usize> Lines<LEN> {
    /// Those that end at `end`.
    fn decode(input: &mut Decoder<'_>, end: usize) -> Option<Self> {
        let count = input.len().filter(|&count| count > 0)?;
        let offset = end.checked_sub(count.checked_mul(LEN)?)?;
        offset.is_multiple_of(LEN).then_some(Self { offset, count })
    }

    #[inline(always)]
    fn offset_of(self, line: usize) -> usize {
        self.offset + line * LEN
    }

    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        line_of(hash, self.count)
    }

    /// The lines that may have a hash, in order and round the end.
    #[inline(always)]
    fn near(self, hash: u64) -> impl Iterator<Item = usize> {
        let (home, count) = (self.home(hash), self.count);
        (home..home + count.min(MOST_LINES)).map(move |at| if at < count { at } else { at - count })
    }

    /// Its first `SUMMED` bytes are checked.
    #[inline(always)]
    fn read<'b, const SUMMED: usize>(
        self,
        body: &'b Body,
        line: usize,
        reading: Reading<'_>,
    ) -> Result<Pinned<'b>> {
        let offset = self.offset_of(line);
        let bytes = body.read_line(offset..offset + LEN, self.offset, reading)?;
        if !is_sound::<SUMMED>(&bytes, body.id(), offset) {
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
            Self::None | Self::Inline(_) => return Ok(true),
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
            Self::Inline(index) => index.prefetch(body, hash, medium),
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
            Self::Inline(InlineIndex(buckets)) => {
                out.push(4);
                out.put_len(buckets.count);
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
            4 => Self::Inline(InlineIndex(Lines::decode(input, body_len)?)),
            _ => return None,
        })
    }
}
