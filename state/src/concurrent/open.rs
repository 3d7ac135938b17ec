//! Opening, creating and restoring the stores of an async backend, in `DIR/shard-N`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use slackwater_engine::{self as engine, Store};

use super::checkpoints::{CheckpointTracker, mark};
use super::declare::Declared;
use super::fences::Fences;
use super::threads::Threads;
use super::{AsyncBackend, Inner};
use crate::backend::Concurrency;
use crate::checkpoint::{MOST_SHARDS, Part, Plan, assemble, in_shards, shard_dir};
use crate::{
    Backend, Checkpoint, Durability, Error, ErrorKind, KeyGroups, Options, Result, Retention,
};

const USUAL_SHARDS: usize = 4;

impl Options {
    /// As [`open`](Self::open), for async access. This blocks, and needs the default durability.
    pub fn open_async(&self, dir: impl AsRef<Path>) -> Result<AsyncBackend> {
        Opening::new(self, dir.as_ref())?.open(None)
    }

    /// As [`open_at`](Self::open_at), for async access.
    pub fn open_async_at(&self, dir: impl AsRef<Path>, checkpoint: u64) -> Result<AsyncBackend> {
        Opening::new(self, dir.as_ref())?.open(Some(checkpoint))
    }

    /// As [`open_empty`](Self::open_empty), for async access.
    pub fn open_async_empty(&self, dir: impl AsRef<Path>) -> Result<AsyncBackend> {
        Opening::new(self, dir.as_ref())?.start_over()
    }

    /// As [`restore`](Self::restore), for async access. The checkpoints may be of either kind of
    /// backend, and of any number of shards.
    pub fn restore_async(
        &self,
        dir: impl AsRef<Path>,
        from: &[Checkpoint],
    ) -> Result<AsyncBackend> {
        self.restore_async_by(&Plan::new(from, self.groups, None)?, dir.as_ref())
    }

    /// As [`restore_with`](Self::restore_with), for async access.
    pub fn restore_async_with(
        &self,
        dir: impl AsRef<Path>,
        from: &[Checkpoint],
        metadata: &[u8],
    ) -> Result<AsyncBackend> {
        self.restore_async_by(&Plan::new(from, self.groups, Some(metadata))?, dir.as_ref())
    }

    fn restore_async_by(&self, plan: &Plan<'_>, dir: &Path) -> Result<AsyncBackend> {
        let opening = Opening::new(self, dir)?;
        let shards = opening.shard_count(plan.groups, None)?;
        if !in_shards(&self.engine, opening.dir)?.is_empty() {
            let dir = opening.dir.display();
            return Err(Error::invalid(format!(
                "{dir} holds a backend; restore into a new directory"
            )));
        }
        let mark = mark(plan.groups, plan.id);
        let stores = (0..shards).map(|index| {
            let groups = plan.groups.share(index, shards)?;
            plan.run(&opening.engine, &shard_dir(opening.dir, index), groups, Some(mark))
        });
        let backends = opening.backends(plan.groups, stores.collect::<Result<_>>()?)?;
        opening.start(plan.groups, backends)
    }
}

struct Opening<'a> {
    options: &'a Options,
    engine: engine::Options,
    dir: &'a Path,
}

impl<'a> Opening<'a> {
    fn new(options: &'a Options, dir: &'a Path) -> Result<Self> {
        if options.durability != Durability::Checkpoint {
            return Err(Error::invalid(
                "an async backend has no log: it is durable by checkpoints",
            ));
        }
        if options.retention == Some(Retention::Last(0)) {
            return Err(Error::invalid("retention must keep at least one checkpoint"));
        }
        if options.engine.finds_store_in(dir)? || !options.engine.checkpoints_in(dir)?.is_empty() {
            return Err(Error::incompatible(format!(
                "{} holds a synchronous backend or an export; restore from it into a new directory",
                dir.display()
            )));
        }
        let engine = options.store_options(None)?;
        Ok(Self { options, engine: engine.retention(Retention::UntilReleased), dir })
    }

    fn shard_count(&self, groups: KeyGroups, stored: Option<usize>) -> Result<usize> {
        let Concurrency { shards: asked, in_flight, .. } = self.options.concurrency;
        let most = MOST_SHARDS.min(groups.owned().len());
        let shards = asked.or(stored).unwrap_or(USUAL_SHARDS.min(most).min(in_flight.max(1)));
        match stored {
            Some(stored) if stored != shards => Err(Error::incompatible(format!(
                "{} has {stored} shards, not {shards}; to change that, restore into a new directory",
                self.dir.display()
            ))),
            _ if !(1..=most).contains(&shards) => {
                Err(Error::invalid(format!("{groups} make 1 to {most} shards, not {shards}")))
            }
            _ if in_flight < shards => Err(Error::invalid(format!(
                "an in-flight limit of {in_flight} is less than one for each of {shards} shards"
            ))),
            _ => Ok(shards),
        }
    }

    /// The key groups and the number of shards of the newest whole checkpoint.
    fn stored_shape(&self) -> Result<Option<(KeyGroups, usize)>> {
        let Some(listed) = assemble(in_shards(&self.engine, self.dir)?)?.pop() else {
            return Ok(None);
        };
        let groups = listed.key_groups();
        self.options.check_groups(groups, self.dir)?;
        Ok(Some((groups, self.shard_count(groups, Some(listed.part_ids().count()))?)))
    }

