//! One store beside its model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Setup;
use super::durability::Promises;
use super::reads::OpenCursor;
use super::setup::name_of;
use crate::history::KeyspaceId;
use crate::model::{Combine, Model, Space};
use crate::{Op, SimDisk};
use slackwater_engine::{Keyspace, Options, Result, Snapshot, Stats, Store};

pub(super) type Handles = BTreeMap<KeyspaceId, Keyspace>;

/// A store that panics when it answers otherwise than its model, and returns the engine's errors.
/// A call that fails leaves the model as it was, so a history can go on after a fault.
#[derive(Debug)]
pub struct Subject {
    pub(super) setup: Setup,
    pub(super) options: Options,
    pub(super) dir: PathBuf,
    pub(super) store: Option<Store>,
    pub(super) handles: Handles,
    pub(super) openings: usize,
    pub(super) model: Model,
    pub(super) promises: Promises,
    /// Which of the promised states the last crash left, until the store is opened on it.
    pub(super) found_state: Option<usize>,
    pub(super) cursors: Vec<OpenCursor>,
    pub(super) snapshots: Vec<(Snapshot, Handles, Model)>,
    pub(super) stats_at_close: Vec<Stats>,
}

impl Subject {
    /// A store yet to be opened, in a directory yet to be made.
    pub fn new(setup: &Setup, disk: &SimDisk, dir: impl Into<PathBuf>) -> Subject {
        Self::with_options(setup, setup.options(disk), dir.into())
    }

    pub(super) fn with_options(setup: &Setup, options: Options, dir: PathBuf) -> Subject {
        Subject {
            setup: setup.clone(),
            options,
            dir,
            store: None,
            handles: Handles::new(),
            openings: 0,
            model: Model::new(),
            promises: Promises::default(),
            found_state: None,
            cursors: Vec::new(),
            snapshots: Vec::new(),
            stats_at_close: Vec::new(),
        }
    }

    /// The store, which must be open.
    pub fn store(&mut self) -> &mut Store {
        self.store.as_mut().expect("an open store")
    }

    /// Takes one step.
    ///
    /// # Panics
    /// On a step that needs several stores, which a [`Trial`](super::Trial) takes.
    pub fn apply(&mut self, op: &Op) -> Result<()> {
        match op {
            Op::Write(id, write) => self.write(*id, write),
            Op::Batch(writes) => self.write_batch(writes),
            Op::Update(id, change) => self.update(*id, change),
            Op::MergeMany(id, operands) => self.merge_many(*id, operands),
            Op::UpdateMany(id, changes) => self.update_many(*id, changes),
            Op::AdvanceClock(id, now) => self.advance_clock(*id, *now),
            Op::NextCount(id) => self.next_count(*id),
            Op::DropKeyspace(id) => self.drop_keyspace(*id),
            Op::RenameKeyspace { from, to } => self.rename_keyspace(*from, *to),
            Op::Get(id, key) => self.get(*id, key),
            Op::GetMany(id, keys) => self.get_many(*id, keys),
            Op::Scan(walk) => self.scan(walk),
            Op::OpenCursor(walk) => self.open_cursor(walk),
            Op::StepCursor { pick } => self.step_cursor(*pick),
            Op::Poll(poll) => self.poll(poll),
            Op::Snapshot => self.snapshot(),
            Op::ReadSnapshot { pick, keys, walk } => self.read_snapshot(*pick, keys, walk),
            Op::Seal => self.store().seal(),
            Op::Step => {
                if self.setup.workers == 0 {
                    self.store().step();
                }
                Ok(())
            }
            Op::Flush => self.make_durable(Store::flush),
            Op::WaitIdle => self.store().wait_idle(),
            Op::Compact => self.make_durable(Store::compact),
            Op::Sync => self.sync(),
            Op::Verify => self.store().verify(),
            Op::Checkpoint { wait } => self.checkpoint(*wait),
            Op::Reopen => self.close_losing_nothing().and_then(|()| self.open()),
            Op::ReopenWithoutFold => self.reopen_without_fold(),
            Op::Restore { .. } | Op::Rescale(_) | Op::Select { .. } => {
                panic!("{op:?} needs a trial")
            }
        }
    }

    /// The keyspace's handle, opening or creating it first if need be.
    pub(super) fn keyspace(&mut self, id: KeyspaceId) -> Result<Keyspace> {
        if let Some(&keyspace) = self.handles.get(&id) {
            return Ok(keyspace);
        }
        let existing = self.model.get(&id).map(|space| space.combine);
        let combine = existing.unwrap_or(Combine::of_new(id));
        let options = combine.options(self.setup.access(id, self.openings));
        let keyspace = self.store().keyspace(&name_of(id), options)?;
        self.handles.insert(id, keyspace);
        if existing.is_none() {
            self.model.insert(id, Space::new(combine).into());
            self.note_write();
        }
        Ok(keyspace)
    }

    /// Repeats on the model one atomic write that the store has accepted.
    pub(super) fn mirror(&mut self, id: KeyspaceId, write: impl FnOnce(&mut Space)) {
        write(self.space_mut(id));
        self.note_write();
    }

    pub(super) fn space_mut(&mut self, id: KeyspaceId) -> &mut Space {
        Arc::make_mut(self.model.get_mut(&id).unwrap())
    }

    /// Lets go of the store and of all that is valid only while it is open. Snapshots live on.
    pub(super) fn take_store(&mut self) -> Option<Store> {
        self.handles.clear();
        self.cursors.clear();
        let store = self.store.take()?;
        self.stats_at_close.push(store.stats());
        Some(store)
    }

    pub(super) fn adopt(&mut self, store: Store) {
        self.openings += 1;
        self.store = Some(store);
    }
}
