//! Compacting: spent tables are dropped, and runs are merged.

use super::Shared;
use crate::compaction::{Job, Output};
use crate::error::Result;
use crate::key::KeyRange;
use crate::read::{Layers, View};
use crate::table::{FilterRoom, Reading, TableWriter};
use crate::tree::{Tree, Version, VirtualTable};

impl Shared {
    /// Says whether there may be more to do.
    pub(super) fn compaction_turn(&self) -> Result<bool> {
        let mut jobs = self.jobs.lock();
        self.drop_spent_tables()?;
        let mut state = self.state();
        jobs.wanted_whole.append(&mut state.wanted_whole);
        let version = state.version.clone();
        drop(state);

        let due = jobs.next(&version, self.policy());
        if due.is_empty() {
            return Ok(false);
        }
        let room = &mut self.room_for_filters();
        let (files, merged) = self.write_files(|writer| {
            due.iter()
                .map(|job| self.merge(job, &version[&job.keyspace], writer, room))
                .collect::<Result<Vec<_>>>()
        })?;
        drop(version);

        let mut tracker = self.tracker.lock();
        let mut version = Version::clone(&self.state().version);
        let (merges, mut bytes, mut finished) = (due.len(), 0, 0);
        for (job, (done, tables)) in due.into_iter().zip(merged) {
            bytes += tables.iter().map(|table| table.physical.metadata().len()).sum::<u64>();
            finished += u64::from(done.end().is_none());
            // Flushes have gone on meanwhile, and may even have dropped the keyspace.
            version.entry(job.keyspace).and_modify(|tree| *tree = job.apply(tree, &done, tables));
            jobs.advance(job, done.end());
        }
        self.install(&mut tracker, &files, version, |state| {
            state.stats.compacted_bytes += bytes;
            state.stats.compactions += finished;
        });
        let dir = self.table_store.dir().path().display();
        tracing::debug!(%dir, merges, finished, bytes, "compacted");
        self.catch_up_disk(&mut tracker).map(|()| true)
    }

    fn drop_spent_tables(&self) -> Result<()> {
        // Before the lock, since it reads.
        let version = self.state().version.clone();
        version.values().try_for_each(|tree| tree.open_hiding_and_hidden())?;
        drop(version);

        let mut tracker = self.tracker.lock();
        let mut version = Version::clone(&self.state().version);
        let mut dropped = 0;
        for tree in version.values_mut() {
            if let Some((rest, spent)) = tree.without_spent() {
                *tree = rest;
                dropped += spent as u64;
            }
        }
        if dropped > 0 {
            self.install(&mut tracker, &[], version, |state| {
                state.stats.tables_dropped_unread += dropped
            });
            let dir = self.table_store.dir().path().display();
            tracing::debug!(%dir, tables = dropped, "dropped spent tables");
        }
        self.catch_up_disk(&mut tracker)
    }

    /// Does the job or its next step, and gives the keys that it has dealt with.
    fn merge(
        &self,
        job: &Job,
        tree: &Tree,
        writer: &mut TableWriter<'_>,
        filter_room: &mut FilterRoom,
    ) -> Result<(KeyRange, Vec<VirtualTable>)> {
        let Some(inputs) = job.inputs(tree) else { unreachable!("a job is chosen by its inputs") };
        let (policy, layers) = (self.policy(), &Layers::of_runs(&tree.runs[inputs.clone()]));
        let mut output = Output {
            writer,
            filter_room: Some(filter_room),
            policy,
            input: View { header: &tree.header, active: None, layers, reading: Reading::Uncached },
            bytes: job.bytes,
            older: &Layers::of_runs(&tree.runs[..inputs.start]),
            table_len: policy.table_len(job.bytes),
            codec: policy.codec(tree, inputs.start, job.bytes),
            is_cancelled: &self.is_cancelled,
        };
        match &job.from {
            Some(from) => {
                output.write_table(from).map(|(done, table)| (done, Vec::from_iter(table)))
            }
            None => Ok((KeyRange::all(), output.write_all()?)),
        }
    }
}
