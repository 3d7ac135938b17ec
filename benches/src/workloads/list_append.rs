//! Appends 5M elements of 64 bytes to the lists of 100k keys, then reads and clears each list.

use anyhow::Result;

use super::{Drive, SEED, Script, Size, Workload};
use crate::measure::Meter;
use crate::roles::{Element, Lists};

const APPENDS: u64 = 5_000_000;
const KEYS: u64 = 100_000;

/// An operation is one element, appended and read.
pub(super) const WORKLOAD: Workload = Workload {
    steps_per_operation: (APPENDS + KEYS) as f64 / APPENDS as f64,
    must_spill: true,
    ..Workload::new("list-append", Drive::Lists(&Script::of(drive)))
};

fn drive(lists: &mut (dyn Lists + 'static), meter: &mut Meter, size: Size) -> Result<()> {
    let keys = size.of(KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut element: Element = [0; _];
    meter.start();
    for _ in 0..size.of(APPENDS) {
        let key = random.u64(..keys);
        random.fill(&mut element);
        meter.step(|_| lists.push(key, &element))?;
    }
    for key in 0..keys {
        meter.step(|checksum| lists.take(key, &mut |element| checksum.add_bytes(element)))?;
    }
    // A list that was not cleared shows here.
    meter.step(|checksum| lists.take(0, &mut |element| checksum.add_bytes(element)))
}
