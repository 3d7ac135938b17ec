//! Which runs to merge: a pure function of a tree.
//!
//! Runs of similar size merge in tiers, which bounds write amplification. The younger runs
//! together never outgrow the oldest for long, which bounds space. Their number is capped, which
//! bounds reads and files.

use std::ops::Range;

use crate::options::Compression;
use crate::table::Codec;
use crate::tree::{Run, Tree};

/// The most runs that a tree has once compaction has caught up.
pub(crate) const TARGET_RUNS: usize = 12;

/// Smaller runs count as this big, so tiny ones merge whatever their ratio.
const LEAST_RUN_BYTES: u64 = 4 << 10;

/// A merge has a fixed cost, which adds up over so many trees of so few bytes. They merge less often.
const MANY_TREES: usize = 256;
const SMALL_TREE_BYTES: u64 = 256 << 10;

/// What a choice of runs and codecs depends on, beside the tree.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) memory_budget: u64,
    pub(crate) write_buffer: u64,
    pub(crate) compression: Compression,
    pub(crate) lookups: Lookups,
}

/// How a store has looked up keys in tables between its last two flushes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Lookups {
    Seldom,
    #[default]
    Singly,
    InBatches,
}

impl Policy {
    /// Adjacent runs to merge, apart from the `busy` oldest ones, in one of so many `trees`.
    pub(super) fn choose(self, tree: &Tree, busy: usize, trees: usize) -> Option<Range<usize>> {
        let range_deletes =
            tree.runs.iter().map(|run| run.range_delete_memory()).fold(0, u64::saturating_add);
        if busy == 0
            && (tree.has_too_much_garbage()
                || range_deletes > self.memory_budget / 8
                || tree.tables().any(|table| table.physical.metadata().is_outdated))
        {
            return Some(0..tree.runs.len());
        }
        let sizes: Vec<_> =
            tree.runs.iter().map(|run| run.bytes.clamp(LEAST_RUN_BYTES, 1 << 48)).collect();
        // What a queue holds is read once and then dropped, so merging it early is mostly wasted.
        let shape = if tree.is_queue() {
            Shape { tier: TARGET_RUNS, least_for_space: TARGET_RUNS }
        } else if trees > MANY_TREES && sizes.iter().sum::<u64>() < SMALL_TREE_BYTES {
            Shape { tier: 6, least_for_space: 6 }
        } else {
            Shape { tier: 4, least_for_space: 3 }
        };
        // A lookup passes a run with a filter at little cost, so those gather while there is room.
        // Operands would make it read most of them.
        let filtered = tree.runs.iter().rev().take_while(|run| run.filter.is_some()).count();
        let may_gather = sizes.len() < TARGET_RUNS && tree.header.definition.merge.is_none();
        let gathering = if may_gather { filtered } else { 0 };
        shape.choose(&sizes, busy, gathering).or_else(|| self.to_compress(tree, busy))
    }

    /// The codec for a merge into the run at `position`, counted from the oldest. The tree may have
    /// shrunk since that began with so many `bytes`.
    pub(crate) fn codec(self, tree: &Tree, position: usize, bytes: u64) -> Codec {
        let bytes = bytes.max(Run::total_bytes(&tree.runs));
        self.compression.codec(position < self.cold_runs(tree, bytes))
    }

    /// How many of the oldest runs should be compressed in a tree of so many bytes.
    fn cold_runs(self, tree: &Tree, bytes: u64) -> usize {
        if tree.is_queue() || bytes / 2 < self.memory_budget {
            return 0;
        }
        // Compressing the young ones too would cost updates a quarter of their speed.
        if self.lookups == Lookups::Seldom { tree.runs.len() } else { 1 }
    }

    /// Flushes do not compress, and without this a cold tree could rest with half its bytes like that.
    fn to_compress(self, tree: &Tree, busy: usize) -> Option<Range<usize>> {
        if self.compression != Compression::Cold {
            return None;
        }
        let all = Run::total_bytes(&tree.runs);
        let cold = tree.runs.get(busy..self.cold_runs(tree, all))?;
        let plain = Vec::from_iter(cold.iter().map(|run| run.plain_bytes()));
        let first = busy + plain.iter().position(|&bytes| bytes > 0)?;
        (plain.into_iter().fold(0, u64::saturating_add) > all / 32)
            .then_some(first..tree.runs.len())
    }
}

