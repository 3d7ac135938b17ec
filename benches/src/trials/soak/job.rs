//! A job with timers, sessions and expiring values, whose keys come and go.
//!
//! Time advances a millisecond with each event, so the live state has the same size at any speed.

use std::path::Path;

use anyhow::{Result, ensure};
use slackwater_state::{Backend, StateSpec, TimerQueue, Ttl, ValueState};
use slackwater_windowing::aggregate::{Aggregate, count};
use slackwater_windowing::{Operator, Sessions, WindowAggregate};

use crate::contestants::slackwater::options;
use crate::workloads::{SEED, START_MS, Size, scrambled};

const ACTIVE_USERS: u64 = 500_000;
const EVENTS_PER_WATERMARK: u64 = 100;

type Order = [u8; 96];

pub(super) struct Job<A: Aggregate<()>> {
    pub(super) backend: Backend,
    pub(super) events: u64,
    visits: WindowAggregate<u64, (), A>,
    reminders: TimerQueue<u64>,
    orders: ValueState<u64, Order>,
    /// Also the sessions' gap and the reminders' mean delay. An order lives four times as long.
    users: u64,
    random: fastrand::Rng,
    events_in_sessions: u64,
    reminded: u64,
}

pub(super) fn open(
    dir: &Path,
    size: Size,
) -> Result<Job<impl Aggregate<(), Output = u64> + use<>>> {
    let users = size.of(ACTIVE_USERS);
    let mut backend = options().open(dir)?;
    let life = Ttl::event_time(std::time::Duration::from_millis(4 * users));
    let sessions = Sessions::new(users.cast_signed())?;
    Ok(Job {
        visits: WindowAggregate::open(&mut backend, "visits", sessions, count())?,
        reminders: backend.timers("reminders")?,
        orders: backend.value(StateSpec::new("orders").ttl(life))?,
        backend,
        events: 0,
        users,
        random: fastrand::Rng::with_seed(SEED),
        events_in_sessions: 0,
        reminded: 0,
    })
}

fn order_of(event: u64) -> Order {
    let mut order = [0; _];
    fastrand::Rng::with_seed(event).fill(&mut order);
    order
}

impl<A: Aggregate<(), Output = u64>> Job<A> {
    /// Handles the events up to the next watermark, and what that brings.
    pub(super) fn step(&mut self) -> Result<()> {
        let Self { backend, random, users, .. } = self;
        for event in self.events..self.events + EVENTS_PER_WATERMARK {
            let (id, time) = (scrambled(event), START_MS + event.cast_signed());
            let user = event / 10 + random.u64(..*users);
            ensure!(!self.visits.push(backend, &user, time, &())?.is_late());
            self.reminders.register(backend, &id, time + random.u64(..2 * *users).cast_signed())?;
            self.orders.at(time).put(backend, &id, &order_of(event))?;
        }
        self.events += EVENTS_PER_WATERMARK;
        self.advance(START_MS + self.events.cast_signed() - 1)?;

        for (age, is_alive) in [(3 * self.users, true), (5 * self.users, false)] {
            let Some(event) = self.events.checked_sub(age) else { continue };
            let order = self.orders.get(&mut self.backend, &scrambled(event))?;
            ensure!(
                order == is_alive.then(|| order_of(event)),
                "order {event} is wrong at age {age}"
            );
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64) -> Result<()> {
        self.backend.advance_watermark(watermark)?;
        self.visits.advance(&mut self.backend, watermark)?;
        while let Some(visit) = self.visits.next(&mut self.backend)? {
            self.events_in_sessions += visit.value;
        }
        let mut due = self.reminders.bulk_poll(watermark);
        while due.next(&mut self.backend)?.is_some() {
            self.reminded += 1;
        }
        Ok(())
    }

    /// Ends the input. Every event must have been in one session, and had one reminder.
    pub(super) fn finish(mut self) -> Result<()> {
        self.advance(i64::MAX)?;
        let Self { events, events_in_sessions, reminded, .. } = self;
        ensure!(
            [events_in_sessions, reminded] == [events; 2],
            "of {events} events, {events_in_sessions} were in sessions and {reminded} had a reminder"
        );
        Ok(self.backend.close()?)
    }
}
