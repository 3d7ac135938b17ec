//! Gathers a table's hashes, and lays them out once their number is known.

use super::inline_index::{self, BUCKET_LEN, Items};
use super::{
    Bloom, Extent, Filter, FilterRoom, Fingerprint, HashIndex, InlineIndex, Line, Lines,
    MemoryFilter, PAYLOAD_LEN, line_of, sum_lines,
};
use crate::fs::UniqueId;
use crate::key::{self, Key, PrefixRule};
use crate::keyspace::Access;
use crate::raw::{LINE_LEN, Medium, Region};
use crate::table::block::Handle;
use crate::table::codec::{Codec, MOST_SMALL_BLOCK_LEN, sequence_ends};
use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Plan {
    None,
    /// For as long as all entries are short, and then `Keys`.
    Inline,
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
    items: Items,
    /// Where each block of the items is, and how many of them there were at its end.
    blocks: Vec<(usize, usize)>,
}

impl FilterBuilder {
    pub(in crate::table) fn new(access: Access, codec: Codec, may_inline: bool) -> Self {
        let plan = match access {
            // Beside decompressing such a block a search costs little, and a bloom filter is smaller.
            Access::Point if codec == Codec::Zstd => Plan::Bloom,
            Access::Point if codec == Codec::Plain && may_inline => Plan::Inline,
            Access::Point => Plan::Keys,
            Access::Prefix(rule) => Plan::Prefixes(rule),
            Access::Queue { .. } => Plan::None,
        };
        let (bloomed, indexed, extents) =
            (Vec::new(), Vec::with_capacity(64), Vec::with_capacity(64));
        Self {
            plan,
            codec,
            bloomed,
            indexed,
            extents,
            placed: 0,
            last_prefix: None,
            items: Items::default(),
            blocks: Vec::new(),
        }
    }

    pub(in crate::table) fn has_index(&self) -> bool {
        matches!(self.plan, Plan::Inline | Plan::Keys | Plan::Prefixes(_))
    }

    /// With the lines that finishing will need.
    #[inline]
    pub(in crate::table) fn memory(&self) -> usize {
        if self.plan == Plan::Inline {
            let items = self.items.count();
            let if_indexed = items * (size_of::<u64>() + size_of::<Extent>())
                + HashIndex::lines_for(items) * LINE_LEN;
            return if_indexed.max(self.items.memory() + self.len());
        }
        size_of_val(&self.bloomed[..])
            + size_of_val(&self.indexed[..])
            + size_of_val(&self.extents[..])
            + self.len()
    }

    /// In the file.
    #[inline]
    pub(in crate::table) fn len(&self) -> usize {
        match self.plan {
            Plan::Inline => self.items.buckets() * BUCKET_LEN,
            _ => self.lines().iter().sum::<usize>() * LINE_LEN,
        }
    }

