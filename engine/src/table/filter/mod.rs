//! Says from a hash whether a table may hold a key or prefix, and where, in one cache line.

mod bloom;
mod builder;
mod hash_index;

pub(super) use builder::FilterBuilder;
pub(crate) use hash_index::Extent;
pub(super) use hash_index::HashIndex;

use self::bloom::Bloom;
use super::body::Body;
use super::{Pinned, Reading, checksum};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::fs::UniqueId;
use crate::key::PrefixRule;
use crate::raw::{self, Medium};

pub(super) const LINE_LEN: usize = 64;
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

/// Fills in the checksums of lines that will stand at `offset`.
fn sum_lines(lines: &mut [Line], table: UniqueId, offset: usize) {
    for (line, offset) in lines.iter_mut().zip((offset..).step_by(LINE_LEN)) {
        let (payload, stored) = line.split_at_mut(PAYLOAD_LEN);
        stored.copy_from_slice(&checksum::of_line(payload, table, offset).to_le_bytes());
    }
}

#[inline(always)]
fn check_line(bytes: &[u8], body: &Body, offset: usize) -> Result<()> {
    let (payload, stored) = bytes[..LINE_LEN].split_at(PAYLOAD_LEN);
    if stored != checksum::of_line(payload, body.id(), offset).to_le_bytes() {
        return Err(body.damaged(offset, "a line of the filter fails its checksum"));
    }
    Ok(())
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

    #[inline(always)]
    fn read<'b>(self, body: &'b Body, line: usize, reading: Reading<'_>) -> Result<Pinned<'b>> {
        let offset = self.offset_of(line);
        let bytes = body.read_line(offset..offset + LINE_LEN, self.offset, reading)?;
        check_line(&bytes, body, offset).map(|()| bytes)
    }

    #[inline(always)]
    fn read_mapped(self, body: &Body, line: usize) -> Result<&[u8]> {
        let offset = self.offset_of(line);
        let bytes = &body.unchecked()[offset..][..LINE_LEN];
        check_line(bytes, body, offset).map(|()| bytes)
    }

    #[inline(always)]
    fn prefetch<const COUNT: usize>(self, body: &Body, hash: u64, medium: Medium) {
        let (map, offset) = (body.unchecked(), self.offset_of(self.home(hash)));
        match medium {
            Medium::Memory => (0..COUNT).for_each(|at| raw::prefetch(map, offset + at * LINE_LEN)),
            Medium::Disk => medium.prefetch(map, offset, COUNT * LINE_LEN),
        }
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
