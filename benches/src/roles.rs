//! What workloads ask of an engine. An engine takes part in every workload whose role it fills.

use anyhow::Result;

/// What every role has in common.
pub(crate) trait Store {
    /// Hands over buffered writes and waits for the flushes that are due. It starts no new flush.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// The bytes that flushes have written to tables, if the engine counts them at no cost.
    fn flushed_bytes(&mut self) -> Option<u64> {
        None
    }
}

/// Timers order by time, then by key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub(crate) time: i64,
    pub(crate) key: u64,
}

/// A set of timers. Engines that store it keep each key group's timers together.
pub(crate) trait Timers: Store {
    fn register(&mut self, timer: Timer) -> Result<()>;

    fn cancel(&mut self, timer: Timer) -> Result<()>;

    /// Removes and returns the first timer, if its time is at most `watermark`.
    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>>;
}

/// A 16-byte value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) sum: u64,
}

impl Tally {
    pub(crate) fn of(amount: u64) -> Self {
        Self { count: 1, sum: amount }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, sum: self.sum.wrapping_add(other.sum) }
    }
}

/// A tally for each key.
pub(crate) trait Tallies: Store {
    /// Adds to the key's tally and returns the result, so the write cannot be blind.
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally>;
}
