//! Announcing rows changes nothing but the speed.

use slackwater_windowing::aggregate::sum;
use slackwater_windowing::{Sessions, Sliding, Tumbling, WindowAggregate, Windows};

use crate::counting::{END, backend, drain};

/// A sum of floats is updated in place however large its table is.
fn sums(windows: Windows, prefetches: bool) -> Vec<(u64, i64, Option<f64>)> {
    let (backend, mut rng) = (&mut backend(), fastrand::Rng::with_seed(1));
    let sum = sum(|amount: &f64| Some(*amount));
    let mut sums = WindowAggregate::<u64, f64, _>::open(backend, "sums", windows, sum).unwrap();
    let mut results = Vec::new();
    for now in 0..400 {
        results.extend(drain(&mut sums, backend, now));
        let rows = [(); 100].map(|()| (rng.u64(..30_000), now + rng.i64(-2..10), rng.f64()));
        if prefetches {
            let announced = rows.iter().map(|(key, time, _)| (key, *time));
            sums.prefetch(backend, announced.chain([(&0, i64::MAX), (&1, i64::MIN)]));
        }
        for (key, time, amount) in rows {
            let _ = sums.push(backend, &key, time, &amount).unwrap();
        }
    }
    results.extend(drain(&mut sums, backend, END));
    results.into_iter().map(|it| (it.key, it.window.start(), it.value)).collect()
}

#[test]
fn results_are_the_same_whatever_was_announced() {
    let windows: [Windows; 3] = [
        Tumbling::new(350).unwrap().into(),
        Sessions::new(50).unwrap().into(),
        Sliding::new(300, 150).unwrap().into(),
    ];
    for windows in windows {
        let plain = sums(windows.clone(), false);
        assert!(plain.len() > 20_000 && sums(windows, true) == plain);
    }
}
