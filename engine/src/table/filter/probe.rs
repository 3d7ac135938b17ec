//! The quick way through the hash index of a mapped table's keys, a line at a time. It gives up at
//! anything unusual, damage included, and leaves that to a [lookup](TableReader::get) in full.

use super::hash_index::{self, Extent, HashIndex};
use super::{Filter, LINE_LEN, Line, is_sound};
use crate::raw::Medium;
use crate::table::TableReader;
use crate::table::body::Body;

/// The line that a search has come to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Probe<'a> {
    body: &'a Body,
    line: &'a Line,
    offset: usize,
}

impl TableReader {
    /// At the line that a key's hash leads to.
    #[inline(always)]
    pub(crate) fn probe(&self, hash: u64) -> Option<Probe<'_>> {
        let Filter::Keys(HashIndex(lines)) = self.filter else { return None };
        Probe::at(&self.body, lines.offset_of(lines.home(hash)))
    }
}

impl<'a> Probe<'a> {
    /// Nearly every search ends within so many lines.
    pub(crate) const MOST_LINES: usize = 16;

    /// The index is the last thing in the map.
    #[inline(always)]
    fn at(body: &'a Body, offset: usize) -> Option<Self> {
        Some(Self { body, line: body.unchecked().get(offset..)?.first_chunk()?, offset })
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, medium: Medium) {
        medium.prefetch_lines::<1>(self.line, 0);
    }

    /// What the line says counts only if this holds.
    #[inline(always)]
    pub(crate) fn is_sound(&self) -> bool {
        is_sound::<{ HashIndex::SUMMED_LEN }>(self.line, self.body.id(), self.offset)
    }

    #[inline(always)]
    pub(crate) fn has_tag(&self, hash: u64) -> bool {
        hash_index::tagged_extent(self.line, hash).is_some()
    }

    /// Where the key is, unless another has the same tag. It starts loading that.
    #[inline(always)]
    pub(crate) fn extent(&self, hash: u64, medium: Medium) -> Option<Extent> {
        hash_index::tagged_extent(self.line, hash).inspect(|it| it.prefetch(self.body, medium))
    }

    /// Whether the key may be in a later line.
    #[inline(always)]
    pub(crate) fn has_overflowed(&self, hash: u64) -> bool {
        hash_index::has_overflowed(self.line, hash)
    }

    /// Goes on to the next line, and starts loading it. False after the last.
    #[inline(always)]
    pub(crate) fn advance(&mut self, medium: Medium) -> bool {
        let Some(next) = Self::at(self.body, self.offset + LINE_LEN) else { return false };
        next.prefetch(medium);
        *self = next;
        true
    }
}
