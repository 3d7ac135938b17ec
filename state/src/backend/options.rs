use std::path::Path;
use std::sync::Arc;

use slackwater_engine::{self as engine, Durability, Resources, Retention};

use crate::checkpoint::{Plan, in_shards};
use crate::{Backend, Checkpoint, Clock, Error, KeyGroups, Result, SystemClock};

/// How to open or restore a backend.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::{KeyGroups, Options};
///
/// let groups = KeyGroups::new(256)?.share(0, 4)?;
/// let backend = Options::new().memory(64 << 20).key_groups(groups).open(&dir)?;
/// assert_eq!(backend.key_groups().owned(), 0..64);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(crate) engine: engine::Options,
    pub(crate) groups: Option<KeyGroups>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) durability: Durability,
    pub(crate) retention: Retention,
    pub(crate) concurrency: crate::concurrent::Settings,
    budget: Budget,
}

#[derive(Debug, Clone)]
enum Budget {
    Default,
    Bytes(usize),
    Shared(Resources),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            engine: engine::Options::new(),
            groups: None,
            clock: Arc::new(SystemClock),
            durability: Durability::Checkpoint,
            retention: Retention::Last(1),
            concurrency: crate::concurrent::Settings::default(),
            budget: Budget::Default,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The key groups to own. The default is what the directory holds; for a restore, all of the
    /// job's groups; and for a new backend, all of 128.
    pub fn key_groups(self, groups: KeyGroups) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// A memory budget of the backend's own: 256 MiB by default, and at least 1 MiB.
    pub fn memory(self, bytes: usize) -> Self {
        Self { budget: Budget::Bytes(bytes), ..self }
    }

    /// A budget and background threads shared with other backends, in place of [`memory`](Self::memory).
    pub fn resources(self, resources: &Resources) -> Self {
        Self { budget: Budget::Shared(resources.clone()), ..self }
    }

    /// The source of processing time. The default is [`SystemClock`].
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// What reopening gives. The default is [`Durability::Checkpoint`]: exactly the last checkpoint.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Which checkpoints to keep. The default is the last one.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// The engine's other settings, such as compression and read mode. Its resources, durability
    /// and retention are ignored: set them here.
    pub fn engine(self, engine: engine::Options) -> Self {
        Self { engine, ..self }
    }

    /// Opens the backend in `dir`, or creates it. Fails if it is open elsewhere, damaged, or has
    /// other key groups than those asked for.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Backend> {
        let dir = dir.as_ref();
        self.refuse_shards_in(dir)?;
        Backend::over(self.store_options(&self.build_resources()?).open(dir)?, self, dir)
    }

    /// Opens the backend in `dir` at a retained checkpoint, and discards the newer ones for good.
    /// The instances of a job use it to go back to the last checkpoint that they all completed.
    pub fn open_at(&self, dir: impl AsRef<Path>, checkpoint: u64) -> Result<Backend> {
        let dir = dir.as_ref();
        self.refuse_shards_in(dir)?;
        for stored in self.checkpoints_in(dir)? {
            self.check_groups(stored.key_groups(), dir)?;
        }
        let store = self.store_options(&self.build_resources()?).open_at(dir, Some(checkpoint))?;
        Backend::over(store, self, dir)
    }

    /// The completed checkpoints in a backend's or an export's directory, oldest first.
    /// It takes no lock and changes nothing.
    pub fn checkpoints_in(&self, dir: impl AsRef<Path>) -> Result<Vec<Checkpoint>> {
        crate::checkpoint::list(&self.engine, dir.as_ref())
    }

    /// Makes a new backend in `dir` from one checkpoint of each old instance, taking from them the
    /// [groups it is to own](Self::key_groups). Files are linked where possible, and never rewritten.
    ///
    /// Another group count, or a group that is missing or supplied twice, is refused before
    /// anything is written.
    pub fn restore(&self, dir: impl AsRef<Path>, from: &[Checkpoint]) -> Result<Backend> {
        let dir = dir.as_ref();
        let plan = Plan::new(from, self.groups)?;
        self.refuse_shards_in(dir)?;
        let store =
            plan.run(&self.store_options(&self.build_resources()?), dir, plan.groups, None)?;
        Backend::over(store, self, dir)
    }

    pub(crate) fn check_groups(&self, stored: KeyGroups, dir: &Path) -> Result<()> {
        match self.groups {
            Some(asked) if asked != stored => Err(Error::incompatible(format!(
                "{} holds {stored}, not {asked}; to rescale, restore into a new directory",
                dir.display()
            ))),
            _ => Ok(()),
        }
    }

    /// An empty backend beside the shards would look like lost state.
    fn refuse_shards_in(&self, dir: &Path) -> Result<()> {
        if in_shards(&self.engine, dir)?.is_empty() {
            return Ok(());
        }
        Err(Error::incompatible(format!(
            "{} holds an async backend; open it as one, or restore from it into a new directory",
            dir.display()
        )))
    }

    pub(crate) fn build_resources(&self) -> Result<Resources> {
        Ok(match &self.budget {
            Budget::Default => Resources::builder().build()?,
            Budget::Bytes(bytes) => Resources::builder().memory(*bytes).build()?,
            Budget::Shared(resources) => resources.clone(),
        })
    }

    pub(crate) fn store_options(&self, resources: &Resources) -> engine::Options {
        let engine = self.engine.clone().resources(resources);
        engine.durability(self.durability).retention(self.retention)
    }
}
