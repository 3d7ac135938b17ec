//! Reading one key.

use super::{Cleanup, Cleanups, Layer, View};
use crate::error::{Error, Result};
use crate::key::{self, Key};
use crate::memtable::KeyHash;
use crate::raw::Medium;
use crate::table::{Pinned, Stored, Table};
use crate::value::{FoldError, Kind, MergeBuffer, Value};

/// A key's value.
#[derive(Debug)]
pub(crate) struct Found<'a> {
    /// None if the value is in the merge buffer.
    pub(crate) stored: Option<Pinned<'a>>,
    pub(crate) expiry: i64,
    /// Whether the active memtable had all of it.
    pub(crate) is_hot: bool,
}

impl Found<'_> {
    #[inline]
    pub(crate) fn bytes<'f>(&'f self, merge_buffer: &'f MergeBuffer) -> &'f [u8] {
        self.stored.as_deref().unwrap_or(merge_buffer.folded())
    }

    /// When the value will first change by itself.
    pub(crate) fn first_expiry(&self, merge_buffer: &MergeBuffer) -> i64 {
        if self.stored.is_some() { self.expiry } else { merge_buffer.first_expiry() }
    }
}

/// The newest runs, whose indexes a lookup loads together.
const PREFETCHED_RUNS: usize = 8;

/// A search for one key, from layer to layer.
struct Probe<'a, 'k> {
    key: &'k [u8],
    hash: KeyHash,
    /// Tables have another hash.
    table_hash: u64,
    /// The table that each of the newest runs has for the key.
    tables: [Option<&'a Table>; PREFETCHED_RUNS],
    /// Of the next layer.
    age: usize,
    /// Whether a layer has hidden the rest.
    is_over: bool,
    /// Otherwise the bytes of a long value may be left out.
    wants_value: bool,
}

impl<'a> View<'a> {
    /// Starts loading what each layer's index has for the key, so that the lookup waits for memory once
    /// and not once for each layer.
    #[inline(always)]
    fn probe<'k>(&self, key: &'k [u8], hash: KeyHash, wants_value: bool) -> Probe<'a, 'k> {
        self.active.inspect(|active| active.prefetch_lookup(hash));
        for frozen in &self.layers.memtables {
            if let Layer::Memtable(memtable) = frozen.layer() {
                memtable.prefetch_lookup(hash);
            }
        }
        let (runs, mut tables) = (&self.layers.runs, [None; PREFETCHED_RUNS]);
        let table_hash = if runs.is_empty() { 0 } else { key::hash(key) };
        let abbreviation = key::abbreviate(key);
        for (table, run) in tables.iter_mut().zip(runs.iter().rev()) {
            *table = run.position_of(key, abbreviation).map(|at| &*run.tables[at].physical);
            let open = table.and_then(Table::if_open);
            open.inspect(|open| open.prefetch_filter(table_hash, Medium::Memory));
        }
        Probe { key, hash, table_hash, tables, age: 0, is_over: false, wants_value }
    }

    #[inline]
    pub(crate) fn find(
        &self,
        key: &[u8],
        hash: KeyHash,
        merge_buffer: &mut MergeBuffer,
        cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let mut probe = self.probe(key, hash, true);
        let Some(newest) = self.next_stored(&mut probe)? else { return Ok(None) };
        match newest.kind {
            Kind::Put | Kind::Delete => Ok(self.found_if_live(key, newest, probe.age == 1)),
            _ => self.fold(&mut probe, newest, merge_buffer, cleanups),
        }
    }

    /// For a put or a delete.
    #[inline(always)]
    pub(super) fn found_if_live(
        &self,
        key: &[u8],
        Stored { kind, expiry, bytes }: Stored<'a>,
        is_hot: bool,
    ) -> Option<Found<'a>> {
        (kind == Kind::Put && !self.header.clock.has_expired(key, expiry)).then_some(Found {
            stored: Some(bytes),
            expiry,
            is_hot,
        })
    }

    /// It folds nothing, and reads no long value.
    pub(crate) fn contains(&self, key: &[u8]) -> Result<bool> {
        let mut probe = self.probe(key, KeyHash::of(key), false);
        while let Some(Stored { kind, expiry, .. }) = self.next_stored(&mut probe)? {
            let is_live = kind != Kind::Delete && !self.header.clock.has_expired(key, expiry);
            if is_live || kind.hides_older() {
                return Ok(is_live);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn fold(
        &self,
        probe: &mut Probe<'a, '_>,
        mut stored: Stored<'a>,
        merge_buffer: &mut MergeBuffer,
        mut cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let now = self.header.clock.at(probe.key);
        merge_buffer.clear();
        while merge_buffer.push_older(stored.value(), now)
            && let Some(older) = self.next_stored(probe)?
        {
            stored = older;
        }
        self.reading.count(|gauges| gauges.entries_visited.add(merge_buffer.passed() as u64));
        if merge_buffer.is_mostly_expired() {
            cleanups.add(|| {
                let Value { kind, expiry, bytes } =
                    merge_buffer.stored(self.header.merge(), true).unwrap_or(Value::DELETE);
                let (key, bytes) = (Key::from_slice(probe.key), bytes.to_vec());
                Cleanup::LiveParts { key, kind, expiry, bytes }
            });
        }
        self.fold_gathered(probe.key, merge_buffer)
    }

    /// The value that the parts of `key` in `merge_buffer` add up to.
    pub(crate) fn fold_gathered(
        &self,
        key: &[u8],
        merge_buffer: &mut MergeBuffer,
    ) -> Result<Option<Found<'a>>> {
        let definition = &self.header.definition;
        let expiry = merge_buffer.fold_all(self.header.merge()).map_err(|error| match error {
            FoldError::Missing => definition.missing_fold(),
            FoldError::Failed(cause) => Error::failed_fold(&definition.name, key, &cause),
        })?;
        Ok(expiry.map(|expiry| Found { stored: None, expiry, is_hot: false }))
    }

    /// What the next layer holds that has the key.
    #[inline(always)]
    fn next_stored(&self, probe: &mut Probe<'a, '_>) -> Result<Option<Stored<'a>>> {
        let key = probe.key;
        let first_run = usize::from(self.active.is_some()) + self.layers.memtables.len();
        let hides_older =
            |it: &Option<Stored<'_>>| it.as_ref().is_some_and(|it| it.kind.hides_older());
        while !probe.is_over
            && let Some(layer) = self.layer(probe.age)
        {
            // A filter knows nothing of range deletes, so they are asked after a miss too.
            let stored;
            (probe.is_over, stored) = match layer {
                Layer::Memtable(memtable) => {
                    let stored = memtable.get(key, probe.hash).map(Stored::borrowed);
                    (hides_older(&stored) || memtable.hides(key), stored)
                }
                Layer::TimerBuffer(timers) => (false, timers.get(key).map(Stored::borrowed)),
                Layer::Run(run) => {
                    let known = probe.tables.get(probe.age - first_run).copied();
                    match known.unwrap_or_else(|| run.table_for(key)) {
                        None => (false, None),
                        Some(table) => {
                            let (table, hash) = (table.open()?, probe.table_hash);
                            let stored = table.get(key, hash, probe.wants_value, self.reading)?;
                            (hides_older(&stored) || table.range_deletes.covers(key), stored)
                        }
                    }
                }
            };
            probe.age += 1;
            if stored.is_some() {
                return Ok(stored);
            }
        }
        Ok(None)
    }
}
