//! When a memtable carries its values over a checkpoint, and for how long it keeps their source.

use super::KeyedBuffer;
use crate::read::Layer;

impl KeyedBuffer {
    /// Freezes, and has the next memtable carry the values over if this one is hot.
    pub(in crate::buffer) fn freeze_for_checkpoint(&mut self) {
        const RESTS: u8 = 8;
        let was_in_vain = self.memtable().has_carried_in_vain();
        self.rests = if was_in_vain { RESTS } else { self.rests.saturating_sub(1) };
        let pays = self.is_hot() && self.rests == 0 && !self.memtable.is_empty();
        let is_alone = self.base.layers.is_empty();
        self.freeze();
        if pays
            && let Some(full) = self.base.layers.memtables.first()
            && let Layer::Memtable(memtable) = full.layer()
        {
            self.memtable.begin_carry(memtable, is_alone);
            self.carry_source =
                self.memtable.is_carrying().then(|| self.base.charge.keep_spare(full));
        }
    }

    /// Spends some of the `effort`, which is in records, within `room` more bytes. A memtable that is
    /// not written needs no copies.
    pub(in crate::buffer) fn carry_on(&mut self, effort: &mut usize, room: impl FnOnce() -> usize) {
        let Some(spare) = &self.carry_source else { return };
        let Some(source) = spare.get() else { return self.stop_carry() };
        let (limit, is_flushed) = (self.base.buffer_limit, self.base.layers.memtables.is_empty());
        let memtable = self.by_key();
        let mut waits_in_vain = false;
        if *effort > 0
            && memtable.has_entries()
            && let Layer::Memtable(source) = source.layer()
        {
            memtable.step_carry(source, effort, room().min(limit));
            // A flush that is still under way may yet make room.
            waits_in_vain = memtable.is_waiting_to_carry() && is_flushed;
        }
        if waits_in_vain || !memtable.is_carrying() {
            self.stop_carry();
        }
    }

    pub(in crate::buffer) fn stop_carry(&mut self) {
        self.memtable.stop_carry();
        self.carry_source = None;
    }
}
