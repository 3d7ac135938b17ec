use std::marker::PhantomData;
use std::sync::Arc;

use crate::aggregate::{Aggregate, added, stored_name};
use crate::inspect::{Held, Inspect, relay};
use crate::lifecycle::{Lifecycle, Merger};
use crate::protocol::operator;
use crate::storage::{MemberStore, RunningMembers};
use crate::{Arrival, Backend, Codec, EncodeAs, Error, EventTime, Result, WindowResult, Windows};

/// Up to this many windows over a pane, each reading its members is cheaper than following them.
/// It decides what is stored, and so is part of the format.
const FEW_WINDOWS: i64 = 8;

/// Rows that are pushed together: enough for their cache misses to overlap.
const BATCH_LEN: usize = 128;

/// Aggregates rows of type `R` by key and window, and emits each result when its window closes.
///
/// Rows are not stored, and one that is on time costs the same however many sliding or cumulating
/// windows hold it, unless the aggregate has members that it [cannot forget](Aggregate::can_forget).
/// Results of one time come in order of key.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_windowing::aggregate::count;
/// use slackwater_windowing::{Backend, Operator, Sliding, WindowAggregate};
///
/// let mut backend = Backend::open(&dir)?;
/// let mut clicks: WindowAggregate<String, (), _> =
///     WindowAggregate::open(&mut backend, "clicks", Sliding::new(60, 30)?, count())?;
/// for time in [10, 40] {
///     assert!(!clicks.push(&mut backend, "ada", time, &())?.is_late());
/// }
/// clicks.advance(&mut backend, 100)?;
/// let mut counts = Vec::new();
/// while let Some(result) = clicks.next(&mut backend)? {
///     counts.push((result.window.start(), result.value));
/// }
/// assert_eq!(counts, [(-30, 1), (0, 2), (30, 1)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct WindowAggregate<K, R: ?Sized, A: Aggregate<R>> {
    windows: Lifecycle<K, A::Accumulator>,
    members: Option<MemberStore<K>>,
    running: Option<RunningMembers<K, A::Accumulator>>,
    aggregate: Arc<A>,
    rows: PhantomData<fn(&R)>,
}

