//! The operators in which a row at or below the watermark is late, and the model they share.

use slackwater_windowing::{Arrival, Frame, Over, SortBuffer};

use crate::cluster::{Effect, Out, Subject};
use crate::script::{Row, Step, script, seeds, with_watermarks};
use crate::windowed::{everything, everything_of};

/// `batch` computes all results from the rows that are not late, given in order of time and then of
/// arrival. Each is expected at the first watermark that is `hold` past it.
pub(crate) fn expect(steps: &[Step], hold: i64, batch: impl Fn(&[Row]) -> Vec<Out>) -> Vec<Effect> {
    let mut rows: Vec<_> = with_watermarks(steps)
        .filter_map(|(step, watermark)| match step {
            Step::Push(row) if row.time > watermark => Some(row),
            _ => None,
        })
        .collect();
    rows.sort_by_key(|row| row.time);
    let mut outs = batch(&rows);
    outs.sort_by_key(|out| out.time);
    let effects = with_watermarks(steps).map(|(step, watermark)| Effect {
        arrival: match step {
            Step::Push(row) if row.time > watermark => Some(Arrival::Accepted),
            Step::Push(_) => Some(Arrival::Late),
            Step::Advance(_) => None,
        },
        outs: outs.extract_if(.., |out| out.time + hold <= watermark).collect(),
    });
    effects.collect()
}

#[test]
fn sort() {
    for (seed, mut random) in seeds() {
        let steps = script(&mut random);
        let expected = expect(&steps, 0, |rows| {
            let kept = rows.iter().filter(|row| row.id % 5 != 0);
            kept.map(|row| Out::new(row.key, row.time, row.id)).collect()
        });
        let subject = Subject {
            open: &|backend| SortBuffer::<u8, u32>::open(backend, "x"),
            push: &|buffer, backend, row| {
                let ticket = buffer.insert(backend, &row.key, row.time, &row.id)?;
                if let Some(ticket) = ticket.filter(|_| row.id % 5 == 0) {
                    buffer.remove(backend, &row.key, ticket)?;
                }
                Ok(ticket.map_or(Arrival::Late, |_| Arrival::Accepted))
            },
            view: &|sorted| Out::new(sorted.key, sorted.time, sorted.row),
            hold: 0,
        };
        assert_eq!(subject.run_calmly(&steps), expected, "seed {seed}: the order across keys");
        subject.check(&format!("seed {seed}"), &mut random, &steps, &expected);
    }
}

#[test]
fn over() {
    for (seed, mut random) in seeds() {
        let steps = script(&mut random);
        let (by_rows, preceding, lag) = (random.bool(), random.usize(..25), random.usize(..4));
        let expected = expect(&steps, 0, |rows| {
            let result = |row: &Row| {
                let mut own: Vec<_> =
                    rows.iter().copied().filter(|other| other.key == row.key).collect();
                let index = own.iter().position(|other| other == row).unwrap();
                let previous: Vec<_> =
                    own[..index].iter().rev().take(lag).map(|row| row.id).collect();
                if by_rows {
                    own = own[index.saturating_sub(preceding)..=index].to_vec();
                } else {
                    own.retain(|other| {
                        (row.time - preceding as i64..=row.time).contains(&other.time)
                    });
                }
                Out::new(row.key, row.time, (row.id, everything_of(&own), previous))
            };
            rows.iter().map(result).collect()
        });
        let frame = if by_rows {
            Frame::rows(preceding as u32)
        } else {
            Frame::range(preceding as i64).unwrap()
        };
        let subject = Subject {
            open: &|backend| {
                Over::<u8, u32, _>::open(backend, "x", frame.with_lag(lag)?, everything())
            },
            push: &|operator, backend, row| operator.push(backend, &row.key, row.time, &row.id),
            view: &|result| {
                Out::new(result.key, result.time, (result.row, result.value, result.previous))
            },
            hold: 0,
        };
        subject.check(&format!("seed {seed}, {frame}"), &mut random, &steps, &expected);
    }
}
