//! Tables that do not overlap, read as one sorted whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::guide::TableGuide;
use crate::error::Result;
use crate::fs::FileName;
use crate::key::{self, KeyRange};
use crate::table::{Codec, MemoryFilter, Table, TableReader};

/// The part of a table that is visible. Narrowing it is how a rescale or a step of a compaction
/// takes keys away without rewriting anything.
#[derive(Debug, Clone)]
pub(crate) struct VirtualTable {
    pub(crate) physical: Arc<Table>,
    /// Not empty, and within the table's bounds.
    pub(crate) range: KeyRange,
    pub(crate) is_clipped: bool,
}

impl VirtualTable {
    pub(crate) fn new(physical: Arc<Table>, clip: &KeyRange) -> Option<Self> {
        let bounds = &physical.metadata().bounds;
        let range = bounds.intersection(clip);
        let is_clipped = range != *bounds;
        (!range.is_empty()).then_some(Self { physical, range, is_clipped })
    }

    /// The bytes of entries that each of the table's samples stands for.
    pub(crate) fn bytes_per_sample(&self) -> u64 {
        let properties = self.physical.properties();
        properties.raw_len / properties.samples.len().max(1) as u64
    }

    /// Whether a sampled key, which may be cut short, is visible.
    pub(crate) fn shows(&self, sampled: &[u8]) -> bool {
        !self.is_clipped || self.range.contains(sampled)
    }

    /// An estimate of what is visible, before compression.
    fn bytes(&self) -> u64 {
        let visible =
            self.physical.properties().samples.iter().filter(|sample| self.shows(&sample.key));
        visible.count() as u64 * self.bytes_per_sample() + self.physical.metadata().range_deletes
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    /// Stays the same while a compaction changes the tables. It is not stored.
    pub(crate) id: u64,
    /// In key order, and never none.
    pub(crate) tables: Vec<VirtualTable>,
    /// Each table's start and end, abbreviated.
    bounds: Vec<[u128; 2]>,
    guide: TableGuide,
    /// Only a run that a flush has made has one, until a merge adds to it.
    pub(crate) filter: Option<Arc<MemoryFilter>>,
    /// Those of the tables. Every turn asks for them, of all runs.
    pub(crate) files: SmallVec<[FileName; 1]>,
    pub(crate) has_range_deletes: bool,
    /// An estimate of what is visible, before compression.
    pub(crate) bytes: u64,
}

impl Run {
    pub(crate) fn new(
        tables: Vec<VirtualTable>,
        filter: Option<MemoryFilter>,
    ) -> Option<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self::with_id(NEXT_ID.fetch_add(1, Ordering::Relaxed), tables, filter.map(Arc::new))
    }

    /// The run with only a part of what it holds.
    pub(super) fn reduced_to(&self, tables: Vec<VirtualTable>) -> Option<Arc<Self>> {
        Self::with_id(self.id, tables, self.filter.clone())
    }

    fn with_id(
        id: u64,
        tables: Vec<VirtualTable>,
        filter: Option<Arc<MemoryFilter>>,
    ) -> Option<Arc<Self>> {
        let has_range_deletes = tables.iter().any(|table| table.physical.has_range_deletes());
        let bytes = tables.iter().map(VirtualTable::bytes).fold(0, u64::saturating_add);
        let abbreviated = |VirtualTable { range, .. }: &VirtualTable| {
            [key::abbreviate(range.start()), range.end().map_or(u128::MAX, key::abbreviate)]
        };
        let bounds = Vec::from_iter(tables.iter().map(abbreviated));
        let guide = TableGuide::new(&bounds);
        let files = tables.iter().map(|table| table.physical.file_name()).collect();
        (!tables.is_empty()).then(|| {
            Arc::new(Self { id, tables, bounds, guide, filter, files, has_range_deletes, bytes })
        })
    }

    pub(crate) fn range_delete_memory(&self) -> u64 {
        self.tables
            .iter()
            .map(|it| it.physical.metadata().range_deletes)
            .fold(0, u64::saturating_add)
    }

    /// The part of its bytes that is in tables without a codec.
    pub(crate) fn plain_bytes(&self) -> u64 {
        let is_plain = |table: &&VirtualTable| table.physical.properties().codec == Codec::Plain;
        self.tables.iter().filter(is_plain).map(VirtualTable::bytes).fold(0, u64::saturating_add)
    }

    /// The bytes of its tables that end after `key`.
    pub(crate) fn bytes_from(&self, key: &[u8]) -> u64 {
        let tables = &self.tables[self.count_below(key)..];
        tables.iter().map(VirtualTable::bytes).fold(0, u64::saturating_add)
    }

    pub(crate) fn total_bytes(runs: &[Arc<Self>]) -> u64 {
        runs.iter().map(|run| run.bytes).fold(0, u64::saturating_add)
    }

    /// The run with `replacement` in place of all that it holds in `range`.
    pub(crate) fn replacing(
        &self,
        range: &KeyRange,
        replacement: Vec<VirtualTable>,
    ) -> Option<Arc<Self>> {
        let within = |part: KeyRange| {
            let clip = move |table: &VirtualTable| {
                VirtualTable::new(table.physical.clone(), &table.range.intersection(&part))
            };
            self.tables.iter().filter_map(clip)
        };
        let all = KeyRange::all();
        let (below, above) = (within(all.beyond(range, true)), within(all.beyond(range, false)));
        let filter = self.filter.clone().filter(|_| replacement.is_empty());
        Self::with_id(self.id, below.chain(replacement).chain(above).collect(), filter)
    }

