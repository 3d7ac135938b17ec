//! Looking many keys up together, layer by layer, so that their misses overlap: those of the
//! processor's cache, and those of the system's.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::{Found, Layer, Layers, View};
use crate::error::Result;
use crate::key;
use crate::memtable::KeyHash;
use crate::raw::Medium;
use crate::table::{Extent, TableReader};
use crate::tree::Run;
use crate::value::Kind;

/// Keys that are prefetched together: enough to fill the queues of the processor and of a disk.
pub(crate) const BATCH_LEN: usize = 64;

/// What prefetching has found out about each key of a batch.
#[derive(Debug)]
pub(crate) struct Hints {
    hashes: [KeyHash; BATCH_LEN],
    /// A bit for each key that the active memtable seemed to have.
    hot: u64,
    addresses: [Address; BATCH_LEN],
    /// While this is held, no other layers can get their address, and changing them moves them.
    layers: Weak<Layers>,
}

/// Where the frozen layers have a key's newest entry.
#[derive(Debug, Clone, Copy)]
enum Address {
    Unknown,
    Nowhere,
    /// Unless another key has the same tag.
    Table {
        run: u8,
        table: u32,
        extent: Extent,
    },
}

/// One key of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hint<'h>(&'h Hints, usize);

impl Hints {
    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> Hint<'_> {
        Hint(self, at % BATCH_LEN)
    }
}

impl Hint<'_> {
    #[inline(always)]
    pub(crate) fn hash(self) -> KeyHash {
        self.0.hashes[self.1]
    }

    /// Whether the active memtable probably has the key.
    #[inline(always)]
    pub(crate) fn is_hot(self) -> bool {
        self.0.hot >> self.1 & 1 != 0
    }
}

/// A key that no layer so far seems to have.
#[derive(Clone, Copy)]
struct Missing<'a> {
    at: usize,
    key: &'a [u8],
    table_hash: u64,
    /// The table whose filter is on its way, with its place in its run.
    table: Option<(u32, &'a TableReader)>,
}

impl<'a> Missing<'a> {
    /// Starts loading what `run` has in its filter. False if its table is not open yet.
    #[inline(always)]
    fn enter(&mut self, run: &'a Run, medium: Medium) -> bool {
        self.table = None;
        let Some(at) = run.position_of(self.key, key::abbreviate(self.key)) else { return true };
        let Some(table) = run.tables[at].physical.if_open() else { return false };
        table.prefetch_filter(self.table_hash, medium);
        self.table = Some((at as u32, table));
        true
    }
}

impl<'a> View<'a> {
    /// Starts loading what finding at most [`BATCH_LEN`] keys will touch. `layers` are the view's.
    #[inline]
    pub(crate) fn prefetch(&self, keys: &[impl AsRef<[u8]>], layers: &Arc<Layers>) -> Hints {
        let (hashes, addresses) = ([KeyHash::default(); _], [Address::Unknown; _]);
        let mut hints = Hints { hashes, hot: 0, addresses, layers: Weak::new() };
        let Some(active) = self.active else { unreachable!("only the writer reads in batches") };
        for (key, hash) in keys.iter().zip(&mut hints.hashes) {
            *hash = KeyHash::of(key.as_ref());
            active.prefetch_index(*hash);
        }
        let hot = active.prefetch_values(hints.hashes[..keys.len()].iter().copied(), false);
        hints.hot = hot;
        if !layers.is_empty() && (hot.count_ones() as usize) < keys.len() {
            let keys =
                keys.iter().map(AsRef::as_ref).enumerate().filter(|(at, _)| hot >> at & 1 == 0);
            let missing =
                keys.map(|(at, key)| Missing { at, key, table_hash: key::hash(key), table: None });
            hints.layers = Arc::downgrade(layers);
            self.prefetch_missing(&mut SmallVec::<[_; BATCH_LEN]>::from_iter(missing), &mut hints);
        }
        hints
    }

    fn prefetch_missing<'k>(&'k self, mut missing: &mut [Missing<'k>], hints: &mut Hints) {
        let (medium, mut may_be_hidden) = (Medium::of_late(), false);
        for layer in self.layers.memtables.iter().map(|frozen| frozen.layer()) {
            let Layer::Memtable(memtable) = layer else { return };
            missing.iter().for_each(|it| memtable.prefetch_index(hints.hashes[it.at]));
            missing = retain(missing, |it| !memtable.prefetch_record(hints.hashes[it.at]));
            may_be_hidden |= layer.has_range_deletes();
        }
        let runs = &self.layers.runs;
        if let Some(newest) = runs.last() {
            missing = retain(missing, |it| it.enter(newest, medium));
        }
        for (age, run) in runs.iter().enumerate().rev() {
            let next = runs[..age].last();
            let number = u8::try_from(age).ok().filter(|_| !may_be_hidden);
            // Each key asks for its next line at once, so that memory is busy while the others are checked.
            missing = retain(missing, |it| {
                if let Some((table, reader)) = it.table
                    && let Some(extent) = reader.prefetch_entry(it.table_hash, medium, self.reading)
                {
                    if let Some(run) = number.filter(|_| extent.is_known()) {
                        hints.addresses[it.at] = Address::Table { run, table, extent };
                    }
                    return false;
                }
                next.is_none_or(|next| it.enter(next, medium))
            });
            may_be_hidden |= run.has_range_deletes;
        }
        missing.iter().for_each(|it| hints.addresses[it.at] = Address::Nowhere);
    }

    /// What [`Self::find`] would give, if the hint leads straight to it.
    #[inline(always)]
    pub(crate) fn follow(
        &self,
        hint @ Hint(hints, at): Hint<'_>,
        key: &[u8],
    ) -> Result<Option<Option<Found<'a>>>> {
        let is_outdated = !std::ptr::eq(hints.layers.as_ptr(), self.layers)
            || self.active.is_some_and(|it| it.get(key, hint.hash()).is_some() || it.hides(key));
        let stored = match hints.addresses[at] {
            _ if is_outdated => None,
            Address::Unknown => None,
            Address::Nowhere => return Ok(Some(None)),
            Address::Table { run, table, extent } => {
                let table = &self.layers.runs[usize::from(run)].tables[table as usize];
                table.physical.open()?.get_at(extent, key, self.reading)?
            }
        };
        let whole = stored.filter(|stored| matches!(stored.kind, Kind::Put | Kind::Delete));
        Ok(whole.map(|stored| self.found_if_live(key, stored, false)))
    }
}

#[inline(always)]
fn retain<T: Copy>(items: &mut [T], mut is_kept: impl FnMut(&mut T) -> bool) -> &mut [T] {
    let mut kept = 0;
    for at in 0..items.len() {
        let mut item = items[at];
        let is_kept = is_kept(&mut item);
        items[kept] = item;
        kept += usize::from(is_kept);
    }
    &mut items[..kept]
}
