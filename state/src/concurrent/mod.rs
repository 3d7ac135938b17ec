//! Async access. The key groups are split over a few stores, each served by one thread, so no call
//! ever waits for the disk on the caller's executor.
//!
//! | module | job |
//! | --- | --- |
//! | `states`, `request` | the typed handles, which encode a call |
//! | `scope`, `turn`, `submission` | send it to its key's shard, alone or in a turn |
//! | `schedule`, `shard`, `job` | order it among its key's work, and run it |
//! | `fences`, `checkpoints`, `firing` | what waits for earlier work in all shards |
//! | `transaction`, `failures` | keep checkpoints from passing work that was not applied |

mod call;
mod checkpoints;
mod declare;
mod failures;
mod fences;
mod firing;
mod job;
mod key;
#[cfg(test)]
#[cfg(loom)]
mod loom_checks;
mod open;
mod request;
mod schedule;
mod scope;
mod shard;
mod states;
mod submission;
mod sync;
mod threads;
mod transaction;
mod turn;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

pub use call::Call;
pub use scope::Scope;
pub use states::{
    AsyncAggregatingState, AsyncListState, AsyncMapState, AsyncReducingState, AsyncTimerQueue,
    AsyncTimerService, AsyncValueState,
};
pub use turn::{PendingTurn, Turn};

use self::call::gather;
use self::fences::{Fences, Kind};
use self::shard::Shard;
use crate::backend::Concurrency;
use crate::time::Marks;
use crate::{Backend, Clock, KeyGroups, Options, Result, Stats};

/// State that many tasks use at once, on any executor. Clones are the same backend.
///
/// Work on one key runs in the order it was submitted, and work on different keys in parallel.
/// Calls, turns, watermarks and checkpoints are submitted when their method is called, and not when
/// their future is first polled.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # futures_executor::block_on(async {
/// let backend = slackwater_state::AsyncBackend::open(&dir)?;
/// let clicks = backend.value::<String, u64>("clicks").await?;
///
/// let first = clicks.update(&backend, "ada", |n| n.unwrap_or(0) + 1);
/// let second = clicks.update(&backend, "ada", |n| n.unwrap_or(0) + 1);
/// assert_eq!((second.await?, first.await?), (2, 1));
/// backend.checkpoint().await?;
/// backend.close().await
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Dropping the last clone and turn does what [`close`](Self::close) does, but blocks to do it.
#[expect(clippy::redundant_allocation, reason = "see `clone`")]
pub struct AsyncBackend(Arc<Arc<Inner>>);

// Each clone has a count of its own for its turns, so that tasks on other cores do not fight over one.
impl Clone for AsyncBackend {
    fn clone(&self) -> Self {
        Self(Arc::new(Arc::clone(&self.0)))
    }
}

struct Inner {
    groups: KeyGroups,
    clock: Arc<dyn Clock>,
    settings: Concurrency,
    /// The highest watermark submitted since opening.
    announced: AtomicI64,
    /// Each shard's watermarks at opening.
    restored: Vec<Marks>,
    declared: declare::Declared,
    tracker: Arc<checkpoints::CheckpointTracker>,
    fences: Arc<Fences>,
    threads: threads::Threads,
}

/// How busy an [`AsyncBackend`] is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Calls and turns that count against [`Options::in_flight`].
    pub in_flight: usize,
    /// Those that are waiting for room, or for a checkpoint.
    pub waiting: usize,
    /// Keys whose turn is held. Nothing is kept in memory about any other key.
    pub keys: usize,
}

