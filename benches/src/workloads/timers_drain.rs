//! Registers timers at random times, then fires them all in order.

use anyhow::Result;
use fastrand::Rng;

use super::{Drive, SEED, START_MS, Script, Workload};
use crate::measure::Meter;
use crate::roles::{GROUPS, Timer, Timers};

/// 10M timers over 100k keys. An operation is one timer, registered and fired.
pub(super) const EVEN: Workload = Workload {
    steps_per_operation: 2.0,
    must_spill: true,
    ..Workload::new(
        "timers-drain",
        Drive::Timers(&Script::of(|timers, meter, size| {
            drive(timers, meter, size.of(10_000_000), even_timer)
        })),
    )
};

/// 5M timers: half of them at one instant, and nine in ten in one key group.
pub(super) const SKEWED: Workload = Workload {
    name: "timers-skew",
    drive: Drive::Timers(&Script::of(|timers, meter, size| {
        drive(timers, meter, size.of(5_000_000), skewed_timer)
    })),
    must_spill: false,
    ..EVEN
};

/// One timer a millisecond on average: many times are shared, and a few timers are set twice.
fn even_timer(random: &mut Rng, count: u64) -> Timer {
    Timer { time: START_MS + random.u64(..count).cast_signed(), key: random.u64(..100_000) }
}

/// A key has one timer for an instant, so this needs far more keys than there are timers.
fn skewed_timer(random: &mut Rng, count: u64) -> Timer {
    const HOT_GROUP: u64 = 77;
    let groups = GROUPS as u64;
    let (any_ms, any_group) = (random.u64(..count), random.u64(..groups));
    let after_ms = std::hint::select_unpredictable(random.bool(), count / 2, any_ms);
    let group = std::hint::select_unpredictable(random.u32(..10) < 9, HOT_GROUP, any_group);
    Timer { time: START_MS + after_ms.cast_signed(), key: random.u64(..6 * count) * groups + group }
}

fn drive(
    timers: &mut dyn Timers,
    meter: &mut Meter,
    count: u64,
    draw: impl Fn(&mut Rng, u64) -> Timer,
) -> Result<()> {
    let mut random = Rng::with_seed(SEED);
    meter.start();
    for _ in 0..count {
        let timer = draw(&mut random, count);
        meter.step(|_| timers.register(timer))?;
    }
    while meter
        .step(|checksum| Ok(timers.poll(i64::MAX)?.inspect(|&timer| checksum.add_timer(timer))))?
        .is_some()
    {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::roles::group_of;

    #[test]
    fn half_of_the_skewed_timers_share_an_instant_and_nine_in_ten_a_group() {
        let mut random = Rng::with_seed(SEED);
        let timers: BTreeSet<_> = (0..10_000).map(|_| skewed_timer(&mut random, 10_000)).collect();
        let percent =
            |is: fn(&&Timer) -> bool| timers.iter().filter(is).count() * 100 / timers.len();
        assert!((47..=51).contains(&percent(|timer| timer.time == START_MS + 5000)));
        assert!((88..=91).contains(&percent(|timer| group_of(timer.key) == 77)));
    }
}
