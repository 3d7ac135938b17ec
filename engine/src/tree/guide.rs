//! Leads from a key's first bits to about its table. Searching each run would take much of a lookup's time.

use crate::key::head;

#[derive(Debug)]
pub(super) struct TableGuide {
    lowest: u64,
    shift: u32,
    /// For each of some even stretches of keys, how many tables end before it. Never empty.
    passed: Box<[u32]>,
}

impl TableGuide {
    /// For tables with these abbreviated starts and ends, in order.
    pub(super) fn new(bounds: &[[u128; 2]]) -> Self {
        const STRETCHES_PER_TABLE: u64 = 8;
        let lowest = bounds.first().map_or(0, |&[_, end]| head(end));
        let span = bounds.last().map_or(0, |&[start, _]| head(start).saturating_sub(lowest));
        let width = span / (STRETCHES_PER_TABLE * bounds.len().max(1) as u64);
        let shift = u64::BITS - width.leading_zeros();
        let before = |bits| bounds.partition_point(|&[_, end]| head(end) < bits) as u32;
        let passed = (0..=span >> shift).map(|stretch| before(lowest + (stretch << shift)));
        Self { lowest, shift, passed: passed.collect() }
    }

    /// At least so many tables end before this abbreviation, and usually at most one more.
    #[inline(always)]
    pub(super) fn least_below(&self, abbreviation: u128) -> usize {
        let stretch = head(abbreviation).saturating_sub(self.lowest) >> self.shift;
        self.passed[(stretch as usize).min(self.passed.len() - 1)] as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_overshoots_and_is_close_for_even_tables() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..400 {
            let (len, is_even) = (rng.u128(1..60), round % 2 == 0);
            let mut cuts = Vec::from_iter((0..=len).map(|at| match is_even {
                true => (at + 9) << 112,
                false => rng.u128(..) >> rng.u32(..128),
            }));
            cuts.sort();
            let bounds = Vec::from_iter(cuts.array_windows().copied());
            let guide = TableGuide::new(&bounds);
            let near_cuts =
                cuts.iter().flat_map(|cut| [cut.wrapping_sub(1), *cut, cut + (1 << 70)]);
            for abbreviation in near_cuts.chain([0, u128::MAX]) {
                let below = bounds.partition_point(|[_, end]| *end < abbreviation);
                let least = guide.least_below(abbreviation);
                assert!(least <= below && (!is_even || below.min(bounds.len() - 1) <= least + 1));
            }
        }
    }
}