    /// How many tables surely end before any key of this abbreviation.
    #[inline(always)]
    fn count_surely_below(&self, abbreviation: u128) -> usize {
        let is_below = |[_, end]: &[u128; 2]| *end < abbreviation;
        let least = self.guide.least_below(abbreviation);
        let count = least + usize::from(self.bounds.get(least).is_some_and(is_below));
        match self.bounds.get(count).is_some_and(is_below) {
            true => self.bounds.partition_point(is_below),
            false => count,
        }
    }

    /// How many tables end at or before `key`.
    #[inline]
    fn count_below(&self, key: &[u8]) -> usize {
        let abbreviation = key::abbreviate(key);
        let below = self.count_surely_below(abbreviation);
        if self.bounds.get(below).is_none_or(|[_, end]| *end > abbreviation) {
            return below;
        }
        self.tables.partition_point(|table| !key::is_before(key, table.range.end()))
    }

    /// The table that probably has a key of this abbreviation, if any does.
    #[inline(always)]
    pub(crate) fn likely_table_for(&self, abbreviation: u128) -> Option<&Table> {
        self.tables.get(self.count_surely_below(abbreviation)).map(|table| &*table.physical)
    }

    pub(crate) fn table_for(&self, key: &[u8]) -> Option<&Table> {
        self.position_of(key, key::abbreviate(key)).map(|at| &*self.tables[at].physical)
    }

    /// Which of the tables has `key` in its range.
    #[inline(always)]
    pub(crate) fn position_of(&self, key: &[u8], abbreviation: u128) -> Option<usize> {
        let at = self.count_surely_below(abbreviation);
        let [start, end] = *self.bounds.get(at)?;
        if start < abbreviation && abbreviation < end {
            return Some(at);
        }
        // A run that is being merged has lost its first keys.
        if abbreviation < start { None } else { self.search_for(key) }
    }

    #[inline(never)]
    fn search_for(&self, key: &[u8]) -> Option<usize> {
        let at = self.count_below(key);
        key::compare(self.tables.get(at)?.range.start(), key).is_le().then_some(at)
    }

    /// The table that has all that the run has in `range`, and hides nothing of it by clipping.
    #[inline(always)]
    pub(crate) fn table_for_all_of(&self, range: &KeyRange) -> Option<&Table> {
        let (first, last) = (key::abbreviate(range.start()), key::abbreviate(range.end()?));
        let at = self.count_surely_below(first);
        let [start, end] = *self.bounds.get(at)?;
        if start < first && last < end {
            return Some(&self.tables[at].physical);
        }
        let [only] = self.overlapping(range) else { return None };
        (!only.is_clipped || only.range.intersection(range) == *range).then_some(&only.physical)
    }

    pub(crate) fn overlapping(&self, range: &KeyRange) -> &[VirtualTable] {
        let rest = &self.tables[self.count_below(range.start())..];
        &rest[..rest.partition_point(|table| key::is_before(table.range.start(), range.end()))]
    }

    /// The first stretch of `range` in which the run may have entries, as far as the open tables tell.
    pub(crate) fn first_span(&self, range: &KeyRange) -> Option<KeyRange> {
        self.overlapping(range).iter().find_map(|table| {
            let visible = table.range.intersection(range);
            let Some(TableReader { spans, .. }) = table.physical.if_open() else {
                return Some(visible);
            };
            let passed = spans.partition_point(|span| !key::is_before(visible.start(), span.end()));
            Some(spans.get(passed)?.intersection(&visible)).filter(|span| !span.is_empty())
        })
    }

    /// The first stretch of `range` that the run's range deletes hide, or in reverse the last.
    pub(crate) fn first_hidden(&self, range: &KeyRange, reverse: bool) -> Result<Option<KeyRange>> {
        let mut tables = if self.has_range_deletes { self.overlapping(range) } else { &[] };
        while let Some(table) =
            if reverse { tables.split_off_last() } else { tables.split_off_first() }
        {
            if table.physical.has_range_deletes()
                && let deletes = &table.physical.open()?.range_deletes
                && let Some(hidden) =
                    deletes.first_within(&table.range.intersection(range), reverse)
            {
                return Ok(Some(hidden));
            }
        }
        Ok(None)
    }

    /// The hidden stretch at the start of `range`, as far as the open tables tell.
    pub(super) fn hidden_start(&self, range: &KeyRange) -> Option<KeyRange> {
        let table = self.overlapping(range).first().filter(|_| self.has_range_deletes)?;
        let deletes = &table.physical.if_open()?.range_deletes;
        let hidden = deletes.first_within(&table.range.intersection(range), false)?;
        (hidden.start() == range.start()).then_some(hidden)
    }

    /// As far as the open tables tell.
    pub(super) fn hides(&self, key: &[u8]) -> bool {
        let table = self.has_range_deletes.then(|| self.table_for(key)?.if_open()).flatten();
        table.is_some_and(|table| table.range_deletes.covers(key))
    }
}
