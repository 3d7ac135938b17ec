//! When sessions fire and are discarded.
//!
//! A timer names a session by its anchor, and is never moved as the session grows. When it comes
//! up too early it is set again, and when its session has been merged away it is dropped.

use slackwater_state::{Namespaced, TimeTable, TimerQueue, ValueState};

use super::session::{Session, own_millis};
use super::session_index::SessionIndex;
use super::{Firing, Shared, Visitor, earliest_of};
use crate::storage::{Merge, StoredTime, TimeSlot, TimeSlots, each_timed, each_timer};
use crate::{Backend, Codec, EncodeAs, Error, EventTime, Held, Result, Timestamp, Window, Windows};

pub(super) struct Merging<K, A> {
    sessions: SessionIndex<K, A>,
    timers: TimeTable<Namespaced<K, i64>, ()>,
    /// Closed sessions that a late row has changed.
    updates: TimerQueue<Namespaced<K, i64>>,
    /// For strict windows: the end of a key's last discarded session, and when to forget it.
    ends: Option<ValueState<K, (StoredTime, i64)>>,
    /// The keys of the next timers, whose sessions have been prefetched, and how many are still to fire.
    upcoming: Vec<K>,
    upcoming_left: usize,
}

fn slots_of(session: Window) -> TimeSlots {
    let (first, last) = own_millis(session).into_inner();
    TimeSlots::between(first, last)
}

impl<K: Codec, A: Codec> Merging<K, A> {
    pub(super) fn open(
        backend: &mut Backend,
        name: &str,
        windows: &Windows,
        merge: Merge<A>,
    ) -> Result<Self> {
        let ends = windows.is_strict.then(|| backend.value(format!("{name}/ends")));
        Ok(Self {
            sessions: SessionIndex::open(backend, name, merge)?,
            timers: backend.time_buffer(format!("{name}/timers"))?,
            updates: backend.timers(format!("{name}/updates"))?,
            ends: ends.transpose()?,
            upcoming: Vec::new(),
            upcoming_left: 0,
        })
    }

