//! The life of a window: opened by a row, fired, kept for late rows, discarded.
//!
//! Every operator over windows is a [`Lifecycle`] with some accumulator, and perhaps entries
//! beside it. Firing takes two steps. `peek` shows the next window and leaves it in place, and
//! `finish` removes it, so a checkpoint may fall among the results of one window.

mod closed;
mod direct;
mod fixed;
mod merging;
mod paned;
mod session;
mod session_index;

use std::sync::Arc;

use self::fixed::Fixed;
use self::merging::Merging;
use crate::inspect::Visit;
use crate::operator_core::OperatorCore;
use crate::storage::{Entries, RowEntries, Stride, Tiebreak, TimeSlot, TimeSlots};
use crate::{
    Arrival, Backend, Codec, EncodeAs, Error, EventTime, Held, Result, Timestamp, Window,
    WindowResult, Windows,
};

/// How accumulators combine.
pub(crate) struct Merger<F> {
    pub(crate) merge: F,
    /// Whether any grouping gives the same result, so that partial ones may be written blindly.
    pub(crate) is_exact: bool,
}

impl<F> Merger<F> {
    pub(crate) fn new<A>(is_exact: bool, merge: F) -> Self
    where
        F: Fn(&mut A, A),
    {
        Self { merge, is_exact }
    }
}

/// A window that is due to emit.
pub(crate) struct Firing<K, A> {
    pub(crate) key: K,
    pub(crate) window: Window,
    pub(crate) number: u64,
    /// Where its entries are.
    pub(crate) slots: TimeSlots,
    /// What its layout knows it by: its local bounds, or for a session, from its anchor on.
    id: Window,
    is_update: bool,
    /// Whether the window after it shares a pane with it.
    continues: bool,
    /// A fixed window's accumulator, if late rows may still join it.
    kept: Option<A>,
}

impl<K, A> Firing<K, A> {
    pub(crate) fn result<T>(self, value: T) -> WindowResult<K, T> {
        WindowResult { key: self.key, window: self.window, firing: self.number, value }
    }
}

/// What a layout needs of its operator.
pub(crate) struct Shared<K> {
    pub(crate) core: OperatorCore,
    windows: Windows,
    /// The windows of the row being added.
    assigned: Vec<Window>,
    /// Where the entries of the row last added belong.
    slots: Vec<TimeSlot>,
    removers: Vec<Remover<K>>,
}

type Remover<K> = Box<dyn Fn(&mut Backend, &K, TimeSlots) -> Result<()> + Send + Sync>;

impl<K> Shared<K> {
    fn remove_entries(&self, backend: &mut Backend, key: &K, slots: TimeSlots) -> Result<()> {
        self.removers.iter().try_for_each(|remove| remove(backend, key, slots))
    }
}

/// Is shown each accumulator with the place of its entries, and each timer.
type Visitor<'a, K, A, L, R> =
    dyn FnMut(&mut Backend, &K, Held<(A, TimeSlots), L, R>) -> Result<()> + 'a;

enum Layout<K, A> {
    Fixed(Fixed<K, A>),
    Merging(Merging<K, A>),
}

pub(crate) struct Lifecycle<K, A> {
    pub(crate) shared: Shared<K>,
    layout: Layout<K, A>,
}

impl<K: Codec + 'static, A: Codec + Clone + 'static> Lifecycle<K, A> {
    /// `what` describes the operator, without its windows. `parts` declares its other states.
    pub(crate) fn open<T>(
        backend: &mut Backend,
        name: &str,
        what: &str,
        windows: Windows,
        merger: Merger<impl Fn(&mut A, A) + Send + Sync + 'static>,
        parts: impl FnOnce(&mut Backend, Self) -> Result<T>,
    ) -> Result<T> {
        let settings = format!("{what}, {}, over {windows}", windows.layout());
        OperatorCore::open(backend, name, &settings, windows.lateness, |backend, core| {
            let layout = if windows.merge() {
                Layout::Merging(Merging::open(backend, name, &windows, Arc::new(merger.merge))?)
            } else {
                Layout::Fixed(Fixed::open(backend, name, &windows, merger)?)
            };
            let shared =
                Shared { core, windows, assigned: vec![], slots: vec![], removers: vec![] };
            let mut lifecycle = Self { shared, layout };
            let earliest = lifecycle.earliest(backend)?;
            lifecycle.shared.core.schedule(earliest);
            parts(backend, lifecycle)
        })
    }

