//! Reads a table's body so that no unchecked byte gets out.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use super::block::Handle;
use super::codec::Codec;
use super::{Held, Reading, TableRef};
use crate::error::{Error, Result};
use crate::fs::FileReader;
use crate::resources::{Budget, CacheKey};

pub(super) const PAGE_LEN: usize = 4096;

#[derive(Debug)]
pub(super) struct Body {
    table: TableRef,
    path: PathBuf,
    len: usize,
    checksums: Vec<u32>,
    codec: Codec,
    source: Source,
    /// For its cache.
    budget: Option<Arc<Budget>>,
}

#[derive(Debug)]
enum Source {
    /// With a bit for each page that has passed its check.
    Mapped {
        bytes: Bytes,
        checked: Vec<AtomicU64>,
    },
    Positional(FileReader),
}

impl Body {
    /// The file is known to be longer than `len`, which `checksums` cover.
    pub(super) fn new(
        table: TableRef,
        file: FileReader,
        len: usize,
        checksums: Vec<u32>,
        codec: Codec,
    ) -> Self {
        let path = file.path().to_owned();
        Self { table, path, len, checksums, codec, source: Source::Positional(file), budget: None }
    }

    pub(super) fn use_cache_of(&mut self, budget: &Arc<Budget>) {
        self.budget = Some(budget.clone());
    }

    /// Trades the file descriptor for a map.
    pub(super) fn map(&mut self) -> Result<()> {
        let Source::Positional(file) = &self.source else { return Ok(()) };
        let mut bytes = file.map()?;
        if bytes.len() < self.len {
            return Err(self.damaged(bytes.len(), "the file is cut short"));
        }
        bytes.truncate(self.len);
        let checked = (0..self.checksums.len().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        self.source = Source::Mapped { bytes, checked };
        Ok(())
    }

    pub(super) fn reference(&self) -> TableRef {
        self.table
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn memory(&self) -> usize {
        self.checksums.len() * size_of::<u32>() + self.checksums.len() / 8
    }

    #[inline]
    pub(super) fn is_mapped(&self) -> bool {
        matches!(self.source, Source::Mapped { .. })
    }

    /// The map, unchecked and so good only for hints; empty if there is none.
    #[inline]
    pub(super) fn unchecked(&self) -> &[u8] {
        match &self.source {
            Source::Mapped { bytes, .. } => bytes,
            Source::Positional(_) => &[],
        }
    }

    #[cold]
    pub(super) fn damaged(&self, offset: usize, problem: &str) -> Error {
        Error::corruption(&self.path, offset as u64, problem)
    }

    #[inline(never)]
    fn check_page(&self, page: usize, bytes: &[u8]) -> Result<()> {
        if crc32fast::hash(bytes) == self.checksums[page] {
            return Ok(());
        }
        Err(self.damaged(page * PAGE_LEN, "a page fails its checksum"))
    }

    /// Checks the pages of the map that `range`, which lies in the body, touches.
    fn check_mapped(&self, range: &Range<usize>, again: bool) -> Result<()> {
        let Source::Mapped { bytes, checked } = &self.source else { return Ok(()) };
        for page in range.start / PAGE_LEN..range.end.div_ceil(PAGE_LEN) {
            let (word, bit) = (&checked[page / 64], 1 << (page % 64));
            if again || word.load(Ordering::Relaxed) & bit == 0 {
                let start = page * PAGE_LEN;
                self.check_page(page, &bytes[start..self.len.min(start + PAGE_LEN)])?;
                if !again {
                    word.fetch_or(bit, Ordering::Relaxed);
                }
            }
        }
        Ok(())
    }

    /// Reads past the cache.
    #[inline]
    pub(super) fn read(&self, offset: usize, len: usize, reading: Reading<'_>) -> Result<Held<'_>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len);
        let range =
            offset..end.ok_or_else(|| self.damaged(self.len, "an index points past the end"))?;
        match &self.source {
            Source::Mapped { bytes, .. } => {
                self.check_mapped(&range, reading.is_thorough())?;
                Ok(Held::Borrowed(&bytes[range]))
            }
            Source::Positional(file) => self.read_pages(file, range).map(Held::Shared),
        }
    }

    fn read_pages(&self, file: &FileReader, range: Range<usize>) -> Result<Bytes> {
        let first = range.start / PAGE_LEN;
        let (start, end) = (first * PAGE_LEN, range.end.next_multiple_of(PAGE_LEN).min(self.len));
        let pages = file.read(start as u64, end - start)?;
        pages
            .chunks(PAGE_LEN)
            .zip(first..)
            .try_for_each(|(bytes, page)| self.check_page(page, bytes))?;
        // Shrinking in place would leave a hole beside each cached block that no other block fits.
        Ok(Bytes::copy_from_slice(&pages[range.start - start..range.end - start]))
    }

    /// As `read`, for a lookup in a mapped table.
    #[inline(always)]
    pub(super) fn read_mapped(&self, offset: usize, len: usize) -> Result<&[u8]> {
        let bytes = self.unchecked().get(offset..offset + len);
        let bytes = bytes.ok_or_else(|| self.damaged(self.len, "an index points past the end"))?;
        let page = offset / PAGE_LEN;
        if offset + len > (page + 1) * PAGE_LEN || !self.is_checked(page) {
            self.check_mapped(&(offset..offset + len), false)?;
        }
        Ok(bytes)
    }

    #[inline(always)]
    fn is_checked(&self, page: usize) -> bool {
        let Source::Mapped { checked, .. } = &self.source else { return false };
        checked
            .get(page / 64)
            .is_some_and(|word| word.load(Ordering::Relaxed) >> (page % 64) & 1 != 0)
    }

    /// A few bytes that lie within one page.
    #[inline(always)]
    pub(super) fn read_in_page(
        &self,
        offset: usize,
        len: usize,
        reading: Reading<'_>,
    ) -> Result<Held<'_>> {
        if self.is_mapped() && !reading.is_thorough() {
            return self.read_mapped(offset, len).map(Held::Borrowed);
        }
        self.read_in_whole_page(offset, len, reading)
    }

