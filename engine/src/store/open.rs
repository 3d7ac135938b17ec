//! Opening: all is checked first, so a store that is refused is left as it was. Tables are not read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::reads::LastRead;
use super::seal::Sealing;
use super::{KeyspaceSet, Store};
use crate::background::{FileTracker, Retained, Shared, State};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{Dir, FileName, LOCK, LockGuard, MANIFEST, RESTORING, UniqueId};
use crate::keyspace::{Header, Keyspace};
use crate::log::{Log, Op, Replay};
use crate::manifest::Manifest;
use crate::options::{Options, Settings};
use crate::read::Layers;
use crate::resources::{Priority, Resources};
use crate::table::{TableStore, WarmUp};
use crate::tree::{TreeRecord, Version};

impl Options {
    /// Opens the store in `dir`, or creates it if the directory is empty or missing.
    ///
    /// It fails with [`Locked`](ErrorKind::Locked) if the store is open elsewhere, with
    /// [`Incompatible`](ErrorKind::Incompatible) if the directory holds something else or a newer
    /// format, and with [`Corruption`](ErrorKind::Corruption) if it is damaged. None of these
    /// changes a file. Tables are checked only for their length, so damage within one is found by the first
    /// read of it.
    ///
    /// On a full disk an existing store opens, and takes writes once there is room.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Store> {
        Opening::new(self, dir.as_ref())?.open(Start::Latest)
    }

    /// As [`open`](Self::open), but goes back to a retained checkpoint. All later writes and
    /// checkpoints are given up for good.
    ///
    /// This is also the way out of damage to any other checkpoint's file, older or newer. Such a
    /// checkpoint is given up with a warning.
    ///
    /// The next checkpoint has the id after `checkpoint`, even if one that was given up had it, so
    /// the instances of a job that go back together go on with equal ids. File names never come
    /// again. [`least_checkpoint_id`](Self::least_checkpoint_id) skips ids.
    pub fn open_at(&self, dir: impl AsRef<Path>, checkpoint: u64) -> Result<Store> {
        Opening::new(self, dir.as_ref())?.open(Start::Checkpoint(checkpoint))
    }

    /// As [`open`](Self::open), but gives up all the store's contents and checkpoints for good.
    pub fn open_empty(&self, dir: impl AsRef<Path>) -> Result<Store> {
        Opening::new(self, dir.as_ref())?.open(Start::Empty)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Latest,
    Checkpoint(u64),
    Empty,
}

/// How far the store is from taking writes. A full disk can hold it up.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stage {
    /// The old logs are in the memtables.
    Replayed { store: UniqueId, next_log: u64 },
    /// They are being flushed.
    Sealed,
    /// A manifest that does without them is durable.
    Ready,
}

#[derive(Debug)]
pub(super) struct Opening {
    settings: Settings,
    resources: Resources,
    table_store: TableStore,
}

