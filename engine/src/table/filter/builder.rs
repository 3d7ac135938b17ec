//! Gathers a table's hashes, and lays them out once their number is known.

use super::{Bloom, Extent, Filter, HashIndex, Line, Lines, PAYLOAD_LEN, line_of, sum_lines};
use crate::fs::UniqueId;
use crate::key::{self, Key, PrefixRule};
use crate::keyspace::Access;
use crate::raw::{self, LINE_LEN, Region};
use crate::table::block::Handle;
use crate::table::codec::{Codec, MOST_SMALL_BLOCK_LEN};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Plan {
    None,
    Keys,
    Bloom,
    Prefixes(PrefixRule),
}

#[derive(Debug)]
pub(in crate::table) struct FilterBuilder {
    plan: Plan,
    codec: Codec,
    bloomed: Vec<u64>,
    indexed: Vec<u64>,
    /// Of the indexed. Those from `placed` on are still relative to their block.
    extents: Vec<Extent>,
    placed: usize,
    last_prefix: Option<Key>,
}

impl FilterBuilder {
    pub(in crate::table) fn new(access: Access, codec: Codec) -> Self {
        let plan = match access {
            // Beside decompressing such a block a search costs little, and a bloom filter is smaller.
            Access::Point if codec == Codec::Zstd => Plan::Bloom,
            Access::Point => Plan::Keys,
            Access::Prefix(rule) => Plan::Prefixes(rule),
            Access::Queue { .. } => Plan::None,
        };
        let (bloomed, indexed, extents) =
            (Vec::new(), Vec::with_capacity(64), Vec::with_capacity(64));
        Self { plan, codec, bloomed, indexed, extents, placed: 0, last_prefix: None }
    }

    pub(in crate::table) fn has_index(&self) -> bool {
        matches!(self.plan, Plan::Keys | Plan::Prefixes(_))
    }

    /// With the lines that finishing will need.
    #[inline]
    pub(in crate::table) fn memory(&self) -> usize {
        size_of_val(&self.bloomed[..])
            + size_of_val(&self.indexed[..])
            + size_of_val(&self.extents[..])
            + self.len()
    }

    /// In the file.
    #[inline]
    pub(in crate::table) fn len(&self) -> usize {
        self.lines().iter().sum::<usize>() * LINE_LEN
    }

    #[inline]
    fn lines(&self) -> [usize; 2] {
        let has_bloom = matches!(self.plan, Plan::Bloom | Plan::Prefixes(_));
        [
            if has_bloom { Bloom::lines_for(self.bloomed.len()) } else { 0 },
            if self.has_index() { HashIndex::lines_for(self.indexed.len()) } else { 0 },
        ]
    }

    #[inline(always)]
    fn has_last_prefix(&self, key: &[u8]) -> bool {
        self.last_prefix.as_ref().is_some_and(|prefix| key::starts_with(key, prefix))
    }

    /// Whether ending the block before `key` would cost a prefix its extent.
    pub(in crate::table) fn would_part_prefix(&self, key: &[u8]) -> bool {
        self.extents.len() > self.placed && self.has_last_prefix(key)
    }

    /// The key's entry is from `start` to `end` in the current block.
    #[inline(always)]
    pub(in crate::table) fn add(&mut self, key: &[u8], start: usize, end: usize) {
        match self.plan {
            Plan::None => {}
            Plan::Keys => self.index(key, Extent::of_entries(start, end - start)),
            Plan::Bloom => self.bloomed.push(key::hash(key)),
            Plan::Prefixes(rule) => {
                self.bloomed.push(key::hash(key));
                if !self.has_last_prefix(key) {
                    let prefix = rule.prefix_of(key);
                    prefix.inspect(|new| self.index(new, Extent::of_entries(start, end - start)));
                    self.last_prefix = prefix.map(Key::from_slice);
                } else if let [.., extent] = &mut self.extents[self.placed..]
                    && extent.is_known()
                {
                    *extent = Extent::of_entries(extent.offset(), end - extent.offset());
                } else if let Some(extent) = self.extents.last_mut() {
                    *extent = Extent::UNKNOWN;
                }
            }
        }
    }

    #[inline(always)]
    fn index(&mut self, key_or_prefix: &[u8], extent: Extent) {
        self.indexed.push(key::hash(key_or_prefix));
        self.extents.push(extent);
    }

    /// `block` is as it was before any compression.
    pub(in crate::table) fn end_block(&mut self, handle: Handle, block: &[u8]) {
        let Handle { offset, len, raw_len, checksum } = handle;
        let extents = &mut self.extents[self.placed..];
        match (raw_len, checksum) {
            (None, _) => {
                extents.iter_mut().for_each(|extent| *extent = extent.in_stored(block, offset))
            }
            (Some(..=MOST_SMALL_BLOCK_LEN), Some(checksum)) if self.codec == Codec::Lz4 => {
                extents.fill(Extent::of_block(offset, len, checksum));
            }
            _ => extents.fill(Extent::UNKNOWN),
        }
        self.placed = self.extents.len();
    }

    /// The filter as it will stand at `offset`, and its bytes.
    pub(in crate::table) fn finish(&self, table: UniqueId, offset: usize) -> (Filter, Region) {
        let [bloom_lines, index_lines] = self.lines();
        let mut bytes = Region::zeroed(self.len());
        let (bloom, index) = bytes.as_chunks_mut().0.split_at_mut(bloom_lines);
        fill(bloom, &self.bloomed, |lines, hash, _| {
            Bloom::insert(lines, hash);
            true
        });
        let insert =
            |lines: &mut [Line], hash, at| HashIndex::insert(lines, hash, self.extents[at]);
        if !fill(index, &self.indexed, insert) {
            return (Filter::None, Region::default());
        }
        sum_lines::<PAYLOAD_LEN>(bloom, table, offset);
        sum_lines::<{ HashIndex::SUMMED_LEN }>(index, table, offset + size_of_val(bloom));

        let bloom = Bloom(Lines { offset, count: bloom_lines });
        let index = HashIndex(Lines { offset: bloom.0.offset_of(bloom_lines), count: index_lines });
        let filter = match self.plan {
            Plan::None => Filter::None,
            Plan::Keys => Filter::Keys(index),
            Plan::Bloom => Filter::Bloom(bloom),
            Plan::Prefixes(rule) => Filter::Prefixes { keys: bloom, rule, prefixes: index },
        };
        (filter, bytes)
    }
}

/// Inserts each hash, until that fails.
#[inline(always)]
fn fill(
    lines: &mut [Line],
    hashes: &[u64],
    insert: impl Fn(&mut [Line], u64, usize) -> bool,
) -> bool {
    const PREFETCH_DISTANCE: usize = 16;
    hashes.iter().enumerate().all(|(at, &hash)| {
        if let Some(&ahead) = hashes.get(at + PREFETCH_DISTANCE) {
            raw::prefetch(lines.as_flattened(), line_of(ahead, lines.len()) * LINE_LEN);
        }
        insert(lines, hash, at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_were_chosen_to_share_a_line_get_no_hash_index() {
        for are_chosen in [false, true] {
            let mut builder = FilterBuilder::new(Access::Point, Codec::Plain);
            let keys = (0u32..).map(u32::to_le_bytes);
            let keys = keys.filter(|key| !are_chosen || key::hash(key) >> 58 == 0);
            keys.take(5_000).for_each(|key| builder.add(&key, 0, 4));
            let (filter, _) = builder.finish(UniqueId::random().unwrap(), 0);
            assert_eq!(matches!(filter, Filter::None), are_chosen);
        }
    }
}
