//! Registers 10M timers at random times over 100k keys, then fires them all in order.

use anyhow::Result;

use super::{Drive, SEED, START_MS, Size, Workload};
use crate::measure::Meter;
use crate::roles::{Timer, Timers};

const TIMERS: u64 = 10_000_000;
const KEYS: u64 = 100_000;

/// An operation is one timer, registered and fired.
pub(super) const WORKLOAD: Workload = Workload {
    name: "timers-drain",
    drive: Drive::Timers(drive),
    steps_per_operation: 2,
    must_spill: true,
};

fn drive(timers: &mut dyn Timers, meter: &mut Meter, size: Size) -> Result<()> {
    let count = size.of(TIMERS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..count {
        // One timer a millisecond on average: many times are shared, and a few timers are set twice.
        let timer =
            Timer { time: START_MS + random.u64(..count).cast_signed(), key: random.u64(..KEYS) };
        meter.step(|_| timers.register(timer))?;
    }
    while meter
        .step(|checksum| Ok(timers.poll(i64::MAX)?.inspect(|&timer| checksum.add_timer(timer))))?
        .is_some()
    {}
    Ok(())
}
