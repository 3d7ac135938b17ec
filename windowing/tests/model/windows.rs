//! The rules for windows, done the slow way: every window holds a copy of each of its rows.

use fastrand::Rng;
use slackwater_windowing::{
    Arrival, Assigner, Cumulating, EventTime, Result, Sessions, Sliding, Tumbling, Window, Windows,
};

use crate::cluster::{Effect, Out};
use crate::script::{Row, Step, script, with_watermarks};

#[derive(Debug, Clone, Copy)]
enum Shape {
    Tumble(i64),
    Slide(i64, i64),
    Cumulate(i64, i64),
    Session(i64),
    /// Windows of 10 and of 20, except round every third ten.
    Custom,
}

struct TwoSizes;

impl Assigner for TwoSizes {
    fn describe(&self) -> String {
        "two sizes".into()
    }

    fn assign(&self, time: i64, windows: &mut Vec<Window>) -> Result<()> {
        for size in [10, 20].into_iter().filter(|_| time.div_euclid(10) % 3 != 0) {
            Tumbling::new(size)?.assign(time, windows)?;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Case {
    shape: Shape,
    offset: i64,
    pub(crate) lateness: i64,
}

#[derive(Debug, Clone)]
pub(crate) struct Live {
    pub(crate) key: u8,
    pub(crate) start: i64,
    pub(crate) end: i64,
    pub(crate) fired: u64,
    /// In order of time, and then of arrival.
    pub(crate) rows: Vec<Row>,
    is_pending: bool,
}

pub(crate) fn event_time(row: Row) -> EventTime {
    row.gap.map_or(row.time.into(), |gap| EventTime::with_gap(row.time, gap))
}

impl Case {
    pub(crate) fn random(random: &mut Rng, may_allow_lateness: bool) -> (Self, Vec<Step>) {
        let shape = match random.u8(..8) {
            0 => Shape::Tumble(random.i64(1..40)),
            1 => Shape::Slide(random.i64(1..30), random.i64(3..20)),
            2 => Shape::Slide(random.i64(20..50), random.i64(1..4)),
            3 => {
                let step = random.i64(1..7);
                Shape::Cumulate(step * random.i64(1..16), step)
            }
            4 => Shape::Custom,
            _ => Shape::Session(random.i64(1..12)),
        };
        let lateness = if may_allow_lateness && random.bool() { random.i64(1..40) } else { 0 };
        let mut steps = script(random);
        if matches!(shape, Shape::Session(_)) && random.bool() {
            for step in &mut steps {
                if let Step::Push(row) = step {
                    row.gap = (random.u8(..5) == 0).then(|| random.i64(1..40));
                }
            }
        }
        (Self { shape, offset: random.i64(-50..50), lateness }, steps)
    }

    pub(crate) fn windows(&self) -> Windows {
        let windows: Windows = match self.shape {
            Shape::Tumble(size) => Tumbling::new(size).unwrap().with_offset(self.offset).into(),
            Shape::Slide(size, slide) => {
                Sliding::new(size, slide).unwrap().with_offset(self.offset).into()
            }
            Shape::Cumulate(size, step) => {
                Cumulating::new(size, step).unwrap().with_offset(self.offset).into()
            }
            Shape::Session(gap) => Sessions::new(gap).unwrap().into(),
            Shape::Custom => TwoSizes.into(),
        };
        windows.allow_lateness(self.lateness).unwrap()
    }

    fn bounds(&self, Row { time, gap, .. }: Row) -> Vec<(i64, i64)> {
        let starts = |period: i64| {
            (time - 200..=time).filter(move |start| (start - self.offset) % period == 0)
        };
        let mut bounds: Vec<_> = match self.shape {
            Shape::Tumble(size) => starts(size).map(|start| (start, start + size)).collect(),
            Shape::Slide(size, slide) => starts(slide).map(|start| (start, start + size)).collect(),
            Shape::Cumulate(size, step) => starts(size)
                .flat_map(|start| (1..=size / step).map(move |steps| (start, start + steps * step)))
                .collect(),
            Shape::Session(usual) => vec![(time, time + gap.unwrap_or(usual))],
            Shape::Custom => {
                TwoSizes.windows_of(time).unwrap().iter().map(|w| (w.start(), w.end())).collect()
            }
        };
        bounds.retain(|&(_, end)| time < end);
        bounds
    }

    /// `emit` says what the operator makes of a window that fires.
    pub(crate) fn expect(&self, steps: &[Step], emit: impl Fn(&Live) -> Vec<Out>) -> Vec<Effect> {
        let mut live = Vec::<Live>::new();
        let effects = with_watermarks(steps).map(|(step, watermark)| {
            let mut effect = Effect::default();
            if let Step::Push(row) = step {
                effect.arrival = Some(self.add(&mut live, row, watermark));
            }
            live.sort_by_key(|window| (window.end, window.start));
            for window in
                live.iter_mut().filter(|window| window.is_pending && window.end - 1 <= watermark)
            {
                window.rows.sort_by_key(|row| (row.time, row.id));
                effect.outs.extend(emit(window));
                (window.fired, window.is_pending) = (window.fired + 1, false);
            }
            live.retain(|window| window.end - 1 + self.lateness > watermark);
            effect
        });
        effects.collect()
    }

    fn add(&self, live: &mut Vec<Live>, row: Row, watermark: i64) -> Arrival {
        let mut has_joined = false;
        for (start, end) in self.bounds(row) {
            let joins = |other: &mut Live| {
                other.key == row.key
                    && match self.shape {
                        Shape::Session(_) => other.start <= end && start <= other.end,
                        _ => (other.start, other.end) == (start, end),
                    }
            };
            let parts: Vec<_> = live.extract_if(.., joins).collect();
            let start = parts.iter().fold(start, |start, part| start.min(part.start));
            let end = parts.iter().fold(end, |end, part| end.max(part.end));
            if end - 1 + self.lateness > watermark {
                let same = parts.iter().find(|part| (part.start, part.end) == (start, end));
                let fired = same.map_or(0, |part| part.fired);
                let rows = parts.into_iter().flat_map(|part| part.rows).chain([row]).collect();
                live.push(Live { key: row.key, start, end, fired, rows, is_pending: true });
                has_joined = true;
            }
        }
        match (has_joined, row.time + self.lateness <= watermark) {
            (true, _) => Arrival::Accepted,
            (false, true) => Arrival::Late,
            (false, false) => Arrival::InNoWindow,
        }
    }
}
