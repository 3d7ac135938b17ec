//! Work as real jobs do it: on UUID strings, with skewed keys, and with a checkpoint each second.

use anyhow::Result;

use super::uuid::Uuid;
use super::{Drive, SEED, START_MS, Script, Size, Workload, skewed};
use crate::measure::Meter;
use crate::roles::{TextTallies, Timeouts};

const HOT_KEYS: u64 = 100_000;
const HOT_UPDATES: u64 = 20_000_000;
const TIMED_KEYS: u64 = 1_000_000;
const EVENTS: u64 = 8_000_000;
const EVENTS_PER_WATERMARK: u64 = 100;

pub(super) const UPDATES: Workload =
    Workload::new("update-text", Drive::TextTallies(&Script::of(update)));

pub(super) const TIMEOUTS: Workload =
    Workload::new("timeouts", Drive::Timeouts(&Script::of(time_out)));

fn update(tallies: &mut (dyn TextTallies + 'static), meter: &mut Meter, size: Size) -> Result<()> {
    let updates = size.of(HOT_UPDATES);
    let keys = HOT_KEYS.max(size.of(HOT_KEYS)).min(updates / 20);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..updates {
        let (key, amount) = (Uuid::of(skewed(&mut random, keys)), random.u64(..));
        meter.step(|checksum| {
            tallies.add(key.as_str(), amount).map(|tally| checksum.add_tally(tally))
        })?;
        if meter.is_checkpoint_due() {
            meter.checkpoint(tallies)?;
        }
    }
    Ok(())
}

/// An event comes each millisecond, and a key times out after as many as there are keys.
fn time_out(timeouts: &mut (dyn Timeouts + 'static), meter: &mut Meter, size: Size) -> Result<()> {
    let keys = size.of(TIMED_KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for event in 0..size.of(EVENTS) {
        let now = START_MS + event.cast_signed();
        let (key, amount) = (Uuid::of(skewed(&mut random, keys)), random.u64(..));
        meter.step(|checksum| {
            if event.is_multiple_of(EVENTS_PER_WATERMARK) {
                while let Some((time, tally)) = timeouts.expire(now)? {
                    checksum.add(time.cast_unsigned());
                    checksum.add_tally(tally);
                }
            }
            checksum.add_tally(timeouts.add(key.as_str(), amount, now + keys.cast_signed())?);
            Ok(())
        })?;
        if meter.is_checkpoint_due() {
            meter.checkpoint(timeouts)?;
        }
    }
    Ok(())
}