impl<K: Codec + 'static, R: ?Sized, A: Aggregate<R>> WindowAggregate<K, R, A> {
    /// Creates or resumes the operator called `name`.
    pub fn open(
        backend: &mut Backend,
        name: &str,
        windows: impl Into<Windows>,
        aggregate: A,
    ) -> Result<Self> {
        let aggregate = Arc::new(aggregate);
        let merging = Arc::clone(&aggregate);
        let merger = Merger::new(aggregate.merges_exactly(), move |a, b| merging.merge(a, b));
        let what = stored_name(&*aggregate);
        Lifecycle::open(backend, name, &what, windows.into(), merger, |backend, mut windows| {
            let members = MemberStore::open(backend, name, &*aggregate)?;
            if let Some(members) = &members {
                windows.attach(&members.entries);
            }
            let runs =
                members.is_some() && aggregate.can_forget() && windows.overlap() > FEW_WINDOWS;
            let running = runs.then(|| RunningMembers::open(backend, name)).transpose()?;
            Ok(Self { windows, members, running, aggregate, rows: PhantomData })
        })
    }

    /// Adds a row to those of its windows that have not been discarded.
    #[inline]
    pub fn push(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: impl Into<EventTime>,
        row: &R,
    ) -> Result<Arrival> {
        let (at, aggregate) = (time.into(), &*self.aggregate);
        let add = |old| added(aggregate, old, at.time, row);
        let Some(members) = &mut self.members else {
            return self.windows.push(backend, key, at, add);
        };
        members.stage(aggregate, row)?;
        let arrival = self.windows.start_push(backend, key, at, add)?;
        self.windows.write_entries(backend, |backend, slot, number| {
            members.write_staged(backend, key, slot, number)?;
            let Some(running) = &self.running else { return Ok(()) };
            running.catch_up(backend, key, slot.position(), members.staged(number), aggregate)
        })?;
        Ok(arrival)
    }

    /// As [`push`](Self::push) for each key, time and row in turn, and much faster if there are many
    /// keys in tumbling windows or sessions. Some dozens of rows at a time are enough.
    ///
    /// `arrived` hears what became of each row, in order. The first row that is refused ends the batch,
    /// so go on after as many rows as `arrived` has heard of. With allowed lateness, the row after a late
    /// one may be refused, since a result is then due. Rows are read ahead, so they must not come from a
    /// source that gives each only once. That is why their iterator must be `Clone`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # use slackwater_windowing::aggregate::count;
    /// # use slackwater_windowing::{Backend, Operator, Tumbling, WindowAggregate};
    /// # let mut backend = Backend::open(&dir)?;
    /// let mut clicks: WindowAggregate<String, (), _> =
    ///     WindowAggregate::open(&mut backend, "clicks", Tumbling::new(60)?, count())?;
    /// clicks.advance(&mut backend, 59)?;
    /// let (batch, mut late) = ([("ada", 70, &()), ("bob", 40, &()), ("ada", 90, &())], Vec::new());
    /// clicks.push_many(&mut backend, batch, |arrival| late.push(arrival.is_late()))?;
    /// assert_eq!(late, [false, true, false]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn push_many<'r, Q: EncodeAs<K> + ?Sized + 'r>(
        &mut self,
        backend: &mut Backend,
        rows: impl IntoIterator<Item = (&'r Q, impl Into<EventTime>, &'r R), IntoIter: Clone>,
        mut arrived: impl FnMut(Arrival),
    ) -> Result<()>
    where
        R: 'r,
    {
        let mut rows = rows.into_iter().map(|(key, time, row)| (key, time.into(), row)).fuse();
        let mut batch: Vec<(&Q, EventTime, &R)> = Vec::new();
        loop {
            batch.clear();
            batch.extend(rows.by_ref().take(BATCH_LEN));
            if batch.is_empty() {
                return Ok(());
            }
            self.windows.prefetch(backend, batch.iter().map(|&(key, ..)| key));
            let mut rest = &batch[..];
            while !rest.is_empty() {
                if self.members.is_none() {
                    let add =
                        |at: usize, old| added(&*self.aggregate, old, rest[at].1.time, rest[at].2);
                    let leading = rest.iter().map(|&(key, at, _)| (key, at));
                    let pushed = self.windows.push_leading(backend, leading, add)?;
                    (0..pushed).for_each(|_| arrived(Arrival::Accepted));
                    rest = &rest[pushed..];
                }
                if let Some(&(key, at, row)) = rest.split_off_first() {
                    arrived(self.push(backend, key, at, row)?);
                }
            }
        }
    }

    fn take(&mut self, backend: &mut Backend) -> Result<Option<WindowResult<K, A::Output>>> {
        let Some((mut firing, mut value)) = self.windows.peek(backend)? else { return Ok(None) };
        if let Some(members) = &self.members {
            let (key, aggregate) = (&firing.key, &*self.aggregate);
            if let Some(running) = &self.running
                && let Some(stride) = self.windows.stride(&firing)
            {
                let absorbed = running.step(backend, key, stride, members, aggregate)?;
                aggregate.merge(&mut value, absorbed);
            } else {
                members.absorb(backend, key, firing.slots, aggregate, &mut value)?;
            }
        }
        self.windows.finish(backend, &mut firing)?;
        Ok(Some(firing.result(self.aggregate.finish(value))))
    }

    fn earliest(&self, backend: &mut Backend) -> Result<i64> {
        self.windows.earliest(backend)
    }
}

impl<K: Codec + 'static, R: ?Sized, A: Aggregate<R>> Inspect for WindowAggregate<K, R, A> {
    type Key = K;
    type Held = Held<A::Output>;

    fn inspect<E: From<Error>>(
        &self,
        backend: &mut Backend,
        visit: impl FnMut(&K, Self::Held) -> Result<(), E>,
    ) -> Result<(), E> {
        relay(visit, |visit| {
            let finish = |backend: &mut _, key: &_, mut value, slots| {
                if let Some(members) = &self.members {
                    members.absorb(backend, key, slots, &*self.aggregate, &mut value)?;
                }
                Ok(self.aggregate.finish(value))
            };
            self.windows.inspect(backend, finish, visit)
        })
    }
}

operator!(
    [K: Codec + 'static, R: ?Sized, A: Aggregate<R>]
    WindowAggregate<K, R, A> => WindowResult<K, A::Output>, windows.shared.core
);
