//! What survives a restart: loading it, and saving it by checkpoint or log.

use std::path::Path;

use slackwater_engine::{Access, Batch, Durability, Store};

use super::{Backend, Options};
use crate::checkpoint::{Header, Progress, Shard};
use crate::{Checkpoint, Error, PendingCheckpoint, Result};

const SYSTEM: &str = "$progress";
/// Beyond every key group, so a restore never carries it over.
const PROGRESS_KEY: &[u8] = &[0xff, 0xff];

impl Backend {
    pub(crate) fn over(mut store: Store, options: &Options, dir: &Path) -> Result<Self> {
        let keyspaces = store.keyspaces();
        let logged = match keyspaces.iter().find(|info| info.name == SYSTEM) {
            Some(info) => store.get(info.keyspace, PROGRESS_KEY)?.map(<[u8]>::to_vec),
            None => None,
        };
        let stored = match (logged, store.checkpoints().last()) {
            (Some(bytes), _) => Some(Header::decode(&bytes, dir)?),
            (None, Some(last)) => Some(Header::decode(last.metadata(), dir)?),
            (None, None) if keyspaces.iter().all(|info| info.name == SYSTEM) => None,
            (None, None) => {
                let dir = dir.display();
                return Err(Error::incompatible(format!(
                    "{dir} is a bare store, not a state backend"
                )));
            }
        };
        let (groups, progress) = match stored {
            Some(header) => (header.groups, header.progress),
            None => (options.groups.unwrap_or_default(), Progress::new()),
        };
        options.check_groups(groups, dir)?;
        let mut backend = Self {
            system: store.keyspace(SYSTEM, Access::Point)?,
            store,
            groups,
            progress,
            key: Vec::new(),
            value: Vec::new(),
            batch_keys: Vec::new(),
            batch: Batch::new(),
            owed_timers: Vec::new(),
            expiry: super::expiry::Expiry::default(),
            clock: options.clock.clone(),
            logged: options.durability == Durability::Logged,
        };
        backend.log_progress()?;
        backend.recover_migrations()?;
        Ok(backend)
    }

    /// Records how far `source` has been read, to be stored with the next checkpoint.
    ///
    /// A restore keeps every source of every old instance, each at its highest position.
    pub fn set_position(&mut self, source: &str, position: u64) {
        self.progress.positions.set(source, position);
    }

    /// The position last set for `source`, or restored.
    pub fn position(&self, source: &str) -> Option<u64> {
        self.progress.positions.get(source)
    }

    /// Every source with its position, by name.
    pub fn positions(&self) -> impl Iterator<Item = (&str, u64)> {
        self.progress.positions.iter()
    }

    /// Forgets a source, such as one that another instance now reads.
    pub fn remove_position(&mut self, source: &str) -> Option<u64> {
        self.progress.positions.remove(source)
    }

    /// Starts a checkpoint: one atomic cut of all state, timers, watermarks and positions.
    ///
    /// The call only seals what is in memory. Files are written in the background, and those that
    /// have not changed are shared with earlier checkpoints.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// use slackwater_state::Backend;
    ///
    /// let mut backend = Backend::open(&dir)?;
    /// backend.set_position("orders/0", 42);
    /// backend.checkpoint()?.wait()?;
    /// backend.set_position("orders/0", 50);
    /// drop(backend);
    /// assert_eq!(Backend::open(&dir)?.position("orders/0"), Some(42));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn checkpoint(&mut self) -> Result<PendingCheckpoint> {
        self.checkpoint_with(&[])
    }

    /// As [`checkpoint`](Self::checkpoint), storing `metadata` in the same cut.
    pub fn checkpoint_with(&mut self, metadata: &[u8]) -> Result<PendingCheckpoint> {
        self.cut(None, metadata).map(PendingCheckpoint::new)
    }

    pub(crate) fn cut(
        &mut self,
        shard: Option<Shard>,
        metadata: &[u8],
    ) -> Result<slackwater_engine::PendingCheckpoint> {
        self.return_timers()?;
        self.expire()?;
        // A copy left by a logged opening must not outlive the header that replaces it.
        if self.logged || self.store.get(self.system, PROGRESS_KEY)?.is_some() {
            self.store_progress()?;
        }
        let header = Header::encode(self.groups, shard, &self.progress, metadata)?;
        Ok(self.store.checkpoint(&header)?)
    }

    /// The retained checkpoints, oldest first. Just after opening, the backend stands at the last.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        self.store.checkpoints().into_iter().map(Checkpoint::single).collect()
    }

    /// Aborts a pending checkpoint or releases a completed one. The newest completed one stays until
    /// a newer one completes. Fails if there is no such id.
    pub fn release_checkpoint(&mut self, id: u64) -> Result<()> {
        Ok(self.store.release_checkpoint(id)?)
    }

    /// With [`Durability::Logged`], makes all writes, watermarks and positions so far durable.
    /// Fails without it.
    pub fn sync(&mut self) -> Result<()> {
        self.log_progress()?;
        Ok(self.store.sync()?)
    }

    /// Finishes pending checkpoints and unlocks the directory. It takes no checkpoint of its own.
    /// Dropping the backend does the same, but cannot report an error.
    pub fn close(mut self) -> Result<()> {
        self.log_progress()?;
        Ok(self.store.close()?)
    }

    pub(super) fn log_progress(&mut self) -> Result<()> {
        if self.logged { self.store_progress() } else { Ok(()) }
    }

    fn store_progress(&mut self) -> Result<()> {
        self.return_timers()?;
        let header = Header::encode(self.groups, None, &self.progress, &[])?;
        Ok(self.store.put(self.system, PROGRESS_KEY, &header)?)
    }
}
