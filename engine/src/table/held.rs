//! What a read gives.

use std::ops::{Deref, Range};

use bytes::Bytes;

/// Bytes in a map or a memtable, or else kept alive by their own count.
#[derive(Debug, Clone)]
pub(crate) enum Held<'a> {
    Borrowed(&'a [u8]),
    Shared(Bytes),
}

impl Held<'_> {
    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Borrowed(bytes) => Self::Borrowed(&bytes[range]),
            Self::Shared(bytes) => Self::Shared(bytes.slice(range)),
        }
    }
}

impl Deref for Held<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}
