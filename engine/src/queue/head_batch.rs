//! Copies of a queue's entries up to a bound, and putting them in order.

use super::entries::{Entries, MOST_POLLED_LEN, Record};
use super::groups::Groups;
use super::sizer::BatchSizer;
use super::timer_buffer::TimerBuffer;
use crate::encoding::Decoder;
use crate::key::{Bound, Position};
use crate::raw;
use crate::read::Sink;
use crate::sort::{self, CommonPrefix, Slot, Versions};
use crate::value::{Kind, NEVER, Value};

#[derive(Debug)]
pub(super) struct HeadBatch {
    pub(super) prefix_len: usize,
    /// Of one key's versions, the newer comes later.
    pub(super) entries: Entries,
    pub(super) slots: Vec<Slot>,
    /// What the slots leave out of the suffixes, once they are sorted.
    pub(super) common_prefix: CommonPrefix,
    /// None if the head batch reaches the end of the queue.
    pub(super) bound: Option<Bound>,
    /// The groups of all its entries.
    pub(super) groups: Groups,
    pub(super) traits: Traits,
    pub(super) sizer: BatchSizer,
    pub(super) counts: Counts,
    /// For a worker to add, since it cannot read the timer buffer itself.
    pub(super) copied_timers: Vec<u8>,
}

/// Of entries, with each version.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) fetched: usize,
    /// Those of them that were freed to make room, and those that turned out to be below the bound.
    pub(super) freed: usize,
    pub(super) useful: usize,
}

/// What fetching has seen, which decides the passes that a head batch needs.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Traits {
    longest_suffix: usize,
    pub(super) has_deletes_or_expiry: bool,
    pub(super) has_operands: bool,
    /// Whether an empty operand stands for a value that was too long to copy.
    pub(super) has_stand_ins: bool,
}

impl Traits {
    #[inline(always)]
    fn note(&mut self, suffix: &[u8], value: Value<'_>) {
        self.longest_suffix = self.longest_suffix.max(suffix.len());
        self.has_deletes_or_expiry |= (value.kind == Kind::Delete) | (value.expiry != NEVER);
        self.has_operands |= !matches!(value.kind, Kind::Put | Kind::Delete);
    }
}

impl HeadBatch {
    /// One that ends before all keys.
    pub(super) fn new(prefix_len: usize) -> Self {
        Self {
            prefix_len,
            entries: Entries::default(),
            slots: Vec::new(),
            common_prefix: CommonPrefix::default(),
            bound: Some(Bound::default()),
            groups: Groups::default(),
            traits: Traits::default(),
            sizer: BatchSizer::default(),
            counts: Counts::default(),
            copied_timers: Vec::new(),
        }
    }

    /// With the buffers that sorting it needs.
    pub(super) fn memory(&self) -> usize {
        let slots = self.slots.capacity() + 2 * self.slots.len();
        self.entries.memory()
            + self.copied_timers.capacity()
            + slots * size_of::<Slot>()
            + self.groups.memory()
    }

