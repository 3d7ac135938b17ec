//! Fetches the next slice of a queue: the head of each group in each layer, up to one common bound.
//!
//! The layers are not merged, since the slice has to be sorted anyway. The bound starts above
//! everything, and comes down whenever one layer of one group has given its quota. As it is a whole
//! position, no number of equal times can overflow a slice.

use super::position::{Bound, Position, group_range};
use super::read_ahead::ReadAhead;
use crate::error::{Error, Result};
use crate::key::{self, Key, KeyRange, Slot, Stem};
use crate::memtable::{Arena, Record};
use crate::read::{Merger, View};
use crate::value::{Folder, Kind, NEVER, Value};

/// Merges can grow a value beyond what one write may hold, and beyond what an arena can.
const MOST_POLLED_LEN: usize = 1 << 30;

/// Steers the size of slices by what the last one held and how much of it was used.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The bytes of records that a slice should have.
    pub(super) target: usize,
    /// The bytes that one layer of one group may give.
    quota: usize,
    /// The bytes from which each further layer gives one entry. It does not shrink with the target,
    /// or sparse layers would use it up before a dense one in every slice.
    ceiling: usize,
    /// The entries that were fetched and then freed to make room.
    freed: usize,
    /// The group that set the last bound. It goes first, so that the others stop early.
    leader: Option<Key>,
    /// The last slice's entries, their bytes, and how many were consumed.
    entries: usize,
    bytes: usize,
    pub(super) taken: usize,
}

impl Pace {
    fn plan(&mut self, groups: usize, most: usize) {
        const LEAST: usize = 4 << 10;
        const USUAL_ENTRY: usize = 32;
        let entry = self.bytes.checked_div(self.entries).unwrap_or(0).max(USUAL_ENTRY);
        // Each group costs a seek, however little is taken from it.
        let wanted = (2 * self.taken * entry).max(self.target / 2).max(groups * 8 * USUAL_ENTRY);
        self.target = wanted.min(most).max(LEAST);
        let scaled = self.quota * self.target / self.bytes.max(1);
        self.quota = scaled.min(4 * self.quota).clamp(USUAL_ENTRY, self.target);
        self.ceiling = (2 * most).max(32 * LEAST);
        (self.taken, self.freed) = (0, 0);
    }
}

/// What fetching has seen, which decides the passes that a slice needs.
#[derive(Debug, Clone, Copy, Default)]
struct Traits {
    longest_suffix: usize,

    /// Whether there is more than puts that never expire.
    needs_resolving: bool,
}

impl ReadAhead {
    /// Starts afresh from `view`, which must be settled, with about `most` bytes at most. If it
    /// finds only dead entries, it owes their deletes and the next refill gets further.
    pub(crate) fn refill(&mut self, view: View<'_>, most: usize) -> Result<()> {
        self.pace.plan(self.groups.len(), most);
        self.forget();
        self.groups.clear();
        self.arena.clear(4 * self.pace.target);
        self.fetched.shrink_to(self.pace.target / 8);
        self.bound = None;
        let fetched = self.fetch(view).and_then(|traits| {
            self.drop_beyond_bound();
            let all = self.arena.records().max(1);
            (self.pace.entries, self.pace.bytes) =
                (self.fetched.len(), self.arena.used() * self.fetched.len() / all);
            let visited = self.arena.records() + self.pace.freed;
            view.reading.count(|gauges| gauges.entries_visited.add(visited as u64));
            self.sort(traits);
            if traits.needs_resolving { self.resolve(view) } else { Ok(()) }
        });
        if fetched.is_ok() {
            self.start_serving()
        } else {
            self.forget()
        }
        fetched
    }

