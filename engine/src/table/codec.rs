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

/// As [`with_small_block`], for the start of one up to the end of a [sequence](sequence_ends).
#[inline]
pub(super) fn with_start_of_block<T>(
    start: &[u8],
    read: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    thread_local! {
        static ENDED: RefCell<[u8; MOST_SMALL_BLOCK_LEN]> = const { RefCell::new([0; _]) };
    }
    ENDED.with_borrow_mut(|ended| {
        let ended = ended.get_mut(..=start.len())?;
        ended[..start.len()].copy_from_slice(start);
        // A block ends with a sequence of literals alone, and this is one of none.
        ended[start.len()] = 0;
        with_small_block(ended, read)
    })
}

/// Where each sequence of an LZ4 block ends, in the block and in what it holds. The last is left out.
pub(super) fn sequence_ends(block: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    const LEAST_MATCH_LEN: usize = 4;
    let length = |short: u8, rest: &mut &[u8]| {
        let (mut len, mut goes_on) = (usize::from(short), short == 15);
        while goes_on {
            let more = *rest.split_off_first()?;
            (len, goes_on) = (len + usize::from(more), more == 255);
        }
        Some(len)
    };
    let (mut rest, mut raw_len) = (block, 0);
    std::iter::from_fn(move || {
        let token = *rest.split_off_first()?;
        let literals = length(token >> 4, &mut rest)?;
        rest = rest.get(literals + size_of::<u16>()..)?;
        raw_len += literals + LEAST_MATCH_LEN + length(token & 15, &mut rest)?;
        Some((block.len() - rest.len(), raw_len))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_cut_after_any_sequence_gives_the_start_of_what_it_holds() {
        let (mut rng, mut cuts) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            // Literals and matches of each length, also those that take several bytes to say.
            let mut raw = vec![0];
            while raw.len() < MOST_SMALL_BLOCK_LEN - 1300 {
                let [literals, repeated] = [(); 2].map(|()| [20, 20, 600][rng.usize(..3)]);
                raw.extend((0..rng.usize(..literals)).map(|_| rng.u8(..)));
                let distance = rng.usize(1..=raw.len());
                (0..rng.usize(..repeated)).for_each(|_| raw.push(raw[raw.len() - distance]));
            }
            let block = lz4::compress(&raw);
            for (len, raw_len) in sequence_ends(&block) {
                let start = with_start_of_block(&block[..len], |start| Some(start.to_vec()));
                assert_eq!(start.as_deref(), Some(&raw[..raw_len]));
                cuts += 1;
            }
        }
        assert!(cuts > 2000, "{cuts}");
    }
}
