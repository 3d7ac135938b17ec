//! Finding one key, or all entries of one prefix, by its hash.

use std::ops::Range;

use bytes::Bytes;

use super::block::{Block, Handle};
use super::filter::{Extent, Filter, Fingerprint, InlineIndex, Probe};
use super::{Codec, Copied, Pinned, Reading, TableCursor, TableReader, block, codec};
use crate::encoding::Decoder;
use crate::error::{Error, Result};
use crate::key::{self, KeyRange, PrefixRule};
use crate::raw::Medium;
use crate::value::{Kind, Value};

/// A value whose bytes may belong to a cached block.
#[derive(Debug)]
pub(crate) struct Stored<'a> {
    pub(crate) kind: Kind,
    pub(crate) expiry: i64,
    pub(crate) bytes: Pinned<'a>,
}

impl<'a> Stored<'a> {
    #[inline]
    pub(crate) fn borrowed(Value { kind, expiry, bytes }: Value<'a>) -> Self {
        Self { kind, expiry, bytes: Pinned::Borrowed(bytes) }
    }

    pub(super) fn copied(Value { kind, expiry, bytes }: Value<'_>) -> Self {
        Self { kind, expiry, bytes: Pinned::Shared(Bytes::copy_from_slice(bytes)) }
    }

    #[inline]
    pub(crate) fn value(&self) -> Value<'_> {
        Value { kind: self.kind, expiry: self.expiry, bytes: &self.bytes }
    }
}

/// What a table has under one prefix.
#[derive(Debug)]
pub(crate) enum UnderPrefix {
    Nothing,
    /// All of it, as it is stored, and where that is in the file.
    Entries(Copied, usize),
    /// It takes a cursor to tell.
    Unknown,
}

