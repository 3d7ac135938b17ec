//! One run of one contestant on one workload, in this process.

mod footprint;
mod meter;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use self::footprint::MemoryWatch;
use self::meter::CapReached;
pub(crate) use self::meter::{Meter, Milestone};
use crate::contestants::{Contestant, Open};
use crate::roles::Store;
use crate::workloads::{Drive, Size, Workload};

/// What one run measured.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The same steps in every run of a workload. The last is its end, unless the run was capped.
    pub(crate) milestones: Vec<Milestone>,
    pub(crate) capped: bool,
    pub(crate) p999: Duration,
    pub(crate) longest: Duration,
    pub(crate) peak_anon_bytes: u64,
    pub(crate) peak_rss_bytes: u64,
    pub(crate) disk_bytes: u64,
    pub(crate) flushed_bytes: Option<u64>,
}

impl Run {
    pub(crate) fn end(&self) -> Milestone {
        self.milestones.last().copied().unwrap_or_default()
    }
}

/// Runs the workload on a new store under `parent_dir`, and removes the store again.
pub(crate) fn run(
    workload: &Workload,
    contestant: &Contestant,
    size: Size,
    cap: Duration,
    parent_dir: &Path,
) -> Result<Run> {
    let dir = tempfile::Builder::new()
        .prefix("store-")
        .tempdir_in(parent_dir)
        .with_context(|| format!("cannot make a store in {}", parent_dir.display()))?;
    let memory = MemoryWatch::start();
    let mut meter = Meter::new(if contestant.is_peer() { cap } else { Duration::MAX });

    let (outcome, mut store): (_, Box<dyn Store>) = match (workload.drive, contestant.open) {
        (Drive::Timers(drive), Open::Timers(open)) => {
            let mut store = open(dir.path())?;
            (drive(&mut *store, &mut meter, size), store)
        }
        (Drive::Tallies(drive), Open::Tallies(open)) => {
            let mut store = open(dir.path())?;
            (drive(&mut *store, &mut meter, size), store)
        }
        _ => bail!("{contestant} cannot run {}", workload.name),
    };
    let mut run = match outcome {
        Ok(()) => meter.finish(|| store.settle())?,
        Err(error) if error.is::<CapReached>() => Run { capped: true, ..meter.into_run() },
        Err(error) => return Err(error),
    };

    (run.peak_anon_bytes, run.peak_rss_bytes) = memory.peaks()?;
    run.flushed_bytes = store.flushed_bytes();
    run.disk_bytes = footprint::disk_bytes(dir.path())?;
    if workload.must_spill && size == Size::Full && contestant.is_ours() {
        ensure!(
            run.flushed_bytes > Some(0),
            "{contestant} wrote no table, but {} must spill",
            workload.name
        );
    }
    Ok(run)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contestants;
    use crate::workloads::ALL;

    #[test]
    fn a_workload_that_must_spill_fails_at_full_size_if_nothing_was_flushed() {
        let idle = Workload { drive: Drive::Timers(|_, _, _| Ok(())), must_spill: true, ..ALL[0] };
        let ours = contestants::all().find(|c| c.is_ours() && c.can_run(&idle)).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let error = run(&idle, ours, Size::Full, Duration::MAX, dir.path()).unwrap_err();
        assert!(error.to_string().contains("wrote no table"), "{error}");
        run(&idle, ours, Size::Quick, Duration::MAX, dir.path()).unwrap();
    }
}
