//! Slackwater, through its typed API, with only its memory budget set.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slackwater_state::{
    Backend, InGroup, ListState, MapState, Options, PendingCheckpoint, TimerQueue, ValueState,
};
use slackwater_windowing::aggregate::{Aggregate, count, sum};
use slackwater_windowing::{
    self as windowing, Arrival, Operator as _, Sessions, Tumbling, WindowAggregate,
};

use super::{CACHE_BYTES, Contestant, Open, WRITE_BUFFER_BYTES};
use crate::roles::{
    Counters, Element, Event, Lists, MapEntries, Maps, RecordKey, Records, SESSION_GAP_MS, Store,
    TUMBLE_MS, Tallies, Tally, TextTallies, Timeouts, Timer, Timers, Window, Windows, group_of,
};

pub(super) const ENGINE: &str = "slackwater";

pub(super) const CONTESTANTS: &[Contestant] = &[
    ours("timer-queue", Open::Timers(|dir| Ok(open(dir, |b| b.timers::<u64>("timers"))?)))
        .only(&["timers-drain", "timers-churn"]),
    ours("host-groups", Open::Timers(|dir| Ok(open(dir, |b| b.timers("timers").map(HostGroups))?)))
        .only(&["timers-skew"]),
    ours("value-state", Open::Tallies(|dir| Ok(open(dir, |b| b.value("tallies"))?))),
    ours("value-state", Open::TextTallies(|dir| Ok(open(dir, |b| b.value("tallies"))?))),
    ours(
        "value-and-timers",
        Open::Timeouts(|dir| {
            Ok(open(dir, |b| anyhow::Ok((b.value("tallies")?, b.timers("timers")?)))?)
        }),
    ),
    ours("list-state", Open::Lists(|dir| Ok(open(dir, |b| b.list("lists"))?))),
    ours("map-state", Open::Maps(|dir| Ok(open(dir, |b| b.map("maps"))?))),
    ours("value-state", Open::Records(|dir| Ok(open(dir, |b| b.value("records"))?))),
    ours("window-aggregate", Open::Tumbles(|dir| open_windows(dir, Tumbling::new(TUMBLE_MS)?))),
    ours(
        "window-aggregate",
        Open::Sessions(|dir| open_windows(dir, Sessions::new(SESSION_GAP_MS)?)),
    ),
];

const fn ours(variant: &'static str, open: Open) -> Contestant {
    Contestant::new(ENGINE, variant, open)
}

pub(crate) fn options() -> Options {
    Options::new().memory(WRITE_BUFFER_BYTES + CACHE_BYTES)
}

/// A backend and the handle of its one state.
struct Operator<S> {
    backend: Backend,
    state: S,
    pending: Option<PendingCheckpoint>,
}

fn open<S, E: Into<anyhow::Error>>(
    dir: &Path,
    declare: impl FnOnce(&mut Backend) -> Result<S, E>,
) -> Result<Box<Operator<S>>> {
    let mut backend = options().open(dir)?;
    let state = declare(&mut backend).map_err(Into::into)?;
    Ok(Box::new(Operator { backend, state, pending: None }))
}

fn open_windows(dir: &Path, windows: impl Into<windowing::Windows>) -> Result<Box<dyn Windows>> {
    let tally = (count(), sum(|&amount: &u64| Some(amount)));
    Ok(open(dir, |backend| WindowAggregate::open(backend, "windows", windows, tally))?)
}

