//! Where one store's tables are made, found and removed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

// Not loom's: nothing that loom could switch threads at happens while the lock is held.
use parking_lot::Mutex;

use super::file::{FileRef, Home, TableFile};
use crate::error::Result;
use crate::fs::{Dir, FileName, UniqueId};
use crate::options::ReadMode;
use crate::resources::{Account, Resources};

#[derive(Debug)]
pub(crate) struct TableStore {
    home: Arc<Home>,
    account: Arc<Account>,
    /// For the tables that are being built, and how much each may take.
    pub(super) background: Arc<Account>,
    pub(super) allowance: usize,
    /// For the memory filters of all stores.
    pub(crate) filters: Arc<Account>,
    first_id: UniqueId,
    ids_given: AtomicU64,
    /// Those that somebody may still read.
    files: Mutex<BTreeMap<UniqueId, Weak<TableFile>>>,
}

impl TableStore {
    /// Takes a share of the budget for the store.
    pub(crate) fn new(dir: Dir, read_mode: ReadMode, resources: &Resources) -> Result<Self> {
        let (account, background) = (resources.budget().open_account()?, resources.background());
        Ok(Self {
            home: Home::new(dir, read_mode, Some(account.clone())),
            account,
            background: background.clone(),
            allowance: background.share() / resources.queue().workers().max(1),
            filters: resources.filters().clone(),
            first_id: UniqueId::random()?,
            ids_given: AtomicU64::new(0),
            files: Mutex::default(),
        })
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.home.dir
    }

    pub(crate) fn account(&self) -> &Arc<Account> {
        &self.account
    }

    pub(crate) fn new_id(&self) -> UniqueId {
        self.first_id.plus(self.ids_given.fetch_add(1, Ordering::Relaxed))
    }

    /// It makes no call to the file system.
    pub(crate) fn file(&self, file: FileRef) -> Arc<TableFile> {
        self.held(file.id).unwrap_or_else(|| self.add(file.id, Some(file.len)))
    }

    pub(super) fn add(&self, id: UniqueId, len: Option<u64>) -> Arc<TableFile> {
        let file = TableFile::new(&self.home, id, len);
        self.files.lock().insert(id, Arc::downgrade(&file));
        file
    }

    pub(super) fn files(&self) -> Vec<Weak<TableFile>> {
        self.files.lock().values().cloned().collect()
    }

    fn held(&self, id: UniqueId) -> Option<Arc<TableFile>> {
        self.files.lock().get(&id)?.upgrade()
    }

    /// Removes a file now if its readers can go on with a map, or else leaves that to the last of them.
    /// False if it stays.
    pub(crate) fn remove(&self, name: FileName) -> bool {
        let held = if let FileName::Table(id) = name { self.held(id) } else { None };
        match held.filter(|file| !file.map().is_ok_and(|map| map.is_some())) {
            Some(file) => file.is_obsolete.store(true, Ordering::Relaxed),
            None => return self.dir().remove_unneeded(&name.name()),
        }
        true
    }

    pub(crate) fn forget_unheld(&self) {
        self.files.lock().retain(|_, file| file.strong_count() > 0);
    }

    pub(crate) fn stop_removing(&self) {
        self.home.may_remove.store(false, Ordering::Relaxed);
    }

    /// Opens the files that snapshots still hold, since anything may become of the directory now.
    pub(crate) fn close(&self) {
        let descriptors = self.dir().open_files().most_descriptors();
        for (file, count) in self.files().iter().filter_map(Weak::upgrade).zip(0..) {
            match file.pin(count >= descriptors) {
                Ok(()) => file.remove_if_obsolete(),
                Err(error) => tracing::warn!(%error, "a snapshot may not outlive its store"),
            }
        }
        self.stop_removing();
    }
}
