//! Where the cells of the latest record are. Most stay in its text.

use std::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Cells {
    pub(super) spans: Vec<Span>,
    /// The text of cells with doubled quotes or escapes, the only ones that have to be copied.
    pub(super) unescaped: Vec<u8>,
}

#[derive(Debug, Clone)]
pub(super) enum Span {
    Raw(Range<usize>),
    Unescaped(Range<usize>),
    /// Any JSON value but a string or null.
    Json(Range<usize>),
    Null,
    /// A key that the record does not have.
    Absent,
}

impl Cells {
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.spans.clear();
        self.unescaped.clear();
    }

    /// `record` is the text that was split.
    #[inline]
    pub(super) fn get<'a>(&'a self, record: &'a [u8], index: usize) -> &'a [u8] {
        match &self.spans[index] {
            Span::Raw(range) | Span::Json(range) => &record[range.clone()],
            Span::Unescaped(range) => &self.unescaped[range.clone()],
            Span::Null | Span::Absent => b"",
        }
    }

    pub(super) fn iter<'a>(&'a self, record: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |index| self.get(record, index))
    }

    #[inline]
    pub(super) fn are_blank(&self, record: &[u8]) -> bool {
        self.iter(record).all(|cell| cell.iter().all(u8::is_ascii_whitespace))
    }
}
