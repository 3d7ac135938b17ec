//! One stream of rows for every operator, in three legs.

use std::fmt::Write;

use slackwater_windowing::{Arrival, Backend, BoundedDelay, Operator, Result};

/// Ticks by which the watermark trails. Some rows are later than that.
const DELAY: i64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leg {
    /// It only opens the operators.
    Opening,
    First,
    /// It stops while results are due.
    Second,
    Last,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Row {
    pub(crate) key: &'static str,
    pub(crate) time: i64,
    pub(crate) value: i64,
    pub(crate) is_left: bool,
}

/// How one operator is driven.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) origin: i64,
    pub(crate) tick: i64,
    /// Whether the second leg ends on a late row's update, and not among results on time.
    pub(crate) is_lenient: bool,
}

pub(crate) const PLAIN: Pace = Pace { origin: -30, tick: 1, is_lenient: false };
pub(crate) const LENIENT: Pace = Pace { is_lenient: true, ..PLAIN };

pub(crate) struct Script<'a> {
    pub(crate) backend: &'a mut Backend,
    pub(crate) leg: Leg,
    pub(crate) results: String,
}

/// Bursts of five rows, a little out of order, and every eleventh far behind.
fn row(number: i64) -> Row {
    let behind = if number % 11 == 10 { 14 } else { number * 7 % 4 };
    Row {
        key: if number % 4 == 3 { "bob" } else { "ada" },
        time: number + number / 5 * 4 - behind,
        value: number * number % 13 - 4,
        is_left: number % 3 != 1,
    }
}

impl Script<'_> {
    pub(crate) fn drive<O: Operator>(
        &mut self,
        name: &str,
        pace: Pace,
        open: impl FnOnce(&mut Backend, &str) -> Result<O>,
        push: impl Fn(&mut O, &mut Backend, Row) -> Result<Arrival>,
        show: impl Fn(O::Output) -> String,
    ) -> Result<()> {
        let Self { backend, leg, results } = self;
        let mut operator = open(backend, name)?;
        let mut input = BoundedDelay::new(DELAY * pace.tick)?.resume(backend, name)?;
        let mut take = |operator: &mut O, backend: &mut Backend, most: usize| -> Result<()> {
            for _ in 0..most {
                let Some(result) = operator.next(backend)? else { break };
                writeln!(results, "{name}: {}", show(result)).unwrap();
            }
            Ok(())
        };
        let placed = |row: Row| Row { time: pace.origin + row.time * pace.tick, ..row };
        let numbers = match leg {
            Leg::Opening => return Ok(()),
            Leg::First => 0..28,
            Leg::Second => 28..40,
            Leg::Last => 40..46,
        };
        take(&mut operator, backend, usize::MAX)?;
        for row in numbers.map(row).map(placed) {
            let _ = push(&mut operator, backend, row)?;
            operator.advance(backend, input.observe(row.time))?;
            take(&mut operator, backend, usize::MAX)?;
        }
        match leg {
            Leg::Opening | Leg::First => {}
            Leg::Second if pace.is_lenient => {
                assert!(!push(&mut operator, backend, placed(row(25)))?.is_late());
            }
            Leg::Second => {
                operator.advance(backend, input.watermark() + 3 * pace.tick)?;
                take(&mut operator, backend, 1)?;
            }
            Leg::Last => {
                operator.advance(backend, i64::MAX)?;
                take(&mut operator, backend, usize::MAX)?;
            }
        }
        input.save(backend, name)
    }
}
