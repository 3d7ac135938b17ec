//! What workloads ask of an engine. An engine takes part in every workload whose role it fills.

use std::time::Duration;

use anyhow::Result;

pub(crate) const GROUPS: usize = 128;

/// A key's group, for engines that have no hash of their own. Keys are drawn evenly, so this will do.
pub(crate) fn group_of(key: u64) -> u16 {
    (key % GROUPS as u64) as u16
}

/// What every role has in common.
pub(crate) trait Store {
    /// Hands over buffered writes and waits for the flushes that are due. It starts no new flush.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes out everything, so that it outlasts the process, and waits until no compaction is due.
    fn rest(&mut self) -> Result<()> {
        self.settle()
    }

    /// The part of a checkpoint that holds up the operator.
    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }

    /// None unless the engine counts them at no cost.
    fn counters(&mut self) -> Option<Counters> {
        None
    }
}

/// Since the store was opened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Counters {
    /// What flushes have written to tables.
    pub(crate) flushed_bytes: u64,
    /// How long the operator has waited for background work.
    pub(crate) stalled: Duration,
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

    /// As `add` for each key and amount in turn. A key may come twice.
    fn add_many(&mut self, updates: &[(u64, u64)], results: &mut [Tally]) -> Result<()> {
        for (&(key, amount), result) in updates.iter().zip(results) {
            *result = self.add(key, amount)?;
        }
        Ok(())
    }

    /// Fills an empty store: each key below `keys` gets the tally of its own number.
    fn load(&mut self, keys: u64) -> Result<()> {
        (0..keys).try_for_each(|key| self.add(key, key).map(drop))
    }
}

/// A UUID in its usual form. It is ASCII.
pub(crate) type Text = [u8; 36];

/// A tally for each string. All are [UUIDs](Text).
pub(crate) trait TextTallies: Store {
    /// As [`Tallies::add`].
    fn add(&mut self, key: &str, amount: u64) -> Result<Tally>;
}

/// A tally and one timer for each such string. No two timers have the same time.
pub(crate) trait Timeouts: Store {
    /// As [`Tallies::add`], and moves the key's timer to `deadline`.
    fn add(&mut self, key: &str, amount: u64, deadline: i64) -> Result<Tally>;

    /// Fires the first timer, if its time is at most `watermark`, and takes its key's tally.
    fn expire(&mut self, watermark: i64) -> Result<Option<(i64, Tally)>>;
}

pub(crate) type Element = [u8; 64];

/// A list for each key.
pub(crate) trait Lists: Store {
    fn push(&mut self, key: u64, element: &Element) -> Result<()>;

    /// Visits the key's elements in order of arrival, and clears its list.
    fn take(&mut self, key: u64, visit: &mut dyn FnMut(&Element)) -> Result<()>;
}

/// A map's keys and values, in order.
pub(crate) type MapEntries = [(u64, u64); 8];

/// An ordered map for each key.
pub(crate) trait Maps: Store {
    /// Fills an empty store.
    fn load(&mut self, keys: Vec<u64>, entries_of: fn(u64) -> MapEntries) -> Result<()>;

    fn scan(&mut self, key: u64, visit: &mut dyn FnMut(u64, u64)) -> Result<()>;
}

pub(crate) type RecordKey = [u8; 16];

/// Plain keys and values.
pub(crate) trait Records: Store {
    fn put(&mut self, key: &RecordKey, value: &[u8]) -> Result<()>;

    /// Visits the key's value, if it has one.
    fn get(&mut self, key: &RecordKey, visit: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Changes the key's value, which is empty if it has none.
    fn update(&mut self, key: &RecordKey, change: &mut dyn FnMut(&mut [u8])) -> Result<()>;

    /// As `update` for each key in turn, with its index. A key may come twice.
    fn update_many(
        &mut self,
        keys: &[RecordKey],
        change: &mut dyn FnMut(usize, &mut [u8]),
    ) -> Result<()> {
        let mut keys = keys.iter().enumerate();
        keys.try_for_each(|(index, key)| self.update(key, &mut |value| change(index, value)))
    }

    /// Fills an empty store. `fill` writes a key's value, of `value_len` bytes.
    fn load(
        &mut self,
        keys: &mut dyn Iterator<Item = RecordKey>,
        value_len: usize,
        fill: fn(&RecordKey, &mut [u8]),
    ) -> Result<()> {
        let mut value = vec![0; value_len];
        for key in keys {
            fill(&key, &mut value);
            self.put(&key, &value)?;
        }
        Ok(())
    }
}

pub(crate) const TUMBLE_MS: i64 = 3_600_000;
pub(crate) const SESSION_GAP_MS: i64 = 1_800_000;

/// One key's events from `start` until before `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) start: i64,
    pub(crate) end: i64,
    pub(crate) tally: Tally,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Event {
    pub(crate) key: u64,
    pub(crate) time: i64,
    pub(crate) amount: u64,
}

/// Tallies events by key and window: tumbling ones of [`TUMBLE_MS`], or sessions with [`SESSION_GAP_MS`].
pub(crate) trait Windows: Store {
    /// Their times are above the watermark.
    fn push(&mut self, events: &[Event]) -> Result<()>;

    /// Emits the windows whose last instant is at most `watermark`, by end and then by key.
    fn advance(&mut self, watermark: i64, emit: &mut dyn FnMut(u64, Window)) -> Result<()>;
}
