use std::collections::BTreeMap;

use slackwater_windowing::{Assigner, Cumulating, Sliding, Tumbling, Window, Windows, Zone};

use crate::counting::{Counting, END, entries};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

fn at(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn bounds(assigner: &impl Assigner, time: i64) -> Vec<(i64, i64)> {
    assigner.windows_of(time).unwrap().iter().map(|window| (window.start(), window.end())).collect()
}

#[test]
fn starts_round_down_for_negative_times_offsets_and_far_origins() {
    let tens = Tumbling::new(10).unwrap();
    assert_eq!([-15, -10, -1].map(|time| bounds(&tens, time)[0]), [(-20, -10), (-10, 0), (-10, 0)]);
    assert_eq!(bounds(&tens.with_offset(-3), 0), [(-3, 7)]);
    for origin in [0, -700 * 100_000_000_000] {
        let sliding = Sliding::new(1600, 700).unwrap().with_offset(origin);
        assert_eq!(bounds(&sliding, 1500), [(0, 1600), (700, 2300), (1400, 3000)]);
    }
}

#[test]
fn local_windows_follow_the_clocks() {
    for (zone, size, time, start, length) in [
        ("America/New_York", DAY, "2013-03-10T12:00Z", "2013-03-10T00:00-05:00", 23 * HOUR),
        ("America/New_York", DAY, "2013-11-03T12:00Z", "2013-11-03T00:00-04:00", 25 * HOUR),
        (
            "America/New_York",
            6 * HOUR,
            "2013-11-03T01:30-05:00",
            "2013-11-03T00:00-04:00",
            7 * HOUR,
        ),
        ("America/New_York", HOUR, "2013-11-03T01:30-04:00", "2013-11-03T01:00-04:00", HOUR),
        ("America/New_York", HOUR, "2013-11-03T01:30-05:00", "2013-11-03T01:00-05:00", HOUR),
        ("America/New_York", MINUTE, "2013-11-03T01:30-05:00", "2013-11-03T01:30-05:00", MINUTE),
        ("America/Sao_Paulo", DAY, "2017-10-15T12:00Z", "2017-10-15T01:00-02:00", 23 * HOUR),
        ("Asia/Kolkata", HOUR, "2013-01-01T00:00Z", "2013-01-01T05:00+05:30", HOUR),
        ("Pacific/Apia", DAY, "2011-12-29T23:59-10:00", "2011-12-29T00:00-10:00", DAY),
        ("Pacific/Apia", DAY, "2011-12-31T00:00+14:00", "2011-12-31T00:00+14:00", DAY),
    ] {
        let windows = Tumbling::new(size).unwrap().in_zone(&Zone::named(zone).unwrap());
        assert_eq!(bounds(&windows, at(time)), [(at(start), at(start) + length)], "{zone} {time}");
    }
}

/// Rows every seven minutes for four days round `change` must each be counted in just the windows
/// that contain them.
fn check_round(change: i64, assigner: impl Assigner + Clone) {
    let times: Vec<_> = (change - 2 * DAY..change + 2 * DAY).step_by(7 * MINUTE as usize).collect();
    let mut expected = BTreeMap::<(i64, i64), u64>::new();
    for window in times.iter().flat_map(|&time| assigner.windows_of(time).unwrap()) {
        *expected.entry((window.end(), window.start())).or_default() += 1;
    }
    for (&(end, start), &count) in &expected {
        let window = Window::new(start, end).unwrap();
        let contained = times.iter().filter(|&&time| window.contains(time)).count();
        assert_eq!(contained as u64, count, "{}: {window}", assigner.describe());
    }
    let mut counting = Counting::new(Windows::from(assigner.clone()));
    let mut results = Vec::new();
    for &time in &times {
        assert!(!counting.push(time).is_late());
        results.extend(counting.advance(time - 1));
    }
    results.extend(counting.advance(END));
    let expected: Vec<_> =
        expected.iter().map(|(&(end, start), &count)| (start, end, count)).collect();
    assert_eq!(results, expected, "{}", assigner.describe());
    assert_eq!(entries(&mut counting.backend), 0);
}

#[test]
fn panes_agree_with_the_assigner_when_the_clocks_change() {
    for (zone, change) in [
        ("America/New_York", "2013-03-10T07:00Z"),
        ("America/New_York", "2013-11-03T06:00Z"),
        ("America/Sao_Paulo", "2017-10-15T03:00Z"),
        ("Australia/Lord_Howe", "2013-04-06T15:00Z"),
        ("Australia/Lord_Howe", "2013-10-05T15:30Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),
    ] {
        let (zone, change) = (Zone::named(zone).unwrap(), at(change));
        check_round(change, Tumbling::new(50 * MINUTE).unwrap().in_zone(&zone));
        check_round(change, Cumulating::new(DAY, 20 * MINUTE).unwrap().in_zone(&zone));
        for (size, slide) in
            [(DAY, 30 * MINUTE), (3 * HOUR, HOUR), (HOUR, 25 * MINUTE), (HOUR, 2 * HOUR)]
        {
            let sliding = Sliding::new(size, slide).unwrap().in_zone(&zone);
            check_round(change, sliding);
        }
    }
}
