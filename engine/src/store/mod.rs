//! The writer's side of a store. Each file here is one family of [`Store`]'s calls.

mod batch;
mod bulk_poll;
mod checkpoints;
mod cursor;
mod keyspace_data;
mod keyspace_set;
mod keyspaces;
mod maintenance;
mod open;
mod pacing;
mod polls;
mod reader;
mod reads;
mod restore;
mod retired;
mod room;
mod seal;
mod snapshot;
mod updates;
mod writes;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use batch::Batch;
pub use bulk_poll::BulkPoll;
pub use cursor::Cursor;
pub use keyspaces::KeyspaceInfo;
pub use reader::Reader;
pub use snapshot::Snapshot;
pub use updates::Update;

use self::keyspace_data::KeyspaceData;
use self::keyspace_set::KeyspaceSet;
use self::open::Stage;
use crate::background::Shared;
use crate::error::{ErrorKind, Result};
use crate::fs::LockGuard;
use crate::log::Log;
use crate::options::Options;
use crate::resources::{Account, Charge, Priority, Resources};
use crate::table::WarmUp;

/// Keyspaces of sorted byte keys in one directory, with one writer.
///
/// A write that returns an error has had no effect. After [`ErrorKind::NoSpace`] it can be
/// repeated. After a failed write or sync to disk, every later write gets that same error until
/// the store is reopened, and reads go on.
///
/// ```
/// use slackwater_engine::{Access, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let cities = store.keyspace("cities", Access::Point)?;
/// store.put(cities, b"ada", b"London")?;
/// store.close()?;
///
/// let mut store = Store::open(&dir)?;
/// let cities = store.keyspace("cities", Access::Point)?;
/// assert_eq!(store.get(cities, b"ada")?, Some(&b"London"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Store {
    keyspaces: KeyspaceSet,
    /// None without [`Durability::Logged`](crate::Durability::Logged).
    log: Option<Log>,
    /// What may be written before memory, log and errors are next looked at.
    headroom: usize,
    /// Whether its caller must not wait, so that all upkeep is left to a later call.
    is_hurried: bool,
    account: Arc<Account>,
    /// For the log and the headroom.
    charge: Charge,
    shared: Arc<Shared>,
    stage: Stage,
    next_checkpoint: u64,
    write_count: u64,
    /// How many have been sealed since opening.
    generations: u64,
    writes_when_sealed: u64,
    /// For so many more checkpoints, only hot memtables go beyond the write buffer.
    lean_checkpoints: u8,
    /// What has been dropped since the last seal, as `drop_keyspace` weighs it.
    dropped_bytes: u64,
    published: Option<reader::Published>,
    warm_up: Arc<WarmUp>,
    retired: Arc<retired::Retired>,

    last_read: reads::LastRead,
    /// The buffer of the last update.
    new_value: Vec<u8>,

    /// None once the store is closed.
    lock: Option<LockGuard>,
    _resources: Resources,
}

impl Store {
    /// Opens the store in `dir`, or creates it, with the default [`Options`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(dir)
    }

    /// The store's directory.
    pub fn dir(&self) -> &Path {
        self.shared.table_store.dir().path()
    }

    /// Syncs the log, finishes pending checkpoints, ends background work and unlocks the directory.
    /// Dropping the store does the same, but cannot report an error.
    pub fn close(mut self) -> Result<()> {
        self.shut()
    }

    fn shut(&mut self) -> Result<()> {
        let Some(lock) = self.lock.take() else { return Ok(()) };
        // A checkpoint that fails says so to its own caller.
        let _ = self.shared.wait_for(Priority::Flush, |state| {
            state.pending.is_empty() && state.committing.is_none()
        });
        let disk_has_failed =
            self.shared.state().failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Io);
        let log = self.log.take().filter(|_| !disk_has_failed);
        let synced = log.map_or(Ok(None), |log| self.shared.watch(log.close()));
        if let Ok(Some(end)) = synced {
            let mut state = self.shared.state();
            (state.log_end, state.manifest_is_stale) = (end, true);
        }
        (self.keyspaces, self.published) = (KeyspaceSet::new(0, &self.account), None);
        self.retired.release();
        let closed = self.shared.close();
        self.shared.gauges.unsealed_bytes.set(0);
        self.account.close();
        drop(lock);
        closed.and(synced.map(drop))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.shut() {
            tracing::error!(%error, "a store was dropped after a failure");
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("dir", &self.dir()).finish_non_exhaustive()
    }
}
