//! Reading the head of a keyspace that is ordered by time.

use slackwater_engine::{Entry, Keyspace, Queue, Store};

use super::Backend;
use crate::Result;
use crate::codec::wire::time_bytes;
use crate::key::layout::{GROUP_LEN, split_timed};

/// The entries of a keyspace whose time is at most some limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Due {
    pub(crate) keyspace: Keyspace,
    /// The first time that is not due, if there is one.
    below: Option<[u8; 8]>,
}

impl Due {
    #[inline]
    pub(crate) fn new(keyspace: Keyspace, up_to: i64) -> Self {
        Self { keyspace, below: up_to.checked_add(1).map(time_bytes) }
    }

    #[inline]
    fn queue(&self) -> Queue {
        Queue::new(self.keyspace, GROUP_LEN)
    }

    #[inline]
    fn below(&self) -> Option<&[u8]> {
        self.below.as_ref().map(|time| &time[..])
    }

    #[inline(always)]
    pub(crate) fn peek<'s>(&self, store: &'s mut Store) -> Result<Option<Entry<'s>>> {
        Ok(store.peek(self.queue(), self.below())?)
    }

    /// Some of the leading entries, and at least one if any is due.
    #[inline]
    pub(crate) fn peek_batch<'s>(
        &'s self,
        store: &'s mut Store,
    ) -> Result<impl Iterator<Item = Entry<'s>>> {
        Ok(store.peek_batch(self.queue(), self.below())?)
    }

    /// Removes the first entry, but only once `decode` has succeeded on it.
    #[inline(always)]
    pub(crate) fn take<T>(
        &self,
        store: &mut Store,
        decode: impl FnOnce(Entry<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        store.poll(self.queue(), self.below(), decode)
    }
}

#[inline]
pub(crate) fn earliest(store: &mut Store, keyspace: Keyspace) -> Result<Option<i64>> {
    let time_of = |stored: &[u8]| Ok(split_timed(stored)?.1);
    match Due::new(keyspace, i64::MAX).peek(store) {
        Ok(first) => first.map(|entry| time_of(entry.key)).transpose(),
        // An entry whose fold fails has a time all the same.
        Err(error) => error.stored_key().map(time_of).ok_or(error)?.map(Some),
    }
}

impl Backend {
    /// Must precede whatever would lose or outrun an owed timer: firing, cancelling, expiry and
    /// making state durable.
    #[inline]
    pub(crate) fn return_timers(&mut self) -> Result<()> {
        while let Some((queue, stored)) = self.owed_timers.last() {
            self.store.put(*queue, stored, &[])?;
            self.owed_timers.pop();
        }
        Ok(())
    }
}