#[derive(Debug, Clone, Copy)]
struct Shape {
    /// How many runs of similar size merge.
    tier: usize,
    /// From how many runs on all merge once the oldest is the smaller half.
    least_for_space: usize,
}

impl Shape {
    /// The youngest runs that are `gathering` merge only for space.
    fn choose(self, sizes: &[u64], busy: usize, gathering: usize) -> Option<Range<usize>> {
        let (oldest, younger) = sizes.split_first()?;
        if busy == 0
            && sizes.len() >= self.least_for_space
            && younger.iter().sum::<u64>() >= *oldest
        {
            return Some(0..sizes.len());
        }
        let ends = busy + 1..=sizes.len() - gathering;
        let mut tiers = ends.rev().map(|end| tier_ending_at(sizes, busy, end));
        tiers.find(|tier| tier.len() >= self.tier).or_else(|| cheapest_to_cap(sizes, busy))
    }
}

/// The runs before `end` for as long as each is not much larger than the younger ones together.
fn tier_ending_at(sizes: &[u64], busy: usize, end: usize) -> Range<usize> {
    let (mut start, mut sum) = (end - 1, sizes[end - 1]);
    while start > busy && sizes[start - 1] <= sum + sum / 4 {
        start -= 1;
        sum += sizes[start];
    }
    start..end
}

fn cheapest_to_cap(sizes: &[u64], busy: usize) -> Option<Range<usize>> {
    // The busy runs will be one. Counting each would merge every new run into the one before, again
    // and again, while their own merge never gets a turn.
    let runs = sizes.len() - busy.saturating_sub(1);
    let len = (runs + 1).saturating_sub(TARGET_RUNS);
    let windows = (busy..=sizes.len() - len).map(|start| start..start + len).filter(|_| len >= 2);
    windows.min_by_key(|window| sizes[window.clone()].iter().sum::<u64>())
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Shape = Shape { tier: 4, least_for_space: 3 };

    #[test]
    fn merges_tiers_and_leaves_busy_runs_alone() {
        assert_eq!(USUAL.choose(&[100, 10, 10, 10], 0, 0), None);
        assert_eq!(USUAL.choose(&[100, 10, 10, 10, 10], 0, 0), Some(1..5));
        assert_eq!(USUAL.choose(&[100, 10, 10, 10, 10], 2, 0), None);
        assert_eq!(USUAL.choose(&[100, 60, 40], 0, 0), Some(0..3));
        assert_eq!(USUAL.choose(&[100, 60, 40], 1, 0), None);
    }

    #[test]
    fn runs_that_gather_merge_only_for_space() {
        assert_eq!(USUAL.choose(&[100, 10, 10, 10, 10, 10], 0, 5), None);
        assert_eq!(USUAL.choose(&[100, 10, 10, 10, 10, 10], 0, 1), Some(1..5));
        assert_eq!(USUAL.choose(&[50, 10, 10, 10, 10, 10], 0, 6), Some(0..6));
    }

    #[test]
    fn caps_the_runs_even_if_no_two_are_alike() {
        let sizes: Vec<_> = (0..14).rev().map(|exponent| 3u64.pow(exponent)).collect();
        assert_eq!(USUAL.choose(&sizes, 0, 0), Some(11..14));
        assert_eq!(USUAL.choose(&sizes[2..], 0, 0), None);
        assert_eq!(USUAL.choose(&sizes, 11, 0), None);
    }

    #[test]
    fn ten_thousand_flushes_of_new_keys_are_each_rewritten_a_few_times() {
        let (mut sizes, mut rewritten) = (Vec::new(), 0);
        for _ in 0..10_000 {
            sizes.push(1);
            while let Some(merged) = USUAL.choose(&sizes, 0, 0) {
                let sum = sizes.drain(merged.clone()).sum();
                sizes.insert(merged.start, sum);
                rewritten += sum;
            }
            assert!(sizes.len() <= TARGET_RUNS);
        }
        assert!(rewritten < 10 * 10_000, "{rewritten}");
    }
}
