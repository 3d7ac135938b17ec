//! Sums up each visitor's sessions, from clicks that come out of order.

use slackwater_windowing::aggregate::{count, first, last};
use slackwater_windowing::{Backend, BoundedDelay, Operator, Sessions, WindowAggregate};

const SECOND: i64 = 1_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let mut backend = Backend::open(&dir)?;
    let page = |page: &str| Some(page.to_owned());
    let mut visits = WindowAggregate::<String, str, _>::open(
        &mut backend,
        "visits",
        Sessions::new(30 * SECOND)?,
        (count(), first(page), last(page)),
    )?;
    let mut watermark = BoundedDelay::new(20 * SECOND)?;

    let mut clicks = [
        ("ada", 0, "/home"),
        ("bob", 5, "/jobs"),
        ("ada", 40, "/cart"),
        ("ada", 25, "/shoes"), // Joins her two sessions into one.
        ("bob", 120, "/home"),
        ("bob", 6, "/apply"), // His first session has been emitted by now.
    ]
    .into_iter();

    while visits.watermark() != i64::MAX {
        let mut reached = i64::MAX;
        if let Some((visitor, second, page)) = clicks.next() {
            if visits.push(&mut backend, visitor, second * SECOND, page)?.is_late() {
                println!("{visitor}'s click on {page} is late");
            }
            reached = watermark.observe(second * SECOND);
        }
        visits.advance(&mut backend, reached)?;
        while let Some(visit) = visits.next(&mut backend)? {
            let (clicks, entry, exit) = visit.value;
            let (entry, exit) = (entry.unwrap_or_default(), exit.unwrap_or_default());
            println!("{} {}: {clicks} clicks, from {entry} to {exit}", visit.key, visit.window);
        }
    }
    Ok(())
}
