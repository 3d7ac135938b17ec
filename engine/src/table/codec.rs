//! Compressing blocks, and the way back.

use std::cell::RefCell;

use lz4_flex::block as lz4;

use crate::options::Compression;

/// A longer block is stored as it is, so that no file can ask for more memory than it has bytes.
pub(super) const MOST_COMPRESSED: usize = 16 << 20;
/// The most that a lookup decompresses without allocating.
pub(super) const MOST_SMALL_BLOCK_LEN: usize = 4096;

/// How a table's data blocks are stored, where that saves a quarter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Codec {
    #[default]
    Plain = 0,
    /// Quick enough to decompress for every read.
    Lz4 = 1,
    /// Smaller, and read through the cache.
    Zstd = 2,
}

impl Compression {
    pub(crate) fn codec(self, is_cold: bool) -> Codec {
        match self {
            Self::Cold if is_cold => Codec::Lz4,
            Self::Never | Self::Cold => Codec::Plain,
            Self::Always => Codec::Lz4,
            Self::Dense => Codec::Zstd,
        }
    }
}

impl Codec {
    pub(super) fn decode(byte: u8) -> Option<Self> {
        [Self::Plain, Self::Lz4, Self::Zstd].into_iter().find(|&codec| codec as u8 == byte)
    }

    pub(super) fn decompress(self, compressed: &[u8], raw_len: usize) -> Option<Vec<u8>> {
        thread_local! {
            static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
        }
        let raw = match self {
            Self::Plain => return None,
            Self::Lz4 => lz4::decompress(compressed, raw_len).ok()?,
            Self::Zstd => ZSTD.with_borrow_mut(|zstd| {
                let mut raw = Vec::with_capacity(raw_len);
                zstd.decompress_to_buffer(compressed, &mut raw).ok().map(|_| raw)
            })?,
        };
        (raw.len() == raw_len).then_some(raw)
    }
}

/// Shows `read` what a small LZ4 block holds. None if it is malformed.
#[inline]
pub(super) fn with_small_block<T>(
    compressed: &[u8],
    read: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    thread_local! {
        static RAW: RefCell<[u8; MOST_SMALL_BLOCK_LEN]> = const { RefCell::new([0; _]) };
    }
    RAW.with_borrow_mut(|raw| {
        let len = lz4::decompress_into(compressed, raw).ok()?;
        read(&raw[..len])
    })
}

pub(super) struct Compressor {
    method: Method,
    compressed: Vec<u8>,
}

enum Method {
    Lz4(lz4::CompressTable),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub(super) fn new(codec: Codec) -> Option<Self> {
        const ZSTD_LEVEL: i32 = 1;
        let method = match codec {
            Codec::Plain => return None,
            Codec::Lz4 => Method::Lz4(lz4::CompressTable::small()),
            Codec::Zstd => Method::Zstd(zstd::bulk::Compressor::new(ZSTD_LEVEL).ok()?),
        };
        Some(Self { method, compressed: Vec::new() })
    }

    /// The block compressed, if that saves a quarter: less is not worth the slower reads.
    pub(super) fn compress(&mut self, block: &[u8]) -> Option<&[u8]> {
        if block.len() > MOST_COMPRESSED {
            return None;
        }
        let room = lz4::get_maximum_output_size(block.len())
            .max(zstd::zstd_safe::compress_bound(block.len()));
        self.compressed.resize(self.compressed.len().max(room), 0);
        let out = &mut self.compressed[..];
        let len = match &mut self.method {
            Method::Lz4(table) => lz4::compress_into_with_table(block, out, table).ok()?,
            Method::Zstd(zstd) => zstd.compress_to_buffer(block, out).ok()?,
        };
        (len <= block.len() / 4 * 3).then_some(&self.compressed[..len])
    }
}