    /// What its offset in the file must be a multiple of.
    pub(in crate::table) fn alignment(&self) -> usize {
        if self.plan == Plan::Inline { BUCKET_LEN } else { LINE_LEN }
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

    /// The entry is from `start` to `end` in the current block.
    #[inline(always)]
    pub(in crate::table) fn add(&mut self, key: &[u8], value: Value<'_>, start: usize, end: usize) {
        if self.plan == Plan::Inline && !self.items.push(key, value) {
            self.index_items();
        }
        match self.plan {
            Plan::None | Plan::Inline => {}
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

    /// Gives up on an inline index. The blocks so far are gone, so it makes their entries again.
    #[cold]
    fn index_items(&mut self) {
        let (items, blocks) = (std::mem::take(&mut self.items), std::mem::take(&mut self.blocks));
        let (mut blocks, mut block) = (blocks.into_iter().peekable(), Vec::new());
        self.plan = Plan::Keys;
        for (key, value) in items.entries() {
            let start = block.len();
            value.encode_entry(key, &mut block);
            self.index(key, Extent::of_entries(start, block.len() - start));
            if let Some((offset, _)) = blocks.next_if(|&(_, count)| count == self.indexed.len()) {
                self.end_block(
                    Handle { offset, len: block.len(), raw_len: None, checksum: None },
                    &block,
                );
                block.clear();
            }
        }
    }

    pub(in crate::table) fn end_block(&mut self, handle: Handle, stored: &[u8]) {
        if self.plan == Plan::Inline {
            return self.blocks.push((handle.offset, self.items.count()));
        }
        let Handle { offset, len, raw_len, checksum } = handle;
        let extents = &mut self.extents[self.placed..];
        match (raw_len, checksum) {
            (None, _) => {
                extents.iter_mut().for_each(|extent| *extent = extent.in_stored(stored, offset))
            }
            (Some(..=MOST_SMALL_BLOCK_LEN), Some(checksum)) if self.codec == Codec::Lz4 => {
                let is_of_keys = self.plan == Plan::Keys;
                let starts = if is_of_keys { shorten(extents, stored, offset) } else { 0 };
                extents[starts..].fill(Extent::of_block(offset, len, checksum));
            }
            _ => extents.fill(Extent::UNKNOWN),
        }
        self.placed = self.extents.len();
    }

    /// Of what a hash index will have, if that is too large for the processor's cache.
    pub(in crate::table) fn memory_filter(&self, room: &mut FilterRoom) -> Option<MemoryFilter> {
        const LEAST_HASHES: usize = 1 << 14;
        /// One absent key in twelve passes. A better filter would be in the cache less often.
        const BITS_PER_HASH: usize = 6;
        let hashes = Some(&self.indexed).filter(|hashes| hashes.len() >= LEAST_HASHES)?;
        let mut filter = room.take_for_table(hashes.len() * BITS_PER_HASH)?;
        hashes.iter().for_each(|&hash| filter.insert(Fingerprint::of_table_hash(hash)));
        Some(filter)
    }

    /// The filter as it will stand at `offset`, and its bytes.
    pub(in crate::table) fn finish(mut self, table: UniqueId, offset: usize) -> (Filter, Region) {
        if self.plan == Plan::Inline {
            let mut bytes = Region::touched(self.len());
            let buckets = bytes.as_chunks_mut().0;
            if self.items.spread(buckets) {
                sum_lines::<{ inline_index::SUMMED_LEN }, _>(buckets, table, offset);
                return (
                    Filter::Inline(InlineIndex(Lines { offset, count: buckets.len() })),
                    bytes,
                );
            }
            drop(bytes);
            self.index_items();
        }
        let [bloom_lines, index_lines] = self.lines();
        let mut bytes = Region::touched(self.len());
        let (bloom, index) = bytes.as_chunks_mut().0.split_at_mut(bloom_lines);
        fill::<1>(bloom, &self.bloomed, |lines, hash, _| {
            Bloom::insert(lines, hash);
            true
        });
        let insert =
            |lines: &mut [Line], hash, at| HashIndex::insert(lines, hash, self.extents[at]);
        // A hash whose line is full needs the next.
        if !fill::<2>(index, &self.indexed, insert) {
            return (Filter::None, Region::default());
        }
        sum_lines::<PAYLOAD_LEN, _>(bloom, table, offset);
        sum_lines::<{ HashIndex::SUMMED_LEN }, _>(index, table, offset + size_of_val(bloom));

        let bloom = Bloom(Lines { offset, count: bloom_lines });
        let index = HashIndex(Lines { offset: bloom.0.offset_of(bloom_lines), count: index_lines });
        let filter = match self.plan {
            Plan::None => Filter::None,
            Plan::Inline | Plan::Keys => Filter::Keys(index),
            Plan::Bloom => Filter::Bloom(bloom),
            Plan::Prefixes(rule) => Filter::Prefixes { keys: bloom, rule, prefixes: index },
        };
        (filter, bytes)
    }
}

/// Leads the leading extents of an LZ4 block to just as much of it as they need, and says how many.
fn shorten(extents: &mut [Extent], block: &[u8], offset: usize) -> usize {
    // What follows the entries must not be taken for one.
    let entries_len = extents.last().map_or(0, |last| last.end());
    let mut done = 0;
    for (len, raw_len) in sequence_ends(block).take_while(|&(_, raw_len)| raw_len <= entries_len) {
        let whole = extents[done..].iter().take_while(|extent| extent.end() <= raw_len).count();
        if whole > 0 {
            extents[done..][..whole].fill(Extent::of_start(offset, &block[..len]));
            done += whole;
        }
    }
    done
}

/// Inserts each hash, until that fails. It prefetches so many `LINES` for each.
#[inline(always)]
fn fill<const LINES: usize>(
    lines: &mut [Line],
    hashes: &[u64],
    insert: impl Fn(&mut [Line], u64, usize) -> bool,
) -> bool {
    const PREFETCH_DISTANCE: usize = 16;
    hashes.iter().enumerate().all(|(at, &hash)| {
        if let Some(&ahead) = hashes.get(at + PREFETCH_DISTANCE) {
            let offset = line_of(ahead, lines.len()) * LINE_LEN;
            Medium::Memory.prefetch_lines::<LINES>(lines.as_flattened(), offset);
        }
        insert(lines, hash, at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Kind, NEVER};

    #[test]
    fn keys_that_were_chosen_to_share_a_line_get_no_index() {
        for (len, are_chosen) in [0, 40].into_iter().flat_map(|len| [(len, false), (len, true)]) {
            let mut builder = FilterBuilder::new(Access::Point, Codec::Plain, true);
            let value = Value { kind: Kind::Put, expiry: NEVER, bytes: &[0; 40][..len] };
            let keys = (0u32..).map(u32::to_le_bytes);
            let keys = keys.filter(|key| !are_chosen || key::hash(key) >> 58 == 0);
            keys.take(10_000).for_each(|key| builder.add(&key, value, 0, 6 + len));
            let (filter, _) = builder.finish(UniqueId::random().unwrap(), 0);
            assert_eq!(matches!(filter, Filter::None), are_chosen);
        }
    }
}
