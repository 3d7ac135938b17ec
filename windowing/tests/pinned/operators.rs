//! Every operator, over every layout of windows.

use std::fmt::Debug;

use slackwater_windowing::aggregate::{
    Aggregate, Member, Members, average, count, count_distinct, count_values, first, last, max,
    min, sum,
};
use slackwater_windowing::{
    Assigner, Cumulating, Dedup, Descending, Frame, IntervalJoin, JoinKind, Joined, Keep, Over,
    Result, Sessions, Sliding, SortBuffer, SortedAggregate, TemporalJoin, TopN, Tumbling, Window,
    WindowAggregate, WindowJoin, WindowResult, Windows, Zone,
};

use crate::script::{LENIENT, PLAIN, Pace, Row, Script};

const HOUR: i64 = 3_600_000;

/// Windows of two sizes.
struct Nested;

impl Assigner for Nested {
    fn describe(&self) -> String {
        "nested".into()
    }

    fn assign(&self, time: i64, windows: &mut Vec<Window>) -> Result<()> {
        Tumbling::new(8)?.assign(time, windows)?;
        Tumbling::new(24)?.assign(time, windows)
    }
}

/// All values in order, as members that repeat.
struct Listing;

impl Aggregate<i64> for Listing {
    type Accumulator = String;
    type Output = String;

    fn describe(&self) -> String {
        "listing".into()
    }

    fn create(&self) -> String {
        String::new()
    }

    fn add(&self, _: &mut String, _: i64, _: &i64) {}

    fn merge(&self, _: &mut String, _: String) {}

    fn finish(&self, listing: String) -> String {
        listing
    }

    fn has_members(&self) -> bool {
        true
    }

    fn members(&self, row: &i64, members: &mut Members) -> Result<()> {
        members.push(row)
    }

    fn absorb(&self, listing: &mut String, member: Member<'_>) -> Result<()> {
        *listing += &format!("{} ", member.decode::<i64>()?);
        Ok(())
    }
}

fn itself(value: &i64) -> Option<i64> {
    Some(*value)
}

fn windowed(result: WindowResult<String, impl Debug>) -> String {
    format!("{} {} #{} {:?}", result.key, result.window, result.firing, result.value)
}

fn joined(pair: Joined<String, i64, i64>) -> String {
    format!("{} {} {:?} {:?}", pair.key, pair.time, pair.left, pair.right)
}

/// Pushes a row to the side of a join that it belongs to.
macro_rules! either_side {
    () => {
        |join, backend, Row { key, time, value, is_left }| match is_left {
            true => join.push_left(backend, key, time, &value),
            false => join.push_right(backend, key, time, &value),
        }
    };
}

pub(crate) fn run_all(script: &mut Script<'_>) -> Result<()> {
    aggregates(script)?;
    rows(script)?;
    joins(script)
}

fn aggregate(
    script: &mut Script<'_>,
    (name, pace): (&str, Pace),
    windows: impl Into<Windows>,
    aggregate: impl Aggregate<i64, Output: Debug>,
) -> Result<()> {
    script.drive(
        name,
        pace,
        |backend, name| WindowAggregate::open(backend, name, windows, aggregate),
        |operator, backend, row| operator.push(backend, row.key, row.time, &row.value),
        windowed,
    )
}

