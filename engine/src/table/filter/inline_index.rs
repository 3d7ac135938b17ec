//! A hash table of copies of the entries, for a table whose entries are all short.
//!
//! A lookup waits for memory once here, where a [hash index](super::HashIndex) makes it wait twice.
//!
//! ```text
//! bucket:  items | zeros | overflow bits (2) | checksum (4)
//! item:    header (2) | key | [expiry (8)] | value
//! header:  length of the item (6 bits) | length of the key (6 bits) | tag (4 bits)
//! ```
//!
//! An item whose bucket has no room goes to the next, and sets one of the overflow bits.

use super::{Lines, is_sound, line_of};
use crate::error::Result;
use crate::key;
use crate::raw::{LINE_LEN, Medium};
use crate::table::body::Body;
use crate::table::{Pinned, Reading, Stored};
use crate::value::{Kind, NEVER, TAG_EXPIRES, Value};

pub(super) const BUCKET_LEN: usize = 2 * LINE_LEN;
/// What a bucket's checksum is of.
pub(super) const SUMMED_LEN: usize = BUCKET_LEN - 4;
const ITEMS_LEN: usize = SUMMED_LEN - 2;
const HEADER_LEN: usize = 2;
/// With fewer than four in a bucket, too much of it would be empty.
const MOST_ITEM_LEN: usize = ITEMS_LEN / 4;

pub(super) type Bucket = [u8; BUCKET_LEN];

#[derive(Debug, Clone, Copy)]
pub(in crate::table) struct InlineIndex(pub(super) Lines<BUCKET_LEN>);

/// An entry as a bucket holds it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Item<'a> {
    header: u16,
    /// All that follows the header.
    body: &'a [u8],
}

impl<'a> Item<'a> {
    /// The one that `bytes` start with. None at the zeros after the last.
    #[inline(always)]
    fn first_in(bytes: &'a [u8]) -> Option<Self> {
        let header = u16::from_le_bytes(*bytes.first_chunk()?);
        Some(Self { header, body: bytes.get(HEADER_LEN..usize::from(header % 64))? })
    }

    #[inline(always)]
    fn len(self) -> usize {
        HEADER_LEN + self.body.len()
    }

    #[inline(always)]
    fn key(self) -> Option<&'a [u8]> {
        self.body.get(..usize::from((self.header >> 6) % 64))
    }

    /// None if it is malformed.
    #[inline(always)]
    pub(super) fn entry(self) -> Option<(&'a [u8], Value<'a>)> {
        let (key, tag) = (self.key()?, (self.header >> 12) as u8);
        let (kind, rest) = (Kind::from_tag(tag)?, &self.body[key.len()..]);
        let (expiry, bytes) = match tag & TAG_EXPIRES {
            0 => (NEVER, rest),
            _ => rest.split_first_chunk().map(|(time, rest)| (i64::from_le_bytes(*time), rest))?,
        };
        (!kind.has_many_parts()).then_some((key, Value { kind, expiry, bytes }))
    }
}

/// The items in `bytes`, and where each starts.
#[inline(always)]
fn items_in(bytes: &[u8]) -> impl Iterator<Item = (usize, Item<'_>)> {
    let mut end = 0;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let item = Item::first_in(&bytes[end..])?;
            end += item.len();
            Some((end - item.len(), item))
        },
    )
}

/// The key's item, and where in the bucket it starts.
#[inline(always)]
pub(super) fn find<'b>(bucket: &'b Bucket, key: &[u8]) -> Option<(usize, Item<'b>)> {
    for (at, item) in items_in(&bucket[..ITEMS_LEN]) {
        if key::equal(item.key()?, key) {
            return Some((at, item));
        }
    }
    None
}

#[inline(always)]
fn overflow_bit(hash: u64) -> (usize, u8) {
    (ITEMS_LEN + (hash as usize >> 3) % 2, 1 << (hash % 8))
}

#[inline(always)]
pub(super) fn has_overflowed(bucket: &Bucket, hash: u64) -> bool {
    let (byte, bit) = overflow_bit(hash);
    bucket[byte] & bit != 0
}

