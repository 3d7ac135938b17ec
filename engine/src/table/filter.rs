//! Says from a hash whether a table may hold a key or prefix, and where, in one cache line.
//!
//! ```text
//! bloom line:  512 bits, 6 of them set for each key and each prefix
//! hash bucket: 10 tags (2) | 10 entry offsets (4) | used (1) | overflowed (1) | unused (2)
//! ```

use super::body::{Body, Reading};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::key::PrefixRule;
use crate::raw;

pub(super) const LINE_LEN: usize = 64;
type Line = [u8; LINE_LEN];

const BLOOM_BITS_PER_HASH: usize = 10;
const BLOOM_PROBES: u32 = 6;

const BUCKET_SLOTS: usize = 10;
const OFFSETS_AT: usize = 2 * BUCKET_SLOTS;
const USED_AT: usize = 6 * BUCKET_SLOTS;
const OVERFLOWED_AT: usize = USED_AT + 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FilterKind {
    None,
    /// Of the keys, and of their prefixes under the rule.
    Bloom(Option<PrefixRule>),
    /// Leads straight to the entry, so the blocks must not be compressed.
    HashIndex,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Filter {
    pub(super) kind: FilterKind,
    offset: usize,
    lines: usize,
}

#[inline(always)]
fn line_of(hash: u64, lines: usize) -> usize {
    (((hash >> 32) * lines as u64) >> 32) as usize
}

/// Never 0, which marks a free slot.
#[inline(always)]
fn tag_of(hash: u64) -> u16 {
    (hash as u16).max(1)
}

#[inline(always)]
fn bloom_bits(hash: u64) -> impl Iterator<Item = (usize, u8)> {
    // The high half chose the line, so the bits are mixed up from the low half.
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=BLOOM_PROBES)
        .map(move |probe| (mixed >> (64 - 9 * probe)) as usize % 512)
        .map(|bit| (bit / 8, 1 << (bit % 8)))
}

/// The offsets in a bucket whose tags match.
#[inline(always)]
fn offsets_in(bucket: &[u8], hash: u64) -> impl Iterator<Item = usize> {
    let tags = bucket[..OFFSETS_AT].as_chunks().0.iter().zip(0..);
    let matches =
        |(tag, slot): (&[u8; 2], u32)| u32::from(u16::from_le_bytes(*tag) == tag_of(hash)) << slot;
    let mut slots: u32 = tags.map(matches).sum();
    std::iter::from_fn(move || {
        let offset =
            bucket[OFFSETS_AT..USED_AT].as_chunks().0.get(slots.trailing_zeros() as usize)?;
        slots &= slots - 1;
        Some(u32::from_le_bytes(*offset) as usize)
    })
}

impl Filter {
    #[inline]
    fn home(&self, hash: u64) -> usize {
        self.offset + line_of(hash, self.lines) * LINE_LEN
    }

    pub(super) fn may_hold(&self, body: &Body, hash: u64, reading: Reading<'_>) -> Result<bool> {
        let may_hold = match self.kind {
            FilterKind::None => return Ok(true),
            FilterKind::HashIndex => self.any_offset(body, hash, reading, |_| Ok(true))?,
            FilterKind::Bloom(_) => {
                let line = body.read_in_page(self.home(hash), LINE_LEN, reading)?;
                bloom_bits(hash).fold(true, |all, (byte, bit)| all & (line[byte] & bit != 0))
            }
        };
        reading.count_filter(may_hold);
        Ok(may_hold)
    }

    /// Whether `is_wanted` accepts one of the entries that the hash index has for `hash`.
    #[inline]
    pub(super) fn any_offset(
        &self,
        body: &Body,
        hash: u64,
        reading: Reading<'_>,
        mut is_wanted: impl FnMut(usize) -> Result<bool>,
    ) -> Result<bool> {
        let mut line = line_of(hash, self.lines);
        for _ in 0..self.lines {
            let bucket = body.read_in_page(self.offset + line * LINE_LEN, LINE_LEN, reading)?;
            for offset in offsets_in(&bucket, hash) {
                if is_wanted(offset)? {
                    return Ok(true);
                }
            }
            if bucket[OVERFLOWED_AT] == 0 {
                break;
            }
            line = if line + 1 == self.lines { 0 } else { line + 1 };
        }
        Ok(false)
    }

    #[inline]
    pub(super) fn prefetch_line(&self, body: &Body, hash: u64) {
        raw::prefetch(body.unchecked(), self.home(hash));
    }

