//! Looking many keys up together, layer by layer, so that their misses overlap: those of the
//! processor's cache, and those of the system's.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::subset::Subset;
use super::{Found, Layer, Layers, View};
use crate::key;
use crate::memtable::{Guesses, KeyHash, Memtable};
use crate::raw::Medium;
use crate::table::{Answer, Extent, Fingerprint, Probe, Stored};
use crate::tree::Run;
use crate::value::Kind;

/// Keys that are prefetched together: enough to fill the queues of the processor and of a disk.
pub(crate) const BATCH_LEN: usize = Subset::MOST_LEN;

/// What prefetching has found out about each key of a batch.
#[derive(Debug)]
pub(crate) struct Hints {
    hashes: [KeyHash; BATCH_LEN],
    /// In the active memtable.
    guesses: Guesses,
    /// Empty unless the frozen layers were searched.
    addresses: Vec<Address>,
    /// While this is held, no other layers can get their address, and changing them moves them.
    layers: Weak<Layers>,
}

/// Where the frozen layers have a key's newest entry.
#[derive(Debug, Clone, Copy)]
enum Address {
    Unknown,
    Nowhere,
    /// In this frozen memtable, unless another key has the same hash.
    InMemory(usize),
    /// Unless another key has the same tag.
    At {
        run: u32,
        table: u32,
        extent: Extent,
    },
}

/// One key of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hint<'h>(&'h Hints, usize);

