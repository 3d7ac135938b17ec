use slackwater_windowing::state::ManualClock;
use slackwater_windowing::{BoundedDelay, CombinedWatermark, IdleTimer, ProcessingTime, Tumbling};

use crate::counting::{Counting, options};

#[test]
fn the_order_of_idling_does_not_matter() {
    for order in [[0, 1], [1, 0]] {
        let mut both = CombinedWatermark::new([0, 1]);
        both.advance(0, 5);
        assert_eq!(both.advance(1, 4), 4);
        assert_eq!(order.map(|input| both.mark_idle(&input))[1], 5);
        assert_eq!([both.advance(1, 3), both.advance(1, 7)], [5, 7]);
    }
}

#[test]
fn an_input_that_has_not_spoken_holds_the_watermark_back() {
    let mut three = CombinedWatermark::new([0, 1, 2]);
    assert_eq!([three.advance(0, 100), three.remove(&2)], [i64::MIN; 2]);
    assert_eq!(three.mark_idle(&1), 100);
}

#[test]
fn one_time_far_in_the_future_does_not_make_the_rest_late() {
    let mut counting = Counting::new(Tumbling::new(60).unwrap());
    let mut input = BoundedDelay::new(0).unwrap().with_max_jump(300).unwrap();
    let (mut results, mut outliers) = (Vec::new(), Vec::new());
    for time in [120, 86_400, 130, 140, 180] {
        if input.is_too_far_ahead(time) {
            outliers.push(time);
        } else {
            counting.accept(time);
        }
        results.extend(counting.advance(input.observe(time)));
    }
    assert_eq!((results, outliers), (vec![(120, 180, 3)], vec![86_400]));
}

#[test]
fn an_idle_input_closes_its_last_window_but_a_paused_one_does_not() {
    for (is_paused, expected) in [(false, vec![(0, 60, 1)]), (true, vec![])] {
        let mut counting = Counting::new(Tumbling::new(60).unwrap());
        let (mut input, mut timer) =
            (BoundedDelay::new(0).unwrap(), IdleTimer::new(30, 0).unwrap());
        counting.accept(5);
        input.observe(5);
        timer.saw_row(1_000);
        if is_paused {
            timer.pause(1_001);
            assert_eq!(timer.idle_for(1_099), None);
            timer.resume(1_099);
        }
        let quiet = timer.idle_for(1_100).unwrap_or(0);
        assert_eq!(counting.advance(input.watermark_after(quiet)), expected);
    }
}

#[test]
fn no_row_is_late_in_processing_time() {
    let clock = ManualClock::new(0);
    let backend = options().clock(clock.clone()).open("clock").unwrap();
    let (mut counting, mut time) =
        (Counting::new(Tumbling::new(10).unwrap()), ProcessingTime::after(3));
    let mut results = Vec::new();
    for reading in [0, 9, 9, 12, 2, 20] {
        clock.set(reading);
        counting.accept(time.now(&backend));
        results.extend(counting.advance(time.watermark(&backend)));
    }
    assert_eq!(results, [(0, 10, 3), (10, 20, 2)]);
}
