//! Which files exist, which are durable, and which can go.
//!
//! A file is removed only once a manifest that does without it is durable. Readers that still have one
//! of its tables are the table store's concern.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Retained, Shared, State};
use crate::checkpoint::{Checkpoint, Pin, Stamp};
use crate::error::{ErrorKind, Result};
use crate::fs::{FileName, UniqueId};
use crate::manifest::Manifest;
use crate::table::{FileRef, TableWriter};
use crate::tree::{TreeRecord, Version};

/// Its lock is held for every change of the version, so changes never cross.
#[derive(Debug)]
pub(crate) struct FileTracker {
    /// As it is on disk.
    manifest: Manifest,
    /// The checkpoints that it names.
    retained: Vec<Checkpoint>,
    /// Every checkpoint that someone may still hold.
    pins: Vec<Pin>,
    /// The files to remove once nothing needs them.
    files: BTreeSet<FileName>,
    /// Tables are synced only when a manifest first names them, and most never get that far.
    unsynced: BTreeSet<UniqueId>,
}

impl FileTracker {
    pub(crate) fn new(
        manifest: Manifest,
        retained: Vec<Checkpoint>,
        files: BTreeSet<FileName>,
    ) -> Self {
        let pins = retained.iter().map(Checkpoint::pin).collect();
        Self { manifest, retained, pins, files, unsynced: BTreeSet::new() }
    }

    pub(super) fn retained(&self) -> &[Checkpoint] {
        &self.retained
    }

    /// For the next checkpoint.
    pub(super) fn stamp(&self, taken_at: SystemTime) -> Stamp {
        Stamp::new(self.manifest.store, taken_at, self.manifest.last_rank)
    }

    pub(super) fn add_file(&mut self, file: FileName) {
        self.files.insert(file);
    }

    pub(super) fn add_checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.files.insert(checkpoint.file());
        self.pins.push(checkpoint.pin());
    }

    fn unneeded(&mut self, live: &Version) -> Vec<FileName> {
        let live = live.values().flat_map(|tree| &tree.runs).flat_map(|run| &run.files).copied();
        let mut needed = BTreeSet::new();
        needed.extend(TreeRecord::files(&self.manifest.trees).map(FileRef::file_name).chain(live));
        self.pins.retain(|pin| pin.add_files_to(&mut needed));
        let Manifest { has_log, replay_from, .. } = self.manifest;
        let is_replayed = |file: &FileName| matches!(*file, FileName::Log(number) if has_log && number >= replay_from);
        self.files.difference(&needed).filter(|file| !is_replayed(file)).copied().collect()
    }
}

impl Shared {
    /// Publishes `version`, which has the new `files`, together with whatever `note` changes.
    pub(super) fn install(
        &self,
        tracker: &mut FileTracker,
        files: &[UniqueId],
        version: Version,
        note: impl FnOnce(&mut State),
    ) {
        tracker.files.extend(files.iter().copied().map(FileName::Table));
        if !self.settings.is_logged() {
            tracker.unsynced.extend(files);
        }
        let mut state = self.state();
        let replaced = std::mem::replace(&mut state.version, Arc::new(version));
        state.manifest_is_stale |= self.settings.is_logged() || !state.is_open;
        note(&mut state);
        self.table_store.account().signal();
        self.changed.notify_all();
        // Unmapping tables takes time that the writer should not wait for.
        drop(state);
        drop(replaced);
    }

