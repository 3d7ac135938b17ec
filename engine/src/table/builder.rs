//! Writes a table, front to back.

use std::sync::Arc;

use super::block::{BLOCK_LEN, BlockBuilder};
use super::codec::Codec;
use super::filter::FilterBuilder;
use super::footer::Footer;
use super::index::{MOST_SEPARATOR_LEN, TopIndex};
use super::pages::PageWriter;
use super::properties::PropertiesBuilder;
use super::writer::OutputFile;
use super::{Table, metadata};
use crate::encoding::FORMAT_VERSION;
use crate::error::Result;
use crate::key::{self, KeyRange, RangeSet};
use crate::keyspace::Access;
use crate::raw::HUGE_PAGE;
use crate::resources::Charge;
use crate::value::{Kind, NEVER, Value};

/// A seek checks a whole one, and the footer keeps a key of each in memory.
const INDEX_BLOCK_LEN: usize = 2048;
const LEAST_INDEX_ENTRIES: usize = 16;

/// Such a value gets a block of its own, so that reading its neighbours does not pay for it. The
/// index then says what it is, if its key is short enough to be the separator.
const LONG_VALUE_LEN: usize = 16 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) access: Access,
    pub(crate) codec: Codec,
    /// Whether short entries are copied into the index.
    pub(crate) may_inline: bool,
    /// The bytes of entries between two samples.
    pub(crate) least_sample_stride: u64,
}

pub(crate) struct TableBuilder {
    pages: PageWriter,
    data: BlockBuilder,
    block_len: usize,
    block_entries: usize,
    /// The kind and expiry of the long entry that is alone in `data`, for the index.
    described: Option<(Kind, i64)>,
    /// Of the last key. It answers most questions about the next.
    last_abbreviation: u128,
    index: BlockBuilder,
    /// The buffer for the value of an index entry.
    handle: Vec<u8>,
    top: TopIndex,
    /// Of the last data block. That of the very last is its last key.
    separator: Option<key::Key>,
    pub(super) filter: FilterBuilder,
    properties: PropertiesBuilder,
    /// The memory that the filter may take.
    allowance: usize,
    charge: Charge,
}

impl TableBuilder {
    pub(super) fn new(
        file: OutputFile,
        Layout { access, codec, may_inline, least_sample_stride }: Layout,
        allowance: usize,
        charge: Charge,
    ) -> Self {
        /// A lookup decompresses a whole block, so these bound its time. Short entries take longer
        /// for their size.
        const SMALL_BLOCK_LEN: usize = 1024;
        const SMALL_BLOCK_ENTRIES: usize = 12;
        let filter = FilterBuilder::new(access, codec, may_inline);
        let is_small = codec == Codec::Lz4 && filter.has_index();
        Self {
            pages: PageWriter::new(file, codec),
            data: BlockBuilder::default(),
            block_len: if is_small { SMALL_BLOCK_LEN } else { BLOCK_LEN },
            block_entries: if is_small { SMALL_BLOCK_ENTRIES } else { usize::MAX },
            described: None,
            last_abbreviation: u128::MAX,
            index: BlockBuilder::default(),
            handle: Vec::new(),
            top: TopIndex::default(),
            separator: None,
            filter,
            properties: PropertiesBuilder::new(access.prefix_rule(), codec, least_sample_stride),
            allowance: allowance / 4 * 3,
            charge,
        }
    }

    #[inline(always)]
    pub(crate) fn is_at_end_of_block(&self) -> bool {
        self.data.len() >= self.block_len || self.data.entries() >= self.block_entries
    }

    /// Whether the table should end here. `most_len` keeps entry offsets within 32 bits.
    #[inline(always)]
    pub(crate) fn is_full(&self, most_len: u64) -> bool {
        let has_sixths = |sixths: u64| {
            self.properties.raw_len() * 6 >= most_len * sixths
                || self.filter.memory() as u64 * 6 >= self.allowance as u64 * sixths
        };
        self.is_at_end_of_block() && has_sixths(6) && (self.may_end() || has_sixths(7))
    }

    /// The system maps a file's last, partial huge page in small pages, and that is where the index
    /// is. So a large table goes on until its index ends just past a huge page.
    fn may_end(&self) -> bool {
        let len = self.pages.file.len() + self.filter.len();
        let gains = self.filter.has_index() && self.pages.file.has_huge_pages();
        !gains || len < 6 * HUGE_PAGE || len % HUGE_PAGE < HUGE_PAGE / 32
    }

