//! Times a workload's steps and sums up its answers.
//!
//! Reading the clock costs as much as a fast operation, so the meter times only one step in about
//! 128, at seeded random gaps that cannot fall in step with an engine's batches. Those samples give
//! the 99.9th percentile. The time between samples is known too, so no pause is missed: the longest
//! such stretch bounds the longest step from above, by at most 254 ordinary steps.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::roles::{Store, Tally, Timer};

const LONGEST_GAP: u64 = 255;
const PARTS_PER_LAP: u64 = 128;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES_PER_MILESTONE: usize = 16;

/// What one run measured.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The same steps in every run of a workload. The last is its end, unless the run was capped.
    pub(crate) milestones: Vec<Milestone>,
    pub(crate) capped: bool,
    pub(crate) p999: Duration,
    pub(crate) longest: Duration,
    /// The longest for a checkpoint, if the workload takes any.
    pub(crate) pause: Option<Duration>,
    pub(crate) peak_anon_bytes: u64,
    pub(crate) peak_rss_bytes: u64,
    pub(crate) disk_bytes: u64,
    /// Fetched from the disk, and not from the page cache.
    pub(crate) read_bytes: u64,
    pub(crate) flushed_bytes: Option<u64>,
    pub(crate) stalled: Option<Duration>,
}

impl Run {
    pub(crate) fn end(&self) -> Milestone {
        self.milestones.last().copied().unwrap_or_default()
    }
}

/// A digest of a workload's answers that depends on their order.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Checksum(u64);

impl Checksum {
    pub(crate) fn add(&mut self, word: u64) {
        // One-to-one in both the state and the word, so a single wrong word always shows.
        self.0 =
            (self.0.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub(crate) fn add_all(&mut self, other: Self) {
        self.add(other.0);
    }

    pub(crate) fn add_timer(&mut self, timer: Timer) {
        self.add(timer.time.cast_unsigned());
        self.add(timer.key);
    }

    pub(crate) fn add_tally(&mut self, tally: Tally) {
        self.add(tally.count);
        self.add(tally.sum);
    }

    /// Folds the bytes into one word first, which costs far less than adding each word.
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        let words = words.iter().map(|&word| u64::from_le_bytes(word));
        let parts = words.chain(rest.iter().map(|&byte| byte.into()));
        self.add(parts.fold(bytes.len() as u64, |sum, part| sum.rotate_left(7).wrapping_add(part)));
    }
}

/// Where a run stood after some steps. Milestones let a capped run be checked and compared.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Milestone {
    pub(crate) steps: u64,
    pub(crate) checksum: u64,
    pub(crate) seconds: f64,
}

/// The error with which [`Meter::step`] ends a workload that is out of time.
#[derive(Debug)]
pub(crate) struct CapReached;

impl fmt::Display for CapReached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time cap was reached")
    }
}

impl std::error::Error for CapReached {}

#[derive(Debug)]
pub(crate) struct Meter {
    steps: u64,
    next_sample: u64,
    parts: u64,
    checksum: Checksum,
    gaps: fastrand::Rng,
    cap: Duration,
    started: Instant,
    last_sample_ended: Instant,
    next_checkpoint: Instant,
    samples_ns: Vec<u32>,
    longest: Duration,
    pause: Option<Duration>,
    milestones: Vec<Milestone>,
}

impl Meter {
    pub(crate) fn new(cap: Duration) -> Self {
        let now = Instant::now();
        Self {
            steps: 0,
            next_sample: 1,
            parts: 0,
            checksum: Checksum::default(),
            gaps: fastrand::Rng::with_seed(0),
            cap,
            started: now,
            last_sample_ended: now,
            next_checkpoint: now + CHECKPOINT_INTERVAL,
            samples_ns: Vec::new(),
            longest: Duration::ZERO,
            pause: None,
            milestones: Vec::new(),
        }
    }

    /// Starts the clock; what came before is not measured.
    pub(crate) fn start(&mut self) {
        *self = Self::new(self.cap);
    }

    /// Runs one step, which adds whatever the engine answered to the checksum.
    #[inline]
    pub(crate) fn step<T>(&mut self, step: impl FnOnce(&mut Checksum) -> Result<T>) -> Result<T> {
        self.step_in_parts(|meter| step(&mut meter.checksum))
    }

