//! Sorting keys through abbreviations, so that most comparisons never touch a key.

use super::abbreviate;

/// A key's first 12 bytes above a 32-bit reference to the whole. Comparing slots compares the
/// abbreviations, then the references.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(u128);

const ABBREVIATED_LEN: usize = 12;

impl Slot {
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

/// Sorts by whole key, and equal keys by reference.
pub(crate) fn sort_slots<'k>(slots: &mut [Slot], key_of: &impl Fn(u32) -> &'k [u8]) {
    sort_from(slots, key_of, 0, 0);
}

/// `slots` abbreviate their keys from byte `depth` on, and agree before it.
fn sort_from<'k>(slots: &mut [Slot], key_of: &impl Fn(u32) -> &'k [u8], depth: usize, round: u32) {
    const MOST_ROUNDS: u32 = 4;
    sort_numerically(slots);
    for tied in slots.chunk_by_mut(|a, b| a.ties(*b)).filter(|tied| tied.len() > 1) {
        if tied.len() <= 4 || round == MOST_ROUNDS {
            tied.sort_unstable_by_key(|slot| (key_of(slot.reference()), slot.reference()));
            continue;
        }
        // Abbreviate again where these keys start to differ.
        let original = tied[0];
        let rest = |slot: &Slot, from: usize| key_of(slot.reference()).get(from..).unwrap_or(&[]);
        let known = depth + ABBREVIATED_LEN;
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

/// Deals the slots into buckets by their highest differing bits and sorts each bucket. Times and
/// hashes spread evenly, which makes this linear; anything else costs one extra pass.
fn sort_numerically(slots: &mut [Slot]) {
    /// Above this, a second copy would be memory that the budget has not counted.
    const MOST_DEALT: usize = 1 << 17;
    if !(64..=MOST_DEALT).contains(&slots.len()) {
        return slots.sort_unstable();
    }
    let (least, most) = slots
        .iter()
        .fold((u128::MAX, 0), |(least, most), slot| (least.min(slot.0), most.max(slot.0)));
    let bucket_bits = slots.len().ilog2() + 1;
    let shift = (128 - (most - least).leading_zeros()).saturating_sub(bucket_bits);
    let bucket_of = |slot: Slot| ((slot.0 - least) >> shift) as usize;

    let mut next = vec![0u32; 1 << bucket_bits];
    slots.iter().for_each(|&slot| next[bucket_of(slot)] += 1);
    let (mut total, mut largest) = (0, 0);
    for count in &mut next {
        largest = largest.max(*count);
        total += std::mem::replace(count, total);
    }
    let undealt = slots.to_vec();
    for slot in undealt {
        let place = &mut next[bucket_of(slot)];
        slots[*place as usize] = slot;
        *place += 1;
    }

    const INSERTION_SORTED: u32 = 16;
    if largest > INSERTION_SORTED {
        let mut start = 0;
        for end in next {
            if end - start > INSERTION_SORTED {
                slots[start as usize..end as usize].sort_unstable();
            }
            start = end;
        }
    }
    for unsorted in 1..slots.len() {
        let (slot, mut place) = (slots[unsorted], unsorted);
        while place > 0 && slots[place - 1] > slot {
            slots[place] = slots[place - 1];
            place -= 1;
        }
        slots[place] = slot;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            sort_slots(&mut slots, &|at| &keys[at as usize]);
            assert_eq!(slots, expected);
        }
    }
}
