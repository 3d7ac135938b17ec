//! Makes 5M read-modify-writes of 16 bytes over 100k keys, one at a time.

use anyhow::Result;

use super::{Drive, SEED, Size, Workload};
use crate::measure::Meter;
use crate::roles::Tallies;

const UPDATES: u64 = 5_000_000;
const KEYS: u64 = 100_000;

pub(super) const WORKLOAD: Workload = Workload {
    name: "update-hot",
    drive: Drive::Tallies(drive),
    steps_per_operation: 1,
    must_spill: false,
};

fn drive(tallies: &mut dyn Tallies, meter: &mut Meter, size: Size) -> Result<()> {
    let updates = size.of(UPDATES);
    // Even at the tiny size most updates must find a value.
    let keys = KEYS.min(updates / 5);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..updates {
        let (key, amount) = (random.u64(..keys), random.u64(..));
        meter.step(|checksum| {
            let tally = tallies.add(key, amount)?;
            checksum.add(tally.count);
            checksum.add(tally.sum);
            Ok(())
        })?;
    }
    Ok(())
}
