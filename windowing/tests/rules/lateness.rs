use slackwater_windowing::{
    Arrival, BoundedDelay, Cumulating, Operator, Sessions, Sliding, Tumbling, Windows,
};

use crate::counting::{Counting, END, drain, entries};

#[test]
fn a_row_at_the_newest_time_is_not_late_without_a_delay() {
    let (mut counting, mut input) =
        (Counting::new(Tumbling::new(8).unwrap()), BoundedDelay::new(0).unwrap());
    for _ in 0..2 {
        counting.accept(7);
        assert_eq!(counting.advance(input.observe(7)), []);
    }
    assert_eq!(counting.advance(END), [(0, 8, 2)]);
}

#[test]
fn a_window_is_emitted_once_and_only_when_the_delay_has_passed() {
    let (mut counting, mut input) =
        (Counting::new(Tumbling::new(60).unwrap()), BoundedDelay::new(5).unwrap());
    for time in [10, 61, 58] {
        counting.accept(time);
        assert_eq!(counting.advance(input.observe(time)), []);
    }
    counting.accept(65);
    assert_eq!(counting.advance(input.observe(65)), [(0, 60, 2)]);
    assert_eq!((counting.push(59), counting.counts.late_rows()), (Arrival::Late, 1));
    assert_eq!(counting.advance(END), [(60, 120, 2)]);
}

#[test]
fn allowed_lateness_numbers_its_firings_and_holds_the_output_back() {
    let mut counting =
        Counting::new(Windows::from(Tumbling::new(10).unwrap()).allow_lateness(5).unwrap());
    counting.accept(1);
    assert_eq!(counting.advance(13), [(0, 10, 1)]);
    assert_eq!(counting.counts.output_watermark(), 8);
    counting.accept(2);
    let update = drain(&mut counting.counts, &mut counting.backend, 13);
    assert_eq!(
        update.iter().map(|result| (result.firing, result.value)).collect::<Vec<_>>(),
        [(1, 2)]
    );
    assert_eq!(counting.advance(14), []);
    assert_eq!((counting.push(3), entries(&mut counting.backend)), (Arrival::Late, 0));
}

#[test]
fn missing_some_overlapping_windows_is_not_late() {
    let mut sliding = Counting::new(Sliding::new(10, 5).unwrap());
    sliding.advance(9);
    assert_eq!([sliding.push(4), sliding.push(7)], [Arrival::Late, Arrival::Accepted]);
    assert_eq!(sliding.advance(END), [(5, 15, 1)]);

    let mut cumulating = Counting::new(Cumulating::new(20, 5).unwrap());
    cumulating.advance(9);
    cumulating.accept(1);
    assert_eq!(cumulating.advance(END), [(0, 15, 1), (0, 20, 1)]);
}

#[test]
fn a_row_between_windows_is_late_only_behind_the_watermark() {
    let mut counting = Counting::new(Sliding::new(5, 10).unwrap());
    counting.advance(7);
    assert_eq!([counting.push(7), counting.push(8)], [Arrival::Late, Arrival::InNoWindow]);
}

#[test]
fn a_row_bridges_two_sessions_in_any_order_and_across_restores() {
    for order in [[0, 15, 8], [0, 8, 15], [15, 0, 8], [15, 8, 0], [8, 0, 15], [8, 15, 0]] {
        let mut counting = Counting::new(Sessions::new(10).unwrap());
        for time in order {
            counting.accept(time);
            counting = counting.restored();
        }
        assert_eq!(counting.advance(9), []);
        assert_eq!(counting.advance(24), [(0, 25, 3)]);
        assert_eq!(counting.push(10), Arrival::Late);
    }
}

#[test]
fn hundreds_of_sessions_can_be_bridged_in_any_order() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..10 {
        let mut counting = Counting::new(Sessions::new(10).unwrap());
        let mut times: Vec<_> = (0..1_500).filter(|n| n % 500 != 499).map(|n| n * 8).collect();
        random.shuffle(&mut times);
        times.into_iter().for_each(|time| counting.accept(time));
        let expected = [0, 4_000, 8_000].map(|start| (start, start + 498 * 8 + 10, 499));
        assert_eq!(counting.advance(END), expected);
        assert_eq!(entries(&mut counting.backend), 0);
    }
}

#[test]
fn an_old_row_that_reaches_a_live_session_moves_its_start_back() {
    let mut counting = Counting::new(Sessions::new(10).unwrap());
    counting.accept(100);
    counting.advance(99);
    assert_eq!([counting.push(89), counting.push(90)], [Arrival::Late, Arrival::Accepted]);
    assert_eq!(counting.advance(END), [(90, 110, 2)]);
}

#[test]
fn a_quiet_key_gets_its_window_when_another_moves_time_on() {
    let mut counting = Counting::new(Tumbling::new(60).unwrap());
    counting.accept(5);
    assert!(!counting.counts.push(&mut counting.backend, "b", 70, &()).unwrap().is_late());
    assert_eq!(counting.advance(69), [(0, 60, 1)]);
}