    /// For a step that hands control back to the operator between its [parts](Self::part).
    #[inline]
    pub(crate) fn step_in_parts<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.steps += 1;
        let began = (self.steps == self.next_sample).then(Instant::now);
        let answer = step(self)?;
        if let Some(began) = began {
            self.record_sample(began)?;
        }
        Ok(answer)
    }

    /// Ends a part of a step, which counts as a step of its own for the longest one.
    #[inline]
    pub(crate) fn part(&mut self) -> &mut Checksum {
        self.parts += 1;
        if self.parts.is_multiple_of(PARTS_PER_LAP) {
            self.lap();
        }
        &mut self.checksum
    }

    /// Takes a checkpoint, and keeps the longest pause for one.
    pub(crate) fn checkpoint(&mut self, store: &mut (impl Store + ?Sized)) -> Result<()> {
        let began = Instant::now();
        store.checkpoint()?;
        self.pause = self.pause.max(Some(began.elapsed()));
        self.next_checkpoint = began + CHECKPOINT_INTERVAL;
        Ok(())
    }

    /// As far as the last sample can tell.
    #[inline]
    pub(crate) fn is_checkpoint_due(&self) -> bool {
        self.last_sample_ended >= self.next_checkpoint
    }

    /// Runs what counts toward the run's time, but is no step.
    pub(crate) fn between_steps(&mut self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        self.lap();
        wait()?;
        self.last_sample_ended = Instant::now();
        Ok(())
    }

    /// Ends a stretch. Steps that wait for the disk are too slow to be lumped together.
    pub(crate) fn lap(&mut self) -> Instant {
        let now = Instant::now();
        self.longest = self.longest.max(now - std::mem::replace(&mut self.last_sample_ended, now));
        now
    }

    #[cold]
    fn record_sample(&mut self, began: Instant) -> Result<()> {
        let ended = self.lap();
        self.samples_ns.push(u32::try_from((ended - began).as_nanos()).unwrap_or(u32::MAX));
        self.next_sample += self.gaps.u64(1..=LONGEST_GAP);
        if self.samples_ns.len().is_multiple_of(SAMPLES_PER_MILESTONE) {
            self.record_milestone(ended);
            if ended - self.started >= self.cap {
                return Err(CapReached.into());
            }
        }
        Ok(())
    }

    fn record_milestone(&mut self, now: Instant) {
        let seconds = (now - self.started).as_secs_f64();
        self.milestones.push(Milestone { steps: self.steps, checksum: self.checksum.0, seconds });
    }

    /// Ends a complete run. `settle` counts toward its time, but is no step.
    pub(crate) fn finish(mut self, settle: impl FnOnce() -> Result<()>) -> Result<Run> {
        self.between_steps(settle)?;
        self.record_milestone(Instant::now());
        Ok(self.into_run())
    }

    pub(crate) fn into_run(mut self) -> Run {
        self.samples_ns.sort_unstable();
        let p999_ns = self.samples_ns.get(self.samples_ns.len() * 999 / 1000).copied().unwrap_or(0);
        let p999 = Duration::from_nanos(p999_ns.into());
        let Self { milestones, longest, pause, .. } = self;
        Run { milestones, p999, longest, pause, ..Run::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAUSE: Duration = Duration::from_millis(5);

    fn pause_if(condition: bool) -> Result<()> {
        if condition {
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    #[test]
    fn a_pause_in_any_step_shows_as_the_longest() {
        for slow in [0, 1, 500, 999] {
            let mut meter = Meter::new(Duration::MAX);
            (0..1000).for_each(|step| meter.step(|_| pause_if(step == slow)).unwrap());
            assert!(meter.finish(|| Ok(())).unwrap().longest >= PAUSE, "step {slow}");
        }
    }

    #[test]
    fn the_parts_of_a_step_count_singly_for_the_longest() {
        let mut meter = Meter::new(Duration::MAX);
        let part = |meter: &mut Meter, part: u64| {
            meter.part();
            pause_if(part.is_multiple_of(PARTS_PER_LAP))
        };
        meter
            .step_in_parts(|meter| (0..20 * PARTS_PER_LAP).try_for_each(|n| part(meter, n)))
            .unwrap();
        let run = meter.finish(|| Ok(())).unwrap();
        assert!(
            run.longest >= PAUSE
                && run.longest.as_secs_f64() <= run.end().seconds - 19.0 * PAUSE.as_secs_f64()
        );
    }

    #[test]
    fn settling_is_inside_the_timing() {
        let run = Meter::new(Duration::MAX).finish(|| pause_if(true)).unwrap();
        assert!(run.end().seconds >= PAUSE.as_secs_f64());
    }

    #[test]
    fn the_percentile_leaves_out_the_slowest_thousandth() {
        let meter = Meter { samples_ns: (0..10_000).rev().collect(), ..Meter::new(Duration::MAX) };
        assert_eq!(meter.into_run().p999, Duration::from_nanos(9990));
    }

    #[test]
    fn the_cap_stops_a_run_at_a_milestone() {
        let mut meter = Meter::new(Duration::ZERO);
        let (steps, error) =
            (1..100_000).find_map(|n| Some((n, meter.step(|_| Ok(())).err()?))).unwrap();
        assert!(error.is::<CapReached>());
        assert_eq!(meter.into_run().end().steps, steps);
    }

    #[test]
    fn the_checksum_depends_on_order_and_on_zeros() {
        let of = |words: &[u64]| {
            let mut checksum = Checksum::default();
            words.iter().for_each(|&word| checksum.add(word));
            checksum.0
        };
        assert_ne!(of(&[1, 2]), of(&[2, 1]));
        assert_ne!(of(&[0]), of(&[0, 0]));
    }
}
