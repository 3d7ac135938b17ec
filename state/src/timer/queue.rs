use std::marker::PhantomData;

use slackwater_engine::{Cursor, KeyRange};

use super::{Timer, show_leading};
use crate::backend::due::{Due, earliest};
use crate::backend::{DeclaredState, Kind, cell};
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::{Backend, Codec, EncodeAs, Result, StateSpec};

/// A set of (time, key), ordered across all key groups by time and then by the key's bytes.
///
/// It may be far larger than memory. [`register`](Self::register) and [`cancel`](Self::cancel)
/// never read, and are the fast forms of [`add`](Self::add) and [`remove`](Self::remove).
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::Backend;
///
/// let mut backend = Backend::open(&dir)?;
/// let timeouts = backend.timers::<String>("timeouts")?;
/// timeouts.register(&mut backend, "ada", 30)?;
/// timeouts.register(&mut backend, "bob", 90)?;
///
/// let mut due = timeouts.bulk_poll(60);
/// while let Some(timer) = due.next(&mut backend)? {
///     assert_eq!((timer.time(), &timer.key()[..]), (30, "ada"));
/// }
/// assert_eq!(timeouts.earliest(&mut backend)?, Some(90));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TimerQueue<K> {
    pub(crate) declared: DeclaredState,
    types: Types<K>,
}

copyable_handle!(TimerQueue<K>);

impl Backend {
    /// Opens or creates a timer queue. Fails if the name holds another kind or type.
    pub fn timers<K: Codec>(&mut self, spec: impl Into<StateSpec>) -> Result<TimerQueue<K>> {
        let declared = self.declare::<K, ()>(&spec.into(), Kind::Timers)?;
        Ok(TimerQueue { declared, types: PhantomData })
    }
}

impl<K: Codec> TimerQueue<K> {
    /// Adds a timer without reading. Adding it again changes nothing.
    #[inline]
    pub fn register(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<()> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        Ok(backend.store.put(self.declared.keyspace, &backend.key, &[])?)
    }

