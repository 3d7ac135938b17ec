//! Sorting slots into the order of a queue.

use super::buckets::sort_numerically;
use super::slot::{CommonPrefix, Slot, keep, sort_slots, ties};
use crate::key::Position;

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
) -> CommonPrefix {
    const DROPPED: u32 = u32::MAX;
    let compare = |a: &Slot, b: &Slot| position(a.reference()).compare(position(b.reference()));
    // Neighbouring times share their high bytes. Without those, equal times seldom tie.
    let common_prefix = if longest_suffix > Slot::KEY_LEN {
        CommonPrefix::of(slots)
    } else {
        CommonPrefix::default()
    };
    for slot in slots.iter_mut().filter(|_| common_prefix.len() > 0) {
        *slot = common_prefix.slot_within(position(slot.reference()).suffix, slot.reference());
    }
    sort_numerically(slots);

    let mut has_duplicates = false;
    for tied in ties(slots) {
        if let ([a, b], Versions::Newest) = (&mut *tied, versions)
            && position(a.reference()).equals(position(b.reference()))
        {
            (*a, has_duplicates) = (a.with_reference(DROPPED), true);
            continue;
        }
        if tied.len() > 4 {
            sort_slots(tied, &|reference| position(reference).suffix, common_prefix.len());
        }
        tied.sort_by(compare);
        for at in (1..tied.len()).filter(|_| versions == Versions::Newest) {
            if compare(&tied[at - 1], &tied[at]).is_eq() {
                (tied[at - 1], has_duplicates) = (tied[at].with_reference(DROPPED), true);
            }
        }
    }
    if has_duplicates {
        keep(slots, |slot| slot.reference() != DROPPED);
    }
    common_prefix
}
