//! What stores can share: one memory budget, one block cache and one pool of threads.

mod budget;
mod cache;
mod pool;
mod spare;

use std::sync::Arc;

pub(crate) use budget::{Account, Budget, Charge};
pub(crate) use cache::CacheKey;
pub(crate) use pool::{Priority, Work, WorkQueue};
pub(crate) use spare::Spare;

use self::pool::Pool;
use crate::error::{Error, ErrorKind, Result};

const DEFAULT_MEMORY: usize = 256 << 20;
const LEAST_MEMORY: usize = 1 << 20;
const LEAST_SHARE: usize = 8 << 10;
const DEFAULT_STORES: usize = 32;
const MOST_WORKERS: usize = 256;

/// A memory budget and background threads, for one store or many. Clones are the same one.
///
/// Each store has a reserved share of the budget that is enough to make progress, and borrows the
/// rest from a common pool. When the pool runs dry, a writer waits for its own flush and never for
/// another store.
///
/// ```
/// use slackwater_engine::{Options, Resources};
///
/// # let dir = tempfile::tempdir()?;
/// let resources = Resources::builder().memory(64 << 20).workers(2).build()?;
/// let options = Options::new().resources(&resources);
/// let orders = options.open(dir.path().join("orders"))?;
/// let payments = options.open(dir.path().join("payments"))?;
/// assert!(resources.memory_used() <= resources.memory());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Resources(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    budget: Arc<Budget>,
    background: Arc<Account>,
    filters: Arc<Account>,
    pool: Pool,
}

impl Resources {
    /// Starts from 256 MiB and two threads.
    pub fn builder() -> ResourcesBuilder {
        ResourcesBuilder { memory: DEFAULT_MEMORY, workers: 2, stores: None }
    }

    /// The budget in bytes.
    pub fn memory(&self) -> usize {
        self.0.budget.total()
    }

    /// The bytes now in memtables, sort buffers, indexes, filters and the cache.
    pub fn memory_used(&self) -> usize {
        self.0.budget.used()
    }

    /// Calls off all background work, from any thread. Stalled writers, pending checkpoints and
    /// all later writes get [`ErrorKind::Closed`]. Reads go on.
    pub fn shutdown(&self) {
        self.queue().shutdown();
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.0.budget
    }

    /// The account of the memory filters.
    pub(crate) fn filters(&self) -> &Arc<Account> {
        &self.0.filters
    }

    /// The account of the tables that are being built.
    pub(crate) fn background(&self) -> &Arc<Account> {
        &self.0.background
    }

    pub(crate) fn queue(&self) -> &Arc<WorkQueue> {
        self.0.pool.queue()
    }
}

/// Settings for [`Resources`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ResourcesBuilder {
    memory: usize,
    workers: usize,
    stores: Option<usize>,
}

impl ResourcesBuilder {
    /// The budget, at least 1 MiB. Pages of mapped tables belong to the system's cache and are
    /// not counted.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// The background threads, at most 256. From two on, one is always free for flushes. With
    /// none, the work is done by the calls that have to wait for it.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// How many stores may be open at once. They part an eighth of the budget between them, and
    /// each needs 8 KiB of that. The default is 32, or as many as fit.
    pub fn stores(self, stores: usize) -> Self {
        Self { stores: Some(stores), ..self }
    }

    /// Starts the threads. A setting out of range is [`ErrorKind::Limit`].
    pub fn build(self) -> Result<Resources> {
        let Self { memory, workers, stores } = self;
        let fitting = memory / 8 / LEAST_SHARE;
        let stores = stores.unwrap_or(fitting.min(DEFAULT_STORES));
        let refuse = |message: String| Err(Error::new(ErrorKind::Limit, message));
        if memory < LEAST_MEMORY {
            return refuse(format!("a memory budget of {memory} bytes is under the least, 1 MiB"));
        }
        if !(1..=fitting).contains(&stores) {
            return refuse(format!(
                "a budget of {memory} bytes serves 1 to {fitting} stores, not {stores}"
            ));
        }
        if workers > MOST_WORKERS {
            return refuse(format!("{workers} workers are over the limit of {MOST_WORKERS}"));
        }
        let budget = Budget::new(memory, stores);
        let (background, filters) = (budget.background_account(), budget.filter_account());
        Ok(Resources(Arc::new(Parts { budget, background, filters, pool: Pool::start(workers)? })))
    }
}
