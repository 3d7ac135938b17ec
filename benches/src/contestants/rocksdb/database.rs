//! The settings that all variants share.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, MemtableFactory, Options, PerfStatsLevel,
    SliceTransform, WriteOptions, properties,
};

use crate::contestants::{CACHE_BYTES, WRITE_BUFFER_BYTES};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Memtable {
    SkipList,
    /// Starts each insert from the last one with the same prefix.
    HintedSkipList,
    /// A skip list for each prefix.
    HashSkipList,
    /// A short list for each prefix, for when the prefix is the whole key.
    HashLinkList,
    /// Appends, and sorts when it is read or flushed.
    Vector,
}

pub(super) struct Database {
    pub(super) db: DB,
    pub(super) options: Options,
    pub(super) unlogged: WriteOptions,
}

impl Database {
    /// `tune` adds what suits the role. Bloom filters and hash memtables work on the first `prefix_len` bytes.
    pub(super) fn open(
        dir: &Path,
        memtable: Memtable,
        prefix_len: usize,
        tune: impl FnOnce(&mut Options, &mut BlockBasedOptions),
    ) -> Result<Self> {
        rocksdb::perf::set_perf_stats(PerfStatsLevel::Disable);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_compression_type(DBCompressionType::None);
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(prefix_len));
        // Syncing cannot be turned off. Writing back early leaves the last sync nothing to wait for.
        options.set_bytes_per_sync(1 << 20);
        // There is one writer, and only the plain skip list supports more.
        options.set_allow_concurrent_memtable_write(false);
        match memtable {
            Memtable::SkipList => {}
            Memtable::HintedSkipList => {
                options = options.get_options_from_string(format!(
                    "memtable_insert_with_hint_prefix_extractor=fixed:{prefix_len}"
                ))?;
            }
            Memtable::HashSkipList => options.set_memtable_factory(MemtableFactory::HashSkipList {
                bucket_count: 1 << 14,
                height: 8,
                branching_factor: 4,
            }),
            Memtable::HashLinkList => options
                .set_memtable_factory(MemtableFactory::HashLinkList { bucket_count: 1 << 20 }),
            Memtable::Vector => options.set_memtable_factory(MemtableFactory::Vector),
        }

        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&Cache::new_hyper_clock_cache(CACHE_BYTES, 0));
        tables.set_bloom_filter(10.0, false);
        tables.set_whole_key_filtering(false);
        tune(&mut options, &mut tables);
        options.set_block_based_table_factory(&tables);

        let mut unlogged = WriteOptions::new();
        unlogged.disable_wal(true);
        Ok(Self { db: DB::open(&options, dir)?, options, unlogged })
    }

    /// Compactions may go on.
    pub(super) fn wait_for_flushes(&self) -> Result<()> {
        let count = |property| self.db.property_int_value(property).map(Option::unwrap_or_default);
        while count(properties::NUM_IMMUTABLE_MEM_TABLE)? > 0 {
            ensure!(
                count(properties::BACKGROUND_ERRORS)? == 0,
                "a RocksDB flush or compaction failed"
            );
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }
}