/// A key's way down the runs.
struct Descent<'a> {
    at: usize,
    key: &'a [u8],
    abbreviation: u128,
    table_hash: u64,
    fingerprint: Fingerprint,
    /// The runs that are still to be asked.
    runs: Subset,
    /// The run that it has come to, the table in that, and the line that is on its way.
    run: u32,
    table: u32,
    probe: Option<Probe<'a>>,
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
        if layers.is_empty() || layers.runs.len() > Subset::MOST_LEN {
            return hints;
        }
        let mut missing = SmallVec::<[_; BATCH_LEN]>::new();
        for (at, key) in keys.iter().map(AsRef::as_ref).enumerate() {
            if !hints.guesses.has(at) {
                // Among the hashing, so that neither waits for the other.
                layers.prefetch(hints.hashes[at]);
                missing.push(Descent {
                    at,
                    key,
                    abbreviation: key::abbreviate(key),
                    table_hash: key::hash(key),
                    fingerprint: hints.hashes[at].fingerprint(),
                    runs: Subset::default(),
                    run: 0,
                    table: 0,
                    probe: None,
                });
            }
        }
        if !missing.is_empty() {
            (hints.layers, hints.addresses) =
                (Arc::downgrade(layers), vec![Address::Unknown; BATCH_LEN]);
            hints.search(layers, &mut missing);
        }
        hints
    }

    /// Each pass does one thing for many keys, and sorts them by the outcome without a branch. So the
    /// processor works on several at once.
    fn search<'a>(&mut self, Layers { memtables, runs }: &'a Layers, keys: &mut [Descent<'a>]) {
        let mut entering = Subset::all(keys.len());
        let addresses = &mut self.addresses[..BATCH_LEN];
        let mut is_clear = true;
        for (depth, layer) in memtables.iter().map(|frozen| frozen.layer()).enumerate() {
            let Layer::Memtable(memtable) = layer else { return };
            let found = entering.only(|it| memtable.prefetch_record(self.hashes[keys[it].at]));
            found
                .filter(|_| is_clear)
                .for_each(|it| addresses[keys[it].at] = Address::InMemory(depth));
            entering = entering.without(found);
            is_clear &= !memtable.has_range_deletes();
        }
        for (at, run) in runs.iter().enumerate() {
            let filter = run.filter.as_deref();
            for key in &mut *keys {
                key.runs.insert_if(at, filter.is_none_or(|it| it.may_hold(key.fingerprint)));
            }
        }
        // Entries in older runs than this may be under a range delete.
        let clear_from = match is_clear {
            true => runs.iter().rposition(|run| run.has_range_deletes).unwrap_or(0),
            false => runs.len(),
        };
        let medium = Medium::of_late();
        let [mut overflowed, mut tagged] = [Subset::default(); 2];
        for _ in 0..runs.len() + Probe::MOST_LINES {
            let waiting = overflowed.only(|it| keys[it].advance(medium))
                | entering.only(|it| keys[it].enter_next_run(runs, medium, addresses));
            // While their lines are on the way.
            tagged.for_each(|it| keys[it].arrive(clear_from, medium, addresses));
            if waiting.is_empty() {
                break;
            }
            [entering, overflowed, tagged] = Default::default();
            for it in waiting {
                let Some(Answer { has_key, has_overflowed }) = keys[it].ask() else { continue };
                tagged.insert_if(it, has_key);
                overflowed.insert_if(it, !has_key & has_overflowed);
                entering.insert_if(it, !has_key & !has_overflowed);
            }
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

impl<'a> Descent<'a> {
    /// Starts loading its line in the next older run that has it in range. False if there is none.
    #[inline(always)]
    fn enter_next_run(
        &mut self,
        runs: &'a [Arc<Run>],
        medium: Medium,
        addresses: &mut [Address],
    ) -> bool {
        while let Some(older) = self.runs.next_back() {
            self.run = older as u32;
            let run = &runs[older];
            let Some(at) = run.position_of(self.key, self.abbreviation) else { continue };
            let table = run.tables[at].physical.if_open();
            let Some(probe) = table.and_then(|table| table.probe(self.table_hash)) else {
                self.prefetch_filters(runs, medium);
                return false;
            };
            probe.prefetch(medium);
            (self.table, self.probe) = (at as u32, Some(probe));
            return true;
        }
        addresses[self.at] = Address::Nowhere;
        false
    }

    #[inline(always)]
    fn ask(&mut self) -> Option<Answer> {
        self.probe.as_mut()?.ask(self.key, self.table_hash)
    }

    #[inline(always)]
    fn advance(&mut self, medium: Medium) -> bool {
        self.probe.as_mut().is_some_and(|probe| probe.advance(medium))
    }

    /// At the line that has its tag.
    #[inline(always)]
    fn arrive(&self, clear_from: usize, medium: Medium, addresses: &mut [Address]) {
        let extent = self.probe.and_then(|probe| probe.extent(self.table_hash, medium));
        if let Some(extent) = extent.filter(|it| it.is_known() && self.run as usize >= clear_from) {
            addresses[self.at] = Address::At { run: self.run, table: self.table, extent };
        }
    }

    /// All that can be done for tables that have no probes.
    #[inline(never)]
    fn prefetch_filters(&self, runs: &[Arc<Run>], medium: Medium) {
        let unasked = self.runs.chain([self.run as usize]);
        let tables = unasked.filter_map(|run| runs[run].table_for(self.key));
        for table in tables.filter_map(|table| table.if_open()) {
            table.prefetch_filter(self.table_hash, medium);
        }
    }
}

impl<'a> View<'a> {
    /// What the frozen layers have for the key, if the hint leads straight to it. A lookup in full
    /// reports what this cannot read.
    #[inline(always)]
    pub(crate) fn follow(
        &self,
        Hint(hints, at): Hint<'_>,
        key: &[u8],
    ) -> Option<Option<Found<'a>>> {
        let runs = &self.layers.runs;
        let is_whole = |stored: &Stored<'_>| matches!(stored.kind, Kind::Put | Kind::Delete);
        let is_current = std::ptr::eq(hints.layers.as_ptr(), self.layers);
        let (found, skips) = match *hints.addresses.get(at).filter(|_| is_current)? {
            Address::Unknown => return None,
            Address::Nowhere => (None, runs.len()),
            Address::InMemory(depth) => {
                let Layer::Memtable(memtable) = self.layers.memtables[depth].layer() else {
                    return None;
                };
                let stored = Stored::borrowed(memtable.get(key, hints.hashes[at])?);
                return is_whole(&stored).then(|| self.found_if_live(key, stored, false));
            }
            Address::At { run, table, extent } => {
                let table = runs[run as usize].tables[table as usize].physical.if_open()?;
                let stored = table.get_at(extent, key, self.reading).filter(is_whole)?;
                self.reading.count_filter(true);
                (self.found_if_live(key, stored, false), runs.len() - 1 - run as usize)
            }
        };
        self.reading.count(|gauges| {
            gauges.filter_checks.add(skips as u64);
            gauges.filter_skips.add(skips as u64);
            gauges.batched_checks.add(runs.len().min(skips + 1) as u64);
        });
        Some(found)
    }
}
