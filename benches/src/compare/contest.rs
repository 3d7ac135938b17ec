//! One run of one contestant on one workload, in this process.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::contestants::{Contestant, Open, Opener};
use crate::measure::footprint::{self, MemoryWatch};
use crate::measure::{CapReached, Eviction, Meter, Run, scratch_dir};
use crate::roles::Store;
use crate::workloads::{Drive, PageCache, Script, Size, Workload};

/// Runs the workload on a new store under `parent_dir`, and removes the store again.
pub(super) fn run(
    workload: &Workload,
    contestant: &Contestant,
    size: Size,
    cap: Duration,
    parent_dir: &Path,
) -> Result<Run> {
    let dir = scratch_dir(parent_dir)?;
    let setting = Setting { workload, contestant, size, cap, dir: dir.path() };
    let run = match (workload.drive, contestant.open) {
        (Drive::Timers(script), Open::Timers(open)) => setting.perform(script, open),
        (Drive::Tallies(script), Open::Tallies(open)) => setting.perform(script, open),
        (Drive::TextTallies(script), Open::TextTallies(open)) => setting.perform(script, open),
        (Drive::Timeouts(script), Open::Timeouts(open)) => setting.perform(script, open),
        (Drive::Lists(script), Open::Lists(open)) => setting.perform(script, open),
        (Drive::Maps(script), Open::Maps(open)) => setting.perform(script, open),
        (Drive::Records(script), Open::Records(open)) => setting.perform(script, open),
        (Drive::Tumbles(script), Open::Tumbles(open))
        | (Drive::Sessions(script), Open::Sessions(open)) => setting.perform(script, open),
        _ => bail!("{contestant} cannot run {}", workload.name),
    }?;
    if workload.must_spill && size >= Size::Full && contestant.is_ours() {
        ensure!(
            run.flushed_bytes > Some(0),
            "{contestant} wrote no table, but {} must spill",
            workload.name
        );
    }
    Ok(run)
}

struct Setting<'a> {
    workload: &'a Workload,
    contestant: &'a Contestant,
    size: Size,
    cap: Duration,
    dir: &'a Path,
}

impl Setting<'_> {
    fn perform<R: Store + ?Sized>(&self, script: &Script<R>, open: Opener<R>) -> Result<Run> {
        let mut store = open(self.dir)?;
        if let Some(load) = script.load {
            load(&mut store, self.size)?;
            store.rest()?;
        }
        if self.size >= Size::Full {
            footprint::warm_memory()?;
        }
        let mut eviction = None;
        match self.workload.page_cache {
            _ if !self.contestant.has_files() => {}
            PageCache::All => footprint::warm(self.dir)?,
            PageCache::NothingAtFirst => {
                drop(store);
                footprint::evict(self.dir)?;
                store = open(self.dir)?;
            }
            PageCache::ATenth => eviction = Some(Eviction::start(self.dir)?),
        }

        let stalled_before = store.counters().map_or(Duration::ZERO, |it| it.stalled);
        let (memory, read_before) = (MemoryWatch::start(), footprint::read_bytes()?);
        let mut meter =
            Meter::new(if self.contestant.is_peer() { self.cap } else { Duration::MAX });
        let mut run = match (script.run)(&mut store, &mut meter, self.size) {
            Ok(()) => meter.finish(|| store.settle())?,
            Err(error) if error.is::<CapReached>() => Run { capped: true, ..meter.into_run() },
            Err(error) => return Err(error),
        };
        (run.peak_anon_bytes, run.peak_rss_bytes) = memory.peaks()?;
        run.read_bytes = footprint::read_bytes()? - read_before;
        let counters = store.counters();
        run.flushed_bytes = counters.map(|it| it.flushed_bytes);
        run.stalled = counters.map(|it| it.stalled - stalled_before);
        eviction.map(Eviction::stop).transpose()?;

        if let Some(audit) = script.audit {
            store.rest()?;
            audit(&mut store, run.end().steps)?;
        }
        run.disk_bytes = footprint::disk_bytes(self.dir)?;
        Ok(run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contestants;
    use crate::workloads::ALL;

    #[test]
    fn a_workload_that_must_spill_fails_at_full_size_if_nothing_was_flushed() {
        let drive = Drive::Timers(&const { Script::of(|_, _, _| Ok(())) });
        let idle = Workload { drive, must_spill: true, ..ALL[0] };
        let ours = contestants::all().find(|c| c.is_ours() && c.can_run(&idle)).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let error = run(&idle, ours, Size::Full, Duration::MAX, dir.path()).unwrap_err();
        assert!(error.to_string().contains("wrote no table"), "{error}");
        run(&idle, ours, Size::Quick, Duration::MAX, dir.path()).unwrap();
    }
}
