//! What in a tree is dead, judged from the tables' properties without reading an entry.

use std::sync::Arc;

use super::{Run, Tree, VirtualTable};
use crate::error::Result;
use crate::key::KeyRange;
use crate::value::{NEVER, is_expired};

impl Tree {
    /// How much garbage makes rewriting the whole tree worth it. A queue's tables are mostly
    /// dropped whole in the end, so it can wait longer.
    pub(crate) fn garbage_limit(&self) -> f64 {
        self.stored_bytes * if self.is_queue() { 2.0 / 3.0 } else { 0.25 }
    }

    /// An estimate of the bytes that are clipped away, deleted or expired. Values that were
    /// overwritten are left out: the sizes of the runs bound those.
    pub(crate) fn garbage(&self) -> f64 {
        self.garbage_under(&self.runs)
    }

    /// Whether merging all runs is worth it for the space. What a queue has consumed counts only from
    /// the next flush on: one that is catching up would have the rest rewritten just before its turn.
    pub(crate) fn has_too_much_garbage(&self) -> bool {
        let hiding = self.runs.len().saturating_sub(self.is_queue().into());
        self.garbage_under(&self.runs[..hiding]) > self.garbage_limit()
    }

    /// Counts the range deletes of only the oldest runs, `hiding`.
    fn garbage_under(&self, hiding: &[Arc<Run>]) -> f64 {
        let now = self.header.clock.now();
        let (mut dead, mut entries, mut deletes) = (0.0, 0.0, 0.0);
        for (run, age) in self.runs.iter().zip(1..) {
            let newer = hiding.get(age..).unwrap_or_default();
            for table in &run.tables {
                let properties = table.physical.properties();
                let samples = properties.samples.iter().filter(|sample| {
                    is_expired(sample.expiry, now)
                        || !table.shows(&sample.key)
                        || newer.iter().any(|run| run.hides(&sample.key))
                });
                dead += samples.count() as f64 * table.bytes_per_sample() as f64;
                entries += properties.entries as f64;
                deletes += properties.deletes as f64;
            }
        }
        // A delete is dead itself, and probably hides one entry.
        let share_deleted = (2.0 * deletes / entries.max(1.0)).min(1.0);
        dead + (self.stored_bytes - dead).max(0.0) * share_deleted
    }

    /// An estimate of the bytes that merging all runs would leave.
    pub(crate) fn live_bytes(&self) -> f64 {
        let kept = (self.stored_bytes - self.garbage()).max(0.0);
        let largest_run = self.runs.iter().map(|run| run.bytes).max().unwrap_or(0);
        if self.is_queue() { kept } else { kept.min(largest_run as f64) }
    }

    pub(super) fn find_reclaim_time(&self) -> i64 {
        let mut expiring = Vec::new();
        for table in self.tables() {
            let samples =
                table.physical.properties().samples.iter().filter(|sample| sample.expiry != NEVER);
            expiring.extend(samples.map(|sample| (sample.expiry, table.bytes_per_sample())));
        }
        expiring.sort_unstable();
        let mut missing = self.garbage_limit();
        let enough = expiring.into_iter().find(|&(_, bytes)| {
            missing -= bytes as f64;
            missing < 0.0
        });
        enough.map_or(NEVER, |(expiry, _)| expiry)
    }

    /// Opens what it takes to tell how much the range deletes hide.
    pub(crate) fn open_hiding_and_hidden(&self) -> Result<()> {
        for (run, age) in self.runs.iter().zip(1..) {
            let is_hidden = self.runs[age..].iter().any(|newer| newer.has_range_deletes);
            if !is_hidden && !run.has_range_deletes {
                continue;
            }
            let tables = run.tables.iter().map(|table| &table.physical);
            tables
                .filter(|it| is_hidden || it.has_range_deletes())
                .try_for_each(|it| it.open().map(drop))?;
        }
        Ok(())
    }

    /// The tree without the tables that no read can tell from nothing, and how many those were.
    pub(crate) fn without_spent(&self) -> Option<(Arc<Self>, usize)> {
        let has_expired = |table: &VirtualTable| {
            is_expired(table.physical.properties().last_expiry, self.header.clock.now())
        };
        if !self.runs.iter().any(|run| run.has_range_deletes) && !self.tables().any(has_expired) {
            return None;
        }
        let (mut kept, mut spent) = (Vec::new(), 0);
        for (run, age) in self.runs.iter().zip(1..) {
            let is_needed = |table: &&VirtualTable| !self.is_spent(table, &kept, &self.runs[age..]);
            let needed: Vec<_> = run.tables.iter().filter(is_needed).collect();
            spent += run.tables.len() - needed.len();
            if needed.len() == run.tables.len() {
                kept.push(run.clone());
            } else {
                kept.extend(run.reduced_to(needed.into_iter().cloned().collect()));
            }
        }
        (spent > 0).then(|| (Self::new(self.header.clone(), kept), spent))
    }

    fn is_spent(&self, table: &VirtualTable, older: &[Arc<Run>], newer: &[Arc<Run>]) -> bool {
        let properties = table.physical.properties();
        let hides_nothing =
            |range: &KeyRange| older.iter().all(|run| run.overlapping(range).is_empty());
        if is_expired(properties.last_expiry, self.header.clock.now())
            && hides_nothing(&table.range)
        {
            return true;
        }
        let visible = |range: &KeyRange| range.intersection(&table.range);
        let Some(reader) = table.physical.if_open() else { return false };
        let mut range_deletes = reader.range_deletes.iter().map(|range| visible(&range));
        reader.spans.iter().all(|span| is_hidden(visible(span), newer))
            && range_deletes.all(|range| hides_nothing(&range) || is_hidden(range, newer))
    }
}

/// Whether the range deletes of `runs` together cover `rest`.
fn is_hidden(mut rest: KeyRange, runs: &[Arc<Run>]) -> bool {
    while !rest.is_empty() {
        let Some(hidden) = runs.iter().rev().find_map(|run| run.hidden_start(&rest)) else {
            return false;
        };
        rest = rest.beyond(&hidden, false);
    }
    true
}
