//! Keeps 1M timers alive for 5M steps. Each step advances the watermark by a millisecond and
//! registers every timer that fires anew; three steps in ten also move a timer.
//!
//! To cancel a timer the workload must know its time, and a table of times would add a cache miss to
//! every contestant's steps. So a delay is a hash of the key and the moment, which can be replayed,
//! and the keys move in turn. Their times, and so their places in the queue, are still random.

use anyhow::Result;

use super::{Drive, SEED, START_MS, Script, Size, Workload};
use crate::measure::Meter;
use crate::roles::{Timer, Timers};

const LIVE: u64 = 1_000_000;
const STEPS: u64 = 5_000_000;

pub(super) const WORKLOAD: Workload =
    Workload::new("timers-churn", Drive::Timers(&Script::of(drive)));

fn drive(timers: &mut (dyn Timers + 'static), meter: &mut Meter, size: Size) -> Result<()> {
    let live = size.of(LIVE);
    // The mean delay equals the number of timers, so nearly one fires in each step.
    let timer_set_at = |key: u64, now: i64| {
        let delay_ms = fastrand::Rng::with_seed(key << 32 ^ now.cast_unsigned()).u64(1..=2 * live);
        Timer { time: now + delay_ms.cast_signed(), key }
    };
    for key in 0..live {
        timers.register(timer_set_at(key, START_MS))?;
    }
    timers.settle()?;

    let mut moved_after_ms = vec![0_u32; live as usize];
    let mut next_to_move = 0;
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for elapsed_ms in 1..=u32::try_from(size.of(STEPS))? {
        let now = START_MS + i64::from(elapsed_ms);
        meter.step(|checksum| {
            while let Some(timer) = timers.poll(now)? {
                checksum.add_timer(timer);
                timers.register(timer_set_at(timer.key, now))?;
            }
            if random.u32(..10) < 3 {
                let key = next_to_move;
                next_to_move = (key + 1) % live;
                let last_move = std::mem::replace(&mut moved_after_ms[key as usize], elapsed_ms);
                let mut timer = timer_set_at(key, START_MS + i64::from(last_move));
                while timer.time <= now {
                    timer = timer_set_at(key, timer.time);
                }
                timers.cancel(timer)?;
                timers.register(timer_set_at(key, now))?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;
    use crate::roles::Store;

    /// Insists that every registration is new and that every cancellation finds its timer.
    #[derive(Default)]
    struct Strict {
        timers: BTreeSet<Timer>,
        fired: u64,
        cancelled: u64,
    }

    impl Store for Strict {}

    impl Timers for Strict {
        fn register(&mut self, timer: Timer) -> Result<()> {
            assert!(self.timers.insert(timer));
            Ok(())
        }

        fn cancel(&mut self, timer: Timer) -> Result<()> {
            assert!(self.timers.remove(&timer));
            self.cancelled += 1;
            Ok(())
        }

        fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
            let is_due = self.timers.first().is_some_and(|first| first.time <= watermark);
            self.fired += u64::from(is_due);
            Ok(is_due.then(|| self.timers.pop_first()).flatten())
        }
    }

    #[test]
    fn each_key_keeps_one_timer_while_most_steps_fire_and_three_in_ten_move() {
        let mut strict = Strict::default();
        drive(&mut strict, &mut Meter::new(Duration::MAX), Size::Tiny).unwrap();
        let per_hundred_steps = |count| count * 100 / Size::Tiny.of(STEPS);
        assert_eq!(strict.timers.len() as u64, Size::Tiny.of(LIVE));
        assert!((75..=100).contains(&per_hundred_steps(strict.fired)), "{}", strict.fired);
        assert!((29..=30).contains(&per_hundred_steps(strict.cancelled)), "{}", strict.cancelled);
    }
}