    /// Gives the files that `write` has made. If it is given up for lack of room or a close, they are
    /// removed. Any other failure stops the store, which then deletes nothing.
    pub(super) fn write_files<T>(
        &self,
        write: impl FnOnce(&mut TableWriter<'_>) -> Result<T>,
    ) -> Result<(Vec<UniqueId>, T)> {
        let mut writer = TableWriter::new(&self.table_store, self.settings.is_logged());
        let outcome = write(&mut writer).and_then(|tables| writer.finish().map(|()| tables));
        let files = writer.into_files();
        if outcome
            .as_ref()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::NoSpace | ErrorKind::Closed))
        {
            files.iter().for_each(|&id| _ = self.remove(FileName::Table(id)));
        }
        Ok((files, outcome?))
    }

    fn remove(&self, file: FileName) -> bool {
        let may_delete = self.state().failure.is_none();
        may_delete && self.table_store.remove(file)
    }

    /// Writes the manifest if it is behind, and removes what nothing needs any more.
    pub(super) fn catch_up_disk(&self, tracker: &mut FileTracker) -> Result<()> {
        let is_stale = self.state().manifest_is_stale;
        let written = if is_stale { self.write_manifest(tracker, None) } else { Ok(()) };
        self.sweep(tracker);
        written
    }

    fn sweep(&self, tracker: &mut FileTracker) {
        let (version, is_open) = {
            let state = self.state();
            (state.version.clone(), state.is_open)
        };
        if is_open {
            self.remove_unneeded(tracker, &version);
        }
    }

    fn remove_unneeded(&self, tracker: &mut FileTracker, live: &Version) {
        for file in tracker.unneeded(live).into_iter().filter(|&file| self.remove(file)) {
            tracker.files.remove(&file);
            if let FileName::Table(id) = file {
                tracker.unsynced.remove(&id);
            }
        }
        self.table_store.forget_unheld();
    }

    /// Frees what the last opening left over, when there is no room for this one's manifest.
    pub(crate) fn remove_orphans(&self) -> Result<()> {
        let mut tracker = self.tracker.lock();
        self.watch(self.table_store.dir().sync())?;
        let version = self.state().version.clone();
        self.remove_unneeded(&mut tracker, &version);
        Ok(())
    }

    /// Makes the state durable, with `checkpoint` as its newest.
    pub(super) fn write_manifest(
        &self,
        tracker: &mut FileTracker,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<()> {
        let mut state = self.state();
        let was_stale = std::mem::take(&mut state.manifest_is_stale);
        let (version, replay_from, mut retained) =
            (state.version.clone(), state.replay_from, state.checkpoints.clone());
        // Without a log, a store reopens at its last checkpoint, so only that moves the trees on.
        let moves_on = self.settings.is_logged() || !state.is_open || checkpoint.is_some();
        let log_end = state.log_end;
        drop(state);

        if let Some(checkpoint) = checkpoint.cloned() {
            Retained { checkpoint, is_released: false }
                .add_to(&mut retained, self.settings.retention);
        }
        let manifest = Manifest {
            store: tracker.manifest.store,
            replay_from,
            has_log: self.settings.is_logged(),
            log_end,
            trees: if moves_on {
                TreeRecord::all_of(&version)
            } else {
                tracker.manifest.trees.clone()
            },
            checkpoints: retained
                .iter()
                .map(|kept| (kept.checkpoint.file_id(), kept.is_released))
                .collect(),
            last_rank: checkpoint.and_then(Checkpoint::rank).unwrap_or(tracker.manifest.last_rank),
        };
        let dir = self.table_store.dir();
        let written = TreeRecord::files(&manifest.trees)
            .filter(|file| tracker.unsynced.remove(&file.id))
            .try_for_each(|file| dir.sync_file(&file.name()))
            .and_then(|()| self.state().failure.clone().map_or(Ok(()), Err))
            .and_then(|()| manifest.write(dir));

        let mut state = self.state();
        if let Err(error) = written {
            state.manifest_is_stale |= was_stale;
            // Nothing may be deleted from here on. Stopping the store runs wakers, so that is left
            // to the caller, once it has let go of the file tracker.
            if error.kind() != ErrorKind::NoSpace {
                state.failure.get_or_insert(error.clone());
                self.table_store.stop_removing();
                self.table_store.account().signal();
            }
            return Err(error);
        }
        (state.is_open, state.durable_replay_from) = (true, replay_from);
        tracker.manifest = manifest;
        tracker.retained = retained.into_iter().map(|kept| kept.checkpoint).collect();
        Ok(())
    }
}