impl AsyncBackend {
    /// Opens the backend in `dir`, or creates it, with the default [`Options`]. This blocks.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Options::new().open_async(dir)
    }

    /// The groups that this backend owns.
    #[inline]
    pub fn key_groups(&self) -> KeyGroups {
        self.0.groups
    }

    /// The processing time in milliseconds, by the backend's [clock](Options::clock).
    pub fn now(&self) -> i64 {
        self.0.clock.now()
    }

    /// Waits until there is [room](Options::in_flight) for one more call or turn, whatever its key.
    /// A source that awaits this before each record never has more than that many in memory.
    pub async fn ready(&self) {
        for shard in self.shards() {
            if let Some(room) = shard.with(|schedule| schedule.want_room()) {
                shard.hurry();
                room.await.ok();
            }
        }
    }

    /// How much work there is now.
    pub fn load(&self) -> Load {
        self.shards().iter().fold(Load::default(), |sum, shard| {
            let (in_flight, waiting, keys) = shard.with(|schedule| schedule.load());
            Load {
                in_flight: sum.in_flight + in_flight,
                waiting: sum.waiting + waiting,
                keys: sum.keys + keys,
            }
        })
    }

    /// Raises the watermark once all earlier work has ended, and says whether the least moved.
    ///
    /// Later work does not wait for it, but [knows of it](Turn::watermark). It takes effect whether
    /// or not the result is awaited.
    pub fn advance_watermark(
        &self,
        time: i64,
    ) -> impl Future<Output = Result<bool>> + Send + use<> {
        self.0.announced.fetch_max(time, Ordering::SeqCst);
        let moved = self.on_shards(move |backend| backend.advance_watermark(time));
        async { Ok(moved.await?.contains(&true)) }
    }

    /// The least watermark over the owned groups, counting those that are submitted but still wait.
    pub fn watermark(&self) -> i64 {
        let restored = self.0.restored.iter().map(|marks| marks.least).min();
        self.announced().max(restored.unwrap_or(i64::MIN))
    }

    /// As [`Backend::count_entries`], after all earlier work.
    pub fn count_entries(&self, name: &str) -> impl Future<Output = Result<u64>> + Send + use<> {
        let name = name.to_owned();
        let counts = self.on_shards(move |backend| backend.count_entries(&name));
        async { Ok(counts.await?.into_iter().sum()) }
    }

    /// The engine's counters and sizes, for each shard. It does not wait for turns.
    pub fn stats(&self) -> impl Future<Output = Result<Vec<Stats>>> + Send + use<> {
        gather(self.shards().iter().map(|shard| shard.run(|it| Ok(it.stats()))).collect())
    }

    /// As [`Backend::flush`], after all earlier work. Later calls wait for it.
    pub fn flush(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.maintain(Backend::flush)
    }

    /// As [`Backend::wait_idle`], after all earlier work. Later calls wait for it.
    pub fn wait_idle(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.maintain(Backend::wait_idle)
    }

    /// As [`Backend::compact`], after all earlier work. Later calls wait for it.
    pub fn compact(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.maintain(Backend::compact)
    }

    /// Refuses new work, waits for all earlier work and checkpoints, and unlocks the directory, for
    /// all clones. It takes no checkpoint of its own.
    pub fn close(&self) -> Call<()> {
        self.0.threads.close()
    }

    fn maintain(
        &self,
        work: fn(&mut Backend) -> Result<()>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let done = self.on_shards(work);
        async { done.await.map(drop) }
    }

    /// Runs `work` on every store, after all earlier work.
    fn on_shards<T, W>(&self, work: W) -> impl Future<Output = Result<Vec<T>>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&mut Backend) -> Result<T> + Clone + Send + 'static,
    {
        self.on_each_shard(move |shard| shard.run(work.clone()))
    }

    /// Lets `send` give each shard a job, after all earlier work.
    fn on_each_shard<T, S>(&self, send: S) -> impl Future<Output = Result<Vec<T>>> + use<T, S>
    where
        T: Send + 'static,
        S: Fn(&Shard) -> Call<T> + Send + 'static,
    {
        let sent = self.0.fences.after_earlier(Kind::Plain, move |shards| {
            shards.iter().map(|shard| send(shard)).collect()
        });
        async { gather(sent?.1.await?).await }
    }

    /// A clone for work that starts from this one.
    #[inline]
    fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    #[inline]
    fn shards(&self) -> &[Arc<Shard>] {
        &self.0.fences.shards
    }

    #[inline]
    fn shard_of(&self, group: u16) -> Result<usize> {
        self.0.groups.instance_of(group, self.shards().len())
    }

    #[inline]
    fn announced(&self) -> i64 {
        self.0.announced.load(Ordering::SeqCst)
    }

    fn group_watermark(&self, group: u16, announced: i64) -> i64 {
        let restored = self.shard_of(group).map(|shard| self.0.restored[shard].of_group(group));
        announced.max(restored.unwrap_or(i64::MIN))
    }
}

impl fmt::Debug for AsyncBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncBackend")
            .field("groups", &self.0.groups)
            .field("shards", &self.shards().len())
            .finish_non_exhaustive()
    }
}