    fn new_shape(&self) -> Result<(KeyGroups, usize)> {
        let groups = self.options.groups.unwrap_or_default();
        Ok((groups, self.shard_count(groups, None)?))
    }

    fn open(&self, at: Option<u64>) -> Result<AsyncBackend> {
        let Some((groups, shards)) = self.stored_shape()? else {
            return at.map_or_else(|| self.create(), |id| Err(self.no_checkpoint(id)));
        };
        // The listing was made without the locks, so choose from what the open stores say.
        let stores = self.open_stores(shards)?;
        let mut whole = assemble(stores.iter().flat_map(Store::checkpoints))?;
        let chosen = match at {
            Some(id) => {
                whole.into_iter().find(|it| it.id() == id).ok_or_else(|| self.no_checkpoint(id))
            }
            None => whole.pop().ok_or_else(|| self.incomplete()),
        };
        let ids: Vec<_> = chosen?.part_ids().collect();
        let stores = stores.into_iter().zip(ids).enumerate();
        let stores = stores.map(|(index, (store, id))| self.roll_back(store, index, Some(id)));
        self.start(groups, self.backends(groups, stores.collect::<Result<_>>()?)?)
    }

    fn create(&self) -> Result<AsyncBackend> {
        let (groups, shards) = self.new_shape()?;
        let stores = self.open_stores(shards)?;
        for stored in in_shards(&self.engine, self.dir)? {
            if Part::new(stored)?.header.shard.is_none_or(|mark| mark.checkpoint > 0) {
                return Err(self.incomplete());
            }
        }
        self.start_empty(groups, stores)
    }

    fn start_over(&self) -> Result<AsyncBackend> {
        let (groups, shards) = self.stored_shape()?.map_or_else(|| self.new_shape(), Ok)?;
        self.start_empty(groups, self.open_stores(shards)?)
    }

    /// Every store gets a checkpoint numbered 0, which says how many belong together.
    fn start_empty(&self, groups: KeyGroups, stores: Vec<Store>) -> Result<AsyncBackend> {
        let stores = stores.into_iter().enumerate();
        let stores = stores.map(|(index, store)| self.roll_back(store, index, None));
        let mut backends = self.backends(groups, stores.collect::<Result<_>>()?)?;
        let mark = mark(groups, 0);
        for backend in &mut backends {
            backend.cut(Some(mark), &[])?.wait()?;
        }
        self.start(groups, backends)
    }

    fn open_stores(&self, shards: usize) -> Result<Vec<Store>> {
        (0..shards).map(|index| Ok(self.engine.open(shard_dir(self.dir, index))?)).collect()
    }

    fn roll_back(&self, store: Store, index: usize, to: Option<u64>) -> Result<Store> {
        if store.checkpoints().last().map(engine::Checkpoint::id) == to {
            return Ok(store);
        }
        store.close()?;
        let dir = shard_dir(self.dir, index);
        Ok(match to {
            Some(checkpoint) => self.engine.open_at(dir, checkpoint)?,
            None => self.engine.open_empty(dir)?,
        })
    }

    fn backends(&self, groups: KeyGroups, stores: Vec<Store>) -> Result<Vec<Backend>> {
        let shards = stores.len();
        let backends = stores.into_iter().enumerate().map(|(index, store)| {
            let options = self.options.clone().key_groups(groups.share(index, shards)?);
            Backend::over(store, &options, &shard_dir(self.dir, index))
        });
        backends.collect()
    }

    fn start(&self, groups: KeyGroups, mut backends: Vec<Backend>) -> Result<AsyncBackend> {
        let whole = assemble(backends.iter().flat_map(|backend| backend.store.checkpoints()))?;
        for (index, backend) in backends.iter_mut().enumerate() {
            backend.system_state.opened_at = whole.last().map_or(0, Checkpoint::id);
            // A crash can leave parts of a checkpoint that had failed, or was being released.
            for id in backend.store.checkpoints().iter().map(engine::Checkpoint::id) {
                if !whole.iter().any(|whole| whole.part_ids().nth(index) == Some(id)) {
                    backend.release_checkpoint(id)?;
                }
            }
        }
        let (settings, shards) = (self.options.concurrency, backends.len());
        let positions = backends[0].system_state.positions.clone();
        let fences = Arc::new(Fences::new(shards, settings.in_flight / shards));
        Ok(AsyncBackend(Arc::new(Arc::new(Inner {
            groups,
            clock: self.options.clock.clone(),
            settings,
            announced: AtomicI64::new(i64::MIN),
            restored: backends.iter().map(|it| it.system_state.watermarks[0].clone()).collect(),
            declared: Declared::new(),
            tracker: Arc::new(CheckpointTracker::new(
                self.options.retention_of(groups),
                whole,
                positions,
            )),
            threads: Threads::start(&fences, backends)?,
            fences,
        }))))
    }

    fn no_checkpoint(&self, id: u64) -> Error {
        Error::invalid(format!("{} has no checkpoint {id}", self.dir.display()))
    }

    fn incomplete(&self) -> Error {
        let message = format!(
            "no checkpoint in {} has all its shards: one was lost, or a restore was cut short; \
             restore into a new directory",
            self.dir.display()
        );
        Error::new(ErrorKind::Corruption, message)
    }
}
