//! Pushing rows in batches changes nothing but the speed.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use slackwater_windowing::aggregate::{Aggregate, count, count_distinct, sum};
use slackwater_windowing::{
    Arrival, ErrorKind, Operator, Sessions, Sliding, Tumbling, WindowAggregate, WindowResult,
    Windows, state,
};

use crate::counting::{END, backend, drain, options};

type Outcome = Result<Arrival, ErrorKind>;

/// Some rows are late and some refused. The state outgrows its memory, and has checkpoints.
fn run<A: Aggregate<u64>>(
    windows: &Windows,
    aggregate: A,
    batch_len: Option<usize>,
) -> (Vec<WindowResult<u64, A::Output>>, Vec<Outcome>) {
    let backend = &mut options().memory(1 << 20).open("state").unwrap();
    let mut sums = WindowAggregate::open(backend, "sums", windows.clone(), aggregate).unwrap();
    let (mut rng, mut results, mut arrivals) = (fastrand::Rng::with_seed(1), vec![], vec![]);
    for now in 0..60 {
        results.extend(drain(&mut sums, backend, now));
        if now % 16 == 15 {
            backend.checkpoint().unwrap().wait().unwrap();
        }
        let rows = [(); 300].map(|()| {
            let time = [i64::MAX, now - 30, now - 3].get(rng.usize(..100)).copied();
            (rng.u64(..2000), time.unwrap_or(now + rng.i64(1..10)), rng.u64(..10_000))
        });
        let first = arrivals.len();
        while let rest @ [(key, time, row), ..] = &rows[arrivals.len() - first..] {
            let outcome = match batch_len {
                None => sums.push(backend, key, *time, row).map(|it| arrivals.push(Ok(it))),
                Some(len) => {
                    let batch = rest.iter().take(len).map(|(key, time, row)| (key, *time, row));
                    sums.push_many(backend, batch, |it| arrivals.push(Ok(it)))
                }
            };
            if let Err(error) = outcome {
                let due = drain(&mut sums, backend, now);
                arrivals.extend(due.is_empty().then(|| Err(error.kind())));
                results.extend(due);
            }
        }
    }
    results.extend(drain(&mut sums, backend, END));
    (results, arrivals)
}

fn assert_same<A: Aggregate<u64, Output: PartialEq + Debug>>(windows: &Windows, of: fn() -> A) {
    let singly = run(windows, of(), None);
    assert!(singly.0.len() > 2000 && singly.1.contains(&Ok(Arrival::Late)));
    assert!(singly.1.iter().any(Result::is_err));
    for len in [7, 300] {
        assert!(run(windows, of(), Some(len)) == singly, "{windows} in batches of {len}");
    }
}

#[test]
fn results_and_arrivals_are_those_of_single_rows() {
    let tumbling = Windows::from(Tumbling::new(25).unwrap());
    let exact = || (count(), sum(|row: &u64| Some(*row)));
    assert_same(&tumbling, || sum(|row: &u64| Some(1.0 / *row as f64)));
    assert_same(&tumbling, || count_distinct(|row: &u64| Some(row % 3)));
    assert_same(&tumbling.clone().allow_lateness(5).unwrap(), exact);
    assert_same(&tumbling, exact);
    assert_same(&Sessions::new(5).unwrap().into(), exact);
    assert_same(&Sliding::new(20, 10).unwrap().into(), exact);
}

#[test]
fn a_panic_in_a_batch_poisons_the_operator_until_it_is_dropped() {
    let (backend, windows) = (&mut backend(), Tumbling::new(10).unwrap());
    let shares = sum(|row: &u64| Some(100 / row));
    let mut sums = WindowAggregate::<u64, _, _>::open(backend, "sums", windows, shares).unwrap();
    let push = || sums.push_many(backend, [(&1, 5, &1), (&2, 5, &0)], drop);
    assert!(catch_unwind(AssertUnwindSafe(push)).is_err());
    assert_eq!(sums.advance(backend, 20).unwrap_err().kind(), ErrorKind::Poisoned);
    assert_eq!(backend.checkpoint().unwrap_err().kind(), state::ErrorKind::Poisoned);
    backend.drop_state("sums").unwrap();
    backend.checkpoint().unwrap().wait().unwrap();
}
