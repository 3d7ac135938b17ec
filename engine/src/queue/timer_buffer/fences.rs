//! The positions that part a timer buffer's buckets, and finding a record's place among them.

use std::sync::OnceLock;

use super::guide::Guide;
use crate::key::{self, Bound, Position, head};

/// Fence `i` is the least position that belongs in bucket `i + 1`.
#[derive(Debug)]
pub(super) struct Fences {
    bounds: Vec<Bound>,
    /// Of each suffix, and one more above all.
    abbreviations: Vec<u128>,
    /// Made when they are first needed after a change.
    guides: OnceLock<Guides>,
}

/// A binary search for each write would cost more than all the rest of it.
#[derive(Debug)]
pub(super) struct Guides {
    /// By the first eight bytes of a suffix, its *head*, which is usually a time.
    by_head: Guide,
    /// By the next eight, for each head that many fences share, such as the end of a window.
    within_heads: Vec<(u64, Guide)>,
    /// The leading fences that have gone since.
    dropped: u32,
}

/// So many fences of one head get a guide of their own.
const LEAST_SHARING: usize = 8;

impl Guides {
    fn new(fences: &[u128]) -> Self {
        let (mut within_heads, mut start) = (Vec::new(), 0);
        for sharing in fences.chunk_by(|&a, &b| head(a) == head(b)) {
            if sharing.len() >= LEAST_SHARING {
                within_heads.push((head(sharing[0]), Guide::new(start, sharing, |it| it as u64)));
            }
            start += sharing.len();
        }
        Self { by_head: Guide::new(0, fences, head), within_heads, dropped: 0 }
    }

    /// A bucket for suffixes with this head, and whether it is surely theirs.
    #[inline(always)]
    pub(super) fn guess(&self, head: u64) -> (u32, bool) {
        let (bucket, is_sure) = self.by_head.guess(head);
        (bucket.saturating_sub(self.dropped), is_sure)
    }

    /// None if it takes a search to tell.
    #[inline(always)]
    pub(super) fn bucket_within_head(&self, suffix: &[u8]) -> Option<u32> {
        let abbreviation = key::abbreviate(suffix);
        let at = self.within_heads.binary_search_by_key(&head(abbreviation), |it| it.0).ok()?;
        let (bucket, is_sure) = self.within_heads[at].1.guess(abbreviation as u64);
        is_sure.then_some(bucket.saturating_sub(self.dropped))
    }
}

impl Fences {
    pub(super) fn new(bounds: Vec<Bound>) -> Self {
        let abbreviations = vec![u128::MAX];
        let mut fences = Self { bounds: Vec::new(), abbreviations, guides: OnceLock::new() };
        fences.insert(0, bounds);
        fences
    }

    pub(super) fn bounds(&self) -> &[Bound] {
        &self.bounds
    }

    pub(super) fn into_bounds(self) -> Vec<Bound> {
        self.bounds
    }

    pub(super) fn memory(&self) -> usize {
        self.bounds.len() * (size_of::<Bound>() + size_of::<u128>() + 2 * Guide::MEMORY_PER_FENCE)
    }

    /// Puts `bounds` before the fence `at`.
    pub(super) fn insert(&mut self, at: usize, bounds: Vec<Bound>) {
        let abbreviations = bounds.iter().map(|bound| key::abbreviate(&bound.suffix));
        self.abbreviations.splice(at..at, abbreviations);
        self.bounds.splice(at..at, bounds);
        self.guides = OnceLock::new();
    }

    pub(super) fn drop_first(&mut self, count: usize) {
        self.abbreviations.drain(..count);
        self.bounds.drain(..count);
        self.guides.get_mut().into_iter().for_each(|guides| guides.dropped += count as u32);
        // Their cells would crowd out those that are left.
        if self.guides.get().is_some_and(|guides| guides.dropped as usize > self.bounds.len()) {
            self.guides = OnceLock::new();
        }
    }

    #[inline(always)]
    pub(super) fn guides(&self) -> &Guides {
        self.guides.get_or_init(|| Guides::new(&self.abbreviations[..self.bounds.len()]))
    }

    /// Whether all fences have a lower head.
    #[inline(always)]
    pub(super) fn are_below(&self, head: u64) -> bool {
        let last = self.abbreviations.iter().nth_back(1);
        last.is_none_or(|&last| key::head(last) < head)
    }

    #[inline(never)]
    pub(super) fn search(&self, position: Position<'_>) -> usize {
        let abbreviation = key::abbreviate(position.suffix);
        let below = self.abbreviations.partition_point(|&fence| fence < abbreviation);
        if self.abbreviations[below] > abbreviation {
            return below;
        }
        below + self.bounds[below..].partition_point(|fence| !fence.is_above(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_bucket_that_counting_fences_would_however_they_are_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut guided = [0, 0];
        for round in 0..300 {
            let (least, spread) = ([0, 1 << 40, u64::MAX - 500][round % 3], 1 << rng.u32(..64));
            let mut key = || {
                let usual = least.saturating_add(rng.u64(..spread));
                let head =
                    [usual, usual, usual, usual, usual, 0, u64::MAX][rng.usize(..5 + round % 3)];
                let (group, len) = (rng.u8(..2), rng.usize(..12));
                let bytes = if round % 2 == 0 { 2 } else { 3 };
                let rest = (0..len).map(|_| [0, 0xff, rng.u8(..)][rng.usize(..bytes)]).collect();
                [vec![group], head.to_be_bytes().to_vec(), rest].concat()
            };
            let mut bounds: Vec<_> =
                (0..round).map(|_| Bound::at(Position::of(&key(), 1))).collect();
            bounds.sort_by(|a, b| a.position().compare(b.position()));
            let mut fences = Fences::new(bounds.clone());
            fences.guides();
            fences.drop_first(bounds.drain(..round % 4 * round / 4).count());
            for probe in (0..200).map(|_| key()) {
                let position = Position::of(&probe, 1);
                let passed = bounds.iter().filter(|fence| !fence.is_above(position)).count();
                assert_eq!(fences.search(position), passed);
                let (bucket, is_sure) = fences.guides().guess(head(key::abbreviate(&probe[1..])));
                let by_head = is_sure.then_some(bucket);
                let within_head = fences.guides().bucket_within_head(position.suffix);
                for (bucket, guided) in [by_head, within_head].into_iter().zip(&mut guided) {
                    assert!(bucket.is_none_or(|bucket| bucket as usize == passed));
                    *guided += usize::from(bucket.is_some());
                }
            }
        }
        assert!(guided[0] > 10_000 && guided[1] > 100, "{guided:?}");
    }
}