    #[inline(never)]
    fn read_in_whole_page(
        &self,
        offset: usize,
        len: usize,
        reading: Reading<'_>,
    ) -> Result<Held<'_>> {
        let within = offset % PAGE_LEN;
        let start = offset - within;
        let page = Handle { offset: start, len: PAGE_LEN.min(self.len - start), raw_len: None };
        Ok(self.read_through_cache(page, reading)?.slice(within..within + len))
    }

    #[inline]
    pub(super) fn read_block(&self, handle: Handle, reading: Reading<'_>) -> Result<Held<'_>> {
        if self.is_mapped() && handle.raw_len.is_none() {
            return self.read(handle.offset, handle.len, reading);
        }
        self.read_through_cache(handle, reading)
    }

    fn read_through_cache(&self, handle: Handle, reading: Reading<'_>) -> Result<Held<'_>> {
        // Decompressing LZ4 again costs no more than caching it would.
        let is_cached = !(reading.is_thorough() || self.is_mapped() && self.codec == Codec::Lz4);
        let cache = self.budget.as_deref().map(Budget::cache).filter(|_| is_cached);
        let key: CacheKey = (self.table.id, handle.offset as u64, handle.len);
        let len = handle.raw_len.unwrap_or(handle.len);
        if let Some(block) =
            cache.and_then(|cache| cache.get(&key)).filter(|block| block.len() == len)
        {
            reading.count(|gauges| gauges.cache_hits.add(1));
            return Ok(Held::Shared(block));
        }
        reading.count(|gauges| gauges.cache_misses.add(1));
        let mut block = self.read(handle.offset, handle.len, reading)?;
        if let Some(raw_len) = handle.raw_len {
            let raw = self.codec.decompress(&block, raw_len);
            let damaged = || self.damaged(handle.offset, "a block does not decompress");
            block = Held::Shared(raw.ok_or_else(damaged)?.into());
        }
        if let (Some(cache), Held::Shared(block)) = (cache, &block) {
            cache.insert(key, block.clone());
        }
        Ok(block)
    }

    /// What follows the body in the file.
    pub(super) fn read_tail(&self) -> Result<Vec<u8>> {
        let Source::Positional(file) = &self.source else {
            return Err(self.damaged(self.len, "a mapped table has no summary to read"));
        };
        file.read(self.len as u64, self.table.len as usize - self.len)
    }
}
