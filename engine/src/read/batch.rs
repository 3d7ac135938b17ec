//! Looking many keys up together, layer by layer, so that their misses overlap: those of the
//! processor's cache, and those of the system's.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::{Found, Layer, Layers, View};
use crate::error::Result;
use crate::key;
use crate::memtable::{Guesses, KeyHash, Memtable};
use crate::raw::Medium;
use crate::table::{Extent, Stored, TableReader};
use crate::tree::Run;
use crate::value::Kind;

/// Keys that are prefetched together: enough to fill the queues of the processor and of a disk.
pub(crate) const BATCH_LEN: usize = 64;

/// What prefetching has found out about each key of a batch.
#[derive(Debug)]
pub(crate) struct Hints {
    hashes: [KeyHash; BATCH_LEN],
    /// In the active memtable.
    guesses: Guesses,
    /// None unless the frozen layers were searched.
    addresses: Vec<Option<Address>>,
    /// While this is held, no other layers can get their address, and changing them moves them.
    layers: Weak<Layers>,
}

/// Where the frozen layers have a key's newest entry.
#[derive(Debug, Clone, Copy)]
struct Address {
    /// The filters that do not have the key.
    skips: u16,
    /// The run, the table in it and the extent, unless another key has the same tag. None if no layer
    /// has the key.
    entry: Option<(u16, u32, Extent)>,
}

/// One key of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hint<'h>(&'h Hints, usize);

/// A key that no layer so far seems to have.
struct Missing<'a> {
    at: usize,
    key: &'a [u8],
    abbreviation: u128,
    table_hash: u64,
    skips: u16,
    /// The table whose filter is on its way, with its place in its run.
    table: Option<(u32, &'a TableReader)>,
}

impl Hints {
    /// Starts loading what the active memtable has of at most [`BATCH_LEN`] keys.
    #[inline(always)]
    pub(crate) fn of_memtable(active: &Memtable, keys: &[impl AsRef<[u8]>]) -> Self {
        let mut hashes = [KeyHash::default(); _];
        for (key, hash) in keys.iter().zip(&mut hashes) {
            *hash = KeyHash::of(key.as_ref());
            active.prefetch_index(*hash);
        }
        let guesses = active.prefetch_values(hashes[..keys.len()].iter().copied(), false);
        Self { hashes, guesses, addresses: Vec::new(), layers: Weak::new() }
    }

    /// Starts loading all that finding at most [`BATCH_LEN`] keys will touch.
    #[inline]
    pub(crate) fn of_layers(
        active: &Memtable,
        layers: &Arc<Layers>,
        keys: &[impl AsRef<[u8]>],
    ) -> Self {
        let mut hints = Self::of_memtable(active, keys);
        if layers.is_empty() {
            return hints;
        }
        let mut missing = SmallVec::<[_; BATCH_LEN]>::new();
        for (at, key) in keys.iter().map(AsRef::as_ref).enumerate() {
            if !hints.guesses.has(at) {
                missing.push(Missing {
                    at,
                    key,
                    abbreviation: key::abbreviate(key),
                    table_hash: key::hash(key),
                    skips: 0,
                    table: None,
                });
            }
        }
        if !missing.is_empty() {
            (hints.layers, hints.addresses) = (Arc::downgrade(layers), vec![None; BATCH_LEN]);
            hints.search(layers, &mut missing.iter_mut().collect::<SmallVec<[_; BATCH_LEN]>>());
        }
        hints
    }

