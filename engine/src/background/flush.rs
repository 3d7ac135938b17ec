//! Flushing: sealed generations become tables, in order, and checkpoints are completed.

use std::sync::Arc;
use std::task::Waker;

use super::filters::run_filter;
use super::{CheckpointRequest, FileTracker, Generation, Retained, Sealed, Shared, State};
use crate::checkpoint::Checkpoint;
use crate::compaction::{Lookups, MOST_TABLE_LEN, Output};
use crate::error::{ErrorKind, Result};
use crate::fs::{FileName, UniqueId};
use crate::keyspace::Access;
use crate::read::{Layer, Layers, View};
use crate::resources::Priority;
use crate::table::{Reading, TableWriter};
use crate::tree::{Run, Tree, TreeRecord, Version};

/// With fewer lookups, a store counts as seldom read.
const FLUSHED_PER_LOOKUP: u64 = 4096;

impl Shared {
    /// Says whether more is waiting.
    pub(super) fn flush_turn(&self) -> Result<bool> {
        let oldest = self.state().sealed.front().cloned();
        let Some(generation) = oldest else {
            return self.catch_up_disk(&mut self.tracker.lock()).map(|()| false);
        };
        let (files, runs) = self.write_files(|writer| self.write_runs(&generation, writer))?;

        let mut tracker = self.tracker.lock();
        self.install_generation(&mut tracker, &generation, &files, runs);
        let checkpoint = generation.checkpoint.clone();
        drop(generation);
        if let Some(request) = checkpoint
            && let Some(waker) = self.complete_checkpoint(&mut tracker, &request)?
        {
            drop(tracker);
            waker.wake();
            tracker = self.tracker.lock();
        }
        self.catch_up_disk(&mut tracker)?;
        Ok(!self.state().sealed.is_empty())
    }

    /// One for each keyspace.
    fn write_runs(
        &self,
        generation: &Generation,
        writer: &mut TableWriter<'_>,
    ) -> Result<Vec<Option<Arc<Run>>>> {
        // A poll may need their order before the keyspaces ahead of them are written.
        for frozen in generation.keyspaces.values().flat_map(|sealed| &sealed.memtables) {
            if let Layer::TimerBuffer(timers) = frozen.layer() {
                timers.by_key();
            }
        }
        let (mut room, policy) = (self.room_for_filters(), self.policy());
        let write = |(id, Sealed { header, memtables }): (&u32, &Sealed)| {
            if memtables.is_empty() {
                return Ok(None);
            }
            let tree = self.state().version.get(id).cloned();
            let layers = &Layers { memtables: memtables.clone(), runs: Vec::new() };
            let bytes: usize = memtables.iter().map(|memtable| memtable.memory()).sum();
            // The index of a small run stays in the processor's cache anyway.
            let pays = header.definition.access == Access::Point
                && bytes >= self.settings.write_buffer / 16;
            let filter = pays.then(|| run_filter(memtables, &mut room)).flatten();
            let output = Output {
                writer,
                filter_room: filter.is_none().then_some(&mut room),
                policy,
                input: View { header, active: None, layers, reading: Reading::Uncached },
                bytes: bytes as u64,
                older: &Layers::of_runs(tree.as_ref().map_or(&[], |tree| &tree.runs)),
                table_len: MOST_TABLE_LEN,
                codec: self.settings.compression.codec(false),
                is_cancelled: &self.is_cancelled,
            };
            Ok(Run::new(output.write_all()?, filter))
        };
        generation.keyspaces.iter().map(write).collect()
    }

    fn install_generation(
        &self,
        tracker: &mut FileTracker,
        generation: &Generation,
        files: &[UniqueId],
        runs: Vec<Option<Arc<Run>>>,
    ) {
        let tables = runs.iter().flatten().flat_map(|run| &run.tables);
        let bytes: u64 = tables.map(|table| table.physical.metadata().len()).sum();
        let old = self.state().version.clone();
        let tree = |((&id, sealed), run): ((&u32, &Sealed), Option<Arc<Run>>)| {
            let header = sealed.header.clone();
            let tree = match (old.get(&id), run) {
                (Some(old), None) => old.with_header(header),
                (old, run) => Tree::new(
                    header,
                    old.iter().flat_map(|old| &old.runs).cloned().chain(run).collect(),
                ),
            };
            (id, tree)
        };
        let version: Version = generation.keyspaces.iter().zip(runs).map(tree).collect();
        if generation.log_len.is_some() {
            tracker.add_file(FileName::Log(generation.next_log - 1));
        }
        self.install(tracker, files, version, |state| {
            state.sealed.pop_front();
            state.flushed_generations += 1;
            state.replay_from = generation.next_log;
            state.stats.flushes += u64::from(bytes > 0);
            state.stats.flushed_bytes += bytes;
            if bytes > 0 {
                self.note_lookups(state, bytes);
            }
            self.request(state, Priority::Compaction);
        });
        tracing::debug!(dir = %self.table_store.dir().path().display(), files = files.len(), bytes, "flushed");
    }

    fn note_lookups(&self, state: &mut State, flushed_bytes: u64) {
        let counts = [self.gauges.filter_checks.get(), self.gauges.batched_checks.get()];
        let before = std::mem::replace(&mut state.lookup_counts, counts);
        let [all, batched] = [0, 1].map(|at| counts[at] - before[at]);
        state.lookups = if all < flushed_bytes / FLUSHED_PER_LOOKUP {
            Lookups::Seldom
        } else if batched > all / 4 * 3 {
            Lookups::InBatches
        } else {
            Lookups::Singly
        };
    }

    /// A checkpoint that finds no room fails alone. The waker is to be run with no lock held.
    fn complete_checkpoint(
        &self,
        tracker: &mut FileTracker,
        request: &Arc<CheckpointRequest>,
    ) -> Result<Option<Waker>> {
        let mut state = self.state();
        let Some(place) = state.pending.iter().position(|pending| pending.id == request.id) else {
            return Ok(None);
        };
        state.committing = Some((state.pending.remove(place), false));
        let version = state.version.clone();
        drop(state);

        let (dir, trees) = (self.table_store.dir(), TreeRecord::all_of(&version));
        let (file, stamp) = (self.table_store.new_id(), tracker.stamp(request.taken_at));
        let outcome = Checkpoint::write(dir, file, request.id, stamp, &request.metadata, trees);
        let outcome = outcome.and_then(|checkpoint| {
            tracker.add_checkpoint(&checkpoint);
            self.write_manifest(tracker, Some(&checkpoint)).map(|()| checkpoint)
        });
        match &outcome {
            Ok(_) => {
                tracing::info!(dir = %dir.path().display(), id = request.id, "checkpoint completed")
            }
            Err(error) if error.kind() == ErrorKind::NoSpace => {
                tracing::warn!(%error, id = request.id, "checkpoint failed")
            }
            Err(error) => return Err(error.clone()),
        }

        let mut state = self.state();
        let is_released = state.committing.take().is_some_and(|(_, is_released)| is_released);
        if let Ok(checkpoint) = &outcome {
            Retained { checkpoint: checkpoint.clone(), is_released }
                .add_to(&mut state.checkpoints, self.settings.retention);
            state.manifest_is_stale |= is_released;
        }
        let waker = request.resolve(outcome);
        self.changed.notify_all();
        Ok(waker)
    }
}
