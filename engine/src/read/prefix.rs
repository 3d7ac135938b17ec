//! Scans within one prefix. Usually one layer has all of it or none has any, and then nothing needs
//! to be merged, searched or allocated.

use super::cleanup::{Cleanups, DeadRun};
use super::{Entry, Layer, Merger, View};
use crate::encoding::Decoder;
use crate::error::Result;
use crate::key::{self, Key, KeyRange, PrefixRule};
use crate::keyspace::Access;
use crate::memtable::{Memtable, MemtableCursor};
use crate::table::{Copied, Table, TableReader, UnderPrefix};
use crate::value::{Kind, Value};

/// Who has entries in a range.
#[derive(Debug)]
pub(super) enum Holder<'a> {
    Nobody,
    Memtable(&'a Memtable),
    Table(Stretch<'a>),
    /// Or it would take a walk to tell.
    Several,
}

/// A table's entries under one prefix.
#[derive(Debug)]
pub(super) struct Stretch<'a> {
    table: &'a TableReader,
    offset: usize,
    entries: Copied,
    prefix_len: usize,
    /// The bytes that have been read.
    read: usize,
}

impl<'a> View<'a> {
    /// Starts loading what the tables' indexes have for `prefix`, and gives its hash.
    #[inline(always)]
    pub(crate) fn prefetch_prefix(&self, prefix: &[u8]) -> u64 {
        let (hash, abbreviation) = (key::hash(prefix), key::abbreviate(prefix));
        let likely = self.layers.runs.iter().filter_map(|run| run.likely_table_for(abbreviation));
        likely.filter_map(Table::if_open).for_each(|table| table.prefetch_prefix(hash));
        hash
    }

    /// `prefetched` is the hash of the range's start, if [`Self::prefetch_prefix`] has given it.
    #[inline(never)]
    pub(super) fn holder_of(
        &self,
        range: &KeyRange,
        prefetched: Option<u64>,
    ) -> Result<Holder<'a>> {
        let definition = &*self.header.definition;
        let (Access::Prefix(rule), None) = (definition.access, &definition.merge) else {
            return Ok(Holder::Several);
        };
        let Some(prefix) = range.sole_prefix(rule).filter(|_| !range.is_empty()) else {
            return Ok(Holder::Several);
        };
        let prefetched = prefetched.filter(|_| prefix.len() == range.start().len());
        let hash = prefetched.unwrap_or_else(|| self.prefetch_prefix(prefix));
        let (mut holder, mut checks, mut skips) = (Holder::Nobody, 0, 0);
        for layer in self.each_layer() {
            let own = match layer {
                Layer::Memtable(memtable) => match memtable.has_prefix(rule, prefix) {
                    Some(true) => Holder::Memtable(memtable),
                    Some(false) => Holder::Nobody,
                    None => Holder::Several,
                },
                Layer::Run(run) if let Some(table) = run.table_for_all_of(range) => {
                    let own = self.holder_in(table.open()?, (rule, prefix, hash))?;
                    (checks, skips) =
                        (checks + 1, skips + u64::from(matches!(own, Holder::Nobody)));
                    own
                }
                Layer::Run(run) if run.overlapping(range).is_empty() => Holder::Nobody,
                Layer::Run(_) | Layer::TimerBuffer(_) => Holder::Several,
            };
            match (&holder, own) {
                (_, Holder::Nobody) => {}
                (Holder::Nobody, own @ (Holder::Memtable(_) | Holder::Table(_))) => holder = own,
                _ => return Ok(Holder::Several),
            }
            if layer.has_range_deletes() {
                match layer.first_hidden(range, false)? {
                    None => {}
                    Some(hidden) if hidden == *range => break,
                    Some(_) => return Ok(Holder::Several),
                }
            }
        }
        self.reading.count(|gauges| {
            gauges.filter_checks.add(checks);
            gauges.filter_skips.add(skips);
        });
        Ok(holder)
    }

    #[inline(always)]
    fn holder_in(
        &self,
        table: &'a TableReader,
        of: (PrefixRule, &[u8], u64),
    ) -> Result<Holder<'a>> {
        Ok(match table.under_prefix(of, self.reading)? {
            UnderPrefix::Nothing => Holder::Nobody,
            UnderPrefix::Entries(entries, offset) => {
                Holder::Table(Stretch { table, offset, entries, prefix_len: of.1.len(), read: 0 })
            }
            UnderPrefix::Unknown => Holder::Several,
        })
    }

    /// The keys in `range` that may be live, unless there are more than `most`, dead ones included.
    pub(crate) fn few_keys(&self, range: &KeyRange, most: usize) -> Result<Option<Vec<Key>>> {
        let mut keys = Vec::new();
        match self.holder_of(range, None)? {
            Holder::Nobody => {}
            Holder::Table(stretch) => {
                let mut stretch = stretch.within(range)?;
                while let Some(entry) = stretch.next(self)? {
                    keys.push(Key::from_slice(entry.key));
                }
            }
            Holder::Memtable(_) | Holder::Several => {
                let (mut merger, mut passed) = (Merger::new(*self, range.clone(), false)?, 0);
                while let Some(key) = merger.key() {
                    if passed == most {
                        return Ok(None);
                    }
                    keys.extend(
                        (merger.newest().kind != Kind::Delete).then(|| Key::from_slice(key)),
                    );
                    passed += 1;
                    merger.step()?;
                }
            }
        }
        Ok((keys.len() <= most).then_some(keys))
    }

    /// The entry, if it is live. Without a merge, only puts can be.
    #[inline(always)]
    fn live<'e>(&self, key: &'e [u8], value: Value<'e>) -> Option<Entry<'e>> {
        self.reading.count(|gauges| gauges.entries_visited.add(1));
        (value.kind == Kind::Put && !self.header.clock.has_expired(key, value.expiry))
            .then(|| Entry::new(key, value.bytes, value.expiry))
    }
}

