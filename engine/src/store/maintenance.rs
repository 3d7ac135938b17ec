//! Calls that wait for the disk or the background, and those that look at the store as a whole.

use super::keyspace_set::Usage;
use super::seal::Sealing;
use super::{KeyspaceData, Store};
use crate::background::Monitor;
use crate::error::{Error, ErrorKind, Result};
use crate::resources::Priority;
use crate::stats::Stats;
use crate::value::is_expired;

impl Store {
    /// Makes all writes so far survive a power cut. Under [`Durability::Checkpoint`](crate::Durability) there
    /// is no log to sync, and this is [`ErrorKind::InvalidInput`].
    pub fn sync(&mut self) -> Result<()> {
        if !self.shared.settings.is_logged() {
            let problem = "this store has no log to sync; take a checkpoint to make it durable";
            return Err(Error::at(ErrorKind::InvalidInput, self.dir(), problem));
        }
        self.check_writable()?;
        self.log.as_mut().map_or(Ok(()), |log| self.shared.watch(log.sync()))?;
        // A sync that has failed on another thread may have taken the report of our error.
        self.shared.state().failure.clone().map_or(Ok(()), Err)
    }

    /// Writes the memtables to tables, and waits for that. With a log, all writes are then durable.
    pub fn flush(&mut self) -> Result<()> {
        self.check_writable()?;
        self.seal_with(Sealing::All)?;
        self.wait_until_idle(Priority::Flush)
    }

    /// Waits until the background has nothing left to do: sealed memtables are flushed, compaction
    /// has caught up, also with the clocks, and unneeded files are gone.
    pub fn wait_idle(&mut self) -> Result<()> {
        self.check_writable()?;
        loop {
            self.shared.request(&mut self.shared.state(), Priority::Flush);
            Priority::ALL.into_iter().try_for_each(|priority| self.wait_until_idle(priority))?;
            let has_expired = |(_, data): (u32, &KeyspaceData)| {
                is_expired(data.reclaim_at.0, data.base().header.clock.now())
            };
            // A batch may have filled the write buffer at a time when sealing meant waiting.
            let Usage { unsealed, reserved, .. } = self.keyspaces.usage();
            let is_full = unsealed - reserved > self.shared.settings.write_buffer;
            if !is_full && !self.keyspaces.iter().any(has_expired) {
                return Ok(());
            }
            self.seal_with(Sealing::All)?;
        }
    }

    /// Flushes, merges each keyspace into one run, and waits for that. No store needs this to stay
    /// healthy; it gives the smallest files and the fastest reads for now.
    pub fn compact(&mut self) -> Result<()> {
        self.flush()?;
        let mut state = self.shared.state();
        state.wanted_whole = state.version.keys().copied().collect();
        self.shared.request(&mut state, Priority::Compaction);
        drop(state);
        self.wait_until_idle(Priority::Compaction)
    }

    fn wait_until_idle(&mut self, priority: Priority) -> Result<()> {
        let outcome = self.wait_for(priority, |state| state.is_idle(priority));
        self.recount(0);
        outcome
    }

    /// Reads every file of the store and of its retained checkpoints afresh, and checks all
    /// checksums, the order of keys and the filters. The first damage is [`ErrorKind::Corruption`]
    /// with its file and offset. Flushes wait meanwhile.
    ///
    /// Under any [`ReadMode`](crate::ReadMode), each table is first read by system calls, which
    /// report a disk error, and then mapped to check its keys.
    pub fn verify(&self) -> Result<()> {
        self.shared.verify()
    }

    /// The store's figures now.
    pub fn stats(&self) -> Stats {
        self.monitor().stats()
    }

    /// A handle for reading the figures from another thread.
    pub fn monitor(&self) -> Monitor {
        self.publish_gauges(self.keyspaces.iter().map(|(_, data)| data.unsealed_memory()).sum());
        Monitor(self.shared.clone())
    }

    /// Seals without waiting for the flush.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn seal(&mut self) -> Result<()> {
        self.check_writable()?;
        self.seal_with(Sealing::All)
    }

    /// Takes one turn of background work on this thread, and says whether there was any.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn step(&mut self) -> bool {
        self.shared.step()
    }
}
