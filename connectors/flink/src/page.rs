//! The answer to a scan or a peek, which `Page.java` reads. Numbers are big-endian.
//!
//! ```text
//! (key length u32 | value length u32 | key | value)* | 1 if entries were left out, else 0
//! ```

use std::ops::ControlFlow;

/// A page ends with the entry that passes this, so most fit the buffer that Java shares.
const FULL_BYTES: usize = 48 << 10;

pub(crate) struct Page<'a> {
    bytes: &'a mut Vec<u8>,
    room: usize,
    has_more: bool,
}

impl<'a> Page<'a> {
    /// Writes at most `limit` entries to `bytes`, which is empty.
    pub(crate) fn new(bytes: &'a mut Vec<u8>, limit: usize) -> Self {
        Self { bytes, room: limit, has_more: false }
    }

    #[inline]
    pub(crate) fn add(&mut self, key: &[u8], value: &[u8]) -> ControlFlow<()> {
        if self.room == 0 || self.bytes.len() >= FULL_BYTES {
            self.has_more = true;
            return ControlFlow::Break(());
        }
        self.room -= 1;
        // A value too long for this makes the page too long to be handed over.
        let lengths = (key.len() as u64) << 32 | u64::from(value.len() as u32);
        self.bytes.extend_from_slice(&lengths.to_be_bytes());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        ControlFlow::Continue(())
    }

    pub(crate) fn finish(self) {
        self.bytes.push(self.has_more.into());
    }
}
