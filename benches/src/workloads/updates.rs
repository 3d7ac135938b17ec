//! Read-modify-writes of 16 bytes, on keys drawn evenly.

use anyhow::Result;

use super::{Drive, SEED, Script, Size, Workload};
use crate::measure::Meter;
use crate::roles::{Tallies, Tally};

const HOT_KEYS: u64 = 100_000;
const LARGE_KEYS: u64 = 10_000_000;
const LARGE_UPDATES: u64 = 20_000_000;
const BATCH_LEN: usize = 64;

pub(super) const HOT: Workload = Workload::new(
    "update-hot",
    Drive::Tallies(&Script::of(|tallies, meter, size| {
        let updates = size.of(5_000_000);
        // Even at the tiny size most updates must find a value.
        singly(tallies, meter, updates, HOT_KEYS.max(size.of(HOT_KEYS)).min(updates / 5))
    })),
);

const LARGE_SCRIPT: Script<dyn Tallies> = Script {
    load: Some(|tallies, size| tallies.load(size.of(LARGE_KEYS))),
    run: |tallies, meter, size| singly(tallies, meter, size.of(LARGE_UPDATES), size.of(LARGE_KEYS)),
    audit: None,
};

pub(super) const LARGE: Workload =
    Workload { must_spill: true, ..Workload::new("update-large", Drive::Tallies(&LARGE_SCRIPT)) };

pub(super) const BATCHED: Workload = Workload {
    name: "update-batched",
    drive: Drive::Tallies(&Script {
        run: |tallies, meter, size| batched(tallies, meter, size),
        ..LARGE_SCRIPT
    }),
    ..LARGE
};

fn singly(tallies: &mut dyn Tallies, meter: &mut Meter, updates: u64, keys: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..updates {
        let (key, amount) = (random.u64(..keys), random.u64(..));
        meter.step(|checksum| tallies.add(key, amount).map(|tally| checksum.add_tally(tally)))?;
    }
    Ok(())
}

/// A batch's first step does its work, and each step checks one answer. So the checksums are those
/// of the same updates made singly.
fn batched(tallies: &mut dyn Tallies, meter: &mut Meter, size: Size) -> Result<()> {
    let keys = size.of(LARGE_KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut results = [Tally::default(); BATCH_LEN];
    meter.start();
    for _ in 0..size.of(LARGE_UPDATES) / BATCH_LEN as u64 {
        let updates = [(); BATCH_LEN].map(|()| (random.u64(..keys), random.u64(..)));
        for index in 0..BATCH_LEN {
            meter.step(|checksum| {
                if index == 0 {
                    tallies.add_many(&updates, &mut results)?;
                }
                checksum.add_tally(results[index]);
                Ok(())
            })?;
        }
    }
    Ok(())
}