    #[inline]
    pub(super) fn prefetch_entry(&self, body: &Body, hash: u64) -> bool {
        let (bytes, home) = (body.unchecked(), self.home(hash));
        let bucket =
            bytes.get(home..home + LINE_LEN).filter(|_| self.kind == FilterKind::HashIndex);
        let Some(offset) = bucket.and_then(|bucket| offsets_in(bucket, hash).next()) else {
            return false;
        };
        raw::prefetch(bytes, offset);
        raw::prefetch(bytes, offset + LINE_LEN / 2);
        true
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self.kind {
            FilterKind::None => out.push(0),
            FilterKind::HashIndex => out.push(1),
            FilterKind::Bloom(None) => out.push(2),
            FilterKind::Bloom(Some(rule)) => {
                out.push(3);
                rule.encode(out);
            }
        }
        out.put_len(self.lines);
    }

    /// The filter is the last thing in the body.
    pub(super) fn decode(input: &mut Decoder<'_>, body_len: usize) -> Option<Self> {
        let kind = match input.u8()? {
            0 => FilterKind::None,
            1 => FilterKind::HashIndex,
            2 => FilterKind::Bloom(None),
            3 => FilterKind::Bloom(Some(PrefixRule::decode(input)?)),
            _ => return None,
        };
        let lines = input.len()?;
        let offset = body_len.checked_sub(lines.checked_mul(LINE_LEN)?)?;
        let is_sound = kind == FilterKind::None || (lines > 0 && offset.is_multiple_of(LINE_LEN));
        is_sound.then_some(Self { kind, offset, lines })
    }
}

#[derive(Debug)]
pub(super) struct FilterBuilder {
    kind: FilterKind,
    hashes: Vec<u64>,
    offsets: Vec<u32>,
    last_prefix_hash: Option<u64>,
}

impl FilterBuilder {
    pub(super) fn new(kind: FilterKind) -> Self {
        Self { kind, hashes: Vec::new(), offsets: Vec::new(), last_prefix_hash: None }
    }

    /// With the lines that finishing will need.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.hashes.len() * size_of::<u64>()
            + self.offsets.len() * size_of::<u32>()
            + self.lines() * LINE_LEN
    }

    #[inline]
    fn lines(&self) -> usize {
        match self.kind {
            FilterKind::None => 0,
            FilterKind::Bloom(_) => self.hashes.len() * BLOOM_BITS_PER_HASH / (8 * LINE_LEN) + 1,
            // Three quarters full, which sends about one key in thirty to the next bucket.
            FilterKind::HashIndex => self.hashes.len() * 4 / (3 * BUCKET_SLOTS) + 1,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: &[u8], offset: usize) {
        match self.kind {
            FilterKind::None => return,
            FilterKind::HashIndex => self.offsets.push(offset as u32),
            FilterKind::Bloom(rule) => {
                let hash = rule.and_then(|rule| rule.prefix_of(key)).map(crate::key::hash);
                if std::mem::replace(&mut self.last_prefix_hash, hash) != hash {
                    self.hashes.extend(hash);
                }
            }
        }
        self.hashes.push(crate::key::hash(key));
    }

    /// The filter as it will stand at `offset`, and its bytes.
    pub(super) fn finish(&self, offset: usize) -> (Filter, raw::Region) {
        const PREFETCH_DISTANCE: usize = 16;
        let count = self.lines();
        let mut bytes = raw::Region::zeroed(count * LINE_LEN);
        for (index, &hash) in self.hashes.iter().enumerate() {
            if let Some(&ahead) = self.hashes.get(index + PREFETCH_DISTANCE) {
                raw::prefetch(&bytes, line_of(ahead, count) * LINE_LEN);
            }
            let lines: &mut [Line] = bytes.as_chunks_mut().0;
            match self.offsets.get(index) {
                Some(&offset) => insert_in_bucket(lines, hash, offset),
                None => bloom_bits(hash)
                    .for_each(|(byte, bit)| lines[line_of(hash, count)][byte] |= bit),
            }
        }
        (Filter { kind: self.kind, offset, lines: count }, bytes)
    }
}

#[inline]
fn insert_in_bucket(buckets: &mut [Line], hash: u64, offset: u32) {
    let mut at = line_of(hash, buckets.len());
    while usize::from(buckets[at][USED_AT]) == BUCKET_SLOTS {
        buckets[at][OVERFLOWED_AT] = 1;
        at = (at + 1) % buckets.len();
    }
    let bucket = &mut buckets[at];
    let slot = usize::from(bucket[USED_AT]);
    bucket[2 * slot..][..2].copy_from_slice(&tag_of(hash).to_le_bytes());
    bucket[OFFSETS_AT + 4 * slot..][..4].copy_from_slice(&offset.to_le_bytes());
    bucket[USED_AT] += 1;
}
