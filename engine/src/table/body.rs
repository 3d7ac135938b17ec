//! Reads a table's body. Each read checks what it takes, however often that was read before: the
//! system may have dropped the page since, and the disk may give other bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::block::Handle;
use super::checksum::{self, page_len};
use super::codec::Codec;
use super::file::TableFile;
use super::{Pinned, Reading};
use crate::error::{Error, Result};
use crate::fs::UniqueId;
use crate::raw;
use crate::resources::CacheKey;

/// What the system reads from the disk at the least.
pub(super) const SYSTEM_PAGE_LEN: usize = 4096;

#[derive(Debug)]
pub(super) struct Body {
    /// The file up to the body's end, or nothing if it is not mapped. All offsets are from the file's start.
    map: Bytes,
    /// Of the file.
    id: UniqueId,
    file: Arc<TableFile>,
    range: Range<usize>,
    version: u32,
    page_checksums: Vec<u32>,
    codec: Codec,
}

impl Body {
    /// The file is known to go on after `range`, which `page_checksums` cover.
    pub(super) fn new(
        file: &Arc<TableFile>,
        range: Range<usize>,
        version: u32,
        page_checksums: Vec<u32>,
        codec: Codec,
    ) -> Result<Self> {
        let map = file.map()?.map(|map| map.slice(..range.end)).unwrap_or_default();
        Ok(Self { map, id: file.id, file: file.clone(), range, version, page_checksums, codec })
    }

    #[inline]
    pub(super) fn id(&self) -> UniqueId {
        self.id
    }

    pub(super) fn version(&self) -> u32 {
        self.version
    }

    pub(super) fn codec(&self) -> Codec {
        self.codec
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    #[inline]
    pub(super) fn is_mapped(&self) -> bool {
        !self.map.is_empty()
    }

    /// The map, or nothing if there is none. What is taken from it must be checked, or be a hint.
    #[inline]
    pub(super) fn unchecked(&self) -> &[u8] {
        &self.map
    }

    #[cold]
    pub(super) fn damaged(&self, offset: usize, problem: &str) -> Error {
        self.file.damaged(offset, problem)
    }

    #[cold]
    pub(super) fn points_outside(&self) -> Error {
        self.damaged(self.range.end, "an index points outside the table")
    }

    /// Reads and checks all the pages that `range`, which lies in the body, touches.
    pub(super) fn read_by_pages(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let (page_len, origin) = (page_len(self.version), self.range.start);
        let first = (range.start - origin) / page_len;
        let start = origin + first * page_len;
        let end = (origin + (range.end - origin).next_multiple_of(page_len)).min(self.range.end);
        let pages = self.file.read(start, end - start)?;
        for (bytes, page) in pages.chunks(page_len).zip(first..) {
            if crc32fast::hash(bytes) != self.page_checksums[page] {
                return Err(self.damaged(origin + page * page_len, "a page fails its checksum"));
            }
        }
        // Shrinking in place would leave a hole beside each cached block that no other block fits.
        Ok(if range == (start..end) {
            pages
        } else {
            pages[range.start - start..][..range.len()].to_vec()
        })
    }

    /// For a cursor that has stepped into this block. Whichever block lies across the edge of a window
    /// asks for the windows beyond, so a poll that goes on where the last one stopped needs no memory of it.
    pub(super) fn read_ahead(&self, Handle { offset, len, .. }: Handle, reverse: bool) {
        const WINDOW: usize = 128 << 10;
        const AHEAD: usize = 3 * WINDOW;
        let (map, edge) = (self.unchecked(), (offset + len) / WINDOW * WINDOW);
        if edge > offset && self.is_mapped() {
            let start = if reverse { edge.saturating_sub(AHEAD) } else { edge };
            raw::will_need(&map[start..map.len().min(start + AHEAD)]);
        }
    }

    /// A copy, since a scan may hold it for long.
    fn read_stored_block(&self, handle: Handle) -> Result<Vec<u8>> {
        let Handle { offset, len, checksum, .. } = handle;
        if offset < self.range.start || offset.saturating_add(len) > self.range.end {
            return Err(self.points_outside());
        }
        let Some(checksum) = checksum else { return self.read_by_pages(offset..offset + len) };
        let block = self.file.read(offset, len)?;
        self.check(&block, handle.offset, checksum)?;
        Ok(block)
    }

    /// `bytes` were taken from `offset`.
    #[inline(always)]
    pub(super) fn check(&self, bytes: &[u8], offset: usize, checksum: u32) -> Result<()> {
        if checksum::of_entries(bytes) == checksum {
            return Ok(());
        }
        Err(self.damaged(offset, "entries fail their checksum"))
    }

    pub(super) fn read_block(&self, handle: Handle, reading: Reading<'_>) -> Result<Bytes> {
        if self.is_mapped() && handle.raw_len.is_none() {
            return self.read_stored_block(handle).map(Bytes::from);
        }
        self.read_through_cache(handle, reading, || {
            let stored = self.read_stored_block(handle)?;
            let Some(raw_len) = handle.raw_len else { return Ok(stored) };
            let raw = self.codec.decompress(&stored, raw_len);
            raw.ok_or_else(|| self.damaged(handle.offset, "a block does not decompress"))
        })
    }

    /// A line of the filter that starts at `filter_start`, for the caller to check.
    #[inline(always)]
    pub(super) fn read_line(
        &self,
        line: Range<usize>,
        filter_start: usize,
        reading: Reading<'_>,
    ) -> Result<Pinned<'_>> {
        match self.is_mapped() {
            true => Ok(Pinned::Borrowed(&self.map[line])),
            false => self.read_line_with_neighbours(line, filter_start, reading),
        }
    }

    #[inline(never)]
    fn read_line_with_neighbours(
        &self,
        line: Range<usize>,
        filter_start: usize,
        reading: Reading<'_>,
    ) -> Result<Pinned<'_>> {
        let offset = (line.start - line.start % SYSTEM_PAGE_LEN).max(filter_start);
        let end = line.end.next_multiple_of(SYSTEM_PAGE_LEN).min(self.range.end);
        let handle = Handle { offset, len: end - offset, raw_len: None, checksum: None };
        let lines =
            self.read_through_cache(handle, reading, || self.file.read(offset, end - offset))?;
        Ok(Pinned::Shared(lines.slice(line.start - offset..line.end - offset)))
    }

    fn read_through_cache(
        &self,
        handle: Handle,
        reading: Reading<'_>,
        read: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Bytes> {
        // Decompressing LZ4 again costs no more than caching it would.
        let is_cached = reading.uses_cache() && !(self.is_mapped() && self.codec == Codec::Lz4);
        let cache =
            self.file.home.account.as_ref().filter(|_| is_cached).map(|it| it.budget().cache());
        let key: CacheKey = (self.id, handle.offset as u64, handle.len);
        let len = handle.raw_len.unwrap_or(handle.len);
        if let Some(block) =
            cache.and_then(|cache| cache.get(&key)).filter(|block| block.len() == len)
        {
            reading.count(|gauges| gauges.cache_hits.add(1));
            return Ok(block);
        }
        reading.count(|gauges| gauges.cache_misses.add(1));
        let block = Bytes::from(read()?);
        cache.inspect(|cache| cache.insert(key, block.clone()));
        Ok(block)
    }
}