    /// Has these entries removed when the last window that reads them is discarded.
    pub(crate) fn attach<I: Codec + 'static, V: Codec + 'static>(
        &mut self,
        entries: &Entries<K, I, V>,
    ) {
        let entries = entries.clone();
        let remove = move |backend: &mut _, key: &_, slots| entries.remove(backend, key, slots);
        self.shared.removers.push(Box::new(remove));
    }

    /// Adds a row, by `add`, to the accumulators it belongs in.
    #[inline]
    pub(crate) fn push(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        at: EventTime,
        add: impl FnMut(Option<A>) -> A,
    ) -> Result<Arrival> {
        let arrival = self.start_push(backend, key, at, add)?;
        self.shared.core.end(backend);
        Ok(arrival)
    }

    /// Only a hint, for rows that will be pushed singly. One that is at fault is reported by its push.
    #[inline]
    pub(crate) fn prefetch<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl Iterator<Item = &'k Q>,
    ) {
        if let Layout::Merging(layout) = &self.layout {
            layout.prefetch(backend, keys).ok();
        }
    }

    /// Pushes as many of the leading rows as can go together, all of which are accepted. That may be none.
    #[inline]
    pub(crate) fn push_leading<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &mut self,
        backend: &mut Backend,
        rows: impl Iterator<Item = (&'k Q, EventTime)> + Clone,
        add: impl FnMut(usize, Option<A>) -> A,
    ) -> Result<usize> {
        match &mut self.layout {
            Layout::Fixed(layout) => layout.add_leading(backend, &mut self.shared, rows, add),
            Layout::Merging(_) => Ok(0),
        }
    }

    /// As `push`, for a row with entries. The change ends once those are written.
    #[inline(always)]
    pub(crate) fn start_push(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        at: EventTime,
        add: impl FnMut(Option<A>) -> A,
    ) -> Result<Arrival> {
        let shared = &mut self.shared;
        let watermark = shared.core.admit(backend, key, at.time.millis)?;
        shared.slots.clear();
        if shared.windows.is_strict && at.time.millis <= watermark {
            let is_past = shared.windows.deadline(at)?.is_some_and(|it| it <= watermark);
            let misses_a_window = match &self.layout {
                Layout::Merging(layout) => {
                    layout.misses_a_session(backend, key, at.time, is_past)?
                }
                Layout::Fixed(_) => is_past,
            };
            if misses_a_window {
                return Ok(shared.core.count_late());
            }
        }
        match &mut self.layout {
            Layout::Merging(layout) => layout.add(backend, shared, key, at, watermark, add)?,
            Layout::Fixed(_) if at.gap.is_some() => {
                return Err(Error::invalid(format!("{} takes no gap from a row", shared.windows)));
            }
            Layout::Fixed(layout) => layout.add(backend, shared, key, at, watermark, add)?,
        }
        Ok(if !shared.slots.is_empty() {
            Arrival::Accepted
        } else if at.time.millis.saturating_add(shared.windows.lateness) <= watermark {
            shared.core.count_late()
        } else {
            Arrival::InNoWindow
        })
    }

    /// Ends `start_push`, by calling `write` with each slot of the row and its arrival number.
    #[inline]
    pub(crate) fn write_entries(
        &mut self,
        backend: &mut Backend,
        mut write: impl FnMut(&mut Backend, TimeSlot, u64) -> Result<()>,
    ) -> Result<()> {
        let Shared { core, slots, .. } = &mut self.shared;
        if !slots.is_empty() {
            let arrival = core.arrival_number(backend)?;
            slots.iter().try_for_each(|&slot| write(backend, slot, arrival))?;
        }
        core.end(backend);
        Ok(())
    }

    /// Ends `start_push` by storing the row, so that a scan of a window's slots is in order of time.
    #[inline]
    pub(crate) fn write_row<R: Codec>(
        &mut self,
        backend: &mut Backend,
        rows: &RowEntries<K, R>,
        key: &(impl EncodeAs<K> + ?Sized),
        time: Timestamp,
        row: &(impl EncodeAs<R> + ?Sized),
    ) -> Result<()> {
        // A session that has grown by merging holds times on both sides of its other slots.
        let own = matches!(self.layout, Layout::Merging(_)).then_some(TimeSlot::at(time.millis));
        self.write_entries(backend, |backend, slot, arrival| {
            rows.put(
                backend,
                key,
                own.unwrap_or(slot),
                (time.millis, Tiebreak::new(time, arrival)),
                row,
            )
        })
    }

    /// The next due window and its accumulator. With `None`, all due discarding is done too.
    #[inline(always)]
    pub(crate) fn peek(&mut self, backend: &mut Backend) -> Result<Option<(Firing<K, A>, A)>> {
        let due = match &mut self.layout {
            Layout::Fixed(layout) => layout.peek(backend, &self.shared)?,
            Layout::Merging(layout) => layout.peek(backend, &self.shared)?,
        };
        if let Some((firing, _)) = due.as_ref().filter(|(firing, _)| !firing.is_update) {
            self.shared.core.reached(firing.window.last());
        }
        Ok(due)
    }

    /// At most how many windows share a pane: 1 if there are no panes.
    pub(crate) fn overlap(&self) -> i64 {
        self.shared.windows.grid.as_ref().map_or(1, |grid| grid.overlap())
    }

    /// `None` unless the window is made of panes and fires on time.
    pub(crate) fn stride(&self, firing: &Firing<K, A>) -> Option<Stride> {
        let grid = self.shared.windows.grid.as_ref().filter(|_| !firing.is_update)?;
        let next_first = grid.next(firing.id).filter(|_| firing.continues).map(|next| next.start);
        Some(Stride { first: firing.id.start, last: firing.id.last(), next_first })
    }

    /// Ends the firing that `peek` gave.
    #[inline(always)]
    pub(crate) fn finish(
        &mut self,
        backend: &mut Backend,
        firing: &mut Firing<K, A>,
    ) -> Result<()> {
        match &mut self.layout {
            Layout::Fixed(layout) => layout.finish(backend, &self.shared, firing),
            Layout::Merging(layout) => layout.finish(backend, &self.shared, firing),
        }
    }

    /// Shows all windows, panes and timers. `finish` makes a value of an accumulator.
    pub(crate) fn inspect<V, L, R>(
        &self,
        backend: &mut Backend,
        mut finish: impl FnMut(&mut Backend, &K, A, TimeSlots) -> Result<V>,
        visit: Visit<'_, K, Held<V, L, R>>,
    ) -> Result<()> {
        self.shared.core.check_intact(backend)?;
        let visit: &mut Visitor<'_, K, A, L, R> = &mut |backend, key, held| {
            visit(key, held.try_map(|(value, slots)| finish(backend, key, value, slots))?)
        };
        match &self.layout {
            Layout::Fixed(layout) => layout.inspect(backend, visit),
            Layout::Merging(layout) => layout.inspect(backend, visit),
        }
    }

    /// The watermark at which there is work.
    pub(crate) fn earliest(&self, backend: &mut Backend) -> Result<i64> {
        match &self.layout {
            Layout::Fixed(layout) => layout.earliest(backend),
            Layout::Merging(layout) => layout.earliest(backend),
        }
    }
}

/// An update is due at any watermark.
fn earliest_of(update: Option<i64>, others: [Option<i64>; 2]) -> i64 {
    others.into_iter().chain([update.map(|_| i64::MIN)]).flatten().min().unwrap_or(i64::MAX)
}
