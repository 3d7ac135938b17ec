//! Everything stored under `group | time | key`, and read in order of time across groups.

mod queue;
mod service;
mod table;

pub use queue::{BulkPoll, TimerIter, TimerQueue};
pub use service::{Fired, TimerService};
use slackwater_engine::{Entry, Keyspace, Queue, Store};
pub use table::{Drain, TimeTable, TimeTableIter};

use crate::codec::wire::time_bytes;
use crate::codec::{key_from, whole};
use crate::key::layout::{GROUP_LEN, split_timed};
use crate::{Codec, Result};

/// A key at a time: an element of a [`TimerQueue`], or the address of a [`TimeTable`]'s value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer<K> {
    time: i64,
    key: K,
    group: u16,
}

impl<K> Timer<K> {
    /// When it is due.
    #[inline]
    pub fn time(&self) -> i64 {
        self.time
    }

    /// Whose it is.
    #[inline]
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The key, owned.
    #[inline]
    pub fn into_key(self) -> K {
        self.key
    }

    /// The key group it is stored in.
    #[inline]
    pub fn group(&self) -> u16 {
        self.group
    }
}

impl<K: Codec> Timer<K> {
    #[inline(always)]
    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        let (group, time, key) = split_timed(stored)?;
        Ok(Self { time, key: key_from(key)?, group })
    }

    /// Decodes into `reused`, keeping the allocations of the timer that is there.
    #[inline(always)]
    fn decode_reusing<'a>(reused: &'a mut Option<Self>, stored: &[u8]) -> Result<&'a Self> {
        let Some(timer) = reused else { return Ok(reused.insert(Self::decode(stored)?)) };
        let key;
        (timer.group, timer.time, key) = split_timed(stored)?;
        whole::<K, _>(key, |input| timer.key.decode_into(input))?;
        Ok(timer)
    }
}

/// The entries of a keyspace whose time is at most some limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Due {
    queue: Queue,
    /// The first time that is not due, if there is one.
    below: Option<[u8; 8]>,
}

impl Due {
    #[inline]
    pub(crate) fn new(keyspace: Keyspace, up_to: i64) -> Self {
        Self { queue: Queue::new(keyspace, GROUP_LEN), below: up_to.checked_add(1).map(time_bytes) }
    }

    #[inline]
    fn below(&self) -> Option<&[u8]> {
        self.below.as_ref().map(|time| &time[..])
    }

    #[inline]
    fn peek<'s>(&self, store: &'s mut Store) -> Result<Option<Entry<'s>>> {
        Ok(store.peek(self.queue, self.below())?)
    }

    /// Some of the leading entries, and at least one if any is due.
    #[inline]
    pub(crate) fn peek_batch<'s>(
        &'s self,
        store: &'s mut Store,
    ) -> Result<impl Iterator<Item = Entry<'s>>> {
        Ok(store.peek_batch(self.queue, self.below())?)
    }

    /// Removes the first entry, but only once `decode` has succeeded on it.
    #[inline(always)]
    fn take<T>(
        &self,
        store: &mut Store,
        decode: impl FnOnce(Entry<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        store.poll(self.queue, self.below(), decode)
    }
}

#[inline]
pub(crate) fn earliest(store: &mut Store, keyspace: Keyspace) -> Result<Option<i64>> {
    let first = Due::new(keyspace, i64::MAX).peek(store)?;
    first.map(|entry| Ok(split_timed(entry.key)?.1)).transpose()
}