impl<S> Store for Operator<S> {
    fn settle(&mut self) -> Result<()> {
        self.pending.take().map(PendingCheckpoint::wait).transpose()?;
        let began = Instant::now();
        while self.backend.stats().pending_flushes > 0 {
            if began.elapsed() > Duration::from_secs(60) {
                // This fails if the flush did.
                self.backend.wait_idle()?;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// The second checkpoint lets go of the tables that were compacted after the first.
    fn rest(&mut self) -> Result<()> {
        for _ in 0..2 {
            self.backend.checkpoint()?.wait()?;
            self.backend.wait_idle()?;
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.pending = Some(self.backend.checkpoint()?);
        Ok(())
    }

    fn counters(&mut self) -> Option<Counters> {
        let stats = self.backend.stats();
        Some(Counters { flushed_bytes: stats.flushed_bytes, stalled: stats.stalled_for })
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
        poll(self.state, &mut self.backend, watermark)
    }
}

fn poll(queue: TimerQueue<u64>, backend: &mut Backend, watermark: i64) -> Result<Option<Timer>> {
    let mut due = queue.bulk_poll(watermark);
    Ok(due.next(backend)?.map(|timer| Timer { time: timer.time(), key: *timer.key() }))
}

/// Takes the peers' key groups, so that the same keys crowd one group.
struct HostGroups(TimerQueue<u64>);

impl Timers for Operator<HostGroups> {
    fn register(&mut self, Timer { time, key }: Timer) -> Result<()> {
        Ok(self.state.0.register(&mut self.backend, &InGroup::new(group_of(key), &key), time)?)
    }

    fn cancel(&mut self, Timer { time, key }: Timer) -> Result<()> {
        Ok(self.state.0.cancel(&mut self.backend, &InGroup::new(group_of(key), &key), time)?)
    }

    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
        poll(self.state.0, &mut self.backend, watermark)
    }
}

fn added(stored: Option<(u64, u64)>, amount: u64) -> (u64, u64) {
    let (count, sum) = stored.unwrap_or_default();
    (count + 1, sum.wrapping_add(amount))
}

impl Tallies for Operator<ValueState<u64, (u64, u64)>> {
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        let (count, sum) = self.state.update(&mut self.backend, &key, |old| added(old, amount))?;
        Ok(Tally { count, sum })
    }

    fn add_many(&mut self, updates: &[(u64, u64)], results: &mut [Tally]) -> Result<()> {
        let keys = updates.iter().map(|(key, _)| key);
        Ok(self.state.update_many(&mut self.backend, keys, |index, old| {
            let (count, sum) = added(old, updates[index].1);
            results[index] = Tally { count, sum };
            (count, sum)
        })?)
    }

    fn load(&mut self, keys: u64) -> Result<()> {
        Ok((0..keys).try_for_each(|key| self.state.put(&mut self.backend, &key, &(1, key)))?)
    }
}

impl TextTallies for Operator<ValueState<String, (u64, u64)>> {
    fn add(&mut self, key: &str, amount: u64) -> Result<Tally> {
        let (count, sum) = self.state.update(&mut self.backend, key, |old| added(old, amount))?;
        Ok(Tally { count, sum })
    }
}

/// A value is a tally and the time of its key's timer.
impl Timeouts for Operator<(ValueState<String, ((u64, u64), i64)>, TimerQueue<String>)> {
    fn add(&mut self, key: &str, amount: u64, deadline: i64) -> Result<Tally> {
        let Self { backend, state: (values, timers), .. } = self;
        let mut earlier = None;
        let ((count, sum), _) = values.update(backend, key, |old| {
            earlier = old.map(|(_, deadline)| deadline);
            (added(old.map(|(tally, _)| tally), amount), deadline)
        })?;
        earlier.map(|earlier| timers.cancel(backend, key, earlier)).transpose()?;
        timers.register(backend, key, deadline)?;
        Ok(Tally { count, sum })
    }

    fn expire(&mut self, watermark: i64) -> Result<Option<(i64, Tally)>> {
        let Self { backend, state: (values, timers), .. } = self;
        let mut due = timers.bulk_poll(watermark);
        let Some(timer) = due.next(backend)? else { return Ok(None) };
        let ((count, sum), _) =
            values.get(backend, timer.key())?.context("a timer has no value")?;
        values.clear(backend, timer.key())?;
        Ok(Some((timer.time(), Tally { count, sum })))
    }
}

impl Lists for Operator<ListState<u64, Element>> {
    fn push(&mut self, key: u64, element: &Element) -> Result<()> {
        Ok(self.state.push(&mut self.backend, &key, element)?)
    }

    fn take(&mut self, key: u64, visit: &mut dyn FnMut(&Element)) -> Result<()> {
        self.state.for_each(&mut self.backend, &key, visit)?;
        Ok(self.state.clear(&mut self.backend, &key)?)
    }
}

impl Maps for Operator<MapState<u64, u64, u64>> {
    fn load(&mut self, keys: Vec<u64>, entries_of: fn(u64) -> MapEntries) -> Result<()> {
        for key in keys {
            for (map_key, value) in entries_of(key) {
                self.state.put(&mut self.backend, &key, &map_key, &value)?;
            }
        }
        Ok(())
    }

    fn scan(&mut self, key: u64, visit: &mut dyn FnMut(u64, u64)) -> Result<()> {
        Ok(self.state.for_each(&mut self.backend, &key, .., |&k, &value| visit(k, value))?)
    }
}

impl Records for Operator<ValueState<RecordKey, Vec<u8>>> {
    fn put(&mut self, key: &RecordKey, value: &[u8]) -> Result<()> {
        Ok(self.state.put(&mut self.backend, key, value)?)
    }

    fn get(&mut self, key: &RecordKey, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.state.get(&mut self.backend, key)?.iter().for_each(|value| visit(value));
        Ok(())
    }

    fn update(&mut self, key: &RecordKey, change: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.state.update(&mut self.backend, key, |old| {
            let mut value = old.unwrap_or_default();
            change(&mut value);
            value
        })?;
        Ok(())
    }

    fn update_many(
        &mut self,
        keys: &[RecordKey],
        change: &mut dyn FnMut(usize, &mut [u8]),
    ) -> Result<()> {
        Ok(self.state.update_many(&mut self.backend, keys, |index, old| {
            let mut value = old.unwrap_or_default();
            change(index, &mut value);
            value
        })?)
    }
}

/// For `--against` a revision whose operators have no `push_many`. Their own comes first.
#[allow(dead_code, reason = "only older revisions use it")]
trait PushMany {
    fn push_many<'r>(
        &mut self,
        backend: &mut Backend,
        rows: impl Iterator<Item = (&'r u64, i64, &'r u64)>,
        arrived: impl FnMut(Arrival),
    ) -> Result<()>;
}

impl<A: Aggregate<u64>> PushMany for WindowAggregate<u64, u64, A> {
    fn push_many<'r>(
        &mut self,
        backend: &mut Backend,
        mut rows: impl Iterator<Item = (&'r u64, i64, &'r u64)>,
        mut arrived: impl FnMut(Arrival),
    ) -> Result<()> {
        Ok(rows.try_for_each(|(key, time, row)| {
            self.push(backend, key, time, row).map(&mut arrived)
        })?)
    }
}

impl<A> Windows for Operator<WindowAggregate<u64, u64, A>>
where
    A: Aggregate<u64, Output = (u64, Option<i128>)>,
{
    fn push(&mut self, events: &[Event]) -> Result<()> {
        let (rows, mut late) = (events.iter().map(|it| (&it.key, it.time, &it.amount)), false);
        self.state.push_many(&mut self.backend, rows, |arrival| late |= arrival.is_late())?;
        ensure!(!late, "an event was late");
        Ok(())
    }

    fn advance(&mut self, watermark: i64, emit: &mut dyn FnMut(u64, Window)) -> Result<()> {
        self.state.advance(&mut self.backend, watermark)?;
        while let Some(result) = self.state.next(&mut self.backend)? {
            let (window, (count, sum)) = (result.window, result.value);
            let tally = Tally { count, sum: sum.unwrap_or(0) as u64 };
            emit(result.key, Window { start: window.start(), end: window.end(), tally });
        }
        Ok(())
    }
}
