//! The backend: one store, and what belongs to all of its states.

pub(crate) mod cell;
mod declare;
pub(crate) mod due;
mod durable;
pub(crate) mod expiry;
mod journal;
mod load;
mod migrate;
mod open;
mod operators;
mod options;
mod states;
mod torn;
mod watermarks;

use std::path::Path;
use std::sync::Arc;

pub use declare::StateSpec;
pub(crate) use declare::{DeclaredState, Kind};
pub use operators::OperatorState;
pub(crate) use options::Concurrency;
pub use options::Options;
use slackwater_engine::{Batch, Keyspace, Monitor, Stats, Store};
pub use states::StateInfo;
pub use watermarks::Watermarks;

use crate::checkpoint::SystemState;
use crate::timer::Lookahead;
use crate::{Clock, EncodeAs, KeyGroups, Result};

/// All the state of one operator instance, in one directory.
///
/// It hands out typed handles, which are cheap to copy and take the backend and a key in every
/// call. It is owned by one thread at a time; for concurrent access see
/// [`AsyncBackend`](crate::AsyncBackend). Reopening gives exactly the last
/// [checkpoint](Self::checkpoint), unless [`Options::durability`] says otherwise.
///
/// A call with a key fails with [`InvalidInput`](crate::ErrorKind::InvalidInput) if the key's group
/// is not owned or the handle is from another backend, and with [`Limit`](crate::ErrorKind::Limit)
/// if the stored key passes 16 MiB or the value 256 MiB. A single write that fails was not applied.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::Backend;
///
/// let mut backend = Backend::open(&dir)?;
/// let visits = backend.value::<String, u64>("visits")?;
/// visits.update(&mut backend, "ada", |_| 1)?;
/// backend.checkpoint()?.wait()?;
/// visits.update(&mut backend, "ada", |_| 2)?;
/// drop(backend);
///
/// let mut backend = Backend::open(&dir)?;
/// let visits = backend.value::<String, u64>("visits")?;
/// assert_eq!(visits.get(&mut backend, "ada")?, Some(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Backend {
    pub(crate) store: Store,
    pub(crate) groups: KeyGroups,
    pub(crate) system_state: SystemState,
    /// Reused by every call, so that none allocates.
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) batch_keys: Vec<Vec<u8>>,
    pub(crate) batch: Batch,
    /// The stored keys of timers whose callback failed, while their queue cannot take them back.
    pub(crate) owed_timers: Vec<(Keyspace, Vec<u8>)>,
    /// Holds `system_state` for the log's sake. No two backends have the same, so it also identifies this one.
    pub(crate) system: Keyspace,
    pub(crate) lookahead: Lookahead,
    journal: journal::Journal,
    changes: torn::Changes,
    claims: operators::Claims,
    /// For each handle of watermarks, where they are in `system_state`, unless they were dropped.
    watermark_handles: Vec<Option<usize>>,
    expiry: expiry::ExpiringStates,
    clock: Arc<dyn Clock>,
    pub(crate) logged: bool,
}

impl Backend {
    /// Opens the backend in `dir`, or creates it, with the default [`Options`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(dir)
    }

    /// The groups that this backend owns.
    #[inline]
    pub fn key_groups(&self) -> KeyGroups {
        self.groups
    }

    /// As [`KeyGroups::group_of`], without allocating.
    #[inline]
    pub fn group_of<K>(&mut self, key: &(impl EncodeAs<K> + ?Sized)) -> Result<u16> {
        self.key.clear();
        self.groups.append_key(&mut self.key, key)
    }

    /// The processing time in milliseconds, by the backend's [clock](Options::clock).
    pub fn now(&self) -> i64 {
        self.clock.now()
    }

    /// The engine's counters and sizes.
    pub fn stats(&self) -> Stats {
        self.store.stats()
    }

    /// A handle that reads the [`stats`](Self::stats) from any thread, also during a stall.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let backend = slackwater_state::Options::new().memory(8 << 20).open(&dir)?;
    /// let monitor = backend.monitor();
    /// let stats = std::thread::spawn(move || monitor.stats()).join().unwrap();
    /// assert_eq!(stats.memory_budget, 8 << 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn monitor(&self) -> Monitor {
        self.store.monitor()
    }

    /// Writes what is in memory to tables, and waits. This is not a checkpoint.
    pub fn flush(&mut self) -> Result<()> {
        self.expire()?;
        Ok(self.store.flush()?)
    }

    /// Waits until no flush or compaction is due.
    pub fn wait_idle(&mut self) -> Result<()> {
        self.expire()?;
        Ok(self.store.wait_idle()?)
    }

    /// Rewrites every state without what is deleted, expired or no longer owned, and waits.
    pub fn compact(&mut self) -> Result<()> {
        self.expire()?;
        Ok(self.store.compact()?)
    }

    /// Rereads every file and checks its checksums.
    pub fn verify(&self) -> Result<()> {
        Ok(self.store.verify()?)
    }
}

/// Fills the first of `buffers` with one stored key for each item, and gives those.
#[inline]
pub(crate) fn compose_batch<T>(
    buffers: &mut Vec<Vec<u8>>,
    items: impl IntoIterator<Item = T>,
    mut compose: impl FnMut(&mut Vec<u8>, T) -> Result<u16>,
) -> Result<&[Vec<u8>]> {
    let mut len = 0;
    for item in items {
        if len == buffers.len() {
            buffers.push(Vec::new());
        }
        compose(&mut buffers[len], item)?;
        len += 1;
    }
    Ok(&buffers[..len])
}
