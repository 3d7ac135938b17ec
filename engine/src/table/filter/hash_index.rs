//! Leads from the hash of a key or prefix straight to its entries.
//!
//! ```text
//! line:    5 tags (2) | 5 lengths (2) | 5 offsets (4) | 5 checksums (4) | its own checksum (4)
//! length:  overflowed (1 bit) | is a compressed block (1 bit) | bytes (14 bits)
//! ```
//!
//! A hash whose line is full goes to the next, and sets one of the five overflow bits. So few
//! absent hashes cost a second line.

use super::{Line, Lines};
use crate::error::Result;
use crate::raw::{self, LINE_LEN, Medium};
use crate::table::body::Body;
use crate::table::{Reading, checksum};

const SLOTS: usize = 5;
const LENGTHS_AT: usize = 2 * SLOTS;
const OFFSETS_AT: usize = 4 * SLOTS;
const CHECKSUMS_AT: usize = 8 * SLOTS;
const IS_BLOCK: u16 = 1 << 14;
/// Beside that bit: only the start of the block.
const IS_START: u16 = 1 << 13;
/// In the high byte of a length.
const OVERFLOWED: u8 = 0x80;

#[derive(Debug, Clone, Copy)]
pub(in crate::table) struct HashIndex(pub(super) Lines);

/// The bytes that hold all entries of a key or prefix: either just those, or their compressed block or
/// its start.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    offset: u32,
    length: u16,
    checksum: u32,
}

impl Extent {
    /// For entries that are long, or in several blocks. They are found through the index blocks.
    pub(in crate::table) const UNKNOWN: Self = Self { offset: 0, length: 0, checksum: 0 };

    #[inline(always)]
    pub(super) fn of_entries(offset: usize, len: usize) -> Self {
        match u32::try_from(offset) {
            Ok(offset) if len < IS_BLOCK.into() => Self { offset, length: len as u16, checksum: 0 },
            _ => Self::UNKNOWN,
        }
    }

    pub(super) fn of_block(offset: usize, len: usize, checksum: u32) -> Self {
        let extent = Self::of_entries(offset, len);
        Self { length: extent.length | IS_BLOCK, checksum, ..extent }
    }

    pub(super) fn of_start(offset: usize, start: &[u8]) -> Self {
        let extent = Self::of_block(offset, start.len(), checksum::of_entries(start));
        Self { length: extent.length | IS_START, ..extent }
    }

    /// The extent of entries within `block`, once that is stored as it is at `offset`.
    #[inline(always)]
    pub(super) fn in_stored(self, block: &[u8], offset: usize) -> Self {
        let checksum = checksum::of_entries(&block[self.offset()..][..self.len()]);
        Self { checksum, ..Self::of_entries(offset + self.offset(), self.len()) }
    }

    /// Its bytes in a mapped table, for the caller to [check](Self::check).
    #[inline(always)]
    pub(in crate::table) fn unchecked(self, body: &Body) -> Result<&[u8]> {
        let bytes = body.unchecked().get(self.offset()..self.end());
        bytes.ok_or_else(|| body.points_outside())
    }

    #[inline(always)]
    pub(in crate::table) fn check(self, body: &Body, bytes: &[u8]) -> Result<()> {
        body.check(bytes, self.offset(), self.checksum)
    }

    #[inline(always)]
    pub(in crate::table) fn offset(self) -> usize {
        self.offset as usize
    }

    #[inline(always)]
    pub(in crate::table) fn len(self) -> usize {
        usize::from(self.length % if self.is_block() { IS_START } else { IS_BLOCK })
    }

    #[inline(always)]
    pub(super) fn end(self) -> usize {
        self.offset() + self.len()
    }

    #[inline(always)]
    pub(crate) fn is_known(self) -> bool {
        self.len() > 0
    }

    #[inline(always)]
    pub(in crate::table) fn is_block(self) -> bool {
        self.length & IS_BLOCK != 0
    }

    #[inline(always)]
    pub(in crate::table) fn is_start_of_block(self) -> bool {
        self.is_block() && self.length & IS_START != 0
    }

    #[inline(always)]
    pub(in crate::table) fn prefetch(self, body: &Body, medium: Medium) {
        match medium {
            Medium::Memory if self.is_block() => {
                raw::prefetch_once(body.unchecked(), self.offset(), self.len());
            }
            _ => medium.prefetch(body.unchecked(), self.offset(), self.len()),
        }
    }
}