impl Opening {
    pub(super) fn new(options: &Options, dir: &Path) -> Result<Self> {
        if dir.as_os_str().is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "the path of the store's directory is empty",
            ));
        }
        let (settings, resources) = options.resolve()?;
        let table_store = TableStore::new(options.dir(dir), settings.read_mode, &resources)?;
        Ok(Self { settings, resources, table_store })
    }

    pub(super) fn dir(&self) -> &Dir {
        self.table_store.dir()
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    fn open(self, start: Start) -> Result<Store> {
        // Even the lock file is not for a directory that is not ours.
        let names = self.dir().list_if_present()?;
        if !names.iter().any(|name| name == LOCK) || !names.iter().any(|name| name == MANIFEST) {
            let checkpoints =
                find_manifest(self.dir(), &names)?.map_or(0, |manifest| manifest.checkpoints.len());
            if let (Start::Checkpoint(id), 0) = (start, checkpoints) {
                return Err(self.no_such_checkpoint(id));
            }
            self.dir().create_all()?;
        }
        let lock = self.dir().lock(LOCK)?;
        self.open_locked(lock, start)
    }

    fn no_such_checkpoint(&self, id: u64) -> Error {
        Error::at(
            ErrorKind::InvalidInput,
            self.dir().path(),
            format_args!("no checkpoint {id} is retained here"),
        )
    }

    pub(super) fn open_locked(self, lock: LockGuard, start: Start) -> Result<Store> {
        let dir = self.dir().clone();
        let names = dir.list()?;
        let manifest = find_manifest(&dir, &names)?.map_or_else(|| create_store(&dir), Ok)?;
        let on_disk = read_checkpoints(&dir, &manifest, start)?;
        let (checkpoints, trees) = match start {
            Start::Latest => (on_disk.clone(), &manifest.trees[..]),
            Start::Empty => (Vec::new(), &[][..]),
            Start::Checkpoint(id) => {
                let place = on_disk.iter().position(|kept| kept.checkpoint.id() == id);
                let place = place.ok_or_else(|| self.no_such_checkpoint(id))?;
                (on_disk[..=place].to_vec(), on_disk[place].checkpoint.trees())
            }
        };

        BTreeSet::from_iter(TreeRecord::files(trees))
            .iter()
            .try_for_each(|file| file.check(&dir))?;
        let mut recovered = Recovered::new(trees, &self.table_store, self.settings.most_buffered)?;
        let (logs, mut state) = (FileName::logs(&names), State::default());
        if manifest.has_log && start == Start::Latest {
            let replay = Replay {
                dir: &dir,
                store: manifest.store,
                present: &logs,
                end: manifest.log_end,
                salvage: self.settings.salvage_log,
            };
            state.stats.replayed_bytes =
                replay.run(manifest.replay_from, |id, op| recovered.apply(id, op))?;
        }
        recovered.keyspaces.finish_replay();
        let next_log = logs.iter().copied().fold(manifest.replay_from, u64::max) + 1;
        let stage = Stage::Replayed { store: manifest.store, next_log };
        let newest = checkpoints.last().map(|newest| newest.checkpoint.id());
        let next_checkpoint = self.settings.checkpoint_id_after(newest);
        (state.version, state.checkpoints) = (Arc::new(recovered.version), checkpoints);

        let files: BTreeSet<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
        let tracker = FileTracker::new(
            manifest,
            on_disk.into_iter().map(|kept| kept.checkpoint).collect(),
            files,
        );
        let (account, queue) = (self.table_store.account().clone(), self.resources.queue());
        let mut store = Store {
            keyspaces: recovered.keyspaces,
            log: None,
            headroom: 0,
            is_hurried: false,
            charge: account.charge(0),
            account,
            warm_up: WarmUp::new(&self.table_store, queue),
            shared: Shared::new(self.settings, self.table_store, state, tracker, queue)?,
            stage,
            next_checkpoint,
            write_count: 0,
            generations: 0,
            writes_when_sealed: 0,
            lean_checkpoints: 0,
            retired: Arc::default(),
            dropped_bytes: 0,
            published: None,
            last_read: LastRead::default(),
            new_value: Vec::new(),
            lock: Some(lock),
            _resources: self.resources,
        };
        for name in names.iter().filter(|name| FileName::is_temporary(name)) {
            dir.remove_unneeded(name);
        }
        store.finish_opening_if_there_is_room(start)?;
        if names.iter().any(|name| name == RESTORING) {
            dir.remove_unneeded(RESTORING);
        }
        tracing::info!(dir = %dir.path().display(), replayed_bytes = store.shared.state().stats.replayed_bytes, "opened");
        Ok(store)
    }
}

impl Store {
    fn finish_opening_if_there_is_room(&mut self, start: Start) -> Result<()> {
        let is_full = |outcome: &Result<()>| {
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace)
        };
        let mut outcome = self.finish_opening();
        if is_full(&outcome) {
            self.shared.remove_orphans()?;
            outcome = self.finish_opening();
        }
        // Going back is a write, and must not be reported as done.
        if is_full(&outcome) && start == Start::Latest { Ok(()) } else { outcome }
    }

    /// Flushes what was replayed, and starts a new log. No write ever lands behind a torn one, and
    /// a manifest whose last sync may have failed is not trusted for long.
    pub(super) fn finish_opening(&mut self) -> Result<()> {
        if let Stage::Replayed { store, next_log } = self.stage {
            if self.shared.settings.is_logged() {
                self.log = Some(self.shared.watch(Log::create(
                    self.shared.table_store.dir(),
                    store,
                    next_log,
                ))?);
            }
            self.hand_over(next_log, None, Sealing::All)?;
            self.stage = Stage::Sealed;
        }
        if let Stage::Sealed = self.stage {
            self.shared.wait_for(Priority::Flush, |state| state.is_open)?;
            self.stage = Stage::Ready;
            self.catch_up();
        }
        Ok(())
    }
}

