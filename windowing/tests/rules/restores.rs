use slackwater_windowing::state::KeyGroups;
use slackwater_windowing::{
    Arrival, ErrorKind, IntervalJoin, JoinKind, Sessions, Sliding, SortBuffer, Tumbling, Windows,
    Zone,
};

use crate::counting::{Count, Counting, Counts, END, drain, options};

#[test]
fn the_watermark_is_restored() {
    let mut counting = Counting::new(Tumbling::new(10).unwrap());
    counting.accept(5);
    assert_eq!(counting.advance(9), [(0, 10, 1)]);
    let mut counting = counting.restored();
    assert_eq!(counting.push(7), Arrival::Late);
    assert_eq!(counting.advance(19), []);
}

#[test]
fn other_settings_are_refused_and_both_are_named() {
    let tens = Tumbling::new(10).unwrap();
    let Counting { mut backend, .. } = Counting::new(tens.clone()).restored();
    let states = backend.states().len();
    let others: [Windows; 6] = [
        Tumbling::new(20).unwrap().into(),
        tens.clone().with_offset(3).into(),
        tens.clone().in_zone(&Zone::named("Asia/Tokyo").unwrap()).into(),
        Windows::from(tens).allow_lateness(5).unwrap(),
        Sliding::new(10, 5).unwrap().into(),
        Sessions::new(10).unwrap().into(),
    ];
    for other in others {
        let error = Counts::open(&mut backend, "counts", other.clone(), Count).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Incompatible);
        assert!(
            message.contains("tumble 10 ms`") && message.contains(&format!("{other}`")),
            "{message}"
        );
    }
    let join = IntervalJoin::<String, (), ()>::open(&mut backend, "counts", 0..=1, JoinKind::Left);
    assert_eq!(join.unwrap_err().kind(), ErrorKind::Incompatible);
    assert_eq!(backend.states().len(), states);
}

#[test]
fn merged_instances_keep_their_own_watermarks_until_the_slower_catches_up() {
    let (options, groups) = (options(), KeyGroups::new(2).unwrap());
    let windows = Windows::from(Tumbling::new(10).unwrap()).allow_lateness(15).unwrap();
    let key_in = |group| {
        (0..)
            .map(|n| n.to_string())
            .find(|key| groups.group_of::<String>(key).unwrap() == group)
            .unwrap()
    };
    let (ahead, behind) = (key_in(0), key_in(1));

    let mut instances = [(0, 99), (1, 49)].map(|(index, watermark)| {
        let share = options.clone().key_groups(groups.share(index, 2).unwrap());
        let mut backend = share.open(index.to_string()).unwrap();
        let mut counts = Counts::open(&mut backend, "counts", windows.clone(), Count).unwrap();
        let foreign = counts.push(&mut backend, [&behind, &ahead][index], 0, &());
        assert_eq!(foreign.unwrap_err().kind(), ErrorKind::InvalidInput);
        drain(&mut counts, &mut backend, watermark);
        drain(
            &mut SortBuffer::<String, ()>::open(&mut backend, "sort").unwrap(),
            &mut backend,
            watermark,
        );
        backend
    });
    let checkpoints =
        instances.each_mut().map(|backend| backend.checkpoint().unwrap().wait().unwrap());
    let backend = &mut options.restore("merged", &checkpoints).unwrap();

    let mut sort = SortBuffer::<String, ()>::open(backend, "sort").unwrap();
    let arrivals = [&ahead, &behind].map(|key| sort.push(backend, key, 70, &()).unwrap());
    assert_eq!(arrivals, [Arrival::Late, Arrival::Accepted]);

    let mut counts = Counts::open(backend, "counts", windows, Count).unwrap();
    let arrivals = [&ahead, &behind].map(|key| counts.push(backend, key, 70, &()).unwrap());
    assert_eq!(arrivals, [Arrival::Late, Arrival::Accepted]);
    assert_eq!(counts.push(backend, &ahead, 85, &()).unwrap(), Arrival::Accepted);
    let keys = |results: Vec<slackwater_windowing::WindowResult<String, u64>>| {
        results.into_iter().map(|result| result.key).collect::<Vec<_>>()
    };
    assert_eq!(keys(drain(&mut counts, backend, 49)), [ahead]);
    assert_eq!(keys(drain(&mut counts, backend, END)), [behind]);
}
