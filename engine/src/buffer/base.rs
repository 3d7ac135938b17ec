//! What a write buffer stands on.

use std::sync::{Arc, Weak};

use crate::keyspace::Header;
use crate::memtable::Memtable;
use crate::read::{Frozen, Layer, Layers, SharedCleanups, View};
use crate::resources::Charge;
use crate::table::Reading;

#[derive(Debug)]
pub(crate) struct Base {
    pub(crate) header: Header,
    /// Shared with snapshots.
    pub(crate) layers: Arc<Layers>,
    /// How many of the newest frozen memtables are not yet sealed.
    pub(crate) unsealed: usize,
    /// The store's limit for all its write buffers.
    pub(crate) buffer_limit: usize,
    /// For the write buffer. Frozen memtables carry their own.
    pub(super) charge: Charge,
    /// Of the snapshots that have the same entries as `layers`.
    cleanups: Option<Arc<SharedCleanups>>,
}

impl Base {
    pub(crate) fn new(header: Header, layers: Layers, buffer_limit: usize, charge: Charge) -> Self {
        Self { header, layers: Arc::new(layers), unsealed: 0, buffer_limit, charge, cleanups: None }
    }

    #[inline(always)]
    pub(super) fn view<'a>(&'a self, active: &'a Memtable, reading: Reading<'a>) -> View<'a> {
        View { header: &self.header, active: Some(active), layers: &self.layers, reading }
    }

    /// As `view`, for lookups alone.
    #[inline(always)]
    pub(super) fn view_by_key<'a>(
        &'a self,
        active: &'a Memtable,
        reading: Reading<'a>,
    ) -> View<'a> {
        static NONE: Layers = Layers { memtables: Vec::new(), runs: Vec::new() };
        let view = self.view(active, reading);
        if active.is_complete() { View { layers: &NONE, ..view } } else { view }
    }

    pub(crate) fn unsealed_memtables(&self) -> &[Arc<Frozen>] {
        &self.layers.memtables[..self.unsealed]
    }

    /// Adds the newest layer. `freeze` takes that layer's part out of the buffer's charge.
    pub(crate) fn push(&mut self, freeze: impl FnOnce(&mut Charge) -> Arc<Frozen>) {
        Arc::make_mut(&mut self.layers).memtables.insert(0, freeze(&mut self.charge));
        (self.unsealed, self.cleanups) = (self.unsealed + 1, None);
    }

    /// For a snapshot of the layers.
    pub(crate) fn share_cleanups(&mut self) -> Weak<SharedCleanups> {
        let access = self.header.definition.access;
        Arc::downgrade(self.cleanups.get_or_insert_with(|| SharedCleanups::new(access)))
    }

    /// Says whether they have made a layer. That changes no entry, so the snapshots may add more.
    pub(super) fn take_up_cleanups(&mut self) -> bool {
        let taken = self.cleanups.as_ref().and_then(|shared| shared.take());
        let Some(memtable) = taken.filter(|memtable| !memtable.is_empty()) else { return false };
        let shared = self.cleanups.take();
        self.push(|charge| Frozen::memtable(memtable, charge));
        self.cleanups = shared;
        true
    }

    /// Merges the small memtables that snapshots leave, so that their number stays logarithmic.
    pub(crate) fn merge_small_memtables(&mut self) {
        const MOST_MERGED: usize = 512 << 10;
        while let [newer, older, ..] = self.unsealed_memtables()
            && older.memory() <= 2 * newer.memory()
            && older.memory() + newer.memory() <= MOST_MERGED
            && let [Layer::Memtable(newer), Layer::Memtable(older)] = [newer.layer(), older.layer()]
        {
            let both = Memtable::combined(older, newer, self.header.merge());
            let both = Frozen::memtable(both, &mut self.charge);
            Arc::make_mut(&mut self.layers).memtables.splice(..2, [both]);
            self.unsealed -= 1;
        }
    }
}
