//! The checksums within a table.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::fs::UniqueId;

/// The footer has a CRC-32 for each so many bytes of the body, for passes over the whole file.
pub(super) const PAGE_LEN: usize = 256 << 10;

/// In format version 1, pages have the only checksums.
pub(super) fn page_len(version: u32) -> usize {
    if version == 1 { 4096 } else { PAGE_LEN }
}

/// Of a block, or of the entries that a hash index leads to. XXH3 takes only a few nanoseconds for a
/// short record, and beyond that CRC-32 is faster, since processors have instructions for it.
#[inline(always)]
pub(super) fn of_entries(bytes: &[u8]) -> u32 {
    const MOST_SHORT_LEN: usize = 240;
    if bytes.len() <= MOST_SHORT_LEN { xxh3_64(bytes) as u32 } else { crc32fast::hash(bytes) }
}

/// Of a filter's line. It is stored in the line, so it must fail if the line lands elsewhere.
#[inline(always)]
pub(super) fn of_line(bytes: &[u8], table: UniqueId, offset: usize) -> u32 {
    let id = u128::from_le_bytes(table.to_bytes()) as u64;
    xxh3_64_with_seed(bytes, id.rotate_left(32) ^ offset as u64) as u32
}