impl Stretch<'_> {
    /// Drops the entries outside `range`, which lies within the prefix.
    #[inline(always)]
    pub(super) fn within(mut self, range: &KeyRange) -> Result<Self> {
        if range.start().len() > self.prefix_len {
            self.read = self.len_below(range.start())?;
        }
        if let Some(end) = range.end().filter(|end| end.len() > self.prefix_len) {
            let len = self.len_below(end)?;
            self.entries.truncate(len);
        }
        Ok(self)
    }

    fn len_below(&self, bound: &[u8]) -> Result<usize> {
        let mut rest = Decoder::new(&self.entries[self.read..]);
        loop {
            let len = self.entries.len() - rest.remaining();
            if rest.remaining() == 0 {
                return Ok(len);
            }
            let entry = Value::decode_entry(&mut rest);
            if key::compare(entry.ok_or_else(|| self.table.malformed(self.offset))?.0, bound)
                .is_ge()
            {
                return Ok(len);
            }
        }
    }

    #[inline(always)]
    pub(super) fn next(&mut self, view: &View<'_>) -> Result<Option<Entry<'_>>> {
        let mut rest = Decoder::new(&self.entries[self.read..]);
        while rest.remaining() > 0 {
            let entry = Value::decode_entry(&mut rest);
            let (key, value) = entry.ok_or_else(|| self.table.malformed(self.offset))?;
            self.read = self.entries.len() - rest.remaining();
            if let Some(entry) = view.live(key, value) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

/// A memtable's entries in a range under one prefix.
#[derive(Debug)]
pub(super) struct Listed<'a> {
    cursor: MemtableCursor<'a>,
    range: KeyRange,
    reverse: bool,
    dead: DeadRun,
    cleanups: Cleanups<'a>,
}

impl<'a> Listed<'a> {
    pub(super) fn new(
        memtable: &'a Memtable,
        range: KeyRange,
        reverse: bool,
        cleanups: Cleanups<'a>,
    ) -> Self {
        let mut cursor = MemtableCursor::new(memtable, &range, reverse);
        cursor.seek(&range);
        Self { cursor, range, reverse, dead: DeadRun::default(), cleanups }
    }

    #[inline]
    pub(super) fn next(&mut self, view: &View<'_>) -> Option<Entry<'a>> {
        while let Some((key, value)) = self.cursor.current.filter(|it| self.range.contains(it.0)) {
            let entry = view.live(key, value);
            self.cursor.step();
            if entry.is_some() {
                self.dead.end(Some(key), (&self.range, self.reverse), &mut self.cleanups);
                return entry;
            }
            self.dead.extend(key, 1);
        }
        self.dead.end(None, (&self.range, self.reverse), &mut self.cleanups);
        None
    }
}
