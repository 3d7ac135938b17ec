//! The pauses that the machine itself imposes on a thread that only reads the clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::arguments::Arguments;
use crate::measure::{footprint, median};
use crate::table::Table;
use crate::workloads::Size;

/// About as long as a workload runs.
const RUN_MICROS: u64 = 5_000_000;
/// A store has a thread for flushes and one for merges.
const MOST_NEIGHBOURS: usize = 2;

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let duration = Duration::from_micros(arguments.size().of(RUN_MICROS));
    let mut table =
        Table::new(&["busy threads beside a loop", "freed before", "longest pause, ms"]);
    // A virtual machine hands freed memory back to its host a few seconds later, and stops for that.
    for frees in [false, true] {
        for neighbours in 0..=MOST_NEIGHBOURS {
            let mut pauses = Vec::new();
            for _ in 0..arguments.runs() {
                if frees && arguments.size() >= Size::Full {
                    footprint::warm_memory()?;
                }
                pauses.push(beside(neighbours, duration));
            }
            let pause_ms = median(&pauses, |pause| 1e3 * pause.as_secs_f64());
            let freed = if frees { "as for a workload" } else { "nothing" };
            table.push([neighbours.to_string(), freed.to_owned(), format!("{pause_ms:.1}")]);
        }
    }
    arguments.print(&table)
}

fn beside(neighbours: usize, duration: Duration) -> Duration {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..neighbours {
            // Without a hint to spin, which a virtual machine's host takes as leave to run something else.
            scope.spawn(|| std::iter::repeat_with(|| is_over.load(Ordering::Relaxed)).any(|it| it));
        }
        let pause = longest_pause(duration);
        is_over.store(true, Ordering::Relaxed);
        pause
    })
}

/// Of a loop that only reads the clock.
fn longest_pause(duration: Duration) -> Duration {
    let began = Instant::now();
    let (mut last, mut longest) = (began, Duration::ZERO);
    while last - began < duration {
        let now = Instant::now();
        (last, longest) = (now, longest.max(now - last));
    }
    longest
}