    fn search<'a>(
        &mut self,
        Layers { memtables, runs }: &'a Layers,
        mut missing: &mut [&mut Missing<'a>],
    ) {
        let (medium, mut may_be_hidden) = (Medium::of_late(), false);
        for layer in memtables.iter().map(|frozen| frozen.layer()) {
            let Layer::Memtable(memtable) = layer else { return };
            missing.iter().for_each(|it| memtable.prefetch_index(self.hashes[it.at]));
            missing = retain(missing, |it| !memtable.prefetch_record(self.hashes[it.at]));
            may_be_hidden |= layer.has_range_deletes();
        }
        if let Some(newest) = runs.last() {
            missing = retain(missing, |it| it.enter(newest, medium));
        }
        for (position, run) in runs.iter().enumerate().rev() {
            let next = runs[..position].last();
            let position = u16::try_from(position).ok().filter(|_| !may_be_hidden);
            // Each key asks for its next line at once, so that memory is busy while the others are checked.
            missing = retain(missing, |it| {
                if let Some((table, reader)) = it.table {
                    if let Some(extent) = reader.prefetch_entry(it.table_hash, medium) {
                        let entry = position.map(|run| (run, table, extent));
                        let is_usable = entry.is_some() && extent.is_known();
                        self.addresses[it.at] =
                            is_usable.then_some(Address { skips: it.skips, entry });
                        return false;
                    }
                    it.skips = it.skips.saturating_add(1);
                }
                next.is_none_or(|next| it.enter(next, medium))
            });
            may_be_hidden |= run.has_range_deletes;
        }
        for &mut &mut Missing { at, skips, .. } in missing {
            self.addresses[at] = Some(Address { skips, entry: None });
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> Hint<'_> {
        Hint(self, at % BATCH_LEN)
    }
}

impl<'h> Hint<'h> {
    #[inline(always)]
    pub(crate) fn hash(self) -> KeyHash {
        self.0.hashes[self.1]
    }

    #[inline(always)]
    pub(crate) fn guess(self) -> (&'h Guesses, usize) {
        (&self.0.guesses, self.1)
    }
}

impl<'a> Missing<'a> {
    /// Starts loading what `run` has in its filter. False if its table is not open yet.
    #[inline(always)]
    fn enter(&mut self, run: &'a Run, medium: Medium) -> bool {
        self.table = None;
        let Some(at) = run.position_of(self.key, self.abbreviation) else { return true };
        let Some(table) = run.tables[at].physical.if_open() else { return false };
        table.prefetch_filter(self.table_hash, medium);
        self.table = Some((at as u32, table));
        true
    }
}

impl<'a> View<'a> {
    /// What [`Self::find`] would give, if the hint leads straight to it.
    #[inline(always)]
    pub(crate) fn follow(
        &self,
        hint @ Hint(hints, at): Hint<'_>,
        key: &[u8],
    ) -> Result<Option<Option<Found<'a>>>> {
        let is_outdated = || {
            !std::ptr::eq(hints.layers.as_ptr(), self.layers)
                || self.active.is_some_and(|it| it.get(key, hint.hash()).is_some() || it.hides(key))
        };
        let Some(&Some(Address { skips, entry })) =
            hints.addresses.get(at).filter(|_| !is_outdated())
        else {
            return Ok(None);
        };
        let mut found = None;
        if let Some((run, table, extent)) = entry {
            let table =
                self.layers.runs[usize::from(run)].tables[table as usize].physical.open()?;
            match table.get_at(extent, key, self.reading)? {
                Some(whole @ Stored { kind: Kind::Put | Kind::Delete, .. }) => {
                    found = self.found_if_live(key, whole, false);
                }
                _ => return Ok(None),
            }
        }
        self.reading.count(|gauges| {
            gauges.filter_checks.add(u64::from(skips) + u64::from(entry.is_some()));
            gauges.filter_skips.add(skips.into());
        });
        Ok(Some(found))
    }
}

#[inline(always)]
fn retain<T>(items: &mut [T], mut is_kept: impl FnMut(&mut T) -> bool) -> &mut [T] {
    let mut kept = 0;
    for at in 0..items.len() {
        let is_kept = is_kept(&mut items[at]);
        items.swap(kept, at);
        kept += usize::from(is_kept);
    }
    &mut items[..kept]
}
