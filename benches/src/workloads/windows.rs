//! Counts and sums events by key and window. Events come out of order over 1M keys, but none is late.

use anyhow::Result;

use super::{Drive, SEED, START_MS, Script, Size, Workload};
use crate::measure::{Checksum, Meter};
use crate::roles::{SESSION_GAP_MS, TUMBLE_MS, Window, Windows};

const KEYS: u64 = 1_000_000;
const EVENTS_PER_WATERMARK: u64 = 100;

/// Five events for each key and window.
pub(super) const TUMBLE: Workload = Workload::new(
    "window-tumble",
    Drive::Tumbles(&Script::of(|windows, meter, size| {
        let stream = Stream { events: 20_000_000, span_ms: 4 * TUMBLE_MS, disorder_ms: 60_000 };
        stream.drive(windows, meter, size)
    })),
);

/// A key's events are one gap apart on average, so nearly two in three extend a session. The
/// disorder lets some join two.
pub(super) const SESSION: Workload = Workload::new(
    "window-session",
    Drive::Sessions(&Script::of(|windows, meter, size| {
        let (span_ms, disorder_ms) = (10 * SESSION_GAP_MS, SESSION_GAP_MS / 4);
        Stream { events: 10_000_000, span_ms, disorder_ms }.drive(windows, meter, size)
    })),
);

struct Stream {
    events: u64,
    span_ms: i64,
    disorder_ms: i64,
}

impl Stream {
    fn drive(&self, windows: &mut dyn Windows, meter: &mut Meter, size: Size) -> Result<()> {
        let (keys, watermarks) = (size.of(KEYS), size.of(self.events) / EVENTS_PER_WATERMARK);
        let mut random = fastrand::Rng::with_seed(SEED);
        meter.start();
        for round in 0..watermarks.cast_signed() {
            let now = START_MS + round * self.span_ms / watermarks.cast_signed();
            for index in 0..EVENTS_PER_WATERMARK {
                let (key, amount) = (random.u64(..keys), random.u64(..10_000));
                let time = now + random.i64(1..=self.disorder_ms);
                meter.step(|checksum| {
                    if index == 0 {
                        advance(windows, now, checksum)?;
                    }
                    windows.push(key, time, amount)
                })?;
            }
        }
        meter.step(|checksum| advance(windows, i64::MAX, checksum))
    }
}

fn advance(windows: &mut dyn Windows, watermark: i64, checksum: &mut Checksum) -> Result<()> {
    windows.advance(watermark, &mut |key, Window { start, end, tally }| {
        [key, start.cast_unsigned(), end.cast_unsigned()].into_iter().for_each(|w| checksum.add(w));
        checksum.add_tally(tally);
    })
}