    fn fetch(&mut self, view: View<'_>) -> Result<Traits> {
        let (prefix_len, leader, mut traits) =
            (self.prefix_len, self.pace.leader.take(), Traits::default());
        if let Some(leader) = &leader {
            let mut merger = Merger::new(view, group_range(leader, prefix_len), false)?;
            self.fetch_group(&mut merger, leader, &mut traits)?;
        }
        let (mut merger, mut start) = (Merger::new(view, KeyRange::all(), false)?, Key::new());
        while let Some(key) = merger.key() {
            if *key < *start {
                return Err(Merger::out_of_order());
            }
            let prefix = Key::from_slice(Position::of(key, prefix_len).prefix);
            if leader.as_ref() != Some(&prefix) {
                self.fetch_group(&mut merger, &prefix, &mut traits)?;
            }
            let group = group_range(&prefix, prefix_len);
            let Some(end) = group.end() else { break };
            merger.skip_to(end)?;
            start = Key::from_slice(end);
        }
        Ok(traits)
    }

    fn fetch_group(
        &mut self,
        merger: &mut Merger<'_>,
        prefix: &[u8],
        traits: &mut Traits,
    ) -> Result<()> {
        let prefix_len = self.prefix_len;
        loop {
            let wanted = match &self.bound {
                Some(bound) => bound.range_in(prefix, prefix_len),
                None => group_range(prefix, prefix_len),
            };
            if !merger.key().is_some_and(|key| wanted.contains(key)) {
                return Ok(());
            }
            self.note_group(prefix);
            let Self { arena, fetched, pace, .. } = self;
            let most = pace.ceiling;
            let cut = merger.sweep(
                wanted.end(),
                pace.quota,
                #[inline(always)]
                |key, value| {
                    // An operand in its place is looked up later, unless a newer version hides it.
                    let fits = value.bytes.len() <= MOST_POLLED_LEN;
                    let value = if fits { value } else { Value::operand(&[], NEVER) };
                    let suffix = Position::of(key, prefix_len).suffix;
                    traits.longest_suffix = traits.longest_suffix.max(suffix.len());
                    traits.needs_resolving |= value.kind != Kind::Put || value.expiry != NEVER;

                    let used = arena.used();
                    fetched.push(Slot::new(suffix, arena.push(key, value)));
                    if used > most { usize::MAX } else { arena.used() - used }
                },
            )?;

            if let Some(cut) = &cut {
                self.bound = Some(Bound::at(Position::of(cut, prefix_len)));
                self.pace.leader = Some(Key::from_slice(prefix));
            }
            if self.arena.used() > self.pace.target / 2 * 3 {
                self.halve();
            }
            if cut.is_some() {
                return Ok(());
            }
        }
    }

    fn drop_beyond_bound(&mut self) {
        let Self { bound: Some(bound), fetched, arena, prefix_len, .. } = self else { return };
        let probe = Slot::new(&bound.suffix, 0);
        keep(
            fetched,
            #[inline(always)]
            |slot| {
                slot < probe
                    || slot.ties(probe)
                        && bound.is_above(Position::of(arena.key(slot.reference()), *prefix_len))
            },
        );
    }

    /// Frees what is beyond the bound, and brings that down to the median if too much is left.
    #[cold]
    fn halve(&mut self) {
        self.drop_beyond_bound();
        let compare =
            |a: &Slot, b: &Slot| self.position(a.reference()).compare(self.position(b.reference()));
        if 2 * self.fetched.len() > self.arena.records() {
            let mut slots = self.fetched.clone();
            let (lower, median, _) = slots.select_nth_unstable_by(self.fetched.len() / 2, compare);
            // The versions of one key cannot be parted.
            if lower.iter().any(|slot| compare(slot, median).is_lt()) {
                self.bound = Some(Bound::at(self.position(median.reference())));
                self.pace.quota /= 2;
                self.drop_beyond_bound();
            }
        }
        self.pace.freed += self.arena.records() - self.fetched.len();
        let mut kept = Arena::default();
        for slot in &mut self.fetched {
            let (key, value) = self.arena.entry(slot.reference());
            *slot = slot.with_reference(kept.push(key, value));
        }
        self.arena = kept;
        self.groups = self
            .fetched
            .iter()
            .map(|slot| Key::from_slice(self.position(slot.reference()).prefix))
            .collect();
    }

