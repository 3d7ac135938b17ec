//! Runs a job for 20 minutes with a checkpoint each second, and fails unless its figures stay flat.

mod job;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use slackwater_state::PendingCheckpoint;

use crate::arguments::Arguments;
use crate::measure::footprint::{files, memory_bytes};
use crate::measure::{MIB, median, scratch_dir};
use crate::table::Table;
use crate::workloads::Size;

const PERIODS: usize = 20;
const CHECKPOINTS_PER_PERIOD: u64 = 60;
/// How much worse than in the second quarter of the run a figure may be in the last.
const TOLERANCE: f64 = 1.25;

/// One period's throughput, and its peaks as seen at the checkpoints.
#[derive(Debug, Clone, Copy, Default)]
struct Period {
    events_per_s: f64,
    anon_mib: f64,
    disk_mib: f64,
    files: f64,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let size = arguments.size();
    let dir = scratch_dir(&arguments.dir()?)?;
    let mut job = job::open(dir.path(), size.min(Size::Full))?;
    let interval = Duration::from_millis(if size == Size::Tiny { 100 } else { 1000 });
    let mut pending: Option<PendingCheckpoint> = None;
    let mut periods = [Period::default(); PERIODS];
    let mut table = Table::new(&["second", "events/s", "anon MiB", "disk MiB", "files"]);
    let started = Instant::now();
    for period in &mut periods {
        let (began, events_before) = (Instant::now(), job.events);
        for _ in 0..size.of(CHECKPOINTS_PER_PERIOD).max(1) {
            let due = Instant::now() + interval;
            while Instant::now() < due {
                job.step()?;
            }
            let files = files(dir.path())?;
            let disk_bytes: u64 = files.iter().map(|(_, len)| len).sum();
            period.anon_mib = period.anon_mib.max(memory_bytes()?.0 as f64 / MIB);
            period.disk_mib = period.disk_mib.max(disk_bytes as f64 / MIB);
            period.files = period.files.max(files.len() as f64);
            pending.take().map(PendingCheckpoint::wait).transpose()?;
            pending = Some(job.backend.checkpoint()?);
        }
        period.events_per_s = (job.events - events_before) as f64 / began.elapsed().as_secs_f64();
        let second = started.elapsed().as_secs_f64();
        eprintln!("soak, {second:.0} s: {period:.0?}");
        let Period { events_per_s, anon_mib, disk_mib, files } = *period;
        table.push([second, events_per_s, anon_mib, disk_mib, files].map(|n| format!("{n:.0}")));
    }
    pending.map(PendingCheckpoint::wait).transpose()?;
    arguments.print(&table)?;
    job.finish()?;
    // A tiny run is too short for its figures to mean anything.
    if size == Size::Tiny { Ok(()) } else { check_flat(&periods) }
}

/// The first quarter is left for the state to reach its size.
fn check_flat(periods: &[Period; PERIODS]) -> Result<()> {
    const QUARTER: usize = PERIODS / 4;
    type Cost = fn(&Period) -> f64;
    let costs: [(&str, Cost); _] = [
        ("nanoseconds an event", |period| 1e9 / period.events_per_s),
        ("MiB of anonymous memory", |period| period.anon_mib),
        ("MiB of disk", |period| period.disk_mib),
        ("files", |period| period.files),
    ];
    for (name, cost) in costs {
        let [early, late] = [1, 3].map(|n| median(&periods[n * QUARTER..][..QUARTER], cost));
        ensure!(late <= early * TOLERANCE, "it grew from {early:.0} to {late:.0} {name}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_figure_that_drifts_fails_but_warming_up_and_a_spike_do_not() {
        let level = Period { events_per_s: 1e6, anon_mib: 100.0, disk_mib: 500.0, files: 40.0 };
        let check = |period: &dyn Fn(f64) -> Period| {
            check_flat(&std::array::from_fn(|index| period(1.0 + index as f64 / 20.0)))
        };
        for (complaint, outcome) in [
            ("nanoseconds", check(&|drift| Period { events_per_s: 1e6 / drift, ..level })),
            ("memory", check(&|drift| Period { anon_mib: 100.0 * drift, ..level })),
            ("disk", check(&|drift| Period { disk_mib: 500.0 * drift, ..level })),
            ("files", check(&|drift| Period { files: 40.0 * drift, ..level })),
        ] {
            assert!(outcome.unwrap_err().to_string().contains(complaint), "{complaint}");
        }
        let mut periods = [level; PERIODS];
        periods[..4].fill(Period { disk_mib: 50.0, ..level });
        periods[18].files = 400.0;
        check_flat(&periods).unwrap();
    }
}
