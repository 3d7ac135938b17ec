//! Handing memtables to the background, and taking up the tables that come back.

use std::sync::Arc;
use std::time::Instant;

use super::Store;
use super::open::Stage;
use crate::background::{CheckpointRequest, Generation, Sealed, State};
use crate::compaction::TARGET_RUNS;
use crate::error::Result;
use crate::options::Settings;
use crate::read::Layers;
use crate::resources::Priority;
use crate::stats::StallCause;
use crate::tree::Run;
use crate::value::{NEVER, is_expired};

/// The most generations that wait for their flush.
const MOST_SEALED: usize = 8;

/// What a generation takes.
#[derive(Debug)]
pub(super) enum Sealing {
    All,
    Checkpoint(Arc<CheckpointRequest>),
    /// Only without a log, where no generation but a checkpoint's is ever recovered.
    AllButHot,
}

impl Store {
    pub(super) fn flush_keeps_up(&self) -> impl Fn(&State) -> bool + use<> {
        let Settings { write_buffer, most_buffered, .. } = self.shared.settings;
        let most_memory = most_buffered + write_buffer / 2;
        move |state| {
            let logs: u64 = state.sealed.iter().filter_map(|generation| generation.log_len).sum();
            state.sealed.len() < MOST_SEALED
                && state.sealed_memory().max(logs as usize) <= most_memory
        }
    }

    fn compaction_keeps_up(&self) -> impl Fn(&State) -> bool + use<> {
        // Without workers, this wait is what makes compaction happen at all.
        let most_runs = if self.shared.has_workers() { 2 * TARGET_RUNS } else { TARGET_RUNS };
        move |state| state.most_runs() <= most_runs
    }

    /// Seals keyspaces and the log as one generation, once the background has room for it.
    pub(super) fn seal_with(&mut self, sealing: Sealing) -> Result<()> {
        self.stall(StallCause::Flush, Priority::Flush, self.flush_keeps_up())?;
        self.stall(StallCause::Compaction, Priority::Compaction, self.compaction_keeps_up())?;
        let log = self.log.as_mut().filter(|log| log.has_ops());
        let log_len = log.map(|log| self.shared.watch(log.rotate())).transpose()?;
        let next_log =
            self.log.as_ref().map_or_else(|| self.shared.state().replay_from, |log| log.number());
        self.hand_over(next_log, log_len, sealing)
    }

    /// Seals to free something, unless that would mean waiting. A failure that matters
    /// reaches the next write.
    pub(super) fn seal_if_easy(&mut self) {
        let state = self.shared.state();
        let is_easy = state.check().is_ok()
            && self.flush_keeps_up()(&state)
            && self.compaction_keeps_up()(&state);
        drop(state);
        if is_easy && !self.is_hurried && matches!(self.stage, Stage::Ready) {
            let _ = self.seal_with(Sealing::All);
        }
    }

    pub(super) fn hand_over(
        &mut self,
        next_log: u64,
        log_len: Option<u64>,
        sealing: Sealing,
    ) -> Result<()> {
        let keyspaces = self.keyspaces.iter_mut().map(|(id, data)| {
            if !(matches!(sealing, Sealing::AllButHot) && data.buffer.keep_if_hot()) {
                data.buffer.seal(matches!(sealing, Sealing::Checkpoint(_)));
            }
            let memtables = data.base().unsealed_memtables().to_vec();
            (id, Sealed { header: data.base().header.clone(), memtables })
        });
        let keyspaces = keyspaces.collect();
        let checkpoint =
            if let Sealing::Checkpoint(request) = sealing { Some(request) } else { None };
        let generation = Generation { keyspaces, next_log, log_len, checkpoint };

        let mut state = self.shared.state();
        state.check()?;
        state.pending.extend(generation.checkpoint.clone());
        state.sealed.push_back(Arc::new(generation));
        self.shared.request(&mut state, Priority::Flush);
        drop(state);
        (self.generations, self.dropped_bytes) = (self.generations + 1, 0);
        self.writes_when_sealed = self.write_count;
        for (_, data) in self.keyspaces.iter_mut() {
            (data.buffer.base_mut().unsealed, data.consumed) = (0, 0);
        }
        self.catch_up();
        self.recount(0);
        Ok(())
    }

