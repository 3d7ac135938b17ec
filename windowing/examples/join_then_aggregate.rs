//! Pairs orders with the payments that follow within ten minutes, and sums up each shop's hour.
//!
//! The two operators share a backend, so one checkpoint covers both. The join's output watermark
//! drives the aggregate, for which no pair is therefore ever late.

use slackwater_windowing::aggregate::{count, count_values, sum};
use slackwater_windowing::{
    Backend, BoundedDelay, CombinedWatermark, IntervalJoin, JoinKind, Operator, Tumbling,
    WindowAggregate,
};

const MINUTE: i64 = 60_000;

enum Event {
    Order { id: u64, shop: &'static str },
    Payment { order: u64, cents: u32 },
    End,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let backend = &mut Backend::open(&dir)?;
    let mut paid =
        IntervalJoin::<u64, String, u32>::open(backend, "paid", 0..=10 * MINUTE, JoinKind::Left)?;
    let cents = |payment: &Option<u32>| *payment;
    let mut takings = WindowAggregate::<String, _, _>::open(
        backend,
        "takings",
        Tumbling::new(60 * MINUTE)?,
        (count(), count_values(cents), sum(cents)),
    )?;
    let (mut orders, mut payments) = (BoundedDelay::new(MINUTE)?, BoundedDelay::new(MINUTE)?);
    let mut inputs = CombinedWatermark::new(["orders", "payments"]);

    for (minute, event) in [
        (5, Event::Order { id: 1, shop: "pier" }),
        (8, Event::Payment { order: 1, cents: 450 }),
        (30, Event::Order { id: 2, shop: "pier" }),
        (58, Event::Order { id: 3, shop: "pier" }),
        (64, Event::Payment { order: 3, cents: 1_200 }),
        (75, Event::Order { id: 4, shop: "quay" }),
        (76, Event::Payment { order: 4, cents: 300 }),
        (90, Event::End),
    ] {
        let time = minute * MINUTE;
        let (is_late, watermark) = match event {
            Event::Order { id, shop } => (
                paid.push_left(backend, &id, time, shop)?.is_late(),
                inputs.advance("orders", orders.observe(time)),
            ),
            Event::Payment { order, cents } => (
                paid.push_right(backend, &order, time, &cents)?.is_late(),
                inputs.advance("payments", payments.observe(time)),
            ),
            Event::End => (false, i64::MAX),
        };
        if is_late {
            println!("the event of minute {minute} is late");
        }
        paid.advance(backend, watermark)?;
        while let Some(pair) = paid.next(backend)? {
            let arrival =
                takings.push(backend, &pair.left.unwrap_or_default(), pair.time, &pair.right)?;
            assert!(!arrival.is_late());
        }
        takings.advance(backend, paid.output_watermark())?;
        while let Some(hour) = takings.next(backend)? {
            let ((orders, paid, cents), shop) = (hour.value, hour.key);
            let (start, cents) = (hour.window.start() / MINUTE, cents.unwrap_or(0));
            println!("{shop} from minute {start}: {paid} of {orders} orders paid, {cents} cents");
        }
    }
    Ok(())
}
