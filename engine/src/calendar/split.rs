//! Parting a pile that has grown too large.

use super::Calendar;
use super::fences::Fences;
use super::pages::{Offset, Pile};
use crate::key::{Bound, Position};
use crate::sort::{self, Slot, Versions};

const SAMPLES: usize = 31;
/// With more parts a record is moved less often, but writes have more places to go to.
const PARTS: usize = 8;

impl Calendar {
    /// Parts a pile at sampled quantiles, or shrinks it by dropping old versions. False if it is
    /// down to one record.
    #[inline(never)]
    pub(super) fn split(&mut self, at: usize) -> bool {
        let mut samples = self.sorted_samples(at);
        if samples.array_windows().any(|[a, b]| self.position(*a).equals(self.position(*b))) {
            self.drop_old_versions(at);
            if self.piles[at].full_pages() < self.pile_pages / 2 {
                return true;
            }
            samples = self.sorted_samples(at);
        }
        if samples.len() < 2 {
            return false;
        }
        let parts = PARTS.min(samples.len());
        let quantiles = (1..parts).map(|part| samples[part * samples.len() / parts]);
        self.part(at, quantiles.map(|record| Bound::at(self.position(record))).collect());
        true
    }

    fn sorted_samples(&self, at: usize) -> Vec<Offset> {
        let pile = &self.piles[at];
        let mut samples = Vec::with_capacity(SAMPLES);
        if pile.full_pages() >= SAMPLES / 2 {
            samples.extend(pile.pages().map(|page| page.start));
        } else {
            self.pages.for_each(pile, |record, _| samples.push(record));
            samples = samples.iter().copied().step_by(samples.len() / SAMPLES + 1).collect();
        }
        samples.sort_unstable_by(|&a, &b| self.position(a).compare(self.position(b)));
        samples
    }

    /// Replaces a pile by the piles that `bounds` part it into.
    pub(super) fn part(&mut self, at: usize, bounds: Vec<Bound>) {
        let mut parts: Vec<_> = (0..=bounds.len()).map(|_| Pile::default()).collect();
        let (whole, fences) = (std::mem::take(&mut self.piles[at]), Fences::new(bounds));
        self.pages.deal(whole, (&mut parts, &fences), self.prefix_len, |_, _| {});
        self.piles.splice(at..=at, parts);
        self.fences.replace(at, 0, fences.into_bounds());
    }

    fn drop_old_versions(&mut self, at: usize) {
        let (old, mut sorter) = (std::mem::take(&mut self.piles[at]), Sorter::default());
        sorter.sort(self, &old);
        sorter.newest().for_each(|record| self.pages.copy_to(&mut self.piles[at], record));
        self.records -= sorter.records.len() - sorter.slots.len();
        self.pages.release(old);
    }
}

/// The buffers for sorting one pile after another.
#[derive(Debug, Default)]
pub(super) struct Sorter {
    /// Oldest first.
    records: Vec<Offset>,
    /// They refer to `records` by index, since pages are in no order of age.
    slots: Vec<Slot>,
}

impl Sorter {
    pub(super) fn sort(&mut self, calendar: &Calendar, pile: &Pile) {
        let Self { records, slots } = self;
        records.clear();
        slots.clear();
        let mut longest_suffix = 0;
        calendar.pages.for_each(
            pile,
            #[inline(always)]
            |record, key| {
                let suffix = Position::of(key, calendar.prefix_len).suffix;
                longest_suffix = longest_suffix.max(suffix.len());
                slots.push(Slot::new(suffix, records.len() as u32));
                records.push(record);
            },
        );
        let position = |index: u32| calendar.position(records[index as usize]);
        sort::sort_by_position(slots, longest_suffix, Versions::Newest, position);
    }

    /// Each key's newest record, in the queue's order.
    pub(super) fn newest(&self) -> impl Iterator<Item = Offset> {
        self.slots.iter().map(|slot| self.records[slot.reference() as usize])
    }
}