    /// Waits, if it has to, and counts that as a stall.
    pub(super) fn stall(
        &mut self,
        cause: StallCause,
        priority: Priority,
        is_over: impl Fn(&State) -> bool,
    ) -> Result<()> {
        if !is_over(&self.shared.state()) {
            return self.count_stall(cause, |store| store.wait_for(priority, is_over));
        }
        if self.account.is_signalled() {
            self.catch_up();
        }
        Ok(())
    }

    pub(super) fn count_stall(
        &mut self,
        cause: StallCause,
        wait: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.shared.state();
        let stats = &mut state.stats;
        (stats.stalls, stats.stall, stats.last_stall) =
            (stats.stalls + 1, Some(cause), Some(cause));
        drop(state);
        let started = Instant::now();
        let outcome = wait(self);
        let took = started.elapsed();
        let mut state = self.shared.state();
        state.stats.stall = None;
        state.stats.stalled_for += took;
        drop(state);
        tracing::debug!(dir = %self.dir().display(), ?cause, ?took, "the writer stalled");
        outcome
    }

    /// Takes up each new version meanwhile, so that the files of the old one can go.
    pub(super) fn wait_for(
        &mut self,
        priority: Priority,
        is_over: impl Fn(&State) -> bool,
    ) -> Result<()> {
        loop {
            let has_changed = |state: &State| is_over(state) || self.account.is_signalled();
            let outcome = self.shared.wait_for(priority, has_changed);
            let is_done = outcome.is_err() || is_over(&self.shared.state());
            self.catch_up();
            self.retired.release();
            if is_done {
                return outcome;
            }
        }
    }

    /// Replaces the layers with the background's current ones, which give the same answers.
    pub(super) fn catch_up(&mut self) {
        self.account.clear_signal();
        self.headroom = 0;
        let state = self.shared.state();
        let (version, sealed, durable_log) =
            (state.version.clone(), state.sealed.clone(), state.durable_replay_from);
        let flushed_generations = state.flushed_generations;
        drop(state);
        self.republish(&version, flushed_generations);
        if let Some(log) = &mut self.log {
            log.forget_before(durable_log);
        }
        for (id, data) in self.keyspaces.iter_mut() {
            let tree = version.get(&id);
            let sealed = sealed.iter().rev().filter_map(|generation| generation.keyspaces.get(&id));
            let unsealed = data.base().unsealed_memtables().iter();
            let memtables = unsealed.chain(sealed.clone().flat_map(|sealed| &sealed.memtables));
            let runs = tree.map_or(&[][..], |tree| &tree.runs);
            let Layers { memtables: old_memtables, runs: old_runs } = &*data.base().layers;
            // Memtables only ever leave here.
            if memtables.clone().count() != old_memtables.len()
                || !runs.iter().map(Arc::as_ptr).eq(old_runs.iter().map(Arc::as_ptr))
            {
                let is_gone = |old: &&Arc<Run>| !runs.iter().any(|run| Arc::ptr_eq(run, old));
                let gone = old_runs.iter().filter(is_gone).cloned().collect();
                let memtables = memtables.cloned().collect();
                data.buffer.base_mut().layers = Arc::new(Layers { memtables, runs: runs.to_vec() });
                self.retired.add(gone, self.shared.background().workers);
            }

            let clocks = sealed.map(|sealed| &sealed.header).chain(tree.map(|tree| &tree.header));
            let handed_over = clocks.map(|header| header.clock.now()).next().unwrap_or(i64::MIN);
            let unknown_to_compaction =
                tree.filter(|tree| !is_expired(tree.reclaim_at, handed_over));
            data.reclaim_at = unknown_to_compaction
                .map_or((NEVER, 0), |tree| (tree.reclaim_at, tree.stored_bytes as u64));
        }
    }
}
