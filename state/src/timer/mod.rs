//! Everything stored under `group | time | key`, and read in order of time across groups.

mod lookahead;
mod queue;
mod service;
mod table;

pub(crate) use lookahead::Lookahead;
pub use queue::{BulkPoll, TimerIter, TimerQueue};
pub(crate) use service::SERVICE_QUEUES;
pub use service::{Fired, TimerService};
pub use table::{TimeTable, TimeTableIter, TimeTablePoll};

use crate::backend::due::Due;
use crate::codec::{key_from, whole};
use crate::key::layout::split_timed;
use crate::{Backend, Codec, Result};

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

/// Shows at most `limit` of the leading addresses, and says how many.
fn show_leading<K: Codec>(
    backend: &mut Backend,
    due: Due,
    limit: usize,
    mut visit: impl FnMut(Timer<K>),
) -> Result<usize> {
    let mut show = |count, stored: &[u8]| Timer::decode(stored).map(&mut visit).map(|()| count + 1);
    match due.peek_batch(&mut backend.store) {
        Ok(leading) => leading.take(limit).try_fold(0, |count, entry| show(count, entry.key)),
        // The address of an entry whose fold fails is what it takes to remove it.
        Err(error) => match error.stored_key() {
            Some(stored) => std::iter::once(stored).take(limit).try_fold(0, show),
            None => Err(error),
        },
    }
}
