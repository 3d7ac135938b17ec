//! A few kilobytes of entries in key order. Data and index blocks have the same form:
//!
//! ```text
//! entries | offset of each entry (2) | number of entries (2)
//! ```

use std::ops::Range;

use bytes::Bytes;

use super::Reading;
use super::body::Body;
use super::codec::MOST_COMPRESSED;
use crate::encoding::{Decoder, Encoder};
use crate::error::{Error, Result};
use crate::key;
use crate::value::Value;

/// A block ends with the entry that reaches this, or the prefix that does if it is short.
pub(super) const BLOCK_LEN: usize = 4096;

/// Thousands of small tables would spend much of their time growing buffers.
const LEAST_ROOM: usize = 960;

/// Where a block is in the body.
#[derive(Debug, Clone, Copy)]
pub(super) struct Handle {
    pub(super) offset: usize,
    pub(super) len: usize,
    /// Its length before compression, if it is compressed.
    pub(super) raw_len: Option<usize>,
    /// Of the bytes as they are stored. Format version 1 has only the checksums of pages.
    pub(super) checksum: Option<u32>,
}

impl Handle {
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        out.put_len(self.offset);
        out.put_len(self.len);
        out.put_len(self.raw_len.unwrap_or(0));
        self.checksum.inspect(|&checksum| out.put_u32(checksum));
    }

    #[inline]
    pub(super) fn decode(input: &mut Decoder<'_>, version: u32) -> Option<Self> {
        let (offset, len, raw_len) = (input.len()?, input.len()?, input.len()?);
        let checksum = if version == 1 { None } else { Some(input.u32()?) };
        (raw_len <= MOST_COMPRESSED).then_some(Self {
            offset,
            len,
            raw_len: (raw_len > 0).then_some(raw_len),
            checksum,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct BlockBuilder {
    /// The entries, and after them room for more.
    bytes: Vec<u8>,
    len: usize,
    offsets: Vec<[u8; 2]>,
}

impl BlockBuilder {
    /// Where the next entry will start.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn entries(&self) -> usize {
        self.offsets.len()
    }

    #[inline(always)]
    fn room(&mut self, len: usize) -> &mut [u8] {
        if self.len + len > self.bytes.len() {
            self.bytes.resize((self.len + len).max(LEAST_ROOM), 0);
            self.offsets.reserve(LEAST_ROOM / 32);
        }
        &mut self.bytes[self.len..]
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: &[u8], value: Value<'_>) {
        self.offsets.push((self.len as u16).to_le_bytes());
        self.len += value.write_entry(key, self.room(value.most_entry_len(key)));
    }

    #[inline]
    pub(super) fn last_key(&self) -> Option<&[u8]> {
        let start = u16::from_le_bytes(*self.offsets.last()?);
        Value::decode_key(&self.bytes[start.into()..])
    }

    /// Hands the finished block to `write`, and starts the next.
    pub(super) fn finish<T>(&mut self, write: impl FnOnce(&[u8]) -> T) -> T {
        let mut tail = std::mem::take(&mut self.offsets);
        tail.push((tail.len() as u16).to_le_bytes());
        let tail_len = size_of_val(&tail[..]);
        self.room(tail_len)[..tail_len].copy_from_slice(tail.as_flattened());
        let outcome = write(&self.bytes[..self.len + tail_len]);
        tail.clear();
        (self.len, self.offsets) = (0, tail);
        self.bytes.truncate(4 * BLOCK_LEN);
        self.bytes.shrink_to(4 * BLOCK_LEN);
        outcome
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    len: usize,
    /// Where the entries end.
    pub(super) offsets_at: usize,
}

/// None if the block is malformed.
#[inline(always)]
pub(super) fn layout(block: &[u8]) -> Option<Layout> {
    let (rest, count) = block.split_last_chunk()?;
    let len = usize::from(u16::from_le_bytes(*count));
    Some(Layout { len, offsets_at: rest.len().checked_sub(2 * len).filter(|_| len > 0)? })
}

/// Never empty.
#[derive(Debug)]
pub(super) struct Block<'a> {
    body: &'a Body,
    handle: Handle,
    bytes: Bytes,
    len: usize,
    offsets_at: usize,
}

impl<'a> Block<'a> {
    #[inline]
    pub(super) fn read(body: &'a Body, handle: Handle, reading: Reading<'_>) -> Result<Self> {
        let bytes = body.read_block(handle, reading)?;
        let Layout { len, offsets_at } =
            layout(&bytes).ok_or_else(|| body.damaged(handle.offset, "a block is malformed"))?;
        Ok(Self { body, handle, bytes, len, offsets_at })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn read_ahead(&self, reverse: bool) {
        self.body.read_ahead(self.handle, reverse);
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.bytes
    }

    #[cold]
    pub(super) fn damaged(&self, problem: &str) -> Error {
        self.body.damaged(self.handle.offset, problem)
    }

    /// The bytes from the start of an entry to the end of all.
    #[inline(always)]
    fn bytes_from(&self, index: usize) -> Option<&[u8]> {
        let (entries, offsets) = self.bytes.split_at_checked(self.offsets_at)?;
        entries.get(u16::from_le_bytes(*offsets.as_chunks().0.get(index)?).into()..)
    }

    /// The entries from `index` on that are below `end` and start within `most_len` bytes: their
    /// bytes, and the index of the next.
    pub(super) fn stretch(
        &self,
        index: usize,
        end: Option<&[u8]>,
        most_len: usize,
    ) -> Result<(&[u8], usize)> {
        let offsets: &[[u8; 2]] = &self.bytes[self.offsets_at..].as_chunks().0[..self.len];
        let offset = |bytes: &[u8; 2]| usize::from(u16::from_le_bytes(*bytes));
        let start = offset(&offsets[index]);
        let mut next = index
            + offsets[index..].partition_point(|at| offset(at) < start.saturating_add(most_len));
        if let Some(end) = end
            && next > index
            && key::compare(self.entry(next - 1)?.0, end).is_ge()
        {
            next = self.first_from(end, index..next - 1)?;
        }
        let bytes = self.bytes[..self.offsets_at]
            .get(start..offsets.get(next).map_or(self.offsets_at, offset));
        Ok((bytes.ok_or_else(|| self.damaged("a block is malformed"))?, next))
    }

    #[inline(always)]
    pub(super) fn entry(&self, index: usize) -> Result<(&[u8], Value<'_>)> {
        let entry =
            self.bytes_from(index).and_then(|bytes| Value::decode_entry(&mut Decoder::new(bytes)));
        entry.ok_or_else(|| self.damaged("an entry is malformed"))
    }

    #[inline(always)]
    pub(super) fn key(&self, index: usize) -> Option<&[u8]> {
        Value::decode_key(self.bytes_from(index)?)
    }

    /// The block that an entry of an index block points to.
    #[inline]
    pub(super) fn child(&self, index: usize, reading: Reading<'_>) -> Result<Self> {
        let handle =
            Handle::decode(&mut Decoder::new(self.entry(index)?.1.bytes), self.body.version());
        Self::read(
            self.body,
            handle.ok_or_else(|| self.damaged("an index entry is malformed"))?,
            reading,
        )
    }

    /// How many entries are below `target`.
    pub(super) fn count_below(&self, target: &[u8]) -> Result<usize> {
        self.first_from(target, 0..self.len)
    }

    /// The first of the entries `among` that is not below `target`, or else their end.
    fn first_from(&self, target: &[u8], among: Range<usize>) -> Result<usize> {
        let abbreviation = key::abbreviate(target);
        first_not_below(
            among,
            #[inline(always)]
            |at| {
                let key = self.key(at).ok_or_else(|| self.damaged("an entry is malformed"))?;
                Ok(key::abbreviate(key).cmp(&abbreviation).then_with(|| key.cmp(target)).is_lt())
            },
        )
    }
}

/// A binary search that may fail.
#[inline(always)]
pub(super) fn first_not_below(
    among: Range<usize>,
    mut is_below: impl FnMut(usize) -> Result<bool>,
) -> Result<usize> {
    let Range { start: mut low, end: mut high } = among;
    while low < high {
        let middle = low.midpoint(high);
        if is_below(middle)? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}
