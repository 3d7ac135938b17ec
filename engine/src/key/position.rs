//! The order of a queue.

use std::cmp::Ordering;

use crate::key::{self, Key, KeyRange, Slot, Stem};

/// A key's place in the queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position<'a> {
    pub(crate) suffix: &'a [u8],
    /// All of the key if it is too short for a group. It is then a group by itself.
    pub(crate) prefix: &'a [u8],
}

impl<'a> Position<'a> {
    #[inline(always)]
    pub(crate) fn of(key: &'a [u8], prefix_len: usize) -> Self {
        let (prefix, suffix) = key.split_at(prefix_len.min(key.len()));
        Self { suffix, prefix }
    }

    #[inline(always)]
    pub(crate) fn compare(self, other: Position<'_>) -> Ordering {
        key::compare(self.suffix, other.suffix).then_with(|| self.prefix.cmp(other.prefix))
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: Position<'_>) -> bool {
        key::equal(self.suffix, other.suffix) && key::equal(self.prefix, other.prefix)
    }
}

/// The keys of the group `prefix`.
pub(crate) fn group_range(prefix: &[u8], prefix_len: usize) -> KeyRange {
    if prefix.len() == prefix_len {
        KeyRange::prefix(prefix)
    } else {
        KeyRange::inclusive(prefix, prefix)
    }
}

/// An owned position. The default is before all keys.
#[derive(Debug, Clone, Default)]
pub(crate) struct Bound {
    pub(crate) suffix: Key,
    pub(crate) prefix: Key,
}

impl Bound {
    pub(crate) fn at(position: Position<'_>) -> Self {
        Self { suffix: Key::from_slice(position.suffix), prefix: Key::from_slice(position.prefix) }
    }

    pub(crate) fn just_after(position: Position<'_>) -> Self {
        Self { suffix: Key::from_slice(position.suffix), prefix: key::just_after(position.prefix) }
    }

    #[inline]
    pub(crate) fn position(&self) -> Position<'_> {
        Position { suffix: &self.suffix, prefix: &self.prefix }
    }

    #[inline]
    pub(crate) fn is_above(&self, position: Position<'_>) -> bool {
        position.compare(self.position()).is_lt()
    }

    /// The keys of the group `prefix` that are below the bound.
    pub(crate) fn range_in(&self, prefix: &[u8], prefix_len: usize) -> KeyRange {
        let mut end = Key::from_slice(prefix);
        end.extend_from_slice(&self.suffix);
        if prefix < &self.prefix[..] {
            end.push(0);
        }
        let below = KeyRange::new(prefix, &end);
        if prefix.len() == prefix_len {
            below
        } else {
            below.intersection(&group_range(prefix, prefix_len))
        }
    }
}

/// Which of a key's slots a sort keeps. The higher reference is the newer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Versions {
    Newest,
    /// From the oldest on.
    All,
}

/// Puts slots that abbreviate suffixes in the queue's order. It gives what the slots leave out of
/// the suffixes from now on.
pub(crate) fn sort_by_position<'k>(
    slots: &mut Vec<Slot>,
    longest_suffix: usize,
    versions: Versions,
    position: impl Fn(u32) -> Position<'k>,
) -> Stem {
    const DROPPED: u32 = u32::MAX;
    let compare = |a: &Slot, b: &Slot| position(a.reference()).compare(position(b.reference()));
    // Neighbouring times share their high bytes. Without those, equal times seldom tie.
    let stem = if longest_suffix > Slot::KEY_LEN { Stem::of(slots) } else { Stem::default() };
    for slot in slots.iter_mut().filter(|_| stem.len() > 0) {
        *slot = stem.slot_within(position(slot.reference()).suffix, slot.reference());
    }
    key::sort_numerically(slots);

    let mut has_duplicates = false;
    for tied in key::ties(slots) {
        if let ([a, b], Versions::Newest) = (&mut *tied, versions)
            && position(a.reference()).equals(position(b.reference()))
        {
            (*a, has_duplicates) = (a.with_reference(DROPPED), true);
            continue;
        }
        if tied.len() > 4 {
            key::sort_slots_from(tied, &|reference| position(reference).suffix, stem.len());
        }
        tied.sort_by(compare);
        for at in (1..tied.len()).filter(|_| versions == Versions::Newest) {
            if compare(&tied[at - 1], &tied[at]).is_eq() {
                (tied[at - 1], has_duplicates) = (tied[at].with_reference(DROPPED), true);
            }
        }
    }
    if has_duplicates {
        key::keep(slots, |slot| slot.reference() != DROPPED);
    }
    stem
}