    #[inline(always)]
    pub(super) fn position(&self, record: Record) -> Position<'_> {
        Position::of(self.entries.key(record), self.prefix_len)
    }

    /// Empties it for the size that its sizer has planned.
    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.slots.shrink_to(self.sizer.target / 8);
        self.entries.clear(4 * self.sizer.target);
        self.groups.clear();
        self.copied_timers.clear();
        self.copied_timers.shrink_to(2 * self.sizer.target);
        (self.common_prefix, self.bound, self.traits, self.counts) = Default::default();
    }

    /// Tells the sizer what the head batch holds, with what `timers` is still to add.
    pub(super) fn note_size(&mut self, timers: Option<&TimerBuffer>) {
        let Counts { fetched, freed, useful } = self.counts;
        let to_come = timers.into_iter().flat_map(|some| some.first_pages(self.bound.as_ref()));
        self.sizer.bytes = self.entries.len() * useful / (fetched - freed).max(1)
            + to_come.map(<[u8]>::len).sum::<usize>();
        self.sizer.entries = self.slots.len().max(1);
    }

    /// For slots that are not sorted yet.
    pub(super) fn drop_beyond_bound(&self, slots: &mut Vec<Slot>) {
        let Some(bound) = &self.bound else { return };
        let probe = Slot::new(&bound.suffix, 0);
        sort::keep(
            slots,
            #[inline(always)]
            |slot| {
                slot < probe || slot.ties(probe) && bound.is_above(self.position(slot.reference()))
            },
        );
    }

    /// Puts fetched slots in order, and drops those beyond the bound.
    pub(super) fn sort(&mut self, slots: &mut Vec<Slot>, versions: Versions) -> CommonPrefix {
        self.drop_beyond_bound(slots);
        self.counts.useful += slots.len();
        sort::sort_by_position(slots, self.traits.longest_suffix, versions, |record| {
            self.position(record)
        })
    }

    /// Brings the bound of a sorted head batch down to `bound`, if that is lower.
    pub(super) fn lower_bound_to(&mut self, bound: Bound) {
        if self.bound.as_ref().is_some_and(|own| bound.is_above(own.position())) {
            return;
        }
        let is_kept = |slot: &Slot| bound.is_above(self.position(slot.reference()));
        let kept = self.slots.partition_point(is_kept);
        self.counts.useful = self.counts.useful * kept / self.slots.len().max(1);
        self.slots.truncate(kept);
        self.bound = Some(bound);
    }

    /// Adds to a sorted head batch what these pages of the timer buffer have below the bound.
    pub(super) fn add_timers<'p>(&mut self, pages: impl Iterator<Item = &'p [u8]>) {
        let older =
            if self.slots.is_empty() { Vec::new() } else { std::mem::take(&mut self.slots) };
        self.add_pages(pages);
        let mut newer = std::mem::replace(&mut self.slots, older);
        let common_prefix = self.sort(&mut newer, Versions::Newest);
        if self.slots.is_empty() {
            (self.slots, self.common_prefix) = (newer, common_prefix);
            return;
        }
        for slot in newer.iter_mut().filter(|_| common_prefix != self.common_prefix) {
            *slot =
                self.common_prefix.slot(self.position(slot.reference()).suffix, slot.reference());
        }
        self.merge_in(&newer);
    }

    /// Adds a timer buffer's entries to a head batch that is not sorted yet.
    pub(super) fn add_pages<'p>(&mut self, pages: impl Iterator<Item = &'p [u8]>) {
        let mut groups = std::mem::take(&mut self.groups);
        let mut pages = pages.peekable();
        while let Some(page) = pages.next() {
            let next = pages.peek().copied().unwrap_or(page);
            let is_sound = self.extend(
                page,
                #[inline(always)]
                |prefix| {
                    // Pages lie apart, and were written long ago.
                    raw::prefetch(next, prefix.as_ptr().addr() - page.as_ptr().addr());
                    groups.insert(prefix);
                },
            );
            assert!(is_sound, "a timer buffer holds whole entries");
        }
        self.groups = groups;
    }

    /// Adds encoded entries, and shows the group of each. False if they are malformed.
    #[inline(always)]
    fn extend(&mut self, encoded: &[u8], mut note_group: impl FnMut(&[u8])) -> bool {
        let (prefix_len, mut traits, mut slots) =
            (self.prefix_len, self.traits, std::mem::take(&mut self.slots));
        let before = slots.len();
        let is_sound = self.entries.extend(
            encoded,
            #[inline(always)]
            |record, key, value| {
                let Position { suffix, prefix } = Position::of(key, prefix_len);
                note_group(prefix);
                traits.note(suffix, value);
                slots.push(Slot::new(suffix, record));
            },
        );
        self.counts.fetched += slots.len() - before;
        (self.traits, self.slots) = (traits, slots);
        is_sound
    }

    /// Merges in place, from the back.
    fn merge_in(&mut self, newer: &[Slot]) {
        let Self { entries, slots, prefix_len, .. } = self;
        let position = |slot: Slot| Position::of(entries.key(slot.reference()), *prefix_len);
        let (mut olders, mut newers) = (slots.len(), newer.len());
        let mut merged_from = olders + newers;
        slots.resize(merged_from, Slot::default());
        while olders > 0 && newers > 0 {
            let (old, new) = (slots[olders - 1], newer[newers - 1]);
            let mut is_old_last = old > new;
            if old.ties(new) {
                let order = position(old).compare(position(new));
                olders -= usize::from(order.is_eq());
                is_old_last = order.is_gt();
            }
            // Which side comes next cannot be predicted.
            merged_from -= 1;
            slots[merged_from] = std::hint::select_unpredictable(is_old_last, old, new);
            olders -= usize::from(is_old_last);
            newers -= usize::from(!is_old_last);
        }
        slots.splice(olders..merged_from, newer[..newers].iter().copied());
    }
}

impl Sink for HeadBatch {
    #[inline(always)]
    fn add(&mut self, key: &[u8], value: Value<'_>) -> usize {
        let len = self.entries.len();
        let fits = len + value.bytes.len() <= MOST_POLLED_LEN;
        let value = if fits { value } else { Value::operand(&[], NEVER) };
        let suffix = Position::of(key, self.prefix_len).suffix;
        self.traits.has_stand_ins |= !fits;
        self.traits.note(suffix, value);
        self.slots.push(Slot::new(suffix, self.entries.push(key, value)));
        self.counts.fetched += 1;
        self.entries.len() - len
    }

    #[inline(never)]
    fn add_encoded(&mut self, encoded: &[u8]) -> bool {
        if self.entries.len() + encoded.len() <= MOST_POLLED_LEN {
            return self.extend(encoded, |_| {});
        }
        let mut rest = Decoder::new(encoded);
        while rest.remaining() > 0 {
            let Some((key, value)) = Value::decode_entry(&mut rest) else { return false };
            self.add(key, value);
        }
        true
    }

    fn is_full(&self) -> bool {
        self.entries.len() > self.sizer.ceiling
    }
}