fn aggregates(script: &mut Script<'_>) -> Result<()> {
    let wide = |value: &i64| Some(i64::MAX - value.abs());
    let positive = |value: &i64| (*value > 0).then_some(*value);
    let picks = (min(itself), max(positive), first(itself), last(itself));
    let exact = (count(), count_values(positive), sum(itself), sum(wide), average(itself), picks);
    aggregate(script, ("exact", PLAIN), Tumbling::new(60)?.with_offset(7), exact)?;
    let floats = sum(|value: &i64| Some(*value as f64 / 4.0));
    aggregate(script, ("floats", PLAIN), Nested, floats)?;
    aggregate(script, ("running", PLAIN), Sliding::new(20, 2)?, (count(), count_distinct(itself)))?;
    aggregate(script, ("cumulating", PLAIN), Cumulating::new(24, 6)?, sum(itself))?;

    for (name, windows) in [
        ("late tumbling", Windows::from(Tumbling::new(10)?)),
        ("late sliding", Sliding::new(12, 8)?.into()),
        ("late sessions", Sessions::new(2)?.into()),
    ] {
        let members = (count(), count_distinct(itself), Listing);
        aggregate(script, (name, LENIENT), windows.allow_lateness(40)?, members)?;
    }

    // The clocks in New York change on 10 March 2013, about where the second leg ends.
    let (zone, day) = (Zone::named("America/New_York")?, 24 * HOUR);
    let spring = Pace { origin: 1_362_898_800_000 - 60 * HOUR, tick: HOUR, ..PLAIN };
    aggregate(script, ("days", spring), Tumbling::new(day)?.in_zone(&zone), count())?;
    aggregate(script, ("two days", spring), Sliding::new(2 * day, day)?.in_zone(&zone), count())
}

fn layouts() -> Result<[(&'static str, Windows); 3]> {
    Ok([
        ("tumbling", Tumbling::new(16)?.into()),
        ("sliding", Sliding::new(16, 8)?.into()),
        ("sessions", Sessions::new(3)?.into()),
    ])
}

fn rows(script: &mut Script<'_>) -> Result<()> {
    for (layout, windows) in layouts()? {
        script.drive(
            &format!("sorted {layout}"),
            PLAIN,
            |backend, name| {
                SortedAggregate::<_, i64, Vec<_>>::open(backend, name, windows, |_, _, rows| {
                    rows.collect()
                })
            },
            |operator, backend, row| operator.push(backend, row.key, row.time, &row.value),
            windowed,
        )?;
    }
    for (name, keep) in [("first", Keep::First), ("last", Keep::Last)] {
        script.drive(
            name,
            PLAIN,
            |backend, name| Dedup::<_, i64>::open(backend, name, Tumbling::new(16)?, keep),
            |operator, backend, row| operator.push(backend, row.key, row.time, &row.value),
            windowed,
        )?;
    }
    script.drive(
        "top",
        PLAIN,
        |backend, name| TopN::<String, _, i64>::open(backend, name, Tumbling::new(16)?, 2),
        |top, backend, row| top.push(backend, row.key, row.time, &Descending(row.value), &row.time),
        |it| format!("{} {} {} {}", it.key, it.window, it.value.rank, it.value.row),
    )?;
    script.drive(
        "sort",
        PLAIN,
        SortBuffer::<String, i64>::open,
        |buffer, backend, row| buffer.push(backend, row.key, row.time, &row.value),
        |it| format!("{} {} {}", it.key, it.time, it.row),
    )?;
    for (name, frame) in [("rows", Frame::rows(9).with_lag(2)?), ("range", Frame::range(20)?)] {
        script.drive(
            name,
            PLAIN,
            |backend, name| {
                Over::<String, _, _>::open(
                    backend,
                    name,
                    frame,
                    (sum(itself), count_distinct(itself)),
                )
            },
            |over, backend, row| over.push(backend, row.key, row.time, &row.value),
            |it| format!("{} {} {} {:?} {:?}", it.key, it.time, it.row, it.value, it.previous),
        )?;
    }
    Ok(())
}

fn joins(script: &mut Script<'_>) -> Result<()> {
    for (layout, windows) in layouts()? {
        script.drive(
            &format!("join {layout}"),
            PLAIN,
            |backend, name| WindowJoin::open(backend, name, windows, JoinKind::Full),
            either_side!(),
            joined,
        )?;
    }
    script.drive(
        "interval",
        PLAIN,
        |backend, name| IntervalJoin::open(backend, name, -9..=6, JoinKind::Full),
        either_side!(),
        joined,
    )?;
    script.drive(
        "temporal",
        PLAIN,
        |backend, name| TemporalJoin::open(backend, name, JoinKind::Left),
        either_side!(),
        joined,
    )
}
