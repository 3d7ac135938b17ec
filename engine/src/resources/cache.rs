//! Blocks that had to be decompressed or read by a system call.

use std::fmt;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::fs::UniqueId;

/// A table, and the offset and length of the stored bytes. Stores that share a table share blocks.
pub(crate) type CacheKey = (UniqueId, u64, usize);

pub(crate) struct BlockCache(Cache<CacheKey, Bytes, ByMemory>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<CacheKey, Bytes> for ByMemory {
    fn weight(&self, _: &CacheKey, block: &Bytes) -> u64 {
        const BOOKKEEPING: u64 = 192;
        block.len() as u64 + BOOKKEEPING
    }
}

impl BlockCache {
    pub(super) fn new(capacity: usize) -> Self {
        const USUAL_BLOCK_LEN: usize = 4096;
        let blocks = (capacity / USUAL_BLOCK_LEN).min(1 << 24);
        Self(Cache::with_weighter(blocks, capacity as u64, ByMemory))
    }

    pub(super) fn memory(&self) -> usize {
        self.0.weight() as usize
    }

    pub(super) fn set_capacity(&self, capacity: usize) {
        self.0.set_capacity(capacity as u64);
    }

    pub(crate) fn get(&self, key: &CacheKey) -> Option<Bytes> {
        self.0.get(key)
    }

    pub(crate) fn insert(&self, key: CacheKey, block: Bytes) {
        self.0.insert(key, block);
    }
}

impl fmt::Debug for BlockCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlockCache({} bytes)", self.memory())
    }
}
