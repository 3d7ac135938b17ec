//! The workloads. Each is seeded, so every contestant sees the same operations.

mod list_append;
mod map_scan;
mod records;
mod text;
mod timers_churn;
mod timers_drain;
mod updates;
mod uuid;
mod windows;

use anyhow::Result;

use crate::measure::Meter;
use crate::roles::{Lists, Maps, Records, Tallies, TextTallies, Timeouts, Timers, Windows};

pub(crate) const ALL: &[Workload] = &[
    timers_drain::EVEN,
    timers_churn::WORKLOAD,
    timers_drain::SKEWED,
    updates::HOT,
    updates::LARGE,
    updates::BATCHED,
    list_append::WORKLOAD,
    map_scan::WORKLOAD,
    records::FILL,
    records::GET,
    windows::TUMBLE,
    windows::SESSION,
    records::COLD,
    text::UPDATES,
    text::TIMEOUTS,
    records::BEYOND_RAM,
    records::CHECKPOINT,
];

pub(crate) const SEED: u64 = 0x51ac_3a7e;

/// Event times start here, in November 2023, so that they have the bytes that real ones have.
pub(crate) const START_MS: i64 = 1_700_000_000_000;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) drive: Drive,
    /// How many of the meter's steps make one operation in `ops_per_s`.
    pub(crate) steps_per_operation: f64,
    /// At full size the data must outgrow Slackwater's memtable, or the run measures the wrong thing.
    pub(crate) must_spill: bool,
    pub(crate) page_cache: PageCache,
}

/// What the system's cache has of the store's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PageCache {
    All,
    /// After loading, the store is closed, evicted and opened again.
    NothingAtFirst,
    ATenth,
}

impl Workload {
    const fn new(name: &'static str, drive: Drive) -> Self {
        Self {
            name,
            drive,
            steps_per_operation: 1.0,
            must_spill: false,
            page_cache: PageCache::All,
        }
    }
}

/// A workload's script, by the role that it needs.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Drive {
    Timers(&'static Script<dyn Timers>),
    Tallies(&'static Script<dyn Tallies>),
    TextTallies(&'static Script<dyn TextTallies>),
    Timeouts(&'static Script<dyn Timeouts>),
    Lists(&'static Script<dyn Lists>),
    Maps(&'static Script<dyn Maps>),
    Records(&'static Script<dyn Records>),
    Tumbles(&'static Script<dyn Windows>),
    Sessions(&'static Script<dyn Windows>),
}

type Untimed<R, T> = fn(&mut R, T) -> Result<()>;

pub(crate) struct Script<R: ?Sized> {
    /// Fills the store, which then comes to rest.
    pub(crate) load: Option<Untimed<R, Size>>,
    /// It calls [`Meter::start`] when it is ready.
    pub(crate) run: fn(&mut R, &mut Meter, Size) -> Result<()>,
    /// Given the steps that were made, checks writes that gave no answer, on the store at rest.
    pub(crate) audit: Option<Untimed<R, u64>>,
}

impl<R: ?Sized> Script<R> {
    pub(crate) const fn of(run: fn(&mut R, &mut Meter, Size) -> Result<()>) -> Self {
        Self { load: None, run, audit: None }
    }
}

impl<R: ?Sized> std::fmt::Debug for Script<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Script").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    Tiny,
    Quick,
    Full,
    Tenfold,
}

impl Size {
    pub(crate) fn tenfold(self) -> Option<Self> {
        [Self::Quick, Self::Full, Self::Tenfold].into_iter().find(|&size| size > self)
    }

    pub(crate) fn of(self, full: u64) -> u64 {
        match self {
            Self::Tiny => full / 100,
            Self::Quick => full / 10,
            Self::Full => full,
            Self::Tenfold => full * 10,
        }
    }
}

/// A well-mixed word that depends only on `seed`.
pub(crate) fn scrambled(seed: u64) -> u64 {
    fastrand::Rng::with_seed(seed).u64(..)
}

/// A number below `count`. The lowest hundredth gets a fifth of the draws, and the lowest tenth nearly half.
fn skewed(random: &mut fastrand::Rng, count: u64) -> u64 {
    (random.f64().powi(3) * count as f64) as u64
}
