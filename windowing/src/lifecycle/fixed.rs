//! Windows that never merge. Until it closes, a window is in one of two layouts; after that, if
//! lateness is allowed, its accumulator waits in a table of its own for the time to discard it.

use std::sync::Arc;

use slackwater_state::Namespaced;

use super::closed::Closed;
use super::direct::Direct;
use super::paned::Paned;
use super::{Firing, Merger, Shared, Visitor, earliest_of};
use crate::storage::{TimeSlot, TimeSlots, each_timed, each_timer};
use crate::{Backend, Codec, EncodeAs, Error, EventTime, Held, Result, Window, Windows};

enum Open<K, A> {
    Direct(Direct<K, A>),
    Paned(Paned<K, A>),
}

pub(super) struct Fixed<K, A> {
    open: Open<K, A>,
    closed: Closed<K, A>,
    /// The windows of the last batch.
    leading: Vec<Window>,
}

impl<K: Codec, A: Codec + Clone + 'static> Fixed<K, A> {
    pub(super) fn open(
        backend: &mut Backend,
        name: &str,
        windows: &Windows,
        merger: Merger<impl Fn(&mut A, A) + Send + Sync + 'static>,
    ) -> Result<Self> {
        let open = match &windows.grid {
            Some(grid) => {
                Open::Paned(Paned::open(backend, name, grid.clone(), Arc::new(merger.merge))?)
            }
            None => Open::Direct(Direct::open(backend, name, windows.tumbling_size, merger)?),
        };
        let closed = Closed {
            windows: backend.time_table(format!("{name}/closed"))?,
            updates: backend.timers(format!("{name}/updates"))?,
        };
        Ok(Self { open, closed, leading: Vec::new() })
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        backend: &mut Backend,
        shared: &mut Shared<K>,
        key: &(impl EncodeAs<K> + ?Sized),
        at: EventTime,
        watermark: i64,
        mut add: impl FnMut(Option<A>) -> A,
    ) -> Result<()> {
        let direct = match &mut self.open {
            Open::Direct(direct) => direct,
            Open::Paned(paned) => {
                return paned.add(
                    backend,
                    shared,
                    &self.closed,
                    key,
                    (at.time.millis, watermark),
                    add,
                );
            }
        };
        shared.windows.assign(at, &mut shared.assigned)?;
        shared.core.begin(backend)?;
        for index in 0..shared.assigned.len() {
            let window = shared.assigned[index];
            if window.last() > watermark {
                direct.add(backend, key, window, &mut add)?;
                shared.core.schedule(window.last());
            } else if window.discarded_at(shared.windows.lateness) > watermark {
                self.closed.add(backend, shared, key, (window, window), &mut add)?;
            } else {
                continue;
            }
            shared.slots.push(TimeSlot::of(window));
        }
        Ok(())
    }

    /// As `add` for the leading rows that are each in one open window, and says how many those are.
    /// `add` gets their position.
    #[inline]
    pub(super) fn add_leading<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &mut self,
        backend: &mut Backend,
        Shared { core, windows, assigned, .. }: &mut Shared<K>,
        rows: impl Iterator<Item = (&'k Q, EventTime)> + Clone,
        add: impl FnMut(usize, Option<A>) -> A,
    ) -> Result<usize> {
        let Self { open: Open::Direct(direct), leading, .. } = self else { return Ok(0) };
        let mut earliest = i64::MAX;
        leading.clear();
        // A row that is at fault is reported by its own push.
        for (key, at) in rows.clone() {
            let Ok(watermark) = core.admit(backend, key, at.time.millis) else { break };
            let is_assigned = at.gap.is_none() && windows.assign(at, assigned).is_ok();
            match assigned[..] {
                [window] if is_assigned && window.last() > watermark => {
                    earliest = earliest.min(window.last());
                    leading.push(window);
                }
                _ => break,
            }
        }
        if !leading.is_empty() {
            core.begin(backend)?;
            direct.add_many(backend, rows.map(|(key, _)| key), leading, add)?;
            core.end_row(backend, earliest);
        }
        Ok(leading.len())
    }

    #[inline(always)]
    pub(super) fn peek(
        &self,
        backend: &mut Backend,
        shared: &Shared<K>,
    ) -> Result<Option<(Firing<K, A>, A)>> {
        let (watermark, lateness) = (shared.core.watermark(), shared.windows.lateness);
        let update = if lateness > 0 { self.closed.updates.peek(backend, i64::MAX)? } else { None };
        let is_update = update.is_some();
        let (key, id, number, accumulator, continues) = if let Some(update) = update {
            let discard = update.time().saturating_add(lateness);
            let stored = self.closed.windows.get(backend, update.key(), discard)?;
            let (fired, accumulator) = stored.ok_or_else(|| Error::missing("an updated window"))?;
            let Namespaced { key, namespace: id } = update.into_key();
            (key, id, fired, accumulator, false)
        } else if let Some((key, id, accumulator, continues)) =
            self.peek_open(backend, watermark)?
        {
            (key, id, 0, accumulator, continues)
        } else {
            while let Some((at, _)) = self.closed.windows.poll(backend, watermark)? {
                self.discard(backend, shared, &at.key().key, at.key().namespace)?;
            }
            return Ok(None);
        };
        let (window, slots) = self.locate(id)?;
        let is_kept = is_update || window.discarded_at(lateness) > watermark;
        let kept = is_kept.then(|| accumulator.clone());
        Ok(Some((
            Firing { key, window, number, slots, id, is_update, continues, kept },
            accumulator,
        )))
    }

    /// The bounds of the window with this id, and where its entries are.
    #[inline]
    fn locate(&self, id: Window) -> Result<(Window, TimeSlots)> {
        Ok(match &self.open {
            Open::Direct(_) => (id, TimeSlots::only(TimeSlot::of(id))),
            Open::Paned(paned) => (paned.resolve(id)?, TimeSlots::between(id.start, id.last())),
        })
    }

    #[inline(always)]
    fn peek_open(&self, backend: &mut Backend, up_to: i64) -> Result<Option<(K, Window, A, bool)>> {
        match &self.open {
            Open::Direct(direct) => {
                Ok(direct.peek(backend, up_to)?.map(|(key, id, value)| (key, id, value, false)))
            }
            Open::Paned(paned) => paned.peek(backend, up_to),
        }
    }

    #[inline(always)]
    pub(super) fn finish(
        &self,
        backend: &mut Backend,
        shared: &Shared<K>,
        firing: &mut Firing<K, A>,
    ) -> Result<()> {
        match &self.open {
            _ if firing.is_update => drop(self.closed.updates.consume(backend, 1)?),
            Open::Direct(direct) => direct.finish(backend)?,
            Open::Paned(paned) => paned.finish(backend, firing)?,
        }
        let Some(accumulator) = firing.kept.take() else {
            return self.discard(backend, shared, &firing.key, firing.id);
        };
        let discard = firing.window.discarded_at(shared.windows.lateness);
        let closed = (firing.number + 1, accumulator);
        Ok(self.closed.windows.put(backend, &(&firing.key, &firing.id), discard, &closed)?)
    }

    fn discard(
        &self,
        backend: &mut Backend,
        shared: &Shared<K>,
        key: &K,
        id: Window,
    ) -> Result<()> {
        let spent = match &self.open {
            Open::Direct(_) => Some(TimeSlots::only(TimeSlot::of(id))),
            Open::Paned(paned) => {
                paned.spent(id).map(|(first, last)| TimeSlots::between(first, last))
            }
        };
        spent.map_or(Ok(()), |slots| shared.remove_entries(backend, key, slots))
    }

    pub(super) fn earliest(&self, backend: &mut Backend) -> Result<i64> {
        let open = match &self.open {
            Open::Direct(direct) => direct.earliest(backend)?,
            Open::Paned(paned) => paned.earliest(backend)?,
        };
        let Closed { windows, updates } = &self.closed;
        Ok(earliest_of(updates.earliest(backend)?, [open, windows.earliest(backend)?]))
    }

    pub(super) fn inspect<L, R>(
        &self,
        backend: &mut Backend,
        visit: &mut Visitor<'_, K, A, L, R>,
    ) -> Result<()> {
        match &self.open {
            Open::Direct(direct) => direct.inspect(backend, visit)?,
            Open::Paned(paned) => paned.inspect(backend, visit)?,
        }
        each_timed(backend, &self.closed.windows, |backend, at, _, (firings, value)| {
            let (window, slots) = self.locate(at.namespace)?;
            visit(backend, &at.key, Held::Window { window, firings, value: (value, slots) })
        })?;
        each_timer(backend, &self.closed.updates, |backend, at, time| {
            visit(
                backend,
                &at.key,
                Held::Timer { time, window: Some(self.locate(at.namespace)?.0) },
            )
        })
    }
}
