use std::marker::PhantomData;
use std::sync::Arc;

use super::operator;
use crate::aggregate::{Aggregate, added};
use crate::lifecycle::{Lifecycle, Merger};
use crate::storage::MemberStore;
use crate::{Arrival, Backend, Codec, EncodeAs, EventTime, Result, WindowResult, Windows};

/// Aggregates rows of type `R` by key and window, and emits each result when its window closes.
///
/// Rows are not stored, and one that is on time costs the same however many sliding or cumulating
/// windows hold it. Results of one time come in order of key. The [crate's front page](crate) has
/// an example.
pub struct WindowAggregate<K, R: ?Sized, A: Aggregate<R>> {
    windows: Lifecycle<K, A::Accumulator>,
    members: Option<MemberStore<K>>,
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
        let what = format!("aggregate {}", aggregate.describe());
        let mut windows = Lifecycle::open(backend, name, &what, windows.into(), merger)?;
        let members = MemberStore::open(backend, name, &*aggregate)?;
        if let Some(members) = &members {
            windows.attach(&members.entries);
        }
        Ok(Self { windows, members, aggregate, rows: PhantomData })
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
        if let Some(members) = &mut self.members {
            members.stage(aggregate, row)?;
        }
        let arrival =
            self.windows.push(backend, key, at, |old| added(aggregate, old, at.time, row))?;
        if let Some(members) = &self.members {
            self.windows.write_entries(backend, |backend, slot, number| {
                members.write_staged(backend, key, slot, number)
            })?;
        }
        Ok(arrival)
    }

    fn take(&mut self, backend: &mut Backend) -> Result<Option<WindowResult<K, A::Output>>> {
        let Some((mut firing, mut value)) = self.windows.peek(backend)? else { return Ok(None) };
        if let Some(members) = &self.members {
            members.absorb(backend, &firing.key, firing.slots, &*self.aggregate, &mut value)?;
        }
        self.windows.finish(backend, &mut firing)?;
        Ok(Some(firing.result(self.aggregate.finish(value))))
    }

    fn earliest(&self, backend: &mut Backend) -> Result<i64> {
        self.windows.earliest(backend)
    }
}

operator!(
    [K: Codec + 'static, R: ?Sized, A: Aggregate<R>]
    WindowAggregate<K, R, A> => WindowResult<K, A::Output>, windows.shared.progress
);
