//! Slackwater, through the typed API of `slackwater-state`, with only its memory budget set.

use std::path::Path;

use anyhow::Result;
use slackwater_state::{Backend, Options, TimerQueue, ValueState};

use super::{CACHE_BYTES, Contestant, Open, WRITE_BUFFER_BYTES};
use crate::roles::{Store, Tallies, Tally, Timer, Timers};

pub(super) const ENGINE: &str = "slackwater";

pub(super) const CONTESTANTS: &[Contestant] = &[
    Contestant::new(ENGINE, "timer-queue", Open::Timers(open_timers)),
    Contestant::new(ENGINE, "value-state", Open::Tallies(open_tallies)),
];

/// A backend and the handle of its one state.
struct Operator<S> {
    backend: Backend,
    state: S,
}

fn open_backend(dir: &Path) -> Result<Backend> {
    Ok(Options::new().memory(WRITE_BUFFER_BYTES + CACHE_BYTES).open(dir)?)
}

fn open_timers(dir: &Path) -> Result<Box<dyn Timers>> {
    let mut backend = open_backend(dir)?;
    Ok(Box::new(Operator { state: backend.timers::<u64>("timers")?, backend }))
}

fn open_tallies(dir: &Path) -> Result<Box<dyn Tallies>> {
    let mut backend = open_backend(dir)?;
    Ok(Box::new(Operator { state: backend.value::<u64, (u64, u64)>("tallies")?, backend }))
}

impl<S> Store for Operator<S> {
    fn settle(&mut self) -> Result<()> {
        Ok(self.backend.wait_idle()?)
    }

    fn flushed_bytes(&mut self) -> Option<u64> {
        Some(self.backend.stats().flushed_bytes)
    }
}

impl Timers for Operator<TimerQueue<u64>> {
    fn register(&mut self, timer: Timer) -> Result<()> {
        Ok(self.state.register(&mut self.backend, &timer.key, timer.time)?)
    }

    fn cancel(&mut self, timer: Timer) -> Result<()> {
        Ok(self.state.cancel(&mut self.backend, &timer.key, timer.time)?)
    }

    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
        let mut due = self.state.bulk_poll(watermark);
        let timer = due.next(&mut self.backend)?;
        Ok(timer.map(|timer| Timer { time: timer.time(), key: *timer.key() }))
    }
}

impl Tallies for Operator<ValueState<u64, (u64, u64)>> {
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        let (count, sum) = self.state.update(&mut self.backend, &key, |stored| {
            let (count, sum) = stored.unwrap_or_default();
            let tally = Tally { count, sum }.plus(Tally::of(amount));
            (tally.count, tally.sum)
        })?;
        Ok(Tally { count, sum })
    }
}