    /// Removes a timer, if it is there, without reading.
    #[inline]
    pub fn cancel(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<()> {
        backend.return_timers()?;
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        Ok(backend.store.delete(self.declared.keyspace, &backend.key)?)
    }

    /// Whether the timer is there.
    pub fn contains(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<bool> {
        backend.return_timers()?;
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        Ok(backend.store.get(self.declared.keyspace, &backend.key)?.is_some())
    }

    /// Adds a timer, and says whether it is new.
    pub fn add(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<bool> {
        let new = !self.contains(backend, key, time)?;
        if new {
            self.register(backend, key, time)?;
        }
        Ok(new)
    }

    /// Removes a timer, and says whether it was there.
    pub fn remove(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<bool> {
        let found = self.contains(backend, key, time)?;
        if found {
            self.cancel(backend, key, time)?;
        }
        Ok(found)
    }

    /// [Registers](Self::register) each in turn, stopping at an error.
    pub fn add_all<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        timers: impl IntoIterator<Item = (&'k Q, i64)>,
    ) -> Result<()> {
        timers.into_iter().try_for_each(|(key, time)| self.register(backend, key, time))
    }

    /// [Cancels](Self::cancel) each in turn, stopping at an error.
    pub fn remove_all<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        timers: impl IntoIterator<Item = (&'k Q, i64)>,
    ) -> Result<()> {
        timers.into_iter().try_for_each(|(key, time)| self.cancel(backend, key, time))
    }

    /// The time of the first timer.
    #[inline]
    pub fn earliest(&self, backend: &mut Backend) -> Result<Option<i64>> {
        earliest(&mut backend.store, self.declared.keyspace)
    }

    /// The first timer, left in place, if its time is at most `up_to`.
    pub fn peek(&self, backend: &mut Backend, up_to: i64) -> Result<Option<Timer<K>>> {
        let first = self.due(up_to).peek(&mut backend.store)?;
        first.map(|entry| Timer::decode(entry.key)).transpose()
    }

    /// Removes and returns the first timer, if its time is at most `up_to`.
    pub fn poll(&self, backend: &mut Backend, up_to: i64) -> Result<Option<Timer<K>>> {
        let timer = self.due(up_to).take(&mut backend.store, |entry| Timer::decode(entry.key))?;
        Ok(timer.inspect(|_| backend.look_ahead(self.declared.keyspace)))
    }

    /// Takes the timers whose time is at most `up_to`, in order.
    ///
    /// They are fetched in batches, but each leaves the queue only as it is handed over. So
    /// stopping early or taking a checkpoint loses nothing, and timers that are set or cancelled
    /// between two steps are respected.
    #[inline]
    pub fn bulk_poll(&self, up_to: i64) -> BulkPoll<K> {
        BulkPoll { due: self.due(up_to), timer: None }
    }

    /// Shows some of the leading timers up to a time, leaving them in place, and says how many: at
    /// most `limit`, and at least one if any is due. With [`consume`](Self::consume) this is
    /// [`bulk_poll`](Self::bulk_poll) in two steps, for a host that keeps a batch on its own side.
    pub fn peek_batch(
        &self,
        backend: &mut Backend,
        up_to: i64,
        limit: usize,
        visit: impl FnMut(Timer<K>),
    ) -> Result<usize> {
        show_leading(backend, self.due(up_to), limit, visit)
    }

    /// Removes the timers that are now the first `count`, and says how many there were.
    pub fn consume(&self, backend: &mut Backend, count: usize) -> Result<usize> {
        cell::consume(backend, self.declared.keyspace, count)
    }

    /// Whether there is no timer.
    pub fn is_empty(&self, backend: &mut Backend) -> Result<bool> {
        Ok(self.earliest(backend)?.is_none())
    }

    /// Counts the timers by reading them all. A running count would make every write read.
    pub fn len(&self, backend: &mut Backend) -> Result<u64> {
        backend.count(self.declared.keyspace)
    }

    /// Every timer, left in place: group by group, and in order within each.
    pub fn iter(&self) -> TimerIter<K> {
        self.iter_range(KeyRange::all())
    }

    /// The timers of one key group, in order, left in place.
    pub fn iter_group(&self, group: u16) -> TimerIter<K> {
        self.iter_range(KeyRange::prefix(&group.to_be_bytes()))
    }

    /// The queue's stored counter: 0, 1, 2 and so on, also across restores. Keys that start with it
    /// come out first in, first out at equal times.
    #[inline]
    pub fn next_count(&self, backend: &mut Backend) -> Result<u64> {
        Ok(backend.store.next_count(self.declared.keyspace)?)
    }

    fn iter_range(&self, range: KeyRange) -> TimerIter<K> {
        TimerIter { cursor: Cursor::new(self.declared.keyspace, range), types: PhantomData }
    }

    #[inline]
    fn due(&self, up_to: i64) -> Due {
        Due::new(self.declared.keyspace, up_to)
    }
}

/// Takes due timers one by one. See [`TimerQueue::bulk_poll`].
#[derive(Debug)]
#[must_use = "no timer is taken until `next` is called"]
pub struct BulkPoll<K> {
    due: Due,
    timer: Option<Timer<K>>,
}

impl<K: Codec> BulkPoll<K> {
    /// Removes and lends the next due timer. After an error the timer is still in the queue.
    #[inline]
    pub fn next(&mut self, backend: &mut Backend) -> Result<Option<&Timer<K>>> {
        let reused = &mut self.timer;
        let timer = self.due.take(
            &mut backend.store,
            #[inline(always)]
            |entry| Timer::decode_reusing(reused, entry.key),
        )?;
        Ok(timer.inspect(|_| backend.look_ahead(self.due.keyspace)))
    }
}

/// Reads timers without taking them. The backend may be written between steps.
#[derive(Debug)]
pub struct TimerIter<K> {
    cursor: Cursor,
    types: Types<K>,
}

impl<K: Codec> TimerIter<K> {
    /// The timer after the last one returned.
    pub fn next(&mut self, backend: &mut Backend) -> Result<Option<Timer<K>>> {
        self.cursor.next(&mut backend.store)?.map(|entry| Timer::decode(entry.key)).transpose()
    }
}
