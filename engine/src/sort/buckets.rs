//! Sorting slots as numbers, in linear time if they are spread as evenly as times and hashes are.

use std::cell::Cell;

use super::Slot;
use crate::raw;

/// Bounds the buffers that each thread keeps, outside the budget, to 2.5 MiB.
const INDEX_BITS: u32 = 17;
/// A bucket with more gets a sort of its own.
const INSERTION_SORTED: u32 = 16;

/// A slot's highest differing bits above its index. Half the size is half the work to move and compare.
type SortKey = u64;

#[derive(Default)]
struct Scratch {
    /// Where each bucket starts, and after partitioning where it ends.
    offsets: Vec<u32>,
    /// The sort keys as they come and as they are partitioned, and then in pairs the sorted slots.
    words: Vec<u64>,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

/// Partitions the slots into buckets by their highest differing bits and sorts each bucket. An uneven
/// spread costs a few extra passes.
pub(super) fn sort_numerically(slots: &mut [Slot]) {
    let len = slots.len();
    if len < 64 {
        return slots.sort_unstable();
    }
    if len > 1 << INDEX_BITS {
        return sort_in_parts(slots);
    }
    let Scratch { mut offsets, mut words } = SCRATCH.take();
    words.reserve_exact((2 * len).saturating_sub(words.len()));
    words.resize(words.len().max(2 * len), 0);
    let (sort_keys, partitioned) = words[..2 * len].split_at_mut(len);

    let highest = write_sort_keys(slots, sort_keys);
    let largest = partition(sort_keys, highest, partitioned, &mut offsets);
    sort_neighbours(partitioned);
    gather(slots, &mut words[..2 * len]);
    if largest > INSERTION_SORTED {
        let mut start = 0;
        for &end in &offsets {
            if end - start > INSERTION_SORTED {
                slots[start as usize..end as usize].sort_unstable();
            }
            start = end;
        }
    }
    SCRATCH.set(Scratch { offsets, words });
    insertion_sort(slots);
}

/// Partitions in place, since buffers for so many slots would be too large.
fn sort_in_parts(slots: &mut [Slot]) {
    const PART_BITS: u32 = 8;
    let (least, most) = extremes(slots, |slot| slot);
    let shift = (128 - (most - least).leading_zeros()).saturating_sub(PART_BITS);
    let part_of = |slot: Slot| usize::from(((slot.0 - least) >> shift) as u8);
    let (mut starts, mut ends) = ([0; 1 << PART_BITS], [0; 1 << PART_BITS]);
    slots.iter().for_each(|&slot| ends[part_of(slot)] += 1);
    let mut total = 0;
    for (start, end) in starts.iter_mut().zip(&mut ends) {
        (*start, total) = (total, total + *end);
        *end = total;
    }
    // Each swap puts one slot in its part. It does not follow the other, so swaps overlap.
    let mut unfilled = starts;
    while unfilled != ends {
        for part in 0..ends.len() {
            for at in unfilled[part]..ends[part] {
                let place = &mut unfilled[part_of(slots[at])];
                slots.swap(at, *place);
                *place += 1;
                raw::prefetch(slots, *place + 4);
            }
        }
    }
    for (start, end) in starts.into_iter().zip(ends).filter(|_| shift > 0) {
        sort_numerically(&mut slots[start..end]);
    }
}

#[inline(always)]
fn extremes<T: Ord + Copy>(slots: &[Slot], of: impl Fn(u128) -> T) -> (T, T) {
    let first = of(slots[0].0);
    slots
        .iter()
        .fold((first, first), |(least, most), slot| (least.min(of(slot.0)), most.max(of(slot.0))))
}

/// Gives a number that no sort key is above.
fn write_sort_keys(slots: &[Slot], sort_keys: &mut [SortKey]) -> SortKey {
    const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
    let (least, most) = extremes(slots, |slot| (slot >> 64) as u64);
    let (least, most) = if most - least >= slots.len() as u64 / 4 {
        (u128::from(least) << 64, u128::from(most) << 64 | u128::from(u64::MAX))
    } else {
        extremes(slots, |slot| slot)
    };
    let shift = (most - least).leading_zeros().min(127);
    let top = |slot: u128| ((slot - least) << shift >> 64) as u64;
    for ((sort_key, slot), index) in sort_keys.iter_mut().zip(slots).zip(0..) {
        *sort_key = top(slot.0) & !INDEX_MASK | index;
    }
    top(most) | INDEX_MASK
}

/// Gives the size of the largest bucket.
fn partition(
    sort_keys: &[SortKey],
    highest: SortKey,
    partitioned: &mut [SortKey],
    offsets: &mut Vec<u32>,
) -> u32 {
    let shift = (sort_keys.len() - 1).leading_zeros();
    offsets.clear();
    offsets.resize((highest >> shift) as usize + 1, 0);
    let offsets = &mut offsets[..];
    sort_keys.iter().for_each(|&sort_key| offsets[(sort_key >> shift) as usize] += 1);
    let (mut total, mut largest) = (0, 0);
    for count in &mut *offsets {
        largest = largest.max(*count);
        total += std::mem::replace(count, total);
    }
    for &sort_key in sort_keys {
        let place = &mut offsets[(sort_key >> shift) as usize];
        partitioned[*place as usize] = sort_key;
        *place += 1;
    }
    largest
}

/// Holds back the three highest so far. Without a branch, that sorts buckets of up to four, which
/// are nearly all.
fn sort_neighbours(partitioned: &mut [SortKey]) {
    partitioned[..3].sort_unstable();
    let (mut third, mut second, mut first) = (partitioned[0], partitioned[1], partitioned[2]);
    let in_order = |a: SortKey, b: SortKey| (a.min(b), a.max(b));
    for at in 3..partitioned.len() {
        let mut lower;
        (lower, first) = in_order(partitioned[at], first);
        (lower, second) = in_order(lower, second);
        (partitioned[at - 3], third) = in_order(lower, third);
    }
    let end = partitioned.len();
    partitioned[end - 3..].copy_from_slice(&[third, second, first]);
}

/// Orders the slots as the sort keys in the upper half of `words` are. Each slot passes through two
/// words whose sort keys have been read.
fn gather(slots: &mut [Slot], words: &mut [u64]) {
    let len = slots.len();
    for at in 0..len {
        let Slot(slot) = slots[words[len + at] as usize % (1 << INDEX_BITS)];
        words[2 * at..2 * at + 2].copy_from_slice(&[slot as u64, (slot >> 64) as u64]);
    }
    for (slot, &[low, high]) in slots.iter_mut().zip(words.as_chunks().0) {
        *slot = Slot(u128::from(high) << 64 | u128::from(low));
    }
}

fn insertion_sort(slots: &mut [Slot]) {
    for unsorted in 1..slots.len() {
        let (slot, mut place) = (slots[unsorted], unsorted);
        if slots[place - 1] <= slot {
            continue;
        }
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
    fn sorts_whichever_bits_differ() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..600 {
            let shared = rng.u128(..);
            let mut bits = || u128::MAX.unbounded_shr(rng.u32(..=128)) << rng.u32(..128);
            let differing = bits() | [0, bits()][round % 2];
            let len = if round < 6 { (1 << INDEX_BITS) + round } else { rng.usize(..3000) };
            let mut slots: Vec<_> =
                (0..len).map(|_| Slot(shared ^ rng.u128(..) & differing)).collect();
            let mut expected = slots.clone();
            expected.sort();
            sort_numerically(&mut slots);
            assert!(slots == expected, "round {round}");
        }
    }
}
