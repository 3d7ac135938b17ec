//! Reports each sensor that has been silent for 30 seconds of event time.

use slackwater_state::{Backend, Error};

const PATIENCE_MS: i64 = 30_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let backend = &mut Backend::open(&dir)?;
    let last_seen = backend.value::<String, i64>("last seen")?;
    let silences = backend.timer_service::<String>("silences")?;

    let mut reports = Vec::new();
    let readings =
        [(0, "pier"), (5_000, "buoy"), (20_000, "pier"), (40_000, "pier"), (90_000, "buoy")];
    for (time, sensor) in readings {
        backend.advance_watermark(time - 1)?;
        let mut report = |backend: &mut Backend, timer: &slackwater_state::Timer<String>, _| {
            reports.push(format!("{} is silent at {}", timer.key(), timer.time()));
            last_seen.clear(backend, timer.key())
        };
        // A host would take checkpoints, or serve other work, between two helpings.
        while silences.fire::<Error>(backend, 100, &mut report)?.more {}

        if let Some(earlier) = last_seen.get(backend, sensor)? {
            silences.event_time().cancel(backend, sensor, earlier + PATIENCE_MS)?;
        }
        last_seen.put(backend, sensor, &time)?;
        silences.event_time().register(backend, sensor, time + PATIENCE_MS)?;
    }
    assert_eq!(reports, ["buoy is silent at 35000", "pier is silent at 70000"]);
    assert_eq!(silences.event_time().earliest(backend)?, Some(120_000));
    println!("{}", reports.join("\n"));
    Ok(())
}