    /// The shortest start of `next` that is above the last key. Every manifest will hold it, so there is
    /// none while it is long beside the table.
    pub(crate) fn end_before<'k>(&self, next: &'k [u8]) -> Option<&'k [u8]> {
        const TABLE_PER_END: u64 = 32;
        let end = key::cut(next, distinct_len(self.data.last_key().unwrap_or(next), next));
        (end.len() as u64 * TABLE_PER_END <= self.properties.raw_len()).then_some(end)
    }

    /// False, and nothing is added, if the key is not above the last.
    #[inline(always)]
    pub(crate) fn add(&mut self, key: &[u8], value: Value<'_>) -> Result<bool> {
        let abbreviation = key::abbreviate(key);
        let previous = self.last_abbreviation;
        if abbreviation <= previous || self.properties.may_start_span(previous ^ abbreviation) {
            let previous = self.data.last_key();
            if previous.is_some_and(|previous| previous >= key) {
                return Ok(false);
            }
            self.properties.follow_spans(previous, key);
        }
        self.last_abbreviation = abbreviation;
        self.properties.add(key, value);
        let len = self.data.len();
        if value.bytes.len() >= LONG_VALUE_LEN {
            self.end_data_block(Some(key))?;
            self.described =
                (key.len() <= MOST_SEPARATOR_LEN).then_some((value.kind, value.expiry));
        } else if self.is_at_end_of_block()
            && (len >= 2 * self.block_len || !self.filter.would_part_prefix(key))
        {
            self.end_data_block(Some(key))?;
        }
        let start = self.data.len();
        self.data.add(key, value);
        self.filter.add(key, value, start, self.data.len());
        Ok(true)
    }

    #[inline(never)]
    fn end_data_block(&mut self, next: Option<&[u8]>) -> Result<()> {
        let Some(last) = self.data.last_key() else { return Ok(()) };
        let described = self.described.take();
        let next = next.filter(|_| described.is_none());
        let separator = key::Key::from_slice(next.map_or(last, |next| separator(last, next)));
        let handle = self.data.finish(|block| {
            self.pages.write_data(block, |handle, stored| self.filter.end_block(handle, stored))
        })?;
        self.handle.clear();
        handle.encode(&mut self.handle);
        self.handle.extend(described.map(|(kind, _)| kind as u8));
        let expiry = described.map_or(NEVER, |(_, expiry)| expiry);
        self.index.add(key::cut(&separator, MOST_SEPARATOR_LEN), Value::put(&self.handle, expiry));
        self.separator = Some(separator);
        let is_full =
            self.index.len() >= INDEX_BLOCK_LEN && self.index.entries() >= LEAST_INDEX_ENTRIES;
        if is_full { self.end_index_block() } else { Ok(()) }
    }

    fn end_index_block(&mut self) -> Result<()> {
        let Some(separator) = self.separator.as_ref().filter(|_| self.index.len() > 0) else {
            return Ok(());
        };
        self.top.push(separator, self.index.finish(|block| self.pages.write_block(block, None))?);
        self.charge.resize(self.filter.memory());
        Ok(())
    }

    /// All of the table lies `within` a range.
    pub(super) fn finish(
        mut self,
        range_deletes: RangeSet,
        within: &KeyRange,
    ) -> Result<(Arc<Table>, OutputFile)> {
        self.end_data_block(None)?;
        self.end_index_block()?;
        let Self { mut pages, top, separator: last, filter, properties, .. } = self;
        let id = pages.file.handle.id;
        pages.write(&vec![0; pages.file.len().wrapping_neg() % filter.alignment()])?;
        let (filter, lines) = filter.finish(id, pages.file.len());
        pages.write(&lines)?;

        let PageWriter { mut file, start, checksums, .. } = pages;
        let (properties, spans) = properties.finish(last.as_deref());
        let mut footer =
            Footer { id, start, checksums, top, filter, range_deletes, properties, spans };
        file.write(&footer.encode(file.len()))?;
        let mut metadata = footer.metadata(file.len() as u64, FORMAT_VERSION);
        metadata.bounds = metadata::widened(&metadata.bounds).intersection(within);
        Ok((Table::new(file.handle.clone(), Arc::new(metadata)), file))
    }
}

/// How much of `next` it takes to tell it from `last`, which is below it.
fn distinct_len(last: &[u8], next: &[u8]) -> usize {
    last.iter().zip(next).take_while(|(a, b)| a == b).count() + 1
}

/// A short key at or above `last` and below `next`.
fn separator<'k>(last: &'k [u8], next: &'k [u8]) -> &'k [u8] {
    let len = distinct_len(last, next);
    if len < next.len() { &next[..len] } else { last }
}