    /// Whether the row may belong in a session that is discarded.
    pub(super) fn misses_a_session(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: Timestamp,
        is_past_deadline: bool,
    ) -> Result<bool> {
        if is_past_deadline {
            // Such a session may be forgotten, but it would lie before all that are live.
            let first = self.sessions.first(backend, key)?;
            return Ok(first.is_none_or(|first| time < first.bounds().start));
        }
        let Some(ends) = &self.ends else { return Ok(false) };
        Ok(ends.get(backend, key)?.is_some_and(|(end, _)| time <= end.0))
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        backend: &mut Backend,
        shared: &mut Shared<K>,
        key: &(impl EncodeAs<K> + ?Sized),
        at: EventTime,
        watermark: i64,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<()> {
        let window = shared.windows.session_of(at, &mut shared.assigned)?;
        // At the end, sessions that are yet to be taken are closed all the same.
        let Some(window) = window.filter(|_| watermark != i64::MAX) else {
            return Ok(());
        };
        shared.core.begin(backend)?;
        let may_open = window.discarded_at(shared.windows.lateness) > watermark;
        let Some(placed) = self.sessions.place(backend, key, window, may_open, add)? else {
            return Ok(());
        };
        shared.slots.push(TimeSlot::at(placed.anchor));
        let (timer, last) = ((key, &placed.anchor), placed.window.last());
        if last <= watermark && shared.windows.lateness > 0 {
            self.updates.register(backend, &timer, last)?;
            shared.core.schedule(i64::MIN);
        } else if !placed.was_pending {
            self.timers.put(backend, &timer, last, &())?;
            shared.core.schedule(last);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn prefetch<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl Iterator<Item = &'k Q>,
    ) -> Result<()> {
        self.sessions.prefetch(backend, keys)
    }

    #[inline(always)]
    pub(super) fn peek(
        &mut self,
        backend: &mut Backend,
        shared: &Shared<K>,
    ) -> Result<Option<(Firing<K, A>, A)>> {
        let (watermark, lateness) = (shared.core.watermark(), shared.windows.lateness);
        if lateness > 0
            && let Some(update) = self.updates.peek(backend, i64::MAX)?
        {
            let Namespaced { key, namespace: anchor } = update.into_key();
            let session = self.sessions.get(backend, &key, anchor)?;
            let session = session.ok_or_else(|| Error::missing("an updated session"))?;
            return Ok(Some(Self::firing(key, session, true)));
        }
        while let Some((timer, ())) = self.timers.peek(backend, watermark)? {
            let (time, Namespaced { key, namespace: anchor }) = (timer.time(), timer.into_key());
            self.look_ahead(backend)?;
            let Some(session) = self.sessions.get(backend, &key, anchor)? else {
                self.timers.consume(backend, 1)?;
                if let Some(ends) = &self.ends
                    && ends.get(backend, &key)?.is_some_and(|(_, until)| until <= time)
                {
                    ends.clear(backend, &key)?;
                }
                continue;
            };
            let due = session.window.discarded_at(if session.is_pending { 0 } else { lateness });
            if due <= time && session.is_pending {
                return Ok(Some(Self::firing(key, session, false)));
            }
            self.timers.consume(backend, 1)?;
            if due <= time {
                self.discard(backend, shared, &key, anchor, session.window)?;
            } else {
                self.timers.put(backend, &(&key, &anchor), due, &())?;
            }
        }
        Ok(None)
    }

    /// Each timer needs its key's session, and those are anywhere in memory.
    #[inline]
    fn look_ahead(&mut self, backend: &mut Backend) -> Result<()> {
        const TIMERS: usize = 32;
        if self.upcoming_left == 0 {
            self.upcoming.clear();
            self.timers.peek_batch(backend, i64::MAX, TIMERS, |timer| {
                self.upcoming.push(timer.into_key().key)
            })?;
            self.sessions.prefetch(backend, self.upcoming.iter())?;
            self.upcoming_left = self.upcoming.len();
        }
        self.upcoming_left = self.upcoming_left.saturating_sub(1);
        Ok(())
    }

    #[inline(always)]
    fn firing(key: K, session: Session<A>, is_update: bool) -> (Firing<K, A>, A) {
        let Session { anchor, window, fired, value, .. } = session;
        let firing = Firing {
            key,
            window,
            number: fired,
            slots: slots_of(window),
            id: Window::of_millis(anchor, window.end),
            is_update,
            continues: false,
            kept: None,
        };
        (firing, value)
    }

    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        backend: &mut Backend,
        shared: &Shared<K>,
        firing: &Firing<K, A>,
    ) -> Result<()> {
        if firing.is_update {
            self.updates.consume(backend, 1)?;
        } else {
            self.timers.consume(backend, 1)?;
        }
        let (key, anchor, window) = (&firing.key, firing.id.start, firing.window);
        if shared.windows.lateness == 0 {
            return self.discard(backend, shared, key, anchor, window);
        }
        let session = self.sessions.get(backend, key, anchor)?;
        let mut session = session.ok_or_else(|| Error::missing("a session that has fired"))?;
        (session.fired, session.is_pending) = (firing.number + 1, false);
        self.sessions.put(backend, key, session)?;
        let discard = window.discarded_at(shared.windows.lateness);
        Ok(self.timers.put(backend, &(key, &anchor), discard, &())?)
    }

    fn discard(
        &mut self,
        backend: &mut Backend,
        shared: &Shared<K>,
        key: &K,
        anchor: i64,
        window: Window,
    ) -> Result<()> {
        self.sessions.remove_first(backend, key, anchor)?;
        if let Some(ends) = self.ends.as_ref().filter(|_| shared.core.watermark() < i64::MAX) {
            // A session is at least as long as its gap, so by then its rows are past their deadline.
            let length = window.end.saturating_sub(window.start);
            let until = window.discarded_at(shared.windows.lateness).saturating_add(length);
            ends.put(backend, key, &(StoredTime(window.bounds().end), until))?;
            self.timers.put(backend, &(key, &anchor), until, &())?;
        }
        shared.remove_entries(backend, key, slots_of(window))
    }

    pub(super) fn earliest(&self, backend: &mut Backend) -> Result<i64> {
        Ok(earliest_of(self.updates.earliest(backend)?, [self.timers.earliest(backend)?, None]))
    }

    pub(super) fn inspect<L, R>(
        &self,
        backend: &mut Backend,
        visit: &mut Visitor<'_, K, A, L, R>,
    ) -> Result<()> {
        self.sessions.each(backend, |backend, key, Session { window, fired, value, .. }| {
            let value = (value, slots_of(window));
            visit(backend, key, Held::Window { window, firings: fired, value })
        })?;
        each_timed(backend, &self.timers, |backend, at, time, ()| {
            visit(backend, &at.key, Held::Timer { time, window: None })
        })?;
        each_timer(backend, &self.updates, |backend, at, time| {
            visit(backend, &at.key, Held::Timer { time, window: None })
        })
    }
}