/// The manifest, or none if a store may be created here.
fn find_manifest(dir: &Dir, names: &[String]) -> Result<Option<Manifest>> {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let is_data = |name: &String| FileName::parse(name).is_some() || FileName::is_temporary(name);
    let is_ours = |name: &&String| {
        FileName::is_harmless(name) || is_data(name) || *name == MANIFEST || *name == RESTORING
    };
    let refuse = |problem: &str| Err(Error::at(ErrorKind::Incompatible, dir.path(), problem));
    let foreign = names.iter().find(|name| !is_ours(name));
    let refuse_foreign =
        |name| refuse(&format!("this is not a Slackwater store, and not empty: it holds {name}"));
    if has(MANIFEST) {
        return match (Manifest::read(dir), foreign) {
            (Err(error), Some(name)) if error.kind() == ErrorKind::Corruption && !has(LOCK) => {
                refuse_foreign(name)
            }
            (manifest, _) => manifest.map(Some),
        };
    }
    match foreign {
        Some(name) => refuse_foreign(name),
        None if has(RESTORING) => {
            refuse("a restore into this directory has not finished; restore again")
        }
        None if names.iter().all(|name| FileName::is_harmless(name)) => Ok(None),
        None if has(LOCK) => Err(dir.missing(MANIFEST)),
        None => refuse("this directory holds exported checkpoints and no store; restore from it"),
    }
}

/// Going back is the way out of a damaged checkpoint, so only its target must be sound.
fn read_checkpoints(dir: &Dir, manifest: &Manifest, start: Start) -> Result<Vec<Retained>> {
    let (mut sound, mut damaged) = (Vec::new(), Vec::new());
    for &(file, is_released) in &manifest.checkpoints {
        match Checkpoint::read(dir, file) {
            Err(error) if error.kind() == ErrorKind::Corruption => damaged.push(error),
            read => sound.push(Retained { checkpoint: read?, is_released }),
        }
    }
    let can_do_without = match start {
        Start::Latest => false,
        Start::Checkpoint(id) => sound.iter().any(|kept| kept.checkpoint.id() == id),
        Start::Empty => true,
    };
    if !can_do_without && let Some(error) = damaged.first() {
        let Some(newest) = sound.last() else { return Err(error.clone()) };
        return Err(error.advising(format_args!(
            "`open_at` can go back to checkpoint {}, whose file is sound, and give up all after it",
            newest.checkpoint.id()
        )));
    }
    for error in damaged {
        tracing::warn!(%error, "a damaged checkpoint is given up");
    }
    Ok(sound)
}

/// The manifest comes first, so that files without one always mean damage.
fn create_store(dir: &Dir) -> Result<Manifest> {
    let manifest = Manifest::of_new_store()?;
    dir.sync_name()?;
    manifest.write(dir)?;
    Ok(manifest)
}

/// The keyspaces that were found, numbered afresh.
struct Recovered {
    keyspaces: KeyspaceSet,
    version: Version,
    by_stored_id: BTreeMap<u32, Keyspace>,
}

impl Recovered {
    fn new(trees: &[TreeRecord], table_store: &TableStore, buffer_limit: usize) -> Result<Self> {
        let mut recovered = Self {
            keyspaces: KeyspaceSet::new(buffer_limit, table_store.account()),
            version: Version::new(),
            by_stored_id: BTreeMap::new(),
        };
        for record in trees {
            let tree = record.open(table_store)?;
            let keyspace =
                recovered.keyspaces.add(tree.header.clone(), Layers::of_runs(&tree.runs));
            recovered.version.insert(keyspace.id, tree);
            recovered.by_stored_id.insert(record.id, keyspace);
        }
        Ok(recovered)
    }

    fn apply(&mut self, stored_id: u32, op: Op<'_>) -> Option<()> {
        match (self.by_stored_id.get(&stored_id).copied(), op) {
            (Some(keyspace), Op::Drop) => {
                self.by_stored_id.remove(&stored_id);
                self.keyspaces.remove(keyspace);
            }
            (Some(keyspace), op) => self.keyspaces.get_mut(keyspace).ok()?.apply(op),
            (None, Op::Define(definition)) => {
                let keyspace = self.keyspaces.add(Header::new(definition), Layers::default());
                self.by_stored_id.insert(stored_id, keyspace);
            }
            (None, _) => return None,
        }
        Some(())
    }
}
