//! Reading one key.

use super::{Cleanup, Cleanups, Hint, Layer, Layers, View};
use crate::error::{Error, Result};
use crate::key::{self, Key};
use crate::memtable::KeyHash;
use crate::raw::Medium;
use crate::table::{Pinned, Stored, TableReader};
use crate::value::{FoldError, Kind, MergeBuffer, Value};

/// A key's value.
#[derive(Debug)]
pub(crate) struct Found<'a> {
    /// None if the value is in the merge buffer.
    pub(crate) stored: Option<Pinned<'a>>,
    pub(crate) expiry: i64,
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

/// A search for one key, from layer to layer.
struct Probe<'k> {
    key: &'k [u8],
    hash: KeyHash,
    /// The layers that need not be asked after the first.
    skipped: usize,
    /// Tables have another hash, which is found when the first one is reached.
    table_hash: Option<u64>,
    /// Of the next layer. None once a range delete hides the rest.
    age: Option<usize>,
    /// Otherwise the bytes of a long value may be left out.
    wants_value: bool,
}

impl<'a> View<'a> {
    #[inline(always)]
    fn probe<'k>(&self, key: &'k [u8], hint: Hint, wants_value: bool) -> Probe<'k> {
        let skipped = hint.skipped_in(self.layers);
        Probe { key, hash: hint.hash, skipped, table_hash: None, age: Some(0), wants_value }
    }

    #[inline]
    pub(crate) fn find(
        &self,
        key: &[u8],
        hint: Hint,
        merge_buffer: &mut MergeBuffer,
        cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let mut probe = self.probe(key, hint, true);
        let Some(newest) = self.next_stored(&mut probe)? else { return Ok(None) };
        match newest.kind {
            Kind::Put if !self.header.clock.has_expired(key, newest.expiry) => {
                Ok(Some(Found { stored: Some(newest.bytes), expiry: newest.expiry }))
            }
            Kind::Put | Kind::Delete => Ok(None),
            _ => self.fold(probe, newest, merge_buffer, cleanups),
        }
    }

    /// It folds nothing, and reads no long value.
    pub(crate) fn contains(&self, key: &[u8], hint: Hint) -> Result<bool> {
        let mut probe = self.probe(key, hint, false);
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
        mut probe: Probe<'_>,
        mut stored: Stored<'a>,
        merge_buffer: &mut MergeBuffer,
        mut cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let now = self.header.clock.at(probe.key);
        merge_buffer.clear();
        while merge_buffer.push_older(stored.value(), now)
            && let Some(older) = self.next_stored(&mut probe)?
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
        Ok(expiry.map(|expiry| Found { stored: None, expiry }))
    }

    /// What the next layer holds that has the key.
    #[inline(always)]
    fn next_stored(&self, probe: &mut Probe<'_>) -> Result<Option<Stored<'a>>> {
        let key = probe.key;
        let hides_older =
            |it: &Option<Stored<'_>>| it.as_ref().is_some_and(|it| it.kind.hides_older());
        while let Some(age) = probe.age
            && let Some(layer) = self.layer(age)
        {
            // A filter knows nothing of range deletes, so they are asked after a miss too.
            let (is_last, stored) = match layer {
                Layer::Memtable(memtable) => {
                    let stored = memtable.get(key, probe.hash).map(Stored::borrowed);
                    (hides_older(&stored) || memtable.hides(key), stored)
                }
                Layer::TimerBuffer(timers) => (false, timers.get(key).map(Stored::borrowed)),
                Layer::Run(run) => match run.table_for(key) {
                    None => (false, None),
                    Some(table) => {
                        let table = table.open()?;
                        let hash = *probe.table_hash.get_or_insert_with(|| key::hash(key));
                        let stored = table.get(key, hash, probe.wants_value, self.reading)?;
                        (hides_older(&stored) || table.range_deletes.covers(key), stored)
                    }
                },
            };
            probe.age = (!is_last).then_some(age + 1 + std::mem::take(&mut probe.skipped));
            if stored.is_some() {
                return Ok(stored);
            }
        }
        Ok(None)
    }
}

impl Layers {
    /// Starts loading what each layer's index has for the key, so that a lookup waits for memory once
    /// and not once for each layer.
    pub(crate) fn prefetch_indexes(&self, key: &[u8], hash: KeyHash) {
        for frozen in &self.memtables {
            if let Layer::Memtable(memtable) = frozen.layer() {
                memtable.prefetch_index(hash);
            }
        }
        let (hash, tables) = (key::hash(key), self.likely_tables(key::abbreviate(key)));
        tables.for_each(|table| table.prefetch_filter(hash, Medium::Memory));
    }

    /// Those that are open, newest first.
    #[inline(always)]
    pub(super) fn likely_tables(&self, abbreviation: u128) -> impl Iterator<Item = &TableReader> {
        self.runs.iter().rev().filter_map(move |run| run.likely_table_for(abbreviation)?.if_open())
    }
}
