//! The quick way through the index of a mapped table's keys, a line or bucket at a time. It gives up at
//! anything unusual, damage included, and leaves that to a [lookup](TableReader::get) in full.

use super::hash_index::{self, Extent, HashIndex};
use super::inline_index::{self, BUCKET_LEN, Bucket, InlineIndex};
use super::{Filter, LINE_LEN, Line, is_sound};
use crate::raw::Medium;
use crate::table::TableReader;
use crate::table::body::Body;

/// Where a search has come to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Probe<'a> {
    body: &'a Body,
    offset: usize,
    place: Place<'a>,
}

#[derive(Debug, Clone, Copy)]
enum Place<'a> {
    Line(&'a Line),
    Bucket(&'a Bucket),
}

/// What a line or bucket says of a key.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Answer {
    /// Whether it has the key, or another with the same tag.
    pub(crate) has_key: bool,
    /// Whether the key may be in a later one.
    pub(crate) has_overflowed: bool,
}

impl TableReader {
    /// At the place that a key's hash leads to.
    #[inline(always)]
    pub(crate) fn probe(&self, hash: u64) -> Option<Probe<'_>> {
        match self.filter {
            Filter::Keys(HashIndex(lines)) => {
                Probe::at(&self.body, lines.offset_of(lines.home(hash)), Place::Line)
            }
            Filter::Inline(InlineIndex(buckets)) => {
                Probe::at(&self.body, buckets.offset_of(buckets.home(hash)), Place::Bucket)
            }
            _ => None,
        }
    }
}

impl<'a> Probe<'a> {
    /// Nearly every search ends within so many lines.
    pub(crate) const MOST_LINES: usize = 16;

    /// The index is the last thing in the map.
    #[inline(always)]
    fn at<const LEN: usize>(
        body: &'a Body,
        offset: usize,
        place: impl FnOnce(&'a [u8; LEN]) -> Place<'a>,
    ) -> Option<Self> {
        Some(Self { body, offset, place: place(body.unchecked().get(offset..)?.first_chunk()?) })
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, medium: Medium) {
        match self.place {
            Place::Line(line) => medium.prefetch_lines::<1>(line, 0),
            Place::Bucket(bucket) => medium.prefetch_lines::<2>(bucket, 0),
        }
    }

    /// None if it is damaged. A bucket that has the key is checked only when the entry is read.
    #[inline(always)]
    pub(crate) fn ask(&mut self, key: &[u8], hash: u64) -> Option<Answer> {
        let (id, offset) = (self.body.id(), self.offset);
        match self.place {
            Place::Line(line) => {
                is_sound::<{ HashIndex::SUMMED_LEN }>(line, id, offset).then(|| Answer {
                    has_key: hash_index::tagged_extent(line, hash).is_some(),
                    has_overflowed: hash_index::has_overflowed(line, hash),
                })
            }
            Place::Bucket(bucket) if let Some((start, _)) = inline_index::find(bucket, key) => {
                self.offset += start;
                Some(Answer { has_key: true, has_overflowed: false })
            }
            Place::Bucket(bucket) => is_sound::<{ inline_index::SUMMED_LEN }>(bucket, id, offset)
                .then(|| Answer {
                    has_key: false,
                    has_overflowed: inline_index::has_overflowed(bucket, hash),
                }),
        }
    }

    /// Where the key is, once the answer has been that it is here. It starts loading that.
    #[inline(always)]
    pub(crate) fn extent(&self, hash: u64, medium: Medium) -> Option<Extent> {
        match self.place {
            Place::Line(line) => {
                hash_index::tagged_extent(line, hash).inspect(|it| it.prefetch(self.body, medium))
            }
            Place::Bucket(_) => Some(Extent::of_entries(self.offset, 1)),
        }
    }

    /// Goes on to the next line or bucket, and starts loading it. False after the last.
    #[inline(always)]
    pub(crate) fn advance(&mut self, medium: Medium) -> bool {
        let next = match self.place {
            Place::Line(_) => Self::at(self.body, self.offset + LINE_LEN, Place::Line),
            Place::Bucket(_) => Self::at(self.body, self.offset + BUCKET_LEN, Place::Bucket),
        };
        next.inspect(|next| next.prefetch(medium)).map(|next| *self = next).is_some()
    }
}
