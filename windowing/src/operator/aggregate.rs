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

    /// Announces the keys and times of the rows that are about to be [pushed](Self::push), so that
    /// their accumulators are fetched together. It changes no result. With many keys in tumbling
    /// windows or sessions, batches of some dozens to some hundreds make pushing much faster.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # use slackwater_windowing::aggregate::count;
    /// # use slackwater_windowing::{Backend, Tumbling, WindowAggregate};
    /// # let mut backend = Backend::open(&dir)?;
    /// let mut clicks: WindowAggregate<String, (), _> =
    ///     WindowAggregate::open(&mut backend, "clicks", Tumbling::new(60)?, count())?;
    /// let batch = [("ada", 10), ("bob", 40), ("ada", 70)];
    /// clicks.prefetch(&mut backend, batch);
    /// for (key, time) in batch {
    ///     assert!(!clicks.push(&mut backend, key, time, &())?.is_late());
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn prefetch<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &mut self,
        backend: &mut Backend,
        rows: impl IntoIterator<Item = (&'k Q, impl Into<EventTime>)>,
    ) {
        self.windows.prefetch(backend, rows.into_iter().map(|(key, time)| (key, time.into())));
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