    /// Puts the slice in order, and keeps each key's newest version, which was fetched first.
    fn sort(&mut self, traits: Traits) {
        let Self { fetched, arena, prefix_len, stem, .. } = self;
        let position = |record| Position::of(arena.key(record), *prefix_len);
        let compare = |a: &Slot, b: &Slot| position(a.reference()).compare(position(b.reference()));
        // A slice's times share their high bytes. Without those, equal times seldom tie.
        *stem =
            if traits.longest_suffix > Slot::KEY_LEN { Stem::of(fetched) } else { Stem::default() };
        for slot in fetched.iter_mut().filter(|_| stem.len() > 0) {
            *slot = stem.slot_within(position(slot.reference()).suffix, slot.reference());
        }
        key::sort_numerically(fetched);

        let mut has_duplicates = false;
        for tied in key::ties(fetched) {
            if tied.len() > 4 {
                key::sort_slots_from(tied, &|record| position(record).suffix, stem.len());
            }
            if let [a, b] = tied
                && key::equal(arena.key(a.reference()), arena.key(b.reference()))
            {
                (*b, has_duplicates) = (b.with_reference(0), true);
                continue;
            }
            tied.sort_by(compare);
            for at in (1..tied.len()).rev() {
                if compare(&tied[at - 1], &tied[at]).is_eq() {
                    (tied[at], has_duplicates) = (tied[at].with_reference(0), true);
                }
            }
        }
        if has_duplicates {
            keep(fetched, |slot| slot.reference() != 0);
        }
    }

    /// Folds operands, and drops what is deleted or expired.
    fn resolve(&mut self, view: View<'_>) -> Result<()> {
        /// More dead entries at the head are deleted like consumed ones, so no refill meets them again.
        const MOST_DEAD: usize = 16;
        const PREFETCH_DISTANCE: usize = 16;
        let (mut folder, mut live, mut dead_at_head) = (Folder::default(), 0, 0);
        let Self { fetched, arena, .. } = self;
        let mut last_dead = None;
        for index in 0..fetched.len() {
            if let Some(ahead) = fetched.get(index + PREFETCH_DISTANCE) {
                arena.prefetch(ahead.reference());
            }
            let record = fetched[index].reference();
            let is_live = match arena.is_put_if_plain(record) {
                Some(is_put) => is_put,
                None => {
                    let expiry = resolve_unusual(arena, record, view, &mut folder)?;
                    self.first_expiry = self.first_expiry.min(expiry.unwrap_or(NEVER));
                    expiry.is_some()
                }
            };
            fetched[live] = fetched[index];
            live += usize::from(is_live);
            if live == 0 {
                (dead_at_head, last_dead) = (index + 1, Some(record));
            }
        }
        fetched.truncate(live);
        if let Some(last) =
            last_dead.filter(|_| dead_at_head > MOST_DEAD || (live == 0 && self.bound.is_some()))
        {
            self.owe_deletes(last, dead_at_head);
        }
        Ok(())
    }
}

/// Turns the record into a put, and says when that will first change; none if it is dead.
fn resolve_unusual(
    arena: &mut Arena,
    record: Record,
    view: View<'_>,
    folder: &mut Folder,
) -> Result<Option<i64>> {
    let (key, value) = arena.entry(record);
    if value.kind == Kind::Put {
        return Ok(Some(value.expiry).filter(|&expiry| !view.header.clock.has_expired(key, expiry)));
    }
    let Some(found) = view.find(key, key::hash(key), folder)? else { return Ok(None) };
    Error::check_limit("a polled value", found.bytes(folder).len(), MOST_POLLED_LEN)?;
    arena.set_value(record, Value::put(found.bytes(folder), found.expiry));
    Ok(Some(found.first_expiry(folder)))
}

/// As `retain`, without a branch that depends on the answer.
#[inline(always)]
fn keep(slots: &mut Vec<Slot>, is_kept: impl Fn(Slot) -> bool) {
    let mut kept = 0;
    for index in 0..slots.len() {
        let slot = slots[index];
        slots[kept] = slot;
        kept += usize::from(is_kept(slot));
    }
    slots.truncate(kept);
}
