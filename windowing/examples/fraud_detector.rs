//! Alerts on a small payment that a large one follows on the same card within a minute.
//!
//! A sort buffer puts the transactions in order, keyed state remembers the small one, and a timer
//! forgets it. Wherever the job crashes, it gives each alert once.

use std::path::Path;

use serde::{Deserialize, Serialize};
use slackwater_windowing::state::{TimerQueue, ValueState};
use slackwater_windowing::{Backend, BoundedDelay, Operator, Result, Serde, SortBuffer};

const MINUTE: i64 = 60_000;
const SOURCE: &str = "transactions";
const SINK: &str = "alerts";

#[derive(Debug, Serialize, Deserialize)]
struct Transaction {
    id: u64,
    card: String,
    time: i64,
    cents: u64,
}

#[derive(Debug, PartialEq)]
struct Alert {
    small: u64,
    large: u64,
}

struct Detector {
    backend: Backend,
    input: BoundedDelay,
    sorted: SortBuffer<String, Serde<Transaction>>,
    small: ValueState<String, Serde<Transaction>>,
    expiries: TimerQueue<String>,
}

impl Detector {
    fn open(dir: &Path) -> Result<Self> {
        let mut backend = Backend::open(dir)?;
        Ok(Self {
            input: BoundedDelay::new(5_000)?.resume(&mut backend, SOURCE)?,
            sorted: SortBuffer::open(&mut backend, "sorted")?,
            small: backend.value("small")?,
            expiries: backend.timers("expiries")?,
            backend,
        })
    }

    fn push(&mut self, payment: &Transaction, alerts: &mut Vec<Alert>) -> Result<()> {
        let Transaction { card, time, .. } = payment;
        if self.sorted.push(&mut self.backend, card, *time, &Serde(payment))?.is_late() {
            eprintln!("late: {payment:?}");
        }
        let watermark = self.input.observe(*time);
        self.advance(watermark, alerts)
    }

    fn advance(&mut self, watermark: i64, alerts: &mut Vec<Alert>) -> Result<()> {
        self.sorted.advance(&mut self.backend, watermark)?;
        while let Some(next) = self.sorted.next(&mut self.backend)? {
            // Timers and rows take turns in order of time.
            self.expire(next.time - 1)?;
            alerts.extend(self.detect(&next.row)?);
        }
        self.expire(self.sorted.output_watermark())
    }

    fn detect(&mut self, payment: &Transaction) -> Result<Option<Alert>> {
        let (backend, card) = (&mut self.backend, &payment.card);
        let (is_small, is_large) = (payment.cents < 100, payment.cents > 50_000);
        let earlier = if is_small || is_large { self.small.get(backend, card)? } else { None };
        if let Some(earlier) = &earlier {
            self.expiries.cancel(backend, card, earlier.time + MINUTE)?;
            self.small.clear(backend, card)?;
        }
        if is_small {
            self.small.put(backend, card, &Serde(payment))?;
            self.expiries.register(backend, card, payment.time + MINUTE)?;
        }
        Ok(earlier.filter(|_| is_large).map(|small| Alert { small: small.id, large: payment.id }))
    }

    fn expire(&mut self, up_to: i64) -> Result<()> {
        let mut due = self.expiries.bulk_poll(up_to);
        while let Some(timer) = due.next(&mut self.backend)? {
            self.small.clear(&mut self.backend, timer.key())?;
        }
        Ok(())
    }

    /// The sink's length goes in too, so that a restart can cut off what it will give again.
    fn checkpoint(&mut self, read: usize, emitted: usize) -> Result<()> {
        self.backend.set_position(SOURCE, read as u64);
        self.backend.set_position(SINK, emitted as u64);
        self.input.save(&mut self.backend, SOURCE)?;
        self.backend.checkpoint()?.wait()?;
        Ok(())
    }
}

/// Goes on from the last checkpoint to the end of `log`, and stops there as a crash would.
fn run(dir: &Path, log: &[Transaction], alerts: &mut Vec<Alert>) -> Result<Detector> {
    let mut detector = Detector::open(dir)?;
    let position = |name| detector.backend.position(name).unwrap_or(0) as usize;
    alerts.truncate(position(SINK));
    for (offset, payment) in log.iter().enumerate().skip(position(SOURCE)) {
        detector.push(payment, alerts)?;
        if offset % 4 == 3 {
            detector.checkpoint(offset + 1, alerts.len())?;
        }
    }
    Ok(detector)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let log = [
        (1, "a", 0, 50),
        (2, "b", 1_000, 50),
        (3, "c", 2_000, 50),
        (4, "d", 10_000, 50),
        (5, "a", 30_000, 90_000),
        (6, "d", 50_000, 10),     // Takes the place of 4, and of its timer.
        (7, "b", 61_000, 90_000), // At exactly a minute.
        (8, "c", 62_001, 90_000), // A millisecond too late.
        (9, "d", 100_000, 90_000),
        (10, "e", 103_000, 90_000),
        (11, "e", 101_000, 50), // Out of order.
    ]
    .map(|(id, card, time, cents)| Transaction { id, card: card.into(), time, cents });
    let expected = [(1, 5), (2, 7), (6, 9), (11, 10)].map(|(small, large)| Alert { small, large });

    for crash_at in 0..log.len() {
        let (dir, mut alerts) = (tempfile::tempdir()?, Vec::new());
        run(dir.path(), &log[..crash_at], &mut alerts)?;
        run(dir.path(), &log, &mut alerts)?.advance(i64::MAX, &mut alerts)?;
        assert_eq!(alerts, expected, "after a crash at {crash_at}");
    }
    expected.iter().for_each(|alert| println!("{alert:?}"));
    Ok(())
}
