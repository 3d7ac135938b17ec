//! Writes a table's body, and sums each page.

use super::block::Handle;
use super::checksum::{self, PAGE_LEN};
use super::codec::{Codec, Compressor};
use super::writer::OutputFile;
use crate::error::Result;

pub(super) struct PageWriter {
    pub(super) file: OutputFile,
    /// Where the body starts in the file.
    pub(super) start: usize,
    compressor: Option<Compressor>,
    /// Of each page that has been begun, as far as it has been written.
    pub(super) checksums: Vec<u32>,
}

impl PageWriter {
    pub(super) fn new(file: OutputFile, codec: Codec) -> Self {
        Self { start: file.len(), file, compressor: Compressor::new(codec), checksums: Vec::new() }
    }

    /// Compressed, if that pays. It shows where the block is, and how it is stored.
    pub(super) fn write_data(
        &mut self,
        block: &[u8],
        note: impl FnOnce(Handle, &[u8]),
    ) -> Result<Handle> {
        let mut compressor = self.compressor.take();
        let compressed = compressor.as_mut().and_then(|some| some.compress(block));
        let stored = compressed.unwrap_or(block);
        let handle = self.write_block(stored, compressed.map(|_| block.len()));
        let handle = handle.inspect(|&handle| note(handle, stored));
        self.compressor = compressor;
        handle
    }

    pub(super) fn write_block(&mut self, block: &[u8], raw_len: Option<usize>) -> Result<Handle> {
        let (offset, checksum) = (self.file.len(), Some(checksum::of_entries(block)));
        self.write(block)?;
        Ok(Handle { offset, len: block.len(), raw_len, checksum })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let rest_of_page = (self.file.len() - self.start).wrapping_neg() % PAGE_LEN;
        let (continued, new) = bytes.split_at(rest_of_page.min(bytes.len()));
        if let Some(last) = self.checksums.last_mut() {
            let mut hasher = crc32fast::Hasher::new_with_initial(*last);
            hasher.update(continued);
            *last = hasher.finalize();
        }
        self.checksums.extend(new.chunks(PAGE_LEN).map(crc32fast::hash));
        self.file.write(bytes)
    }
}