impl TableReader {
    /// The table's own entry for `key`. Its range deletes are for the caller to apply. Unless it
    /// `wants_value`, the bytes of a long value are left out.
    #[inline(always)]
    pub(crate) fn get<'a>(
        &'a self,
        key: &[u8],
        hash: u64,
        wants_value: bool,
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        let found = if let Filter::Inline(index) = self.filter {
            index.get(&self.body, (key, hash), reading)?
        } else if let Some(found) = self.get_quickly(key, hash, reading) {
            found
        } else {
            return self.get_in_full(key, hash, wants_value, reading);
        };
        reading.count_filter(found.is_some());
        Ok(found)
    }

    /// None where a [`Probe`] gives up.
    #[inline(always)]
    fn get_quickly<'a>(
        &'a self,
        key: &[u8],
        hash: u64,
        reading: Reading<'a>,
    ) -> Option<Option<Stored<'a>>> {
        let mut probe = self.probe(hash)?;
        if !self.passes_memory_filter(hash) {
            return Some(None);
        }
        for _ in 0..Probe::MOST_LINES {
            let extent = probe.extent(hash, Medium::Memory);
            let answer = probe.ask(key, hash)?;
            if extent.is_some_and(|extent| !extent.is_known()) {
                break;
            }
            if let Some(extent) = extent
                && let found @ Some(_) = self.get_in(extent, key, reading).ok()?
            {
                return Some(found);
            }
            if !answer.has_overflowed {
                return Some(None);
            }
            if !probe.advance(Medium::Memory) {
                break;
            }
        }
        None
    }

    #[inline(never)]
    fn get_in_full<'a>(
        &'a self,
        key: &[u8],
        hash: u64,
        wants_value: bool,
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        if !self.filter.may_hold(&self.body, hash, reading)? {
            return Ok(None);
        }
        let indexed = match self.filter {
            Filter::Keys(index) => Some((index, hash)),
            Filter::Prefixes { rule, prefixes, .. } => {
                rule.prefix_of(key).map(|prefix| (prefixes, key::hash(prefix)))
            }
            Filter::None | Filter::Inline(_) | Filter::Bloom(_) => None,
        };
        let Some((index, hash)) = indexed.filter(|_| self.body.is_mapped()) else {
            return self.search(key, wants_value, reading);
        };
        index.find(&self.body, hash, reading, |extent| {
            if !extent.is_known() {
                return self.search(key, wants_value, reading);
            }
            extent.prefetch(&self.body, Medium::Memory);
            self.get_in(extent, key, reading)
        })
    }

    /// The key's entry, if it is where a [`Probe`] has said, and is sound.
    #[inline(always)]
    pub(crate) fn get_at<'a>(
        &'a self,
        extent: Extent,
        key: &[u8],
        reading: Reading<'a>,
    ) -> Option<Stored<'a>> {
        match self.filter {
            Filter::Inline(_) => InlineIndex::get_at(&self.body, extent.offset(), key),
            _ => self.get_in(extent, key, reading).ok()?,
        }
    }

    /// The key's entry, if it is in this known extent.
    #[inline(always)]
    fn get_in<'a>(
        &'a self,
        extent: Extent,
        key: &[u8],
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        let bytes = self.read_extent(extent)?;
        if extent.is_block() {
            let find = |entries: &[u8]| match value_in(entries, key) {
                // The last entry is cut short.
                None if extent.is_start_of_block() => Some(None),
                value => Some(value?.map(Stored::copied)),
            };
            return self.read_small_block(extent, bytes, reading, find);
        }
        let value = value_in(bytes, key).ok_or_else(|| self.malformed(extent.offset()))?;
        Ok(value.map(Stored::borrowed))
    }

    #[inline(never)]
    fn search<'a>(
        &'a self,
        key: &[u8],
        wants_value: bool,
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        if !wants_value && let Some(stored) = self.long_entry(key, reading)? {
            return Ok(Some(stored));
        }
        let cursor = TableCursor::at_or_after(self, key, reading)?;
        Ok(cursor.filter(|cursor| key::equal(cursor.key(), key)).map(TableCursor::into_stored))
    }

    /// The key's entry without its value, if it is so long that the index describes it.
    fn long_entry(&self, key: &[u8], reading: Reading<'_>) -> Result<Option<Stored<'static>>> {
        let top_at = self.index_blocks_below(key, reading)?;
        if top_at == self.top.len() {
            return Ok(None);
        }
        let index = Block::read(&self.body, self.top.handle(top_at), reading)?;
        let (separator, Value { expiry, bytes, .. }) =
            index.entry(index.count_below(key)?.min(index.len() - 1))?;
        let mut rest = Decoder::new(bytes);
        let tag = Handle::decode(&mut rest, self.body.version()).and_then(|_| rest.u8());
        let Some(tag) = tag.filter(|_| separator == key) else { return Ok(None) };
        let kind =
            Kind::from_tag(tag).ok_or_else(|| index.damaged("an index entry is malformed"))?;
        Ok(Some(Stored::borrowed(Value { kind, expiry, bytes: &[] })))
    }

    /// `hash` is that of `prefix`, which is one under `rule`.
    #[inline(always)]
    pub(crate) fn under_prefix(
        &self,
        (rule, prefix, hash): (PrefixRule, &[u8], u64),
        reading: Reading<'_>,
    ) -> Result<UnderPrefix> {
        let index = match self.filter {
            Filter::Prefixes { rule: own, prefixes, .. } if own == rule => prefixes,
            _ => return Ok(UnderPrefix::Unknown),
        };
        if !self.passes_memory_filter(hash) {
            return Ok(UnderPrefix::Nothing);
        }
        // The block of another prefix with the same tag may hold only a part of this one.
        let is_unknown = |extent: Extent| Ok((!extent.is_known()).then_some(()));
        if self.body.codec() == Codec::Lz4
            && index.find(&self.body, hash, reading, is_unknown)?.is_some()
        {
            return Ok(UnderPrefix::Unknown);
        }
        let found = index.find(
            &self.body,
            hash,
            reading,
            #[inline(always)]
            |extent| {
                if !extent.is_known() || !self.body.is_mapped() {
                    return Ok(Some(UnderPrefix::Unknown));
                }
                extent.prefetch(&self.body, Medium::Memory);
                let entries = if extent.is_block() {
                    self.read_small_block(extent, self.read_extent(extent)?, reading, |entries| {
                        let stretch = &entries[stretch_of(entries, prefix)?];
                        Some((!stretch.is_empty()).then(|| Copied::of(stretch)))
                    })?
                } else {
                    let entries = Copied::of(extent.unchecked(&self.body)?);
                    extent.check(&self.body, &entries)?;
                    let first = Value::decode_key(&entries);
                    let first = first.ok_or_else(|| self.malformed(extent.offset()))?;
                    key::starts_with(first, prefix).then_some(entries)
                };
                Ok(entries.map(|entries| UnderPrefix::Entries(entries, extent.offset())))
            },
        )?;
        Ok(found.unwrap_or(UnderPrefix::Nothing))
    }

    /// False only if no entry is in `range`. An index made under a rule that does not pin the range
    /// to one prefix is not asked.
    pub(crate) fn may_overlap(&self, range: &KeyRange, reading: Reading<'_>) -> Result<bool> {
        let Filter::Prefixes { rule, prefixes, .. } = self.filter else { return Ok(true) };
        let Some(prefix) = range.sole_prefix(rule) else { return Ok(true) };
        let may_hold = prefixes.may_hold(&self.body, key::hash(prefix), reading)?;
        reading.count_filter(may_hold);
        Ok(may_hold)
    }

    #[inline(always)]
    fn read_extent(&self, extent: Extent) -> Result<&[u8]> {
        let bytes = extent.unchecked(&self.body)?;
        extent.check(&self.body, bytes).map(|()| bytes)
    }

    #[inline(never)]
    fn read_small_block<T>(
        &self,
        extent: Extent,
        compressed: &[u8],
        reading: Reading<'_>,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T> {
        reading.count(|gauges| gauges.cache_misses.add(1));
        let found = if extent.is_start_of_block() {
            codec::with_start_of_block(compressed, read)
        } else {
            codec::with_small_block(compressed, |raw| read(&raw[..block::layout(raw)?.offsets_at]))
        };
        found.ok_or_else(|| self.body.damaged(extent.offset(), "a block is malformed"))
    }

    #[cold]
    pub(crate) fn malformed(&self, offset: usize) -> Error {
        self.body.damaged(offset, "an entry is malformed")
    }

    /// For a hash of what the hash index holds: a key, or else a prefix.
    #[inline(always)]
    fn passes_memory_filter(&self, hash: u64) -> bool {
        self.memory_filter
            .as_ref()
            .is_none_or(|filter| filter.may_hold(Fingerprint::of_table_hash(hash)))
    }

    #[inline(always)]
    fn prefetch_memory_filter(&self, hash: u64) {
        self.memory_filter
            .iter()
            .for_each(|filter| filter.prefetch(Fingerprint::of_table_hash(hash)));
    }

    /// Starts loading what the filter has for a key's hash.
    #[inline(always)]
    pub(crate) fn prefetch_filter(&self, hash: u64, medium: Medium) {
        if let Filter::Keys(_) = self.filter {
            self.prefetch_memory_filter(hash);
        }
        self.filter.prefetch(&self.body, hash, medium);
    }

    /// Starts loading what the filter has for a prefix's hash.
    #[inline(always)]
    pub(crate) fn prefetch_prefix(&self, hash: u64) {
        if let Filter::Prefixes { prefixes, .. } = self.filter {
            self.prefetch_memory_filter(hash);
            prefixes.prefetch(&self.body, hash, Medium::Memory);
        }
    }
}

/// None if the entries are malformed.
#[inline(always)]
fn value_in<'e>(entries: &'e [u8], key: &[u8]) -> Option<Option<Value<'e>>> {
    let mut rest = Decoder::new(entries);
    while rest.remaining() > 0 {
        let (stored_key, value) = Value::decode_entry(&mut rest)?;
        if key::equal(stored_key, key) {
            return Some(Some(value));
        }
    }
    Some(None)
}

/// Where the entries under `prefix` are. None if they are malformed.
fn stretch_of(entries: &[u8], prefix: &[u8]) -> Option<Range<usize>> {
    let (mut rest, mut stretch) = (Decoder::new(entries), 0..0);
    while rest.remaining() > 0 {
        let is_under_prefix = key::starts_with(Value::decode_entry(&mut rest)?.0, prefix);
        if !is_under_prefix && !stretch.is_empty() {
            break;
        }
        stretch.end = entries.len() - rest.remaining();
        if !is_under_prefix {
            stretch.start = stretch.end;
        }
    }
    Some(stretch)
}
