//! Loads 1M keys with a map of 8 entries each, then scans 5M random keys, of which half are absent.

use anyhow::Result;

use super::{Drive, SEED, Script, Size, Workload, scrambled};
use crate::measure::Meter;
use crate::roles::{MapEntries, Maps};

const KEYS: u64 = 1_000_000;
const SCANS: u64 = 5_000_000;

pub(super) const WORKLOAD: Workload = Workload {
    must_spill: true,
    ..Workload::new("map-scan", Drive::Maps(&Script { load: Some(load), run, audit: None }))
};

/// Present and absent keys mingle in every key group, so no range of keys tells them apart.
fn load(maps: &mut (dyn Maps + 'static), size: Size) -> Result<()> {
    let keys = (0..2 * size.of(KEYS)).filter(|key| key.count_ones() % 2 == 0);
    maps.load(keys.collect(), entries_of)
}

fn entries_of(key: u64) -> MapEntries {
    std::array::from_fn(|index| {
        let value = scrambled(key << 3 | index as u64);
        (index as u64 * 1000 + value % 1000, value)
    })
}

fn run(maps: &mut (dyn Maps + 'static), meter: &mut Meter, size: Size) -> Result<()> {
    let keys = 2 * size.of(KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..size.of(SCANS) {
        let key = random.u64(..keys);
        meter.step(|checksum| {
            maps.scan(key, &mut |map_key, value| {
                checksum.add(map_key);
                checksum.add(value);
            })
        })?;
    }
    Ok(())
}
