//! Looking many keys up together, layer by layer, so that their misses overlap: those of the
//! processor's cache, and those of the system's.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::{Layer, Layers, View};
use crate::key;
use crate::memtable::KeyHash;
use crate::raw::Medium;
use crate::table::Table;

/// Keys that are prefetched together: enough to fill the queues of the processor and of a disk.
pub(crate) const BATCH_LEN: usize = 64;

/// What is known of a key before its lookup.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hint {
    pub(crate) hash: KeyHash,
    /// So many of the newest of these layers neither have the key nor hide it. They are only compared.
    skipped: (usize, *const Layers),
}

impl Hint {
    #[inline(always)]
    pub(crate) fn of(key: &[u8]) -> Self {
        Self { hash: KeyHash::of(key), skipped: (0, std::ptr::null()) }
    }

    #[inline(always)]
    pub(super) fn skipped_in(self, layers: &Layers) -> usize {
        if std::ptr::eq(self.skipped.1, layers) { self.skipped.0 } else { 0 }
    }
}

#[derive(Debug)]
pub(crate) struct Hints {
    hashes: [KeyHash; BATCH_LEN],
    skipped: [u8; BATCH_LEN],
    /// While this is held, no other layers can get their address, and changing them moves them.
    layers: Weak<Layers>,
}

impl Hints {
    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> Hint {
        Hint { hash: self.hashes[at], skipped: (self.skipped[at].into(), self.layers.as_ptr()) }
    }
}

/// A key that no layer so far seems to have.
#[derive(Clone, Copy)]
struct Missing<'a> {
    at: usize,
    key: &'a [u8],
    table_hash: u64,
    table: Option<&'a Table>,
}

impl View<'_> {
    /// Starts loading what finding at most [`BATCH_LEN`] keys will touch. `layers` are the view's.
    #[inline]
    pub(crate) fn prefetch(&self, keys: &[impl AsRef<[u8]>], layers: &Arc<Layers>) -> Hints {
        let mut hints =
            Hints { hashes: [KeyHash::default(); _], skipped: [0; _], layers: Weak::new() };
        let Some(active) = self.active else { unreachable!("only the writer reads in batches") };
        for (key, hash) in keys.iter().zip(&mut hints.hashes) {
            *hash = KeyHash::of(key.as_ref());
            active.prefetch_index(*hash);
        }
        let found = active.prefetch_values(hints.hashes[..keys.len()].iter().copied(), false);
        if !layers.is_empty() && (found.count_ones() as usize) < keys.len() {
            let keys =
                keys.iter().map(AsRef::as_ref).enumerate().filter(|(at, _)| found >> at & 1 == 0);
            let missing =
                keys.map(|(at, key)| Missing { at, key, table_hash: key::hash(key), table: None });
            hints.layers = Arc::downgrade(layers);
            self.prefetch_missing(&mut SmallVec::<[_; BATCH_LEN]>::from_iter(missing), &mut hints);
        }
        hints
    }

    fn prefetch_missing<'k>(&'k self, mut missing: &mut [Missing<'k>], hints: &mut Hints) {
        let (medium, mut can_skip) = (Medium::of_late(), true);
        for (layer, passed) in self.each_layer().skip(1).zip(1..=u8::MAX) {
            missing = match layer {
                Layer::Memtable(memtable) => {
                    missing.iter().for_each(|it| memtable.prefetch_index(hints.hashes[it.at]));
                    without(missing, |it| memtable.prefetch_record(hints.hashes[it.at]))
                }
                Layer::TimerBuffer(_) => return,
                Layer::Run(run) => {
                    for Missing { key, table_hash, table, .. } in &mut *missing {
                        *table = run.table_for(key);
                        let open = table.and_then(Table::if_open);
                        open.inspect(|open| open.prefetch_filter(*table_hash, medium));
                    }
                    without(missing, |it| {
                        it.table.is_some_and(|table| {
                            let open = table.if_open();
                            open.is_none_or(|open| {
                                open.prefetch_entry(it.table_hash, medium, self.reading)
                            })
                        })
                    })
                }
            };
            can_skip &= !layer.has_range_deletes();
            missing.iter().filter(|_| can_skip).for_each(|it| hints.skipped[it.at] = passed);
        }
    }
}

#[inline(always)]
fn without<T: Copy>(items: &mut [T], is_dropped: impl Fn(&T) -> bool) -> &mut [T] {
    let mut kept = 0;
    for at in 0..items.len() {
        items[kept] = items[at];
        kept += usize::from(!is_dropped(&items[kept]));
    }
    &mut items[..kept]
}
