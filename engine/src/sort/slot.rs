//! Sorting keys through abbreviations, so that most comparisons never touch a key.

use std::cmp::Ordering;

use super::buckets::sort_numerically;
use crate::key::{abbreviate, head};

/// A key's first 12 bytes above a 32-bit reference to the whole. Comparing slots compares the
/// abbreviations, then the references.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(pub(super) u128);

impl Slot {
    pub(crate) const KEY_LEN: usize = 12;
    #[inline(always)]
    pub(crate) fn new(key: &[u8], reference: u32) -> Self {
        Self(abbreviate(key)).with_reference(reference)
    }

    #[inline(always)]
    pub(crate) fn with_reference(self, reference: u32) -> Self {
        Self(self.0 & !u128::from(u32::MAX) | u128::from(reference))
    }

    #[inline(always)]
    pub(crate) fn reference(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub(crate) fn abbreviation(self) -> u128 {
        self.0 >> 32
    }

    /// Whether only the whole keys can tell the two apart.
    #[inline(always)]
    pub(crate) fn ties(self, other: Self) -> bool {
        self.abbreviation() == other.abbreviation()
    }
}

/// The leading bytes that some keys share. Abbreviating after them leaves fewer ties.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct CommonPrefix {
    bits: u128,
    len: usize,
}

impl CommonPrefix {
    pub(crate) fn of(slots: &[Slot]) -> Self {
        let Some(first) = slots.first() else { return Self::default() };
        let differing = slots.iter().fold(0, |differing, slot| differing | (slot.0 ^ first.0));
        let len = (differing.leading_zeros() as usize / 8).min(Slot::KEY_LEN);
        Self { bits: first.0.unbounded_shr(128 - 8 * len as u32), len }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// No lower string of eight bytes is above the slot's key. It is 0 where a common prefix hides
    /// those bytes, and a last byte of 0 may be padding.
    #[inline(always)]
    pub(crate) fn first_time_above(self, slot: Slot) -> u64 {
        let head = if self.len == 0 { head(slot.0) } else { 0 };
        head.saturating_add(u64::from(head as u8 != 0))
    }

    /// For a key that has the common prefix.
    #[inline(always)]
    pub(crate) fn slot_within(self, key: &[u8], reference: u32) -> Slot {
        Slot::new(key.get(self.len..).unwrap_or_default(), reference)
    }

    /// For any key. Those without the common prefix tie at either end.
    pub(crate) fn slot(self, key: &[u8], reference: u32) -> Slot {
        match abbreviate(key).unbounded_shr(128 - 8 * self.len as u32).cmp(&self.bits) {
            Ordering::Less => Slot(0).with_reference(reference),
            Ordering::Equal => self.slot_within(key, reference),
            Ordering::Greater => Slot(u128::MAX).with_reference(reference),
        }
    }
}

/// Sorts by whole key, and equal keys by reference. The slots abbreviate their keys from byte `depth`
/// on, and the keys agree before it.
pub(crate) fn sort_slots<'k>(slots: &mut [Slot], key_of: &impl Fn(u32) -> &'k [u8], depth: usize) {
    sort_from(slots, key_of, depth, 0);
}

fn sort_from<'k>(slots: &mut [Slot], key_of: &impl Fn(u32) -> &'k [u8], depth: usize, round: u32) {
    const MOST_ROUNDS: u32 = 4;
    sort_numerically(slots);
    for tied in ties(slots) {
        if tied.len() <= 4 || round == MOST_ROUNDS {
            tied.sort_unstable_by_key(|slot| (key_of(slot.reference()), slot.reference()));
            continue;
        }
        // Abbreviate again where these keys start to differ.
        let original = tied[0];
        let rest = |slot: &Slot, from: usize| key_of(slot.reference()).get(from..).unwrap_or(&[]);
        let known = depth + Slot::KEY_LEN;
        let first = rest(&original, known);
        let shared = tied.iter().fold(first.len(), |shared, slot| {
            first[..shared].iter().zip(rest(slot, known)).take_while(|(a, b)| a == b).count()
        });
        tied.iter_mut()
            .for_each(|slot| *slot = Slot::new(rest(slot, known + shared), slot.reference()));
        sort_from(tied, key_of, known + shared, round + 1);
        tied.iter_mut().for_each(|slot| *slot = original.with_reference(slot.reference()));
    }
}

/// The stretches of sorted slots that only whole keys can tell apart.
#[inline]
pub(super) fn ties(mut rest: &mut [Slot]) -> impl Iterator<Item = &mut [Slot]> {
    // A bit for each of the first `known` slots that ties the next. A search would mispredict every find.
    let (mut tied, mut known) = (0u64, 0);
    std::iter::from_fn(move || {
        while tied == 0 {
            rest.split_off_mut(..known)?;
            known = rest.len().checked_sub(1).filter(|&pairs| pairs > 0)?.min(64);
            let pairs = rest[..=known].array_windows().enumerate();
            tied = pairs.fold(0, |earlier, (at, [a, b])| earlier | u64::from(a.ties(*b)) << at);
        }
        let first = tied.trailing_zeros() as usize;
        let end = first + rest[first..].iter().take_while(|slot| slot.ties(rest[first])).count();
        (tied, known) = (tied.unbounded_shr(end.min(64) as u32), known.saturating_sub(end));
        rest.split_off_mut(..end).map(|passed| &mut passed[first..])
    })
}

/// As `retain`, without a branch that depends on the answer.
#[inline(always)]
pub(crate) fn keep(slots: &mut Vec<Slot>, is_kept: impl Fn(Slot) -> bool) {
    let mut kept = 0;
    for index in 0..slots.len() {
        let slot = slots[index];
        slots[kept] = slot;
        kept += usize::from(is_kept(slot));
    }
    slots.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_are_the_whole_stretches_of_equal_abbreviations() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..400 {
            let most = [2, 9, 300, u16::MAX][len % 4];
            let keys = (0..len).map(|_| rng.u16(..most).to_be_bytes());
            let mut slots = Vec::from_iter(keys.zip(0..).map(|(key, at)| Slot::new(&key, at)));
            slots.sort();
            let stretches = slots.chunk_by(|a, b| a.ties(*b)).filter(|it| it.len() > 1);
            let expected = Vec::from_iter(stretches.map(<[Slot]>::to_vec));
            assert_eq!(Vec::from_iter(ties(&mut slots).map(|it| it.to_vec())), expected);
        }
    }

    #[test]
    fn sorts_like_whole_keys_whatever_they_share() {
        let mut rng = fastrand::Rng::with_seed(7);
        for round in 0..200 {
            let stems: Vec<Vec<u8>> =
                (0..rng.usize(1..5)).map(|_| vec![rng.u8(..2); rng.usize(..70)]).collect();
            let alphabet = [1, 2, 255][round % 3];
            let keys: Vec<Vec<u8>> = (0..rng.usize(..700))
                .map(|_| {
                    let mut key = stems[rng.usize(..stems.len())].clone();
                    key.extend((0..rng.usize(..30)).map(|_| rng.u8(..alphabet)));
                    key
                })
                .collect();
            let mut slots: Vec<_> =
                keys.iter().zip(0..).map(|(key, at)| Slot::new(key, at)).collect();
            let mut expected = slots.clone();
            expected.sort_by_key(|slot| &keys[slot.reference() as usize]);

            rng.shuffle(&mut slots);
            sort_slots(&mut slots, &|at| &keys[at as usize], 0);
            assert_eq!(slots, expected);
        }
    }
}
