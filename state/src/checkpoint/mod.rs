//! Checkpoints: what they hold beside the engine's tables, finding them, and restoring from them.

mod header;
mod listing;
mod progress;
mod restore;

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};

pub(crate) use header::{Header, ShardMark};
pub(crate) use listing::{MOST_SHARDS, assemble, in_shards, list, shard_dir};
pub(crate) use progress::{Positions, Progress};
pub(crate) use restore::Plan;
use slackwater_engine as engine;

use crate::{KeyGroups, Result};

/// Starts the names of the keyspaces that are not states.
pub(crate) const RESERVED: char = '$';

/// A completed checkpoint of one backend: one cut of its state, timers, watermarks and positions.
///
/// While one that came from an open backend is held, that backend keeps its files.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    /// One for each store, in order of key groups, and never none.
    parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub(crate) stored: engine::Checkpoint,
    pub(crate) header: Header,
}

impl Part {
    pub(crate) fn new(stored: engine::Checkpoint) -> Result<Self> {
        Ok(Self { header: Header::decode(stored.metadata(), stored.dir())?, stored })
    }
}

/// A file that a checkpoint needs. One file name means the same bytes everywhere, for good, so an
/// upload can skip the names it has seen.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub len: u64,
}

impl Checkpoint {
    pub(crate) fn single(stored: engine::Checkpoint) -> Result<Self> {
        Self::of_parts(vec![stored])
    }

    pub(crate) fn of_parts(stored: Vec<engine::Checkpoint>) -> Result<Self> {
        Ok(Self { parts: stored.into_iter().map(Part::new).collect::<Result<_>>()? })
    }

    /// What each store calls its part.
    pub(crate) fn part_ids(&self) -> impl Iterator<Item = u64> {
        self.parts.iter().map(|part| part.stored.id())
    }

    fn header(&self) -> &Header {
        &self.parts[0].header
    }

    /// Its number. A backend counts from 1, and a restored one goes on above all its sources.
    pub fn id(&self) -> u64 {
        self.header().shard.map_or(self.parts[0].stored.id(), |shard| shard.checkpoint)
    }

    /// The key groups it holds.
    pub fn key_groups(&self) -> KeyGroups {
        self.header().shard.map_or(self.header().groups, |shard| shard.whole)
    }

    /// What was given to [`checkpoint_with`](crate::Backend::checkpoint_with).
    pub fn metadata(&self) -> &[u8] {
        &self.header().metadata
    }

    /// The least watermark over its key groups.
    pub fn watermark(&self) -> i64 {
        let watermarks = self.parts.iter().map(|part| part.header.progress.watermarks[0].least);
        watermarks.min().unwrap_or(i64::MIN)
    }

    /// The position of one source.
    pub fn position(&self, source: &str) -> Option<u64> {
        self.header().progress.positions.get(source)
    }

    /// Every source with its position, by name.
    pub fn positions(&self) -> impl Iterator<Item = (&str, u64)> {
        self.header().progress.positions.iter()
    }

    /// The name and [description](crate::StateInfo::description) of each state.
    pub fn states(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts[0].stored.keyspaces().filter(|(name, _)| !name.starts_with(RESERVED))
    }

    /// Every file that it needs. Copies of them in one directory are a checkpoint that
    /// [`Options::checkpoints_in`](crate::Options::checkpoints_in) finds.
    pub fn files(&self) -> Vec<CheckpointFile> {
        self.files_by(engine::Checkpoint::files)
    }

    /// The tables of one state, among its [`files`](Self::files). An unknown name has none.
    pub fn files_of(&self, state: &str) -> Vec<CheckpointFile> {
        self.files_by(|stored| stored.files_of(state))
    }

    /// Reads all its files afresh and checks their checksums. It takes no lock and changes nothing,
    /// so it serves for an export too. Damage is [`Corruption`](crate::ErrorKind::Corruption), with
    /// the file's name.
    pub fn verify(&self) -> Result<()> {
        Ok(self.parts.iter().try_for_each(|part| part.stored.verify())?)
    }

    fn files_by(
        &self,
        list: impl Fn(&engine::Checkpoint) -> Vec<engine::CheckpointFile>,
    ) -> Vec<CheckpointFile> {
        let files = self.parts.iter().flat_map(|Part { stored, .. }| {
            list(stored)
                .into_iter()
                .map(|file| CheckpointFile { path: stored.dir().join(file.name), len: file.len })
        });
        files.collect()
    }

    /// Copies the files that `dir` lacks, checking their checksums, and returns the copy once it is
    /// durable. Many checkpoints, of several backends too, can share one directory and its files.
    ///
    /// ```
    /// # let root = tempfile::tempdir()?;
    /// # let [local, backup, other] = ["local", "backup", "other"].map(|name| root.path().join(name));
    /// use slackwater_state::{Backend, Options};
    ///
    /// let mut backend = Backend::open(&local)?;
    /// backend.set_position("orders/0", 42);
    /// backend.checkpoint()?.wait()?.export(&backup)?;
    ///
    /// let options = Options::new();
    /// let restored = options.restore(&other, &options.checkpoints_in(&backup)?)?;
    /// assert_eq!(restored.position("orders/0"), Some(42));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, dir: impl AsRef<Path>) -> Result<Checkpoint> {
        let parts = self.parts.iter().map(|part| Part::new(part.stored.export(dir.as_ref())?));
        Ok(Self { parts: parts.collect::<Result<_>>()? })
    }
}

/// A checkpoint whose files are being written. Wait for it, or await it on any executor.
/// Dropping it does not abort it.
#[derive(Debug)]
#[must_use = "only its result says whether the checkpoint is durable"]
pub struct PendingCheckpoint(engine::PendingCheckpoint);

impl PendingCheckpoint {
    pub(crate) fn new(pending: engine::PendingCheckpoint) -> Self {
        Self(pending)
    }

    /// The id it will have.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Blocks until it is durable. If it fails, the earlier checkpoints stand.
    pub fn wait(self) -> Result<Checkpoint> {
        Checkpoint::single(self.0.wait()?)
    }
}

impl Future for PendingCheckpoint {
    type Output = Result<Checkpoint>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|stored| Checkpoint::single(stored?))
    }
}