impl InlineIndex {
    /// The table's entry for `key`.
    #[inline(always)]
    pub(in crate::table) fn get<'b>(
        self,
        body: &'b Body,
        (key, hash): (&[u8], u64),
        reading: Reading<'_>,
    ) -> Result<Option<Stored<'b>>> {
        for at in self.0.near(hash) {
            let bytes = self.0.read::<SUMMED_LEN>(body, at, reading)?;
            let bucket = &bytes.as_chunks().0[0];
            if let Some((start, _)) = find(bucket, key) {
                let stored = match bytes {
                    Pinned::Borrowed(bytes) => value_at(bytes, start, key).map(Stored::borrowed),
                    Pinned::Shared(bytes) => value_at(&bytes, start, key).map(Stored::copied),
                };
                let malformed = || body.damaged(self.0.offset_of(at), "an entry is malformed");
                return stored.map(Some).ok_or_else(malformed);
            }
            if !has_overflowed(bucket, hash) {
                break;
            }
        }
        Ok(None)
    }

    /// The entry for `key` at this offset of a mapped table. None if it is not there, or is damaged.
    #[inline(always)]
    pub(in crate::table) fn get_at<'b>(
        body: &'b Body,
        offset: usize,
        key: &[u8],
    ) -> Option<Stored<'b>> {
        let (start, within) = (offset - offset % BUCKET_LEN, offset % BUCKET_LEN);
        let bucket = body.unchecked().get(start..start + BUCKET_LEN)?;
        let value = value_at(bucket, within, key)?;
        is_sound::<SUMMED_LEN>(bucket, body.id(), start).then(|| Stored::borrowed(value))
    }

    /// With the next bucket, which a hash needs if its own has overflowed.
    #[inline(always)]
    pub(super) fn prefetch(self, body: &Body, hash: u64, medium: Medium) {
        self.0.prefetch::<4>(body, hash, medium);
    }
}

#[inline(always)]
fn value_at<'b>(bucket: &'b [u8], start: usize, key: &[u8]) -> Option<Value<'b>> {
    let (found, value) = Item::first_in(bucket.get(start..ITEMS_LEN)?)?.entry()?;
    key::equal(found, key).then_some(value)
}

/// A table's entries, in order.
#[derive(Debug, Default)]
pub(super) struct Items {
    /// The items, and after them room for more.
    bytes: Vec<u8>,
    len: usize,
    count: usize,
}

impl Items {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn memory(&self) -> usize {
        self.len
    }

    /// False, and nothing is added, if the entry is not short.
    #[inline(always)]
    pub(super) fn push(&mut self, key: &[u8], value: Value<'_>) -> bool {
        let expiry_len = if value.expiry == NEVER { 0 } else { size_of::<i64>() };
        let len = HEADER_LEN + key.len() + expiry_len + value.bytes.len();
        if len > MOST_ITEM_LEN || value.kind.has_many_parts() {
            return false;
        }
        if self.len + len > self.bytes.len() {
            self.bytes.resize(self.len + (self.len / 8).clamp(256, 16 << 10), 0);
        }
        let header = len | key.len() << 6 | usize::from(value.tag()) << 12;
        let (head, body) = self.bytes[self.len..].split_at_mut(HEADER_LEN);
        head.copy_from_slice(&(header as u16).to_le_bytes());
        key::copy(key, body);
        if expiry_len > 0 {
            key::copy(&value.expiry.to_le_bytes(), &mut body[key.len()..]);
        }
        key::copy(value.bytes, &mut body[key.len() + expiry_len..]);
        (self.len, self.count) = (self.len + len, self.count + 1);
        true
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        items_in(&self.bytes[..self.len]).filter_map(|(_, item)| item.entry())
    }

    /// Three quarters full.
    #[inline]
    pub(super) fn buckets(&self) -> usize {
        let usual_len = self.len.div_ceil(self.count.max(1)).max(HEADER_LEN);
        self.count * 4 / (3 * (ITEMS_LEN / usual_len)) + 1
    }

    /// Puts each in its bucket. False if there is no room near that.
    pub(super) fn spread(&self, buckets: &mut [Bucket]) -> bool {
        const PREFETCHED: usize = 32;
        let mut filled = vec![0u8; buckets.len()];
        let mut items = items_in(&self.bytes[..self.len]);
        loop {
            let (mut batch, mut len) = ([(0, &[][..]); PREFETCHED], 0);
            for (place, (at, item)) in batch.iter_mut().zip(&mut items) {
                let hash = key::hash(item.key().unwrap_or_default());
                let home = line_of(hash, buckets.len()) * BUCKET_LEN;
                Medium::Memory.prefetch_lines::<2>(buckets.as_flattened(), home);
                (*place, len) = ((hash, &self.bytes[at..at + item.len()]), len + 1);
            }
            if !batch[..len].iter().all(|&(hash, item)| insert(buckets, &mut filled, hash, item)) {
                return false;
            }
            if len < PREFETCHED {
                return true;
            }
        }
    }
}

#[inline(always)]
fn insert(buckets: &mut [Bucket], filled: &mut [u8], hash: u64, item: &[u8]) -> bool {
    let lines = Lines::<BUCKET_LEN> { offset: 0, count: buckets.len() };
    for at in lines.near(hash) {
        let (bucket, start) = (&mut buckets[at], usize::from(filled[at]));
        if start + item.len() <= ITEMS_LEN {
            key::copy(item, &mut bucket[start..]);
            filled[at] += item.len() as u8;
            return true;
        }
        let (byte, bit) = overflow_bit(hash);
        bucket[byte] |= bit;
    }
    false
}
