//! The workloads. Each is seeded, so every contestant sees the same operations.

mod timers_churn;
mod timers_drain;
mod update_hot;

use anyhow::Result;

use crate::measure::Meter;
use crate::roles::{Tallies, Timers};

pub(crate) const ALL: &[Workload] =
    &[timers_drain::WORKLOAD, timers_churn::WORKLOAD, update_hot::WORKLOAD];

const SEED: u64 = 0x51ac_3a7e;

/// Event times start here, in November 2023, so that they have the bytes that real ones have.
const START_MS: i64 = 1_700_000_000_000;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) drive: Drive,
    /// How many of the meter's steps make one operation in `ops_per_s`.
    pub(crate) steps_per_operation: u32,
    /// At full size the data must outgrow Slackwater's memtable, or the run measures the wrong thing.
    pub(crate) must_spill: bool,
}

/// A workload's body, by the role that it needs. It calls [`Meter::start`] once any preloading is done.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Drive {
    Timers(fn(&mut dyn Timers, &mut Meter, Size) -> Result<()>),
    Tallies(fn(&mut dyn Tallies, &mut Meter, Size) -> Result<()>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Size {
    Full,
    Quick,
    Tiny,
}

impl Size {
    fn of(self, full: u64) -> u64 {
        match self {
            Self::Full => full,
            Self::Quick => full / 10,
            Self::Tiny => full / 100,
        }
    }
}
