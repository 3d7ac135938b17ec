//! A merge of adjacent runs, and which merges to do next.
//!
//! Short merges are done whole, many in one turn. A long one takes a step in each turn, which moves a
//! range of keys out of all input runs and into the oldest of them. The tree is sound after every
//! step, so a long merge frees disk as it goes, survives a restart, and can make way for a shorter one.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Policy;
use crate::key::{Key, KeyRange};
use crate::tree::{Run, Tree, Version, VirtualTable};

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) keyspace: u32,
    run_ids: Vec<u64>,
    /// The keys before this are done. None if it is done in one turn.
    pub(crate) from: Option<Key>,
    /// An estimate of all its input.
    pub(crate) bytes: u64,
    /// Whether a caller has asked for it.
    is_wanted: bool,
}

impl Job {
    fn new(keyspace: u32, runs: &[Arc<Run>], is_wanted: bool) -> Self {
        let run_ids = runs.iter().map(|run| run.id).collect();
        Self { keyspace, run_ids, from: None, bytes: Run::total_bytes(runs), is_wanted }
    }

    /// Where the inputs are now. Runs leave a tree when they become empty.
    pub(crate) fn inputs(&self, tree: &Tree) -> Option<Range<usize>> {
        let is_input = |run: &Arc<Run>| self.run_ids.contains(&run.id);
        Some(tree.runs.iter().position(is_input)?..tree.runs.iter().rposition(is_input)? + 1)
    }

    /// An estimate of the input that is still to be merged.
    fn bytes_left(&self, tree: &Tree) -> u64 {
        let from = self.from.as_deref().unwrap_or_default();
        let inputs = &tree.runs[self.inputs(tree).unwrap_or_default()];
        inputs.iter().map(|run| run.bytes_from(from)).fold(0, u64::saturating_add)
    }

    /// The tree after the keys in `range` have been merged into `output`.
    pub(crate) fn apply(
        &self,
        tree: &Tree,
        range: &KeyRange,
        mut output: Vec<VirtualTable>,
    ) -> Arc<Tree> {
        let runs = tree.runs.iter().filter_map(|run| {
            if self.run_ids.contains(&run.id) {
                run.replacing(range, std::mem::take(&mut output))
            } else {
                Some(run.clone())
            }
        });
        Tree::new(tree.header.clone(), runs.collect())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Jobs {
    /// The long ones in progress. The last one runs; each began as under half of what was left of the one before.
    stack: Vec<Job>,
    /// Keyspaces that a caller wants merged into one run.
    pub(crate) wanted_whole: BTreeSet<u32>,
}

impl Jobs {
    /// The jobs of the next turn: none, some short ones, or a long one.
    pub(crate) fn next(&mut self, version: &Version, policy: Policy) -> Vec<Job> {
        self.stack.retain(|job| {
            version.get(&job.keyspace).is_some_and(|tree| job.inputs(tree).is_some())
        });
        self.wanted_whole.retain(|id| version.get(id).is_some_and(|tree| !tree.runs.is_empty()));
        let due =
            version.iter().filter_map(|(&id, tree)| self.due(id, tree, policy, version.len()));
        let mut due: Vec<_> = due.collect();
        if due.is_empty() && self.stack.is_empty() {
            let runs = policy.runs_to_move(version).into_iter();
            due.extend(runs.map(|(id, run)| Job::new(id, std::slice::from_ref(run), false)));
        }
        due.sort_by_key(|job| job.bytes);

        let (mut room, most) = (policy.turn_len(version), policy.table_len(0));
        let fits = |job: &&Job| {
            job.bytes <= most && room.checked_sub(job.bytes).map(|left| room = left).is_some()
        };
        let short = due.iter().take_while(fits).count();
        if short > 0 {
            due.truncate(short);
            return due;
        }
        let left = self.stack.last().map(|job| job.bytes_left(&version[&job.keyspace]));
        let goes_first = |job: &Job| left.is_none_or(|left| job.bytes < left / 2);
        let smallest = due.into_iter().next().filter(goes_first);
        self.stack.extend(smallest.map(|job| Job { from: Some(Key::new()), ..job }));
        self.stack.last().cloned().into_iter().collect()
    }

    fn due(&self, keyspace: u32, tree: &Tree, policy: Policy, trees: usize) -> Option<Job> {
        let own = self.stack.iter().filter(|job| job.keyspace == keyspace);
        let busy = own.filter_map(|job| job.inputs(tree)).map(|runs| runs.end).max().unwrap_or(0);
        if busy == 0 && self.wanted_whole.contains(&keyspace) {
            return Some(Job::new(keyspace, &tree.runs, true));
        }
        policy.choose(tree, busy, trees).map(|runs| Job::new(keyspace, &tree.runs[runs], false))
    }

    /// Notes that a job has come to `end`, where none is the end of all keys.
    pub(crate) fn advance(&mut self, job: Job, end: Option<&[u8]>) {
        if job.is_wanted {
            self.wanted_whole.remove(&job.keyspace);
        }
        if job.from.is_some() {
            self.stack.pop();
            let from = end.map(Key::from_slice);
            self.stack.extend(end.map(|_| Job { from, is_wanted: false, ..job }));
        }
    }
}