/// Never 0, which marks a free slot.
#[inline(always)]
fn tag_of(hash: u64) -> u16 {
    (hash as u16).max(1)
}

#[inline(always)]
fn overflow_byte(hash: u64) -> usize {
    LENGTHS_AT + 2 * ((usize::from((hash >> 16) as u16) * SLOTS) >> 16) + 1
}

#[inline(always)]
fn slots_tagged(line: &Line, tag: u16) -> u32 {
    raw::matching_lanes(&line.as_chunks().0[0], tag) % (1 << SLOTS)
}

#[inline(always)]
fn extent_in(line: &Line, slot: u32) -> Extent {
    let slot = (slot as usize).min(SLOTS - 1);
    Extent {
        offset: u32::from_le_bytes(line[OFFSETS_AT..].as_chunks().0[slot]),
        length: u16::from_le_bytes(line[LENGTHS_AT..].as_chunks().0[slot]),
        checksum: u32::from_le_bytes(line[CHECKSUMS_AT..].as_chunks().0[slot]),
    }
}

/// The extent in `line` that is tagged as `hash` is. It is unknown if there are several.
#[inline(always)]
pub(super) fn tagged_extent(line: &Line, hash: u64) -> Option<Extent> {
    match slots_tagged(line, tag_of(hash)) {
        0 => None,
        slots if slots & (slots - 1) == 0 => Some(extent_in(line, slots.trailing_zeros())),
        _ => Some(Extent::UNKNOWN),
    }
}

#[inline(always)]
pub(super) fn has_overflowed(line: &Line, hash: u64) -> bool {
    line[overflow_byte(hash)] & OVERFLOWED != 0
}

impl HashIndex {
    /// What a line's own checksum is of. An offset and a checksum check each other when they are used.
    pub(super) const SUMMED_LEN: usize = OFFSETS_AT;

    /// Three quarters full.
    pub(super) fn lines_for(hashes: usize) -> usize {
        hashes * 4 / (3 * SLOTS) + 1
    }

    /// False if there is no room near its line.
    #[inline(always)]
    pub(super) fn insert(lines: &mut [Line], hash: u64, extent: Extent) -> bool {
        let mut near = Lines::<LINE_LEN> { offset: 0, count: lines.len() }.near(hash);
        let line = loop {
            let Some(at) = near.next() else { return false };
            if slots_tagged(&lines[at], 0) != 0 {
                break &mut lines[at];
            }
            lines[at][overflow_byte(hash)] |= OVERFLOWED;
        };
        let slot = slots_tagged(line, 0).trailing_zeros() as usize;
        line.as_chunks_mut().0[slot] = tag_of(hash).to_le_bytes();
        line[LENGTHS_AT..].as_chunks_mut().0[slot] = extent.length.to_le_bytes();
        line[OFFSETS_AT..].as_chunks_mut().0[slot] = extent.offset.to_le_bytes();
        line[CHECKSUMS_AT..].as_chunks_mut().0[slot] = extent.checksum.to_le_bytes();
        true
    }

    /// The first thing that `look` finds in the extents that are tagged as `hash` is.
    #[inline(always)]
    pub(in crate::table) fn find<T>(
        self,
        body: &Body,
        hash: u64,
        reading: Reading<'_>,
        mut look: impl FnMut(Extent) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for at in self.0.near(hash) {
            let bytes = self.0.read::<{ Self::SUMMED_LEN }>(body, at, reading)?;
            let line = &bytes.as_chunks().0[0];
            let mut slots = slots_tagged(line, tag_of(hash));
            while slots != 0 {
                if let Some(found) = look(extent_in(line, slots.trailing_zeros()))? {
                    return Ok(Some(found));
                }
                slots &= slots - 1;
            }
            if !has_overflowed(line, hash) {
                break;
            }
        }
        Ok(None)
    }

    pub(in crate::table) fn may_hold(
        self,
        body: &Body,
        hash: u64,
        reading: Reading<'_>,
    ) -> Result<bool> {
        Ok(self.find(body, hash, reading, |_| Ok(Some(())))?.is_some())
    }

    /// With the next line, which a hash needs if its own has overflowed.
    #[inline(always)]
    pub(in crate::table) fn prefetch(self, body: &Body, hash: u64, medium: Medium) {
        self.0.prefetch::<2>(body, hash, medium);
    }
}
