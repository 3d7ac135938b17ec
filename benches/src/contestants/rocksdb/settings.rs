//! How a variant is tuned.

use anyhow::Result;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DataBlockIndexType,
    KeyEncodingType, MemtableFactory, Options, PlainTableFactoryOptions, SliceTransform,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tables {
    /// Large blocks, which are only ever scanned, each about once.
    Scanned,
    /// Small blocks with a hash index each, read through the cache.
    Cached,
    /// As `Cached`, and compressed with LZ4.
    Compressed,
    /// As `Cached`, but read in place from the page cache.
    Mapped,
    /// As `Mapped`, and a hash index finds a prefix's block.
    MappedByPrefix,
    /// The format for data in memory: mapped, with a hash index, and without blocks or checksums.
    Plain,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub(super) memtable: Memtable,
    pub(super) tables: Tables,
    /// Bloom filters and hash memtables work on this many of a key's first bytes.
    pub(super) prefix_len: usize,
    /// A put overwrites the key's version in the memtable.
    pub(super) in_place: bool,
    pub(super) compacts: bool,
    /// A sorted batch goes in as a finished table, past the memtable.
    pub(super) ingests: bool,
}

impl Settings {
    pub(super) const fn new(memtable: Memtable, tables: Tables, prefix_len: usize) -> Self {
        Self { memtable, tables, prefix_len, in_place: false, compacts: true, ingests: false }
    }

    pub(super) fn options(self) -> Result<Options> {
        let Self { memtable, prefix_len, .. } = self;
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_compression_type(match self.tables {
            Tables::Compressed => DBCompressionType::Lz4,
            _ => DBCompressionType::None,
        });
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(prefix_len));
        // Syncing cannot be turned off. Writing back early leaves the last sync nothing to wait for.
        options.set_bytes_per_sync(1 << 20);
        // There is one writer, and only the plain skip list supports more.
        options.set_allow_concurrent_memtable_write(false);
        options.set_disable_auto_compactions(!self.compacts);
        options.set_inplace_update_support(self.in_place);
        // One writer needs one lock, which then stays in the processor's cache.
        options.set_inplace_update_locks(1);
        if memtable == Memtable::SkipList && self.tables != Tables::Scanned {
            options.set_memtable_prefix_bloom_ratio(0.02);
        }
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

        self.set_tables(&mut options);
        Ok(options)
    }

    fn set_tables(self, options: &mut Options) {
        let mapped = [Tables::Mapped, Tables::MappedByPrefix, Tables::Plain];
        options.set_allow_mmap_reads(mapped.contains(&self.tables));
        let mut blocks = BlockBasedOptions::default();
        blocks.set_block_cache(&Cache::new_hyper_clock_cache(CACHE_BYTES, 0));
        blocks.set_bloom_filter(10.0, false);
        blocks.set_whole_key_filtering(false);
        match self.tables {
            Tables::Scanned => blocks.set_block_size(32 << 10),
            Tables::Cached | Tables::Compressed | Tables::Mapped => {
                blocks.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
            }
            Tables::MappedByPrefix => blocks.set_index_type(BlockBasedIndexType::HashSearch),
            Tables::Plain => {
                return options.set_plain_table_factory(&PlainTableFactoryOptions {
                    user_key_length: 0,
                    bloom_bits_per_key: 10,
                    hash_table_ratio: 0.75,
                    index_sparseness: 16,
                    huge_page_tlb_size: 0,
                    encoding_type: KeyEncodingType::Plain,
                    full_scan_mode: false,
                    store_index_in_file: false,
                });
            }
        }
        if mapped.contains(&self.tables) {
            // Mapped blocks are never cached, so looking for them there is wasted.
            blocks.disable_cache();
        }
        options.set_block_based_table_factory(&blocks);
    }
}
