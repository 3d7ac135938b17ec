//! How a store is set up.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::error::{Error, ErrorKind, Result};
use crate::fs::{Dir, FileSystem, OsFileSystem};
use crate::resources::Resources;

/// What a store holds when it is opened again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Every write that returned, even if the process was killed. After a power cut, the writes up
    /// to some point at or after the last [`sync`](crate::Store::sync), each batch whole. A
    /// write-ahead log carries them.
    Logged,
    /// Exactly the last completed [checkpoint](crate::Store::checkpoint), even after a clean
    /// close. There is no log: the source of the data replays the rest.
    Checkpoint,
}

/// How tables are read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadMode {
    /// From a memory map, checking what each read takes. A read error of the disk kills the
    /// process with `SIGBUS`.
    ///
    /// Nothing else may write to or truncate a table while it is mapped, under any of its hard
    /// links: that is undefined behaviour. A process maps at most 16,384 files, and reads further ones
    /// as `Positional` does.
    #[default]
    Mapped,
    /// By system calls into the block cache, checking every read. A disk error is an error value.
    /// Tables take at most a quarter of the process's descriptors.
    /// Only [`verify`](crate::Store::verify) still maps tables.
    Positional,
}

/// Which tables are compressed, and how.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// None.
    Never,
    /// The oldest run of a keyspace that is no queue, once that is twice the memory budget, with LZ4.
    /// While the store looks up few keys, younger runs too.
    #[default]
    Cold,
    /// All, with LZ4. Its blocks are small enough to be decompressed for each read.
    Always,
    /// All, with zstd. The files are the smallest, and a read that misses the block cache is
    /// several times slower.
    Dense,
}

/// Which completed checkpoints stay. The newest always does, and any other can be
/// [released](crate::Store::release_checkpoint) early.
///
/// It is applied each time a checkpoint completes, so opening under a lower count removes none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// The newest so many, at least one.
    Last(usize),
    /// All.
    UntilReleased,
}

/// Opens and restores stores. No setting changes an answer, and each may differ at the next opening.
///
/// ```
/// use slackwater_engine::{Durability, Options, Retention};
///
/// # let dir = tempfile::tempdir()?;
/// let options = Options::new().durability(Durability::Checkpoint).retention(Retention::Last(3));
/// let store = options.open(&dir)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    fs: Arc<dyn FileSystem>,
    resources: Option<Resources>,
    write_buffer: Option<usize>,
    settings: Settings,
}

/// The options of an open store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) durability: Durability,
    pub(crate) read_mode: ReadMode,
    pub(crate) compression: Compression,
    pub(crate) retention: Retention,
    pub(crate) write_buffer: usize,
    /// What the write buffers may grow to while the budget has room.
    pub(crate) most_buffered: usize,
    pub(crate) salvage_log: bool,
    pub(crate) least_checkpoint_id: u64,
    pub(crate) now: fn() -> SystemTime,
}

impl Settings {
    pub(crate) fn is_logged(&self) -> bool {
        self.durability == Durability::Logged
    }

    pub(crate) fn checkpoint_id_after(&self, newest: Option<u64>) -> u64 {
        newest.map_or(1, |id| id + 1).max(self.least_checkpoint_id)
    }
}

impl Default for Options {
    fn default() -> Self {
        let settings = Settings {
            durability: Durability::Logged,
            read_mode: ReadMode::default(),
            compression: Compression::default(),
            retention: Retention::Last(1),
            write_buffer: 0,
            most_buffered: 0,
            salvage_log: false,
            least_checkpoint_id: 1,
            now: SystemTime::now,
        };
        Self { fs: Arc::new(OsFileSystem), resources: None, write_buffer: None, settings }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The memory budget and threads. By default each store has 256 MiB and two threads of its own.
    pub fn resources(self, resources: &Resources) -> Self {
        Self { resources: Some(resources.clone()), ..self }
    }

    /// The default is [`Durability::Logged`].
    pub fn durability(mut self, durability: Durability) -> Self {
        self.settings.durability = durability;
        self
    }

    /// The default is [`ReadMode::Mapped`].
    pub fn read_mode(mut self, read_mode: ReadMode) -> Self {
        self.settings.read_mode = read_mode;
        self
    }

    /// The default is [`Compression::Cold`].
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// The default keeps the last checkpoint.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.settings.retention = retention;
        self
    }

    /// Numbers new checkpoints at least `id`, also the one that a [restore](Self::restore) starts
    /// with. The default is 1, and more than 2<sup>55</sup> is [`ErrorKind::Limit`].
    pub fn least_checkpoint_id(mut self, id: u64) -> Self {
        self.settings.least_checkpoint_id = id;
        self
    }

    /// The size of the memtables, or of the log, at which the store seals and flushes: from 1 KiB
    /// to 512 MiB. The budget may force a flush sooner.
    ///
    /// By default it is a fifth of the budget. While many writes change what is there already, memtables
    /// may grow to half of it. Once they have filled, they keep to the fifth at least until a checkpoint,
    /// or to about a third in a store without a log, if many lookups find their key there.
    pub fn write_buffer(self, bytes: usize) -> Self {
        Self { write_buffer: Some(bytes), ..self }
    }

    /// Opens even if synced parts of the log are damaged, and gives up all that was written after
    /// the damage. By default that is [`ErrorKind::Corruption`].
    pub fn salvage_log(mut self, salvage: bool) -> Self {
        self.settings.salvage_log = salvage;
        self
    }

    /// Replaces the clock that dates checkpoints.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn wall_clock(mut self, now: fn() -> SystemTime) -> Self {
        self.settings.now = now;
        self
    }

    #[cfg(feature = "testing")]
    pub(crate) fn file_system(self, fs: Arc<dyn FileSystem>) -> Self {
        Self { fs, ..self }
    }

    pub(crate) fn dir(&self, path: &Path) -> Dir {
        Dir::new(self.fs.clone(), path)
    }

    pub(crate) fn resolve(&self) -> Result<(Settings, Resources)> {
        const LEAST: usize = 1 << 10;
        const MOST: usize = 512 << 20;
        if self.settings.retention == Retention::Last(0) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "retention must keep at least one checkpoint",
            ));
        }
        // Half of what a checkpoint's file can hold, which leaves room to count on.
        if self.settings.least_checkpoint_id > 1 << 55 {
            let id = self.settings.least_checkpoint_id;
            let message = format!("a least checkpoint id of {id} is over the limit of 2^55");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        if let Some(bytes) = self.write_buffer.filter(|bytes| !(LEAST..=MOST).contains(bytes)) {
            let message =
                format!("a write buffer of {bytes} bytes is not between 1 KiB and 512 MiB");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let resources = self.resources.clone().map_or_else(|| Resources::builder().build(), Ok)?;
        let write_buffer = self.write_buffer.unwrap_or((resources.memory() / 5).min(MOST));
        let most_buffered = self.write_buffer.unwrap_or(write_buffer / 2 * 5);
        Ok((Settings { write_buffer, most_buffered, ..self.settings }, resources))
    }
}
