//! The timer queue, the service on it, and time tables.

use slackwater_engine::testing::SimDisk;
use slackwater_state::{
    Backend, Error, ErrorKind, InGroup, ManualClock, Resources, Result, TimeDomain, TimerService,
};

use crate::rig::{
    DIR, MIB, all, assert_fails, cramped, drain, fresh, groups, keys_in, options, take,
};

fn fire(backend: &mut Backend, timers: TimerService<u32>, budget: usize) -> (Vec<i64>, bool, i64) {
    let mut times = Vec::new();
    let fired = timers.fire(backend, budget, |_, timer, _| {
        times.push(timer.time());
        Ok::<_, Error>(())
    });
    let fired = fired.unwrap();
    assert_eq!(fired.count, times.len());
    (times, fired.more, fired.watermark)
}

#[test]
fn a_million_timers_fire_once_each_and_in_order_within_16_mib() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let resources = Resources::builder().memory(16 * MIB).build()?;
    let backend = &mut slackwater_state::Options::new().resources(&resources).open(&dir)?;
    let timers = backend.timers::<u32>("timers")?;
    let mut random = fastrand::Rng::with_seed(1);
    // Each round of keys has times of its own, so all the timers differ.
    let timer = |n: u32| (random.i64(-50_000..50_000) * 10 + i64::from(n / 100_000), n % 100_000);
    let mut expected: Vec<_> = (0..1_000_000).map(timer).collect();
    let mut most_memory = 0;
    for (time, key) in &expected {
        timers.register(backend, key, *time)?;
        most_memory = most_memory.max(resources.memory_used());
    }
    assert!(backend.stats().flushes > 2, "{:?}", backend.stats());

    expected.sort_unstable();
    let mut due = timers.bulk_poll(i64::MAX);
    for (time, key) in expected {
        assert_eq!(due.next(backend)?.map(|it| (it.time(), *it.key())), Some((time, key)));
        most_memory = most_memory.max(resources.memory_used());
    }
    assert!(due.next(backend)?.is_none() && timers.is_empty(backend)?);
    assert!(most_memory <= 16 * MIB, "{most_memory}");
    Ok(())
}

#[test]
fn memory_and_disk_agree_on_the_order_over_all_of_i64() -> Result<()> {
    let timers =
        [(5, "b"), (5, "aa"), (i64::MAX, "a"), (5, "b"), (-1, "a"), (256, "a"), (i64::MIN, "a")];
    for flushed in 0..1 << timers.len() {
        let backend = &mut fresh();
        let queue = backend.timers::<String>("timers")?;
        for (index, (time, key)) in timers.into_iter().enumerate() {
            queue.register(backend, key, time)?;
            if flushed >> index & 1 == 1 {
                backend.flush()?;
            }
        }
        let fired = [(i64::MIN, "a"), (-1, "a"), (5, "aa"), (5, "b"), (256, "a")];
        assert_eq!(drain(backend, queue, 300), fired.map(|(time, key)| (time, key.to_owned())));
        assert_eq!(drain(backend, queue, i64::MAX - 1), []);
        assert_eq!(drain(backend, queue, i64::MAX), [(i64::MAX, "a".to_owned())]);
    }
    Ok(())
}

#[test]
fn counted_elements_are_first_in_first_out_across_groups_and_restores() -> Result<()> {
    let options = cramped(&SimDisk::new());
    let mut backend = options.open(DIR)?;
    for half in [0..500u32, 500..1000] {
        let queue = backend.timers::<(u64, u32)>("arrivals")?;
        for key in half.clone().map(|n| 1000 - n) {
            let (group, number) = (backend.group_of(&key)?, queue.next_count(&mut backend)?);
            queue.register(&mut backend, &InGroup::new(group, &(number, key)), 7)?;
        }
        backend = options.restore(format!("{half:?}"), &[take(&mut backend)])?;
    }
    let queue = backend.timers::<(u64, u32)>("arrivals")?;
    let keys = drain(&mut backend, queue, 7).into_iter().map(|(_, (_, key))| key);
    assert!(keys.eq((1..=1000).rev()));
    Ok(())
}

#[test]
fn finding_the_next_timer_does_not_walk_over_fired_ones() -> Result<()> {
    const FIRED: i64 = 100_000;
    let backend = &mut fresh();
    let timers = backend.timers::<u8>("timers")?;
    let key = &InGroup::new(127, &0u8);
    (0..=FIRED).try_for_each(|time| timers.register(backend, key, time))?;
    backend.flush()?;
    for time in 0..FIRED {
        assert_eq!(timers.poll(backend, i64::MAX)?.map(|timer| timer.time()), Some(time));
    }
    let visited = backend.stats().entries_visited;
    assert!((FIRED as u64..3 * FIRED as u64).contains(&visited), "{visited}");

    assert_eq!(timers.iter_group(0).next(backend)?, None);
    assert_eq!(timers.iter_group(127).next(backend)?.map(|timer| timer.time()), Some(FIRED));
    timers.register(backend, key, -5)?;
    assert_eq!(drain(backend, timers, FIRED), [(-5, 0), (FIRED, 0)]);
    let more = backend.stats().entries_visited - visited;
    assert!(more < 100, "{more}");
    Ok(())
}

#[test]
fn a_poll_that_is_dropped_or_checkpointed_in_mid_batch_loses_nothing() -> Result<()> {
    let options = options(&SimDisk::new());
    let backend = &mut options.open(DIR)?;
    let timers = backend.timers::<u32>("timers")?;
    (0..1000).try_for_each(|key| timers.register(backend, &key, key.into()))?;
    let rest = |from: u32| Vec::from_iter((from..1000).map(|key| (i64::from(key), key)));

    let mut due = timers.bulk_poll(1000);
    (0..3).try_for_each(|_| due.next(backend).map(drop))?;
    let restored = &mut options.restore("restored", &[take(backend)])?;
    assert_eq!(due.next(backend)?.map(|timer| timer.time()), Some(3));
    assert_eq!(drain(backend, timers, 1000), rest(4));
    let timers = restored.timers::<u32>("timers")?;
    assert_eq!(drain(restored, timers, 1000), rest(3));
    Ok(())
}

#[test]
fn a_host_can_peek_a_batch_and_consume_a_part_of_it() -> Result<()> {
    let backend = &mut fresh();
    let timers = backend.timers::<u32>("timers")?;
    timers.add_all(backend, [(&1, 10), (&2, 20), (&3, 30), (&4, 40)])?;
    timers.remove_all(backend, [(&2, 20), (&2, 21)])?;
    let mut seen = Vec::new();
    assert_eq!(timers.peek_batch(backend, 35, 10, |timer| seen.push(*timer.key()))?, 2);
    assert_eq!((seen, timers.consume(backend, 1)?, timers.len(backend)?), (vec![1, 3], 1, 2));
    assert_eq!(timers.consume(backend, 10)?, 2);
    Ok(())
}

#[test]
fn what_a_callback_sets_or_cancels_is_respected() -> Result<()> {
    let backend = &mut fresh();
    let timers = backend.timer_service::<u32>("timers")?;
    timers.event_time().add_all(backend, [(&1, 10), (&1, 20), (&1, 30)])?;
    backend.advance_watermark(100)?;
    let mut times = Vec::new();
    timers.fire(backend, 100, |backend, timer, _| {
        times.push(timer.time());
        if timer.time() == 10 {
            timers.event_time().register(backend, &1, 15)?;
            timers.event_time().cancel(backend, &1, 20)?;
        }
        Ok::<_, Error>(())
    })?;
    assert_eq!(times, [10, 15, 30]);
    Ok(())
}

#[test]
fn firing_stops_at_its_budget_and_goes_on_after_a_restore() -> Result<()> {
    let options = options(&SimDisk::new());
    let backend = &mut options.open(DIR)?;
    let timers = backend.timer_service::<u32>("timers")?;
    (1..=10_000).try_for_each(|key| timers.event_time().register(backend, &key, key.into()))?;
    backend.advance_watermark(10_000)?;
    let call = |n: i64| (Vec::from_iter(n * 100 + 1..=n * 100 + 100), n < 99, n * 100 + 100);
    (0..3).for_each(|n| assert_eq!(fire(backend, timers, 100), call(n)));

    let backend = &mut options.restore("restored", &[take(backend)])?;
    let timers = backend.timer_service::<u32>("timers")?;
    assert_eq!(fire(backend, timers, 0), (vec![], true, 300));
    (3..100).for_each(|n| assert_eq!(fire(backend, timers, 100), call(n)));
    Ok(())
}

#[test]
fn timers_follow_their_key_group_through_a_rescale() -> Result<()> {
    let (job, options) = (groups(8), options(&SimDisk::new()));
    let [a, b] = [0, 7].map(|group| keys_in(job, group).next().unwrap());
    let backend = &mut options.clone().key_groups(job).open(DIR)?;
    let timers = backend.timer_service::<u32>("timers")?;
    timers.event_time().add_all(backend, [(&a, 10), (&b, 20)])?;
    backend.value::<u32, u8>("seen")?.put(backend, &b, &1)?;
    backend.advance_watermark(10)?;
    assert_eq!(fire(backend, timers, 10).0, [10]);

    let from = [take(backend)];
    for (instance, expected) in [vec![], vec![20]].into_iter().enumerate() {
        let options = options.clone().key_groups(job.share(instance, 2)?);
        let backend = &mut options.restore(format!("half-{instance}"), &from)?;
        let timers = backend.timer_service::<u32>("timers")?;
        backend.advance_watermark(20)?;
        assert_eq!(fire(backend, timers, 10).0, expected);
    }
    Ok(())
}

#[test]
fn processing_time_follows_the_clock_and_neither_domain_starves() -> Result<()> {
    let clock = ManualClock::new(0);
    let backend = &mut options(&SimDisk::new()).clock(clock.clone()).open(DIR)?;
    let timers = backend.timer_service::<u32>("timers")?;
    timers.event_time().add_all(backend, (1..=5).map(|time| (&1, time)))?;
    timers.processing_time().add_all(backend, [(&1, 100), (&1, 101)])?;
    assert_eq!(fire(backend, timers, 10), (vec![], false, i64::MIN));
    clock.set(100);
    backend.advance_watermark(5)?;
    let mut fired = Vec::new();
    timers.fire(backend, 3, |_, timer, domain| {
        fired.push((timer.time(), domain));
        Ok::<_, Error>(())
    })?;
    let (event, processing) = (TimeDomain::Event, TimeDomain::Processing);
    assert_eq!(fired, [(1, event), (100, processing), (2, event)]);
    assert_eq!(timers.processing_time().earliest(backend)?, Some(101));
    Ok(())
}

#[test]
fn a_timer_whose_callback_fails_fires_again() -> Result<()> {
    let backend = &mut fresh();
    let timers = backend.timer_service::<u32>("timers")?;
    timers.event_time().add_all(backend, [(&1, 10), (&2, 20)])?;
    backend.advance_watermark(20)?;
    let failed = timers.fire(backend, 10, |_, _, _| Err(Error::codec("no")));
    assert_fails(failed, ErrorKind::Codec, &["no"]);
    assert_eq!(fire(backend, timers, 10), (vec![10, 20], false, 20));
    Ok(())
}

#[test]
fn a_timer_whose_callback_panics_fires_again() -> Result<()> {
    let backend = &mut fresh();
    let timers = backend.timer_service::<u32>("timers")?;
    timers.event_time().register(backend, &1, 10)?;
    backend.advance_watermark(10)?;
    let panicking = || timers.fire::<Error>(backend, 10, |_, _, _| panic!("on purpose"));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panicking)).is_err());
    assert_eq!(fire(backend, timers, 10), (vec![10], false, 10));
    Ok(())
}

#[test]
fn a_timer_whose_callback_fills_the_disk_is_not_lost() -> Result<()> {
    for next in ["fire", "checkpoint", "cancel"] {
        let disk = SimDisk::new();
        let mut backend = cramped(&disk).open(DIR)?;
        let values = backend.value::<u32, u32>("values")?;
        let mut timers = backend.timer_service::<u32>("timers")?;
        timers.event_time().register(&mut backend, &1, 10)?;
        backend.advance_watermark(10)?;
        let failed = timers.fire(&mut backend, 10, |backend, _, _| {
            disk.set_quota(Some(disk.used_bytes()));
            (0..100_000).try_for_each(|key| values.put(backend, &key, &key))
        });
        assert_fails(failed, ErrorKind::NoSpace, &[]);
        assert_eq!(backend.count_entries("timers/event")?, 0, "the queue must have refused it");
        disk.set_quota(None);
        assert!(backend.accept_partial_writes("timers")?);
        if next == "checkpoint" {
            backend = cramped(&disk).restore("restored", &[take(&mut backend)])?;
            timers = backend.timer_service::<u32>("timers")?;
        } else if next == "cancel" {
            timers.event_time().cancel(&mut backend, &1, 10)?;
        }
        let expected = Vec::from_iter((next != "cancel").then_some(10));
        assert_eq!(fire(&mut backend, timers, 10).0, expected, "{next}");
    }
    Ok(())
}

#[test]
fn a_time_table_gives_the_same_by_updates_and_by_merges() -> Result<()> {
    let backend = &mut cramped(&SimDisk::new()).key_groups(groups(4)).open(DIR)?;
    let updated = backend.time_table::<u32, String>("updated")?;
    let merged = backend.folding_time_table::<u32, String>("merged", |a, b| a.push_str(&b))?;
    let batched = backend.folding_time_table::<u32, String>("batched", |a, b| a.push_str(&b))?;
    let buffered = backend.time_buffer::<u32, String>("buffered")?;
    let mut batch = Vec::new();
    let mut expected = std::collections::BTreeMap::<(i64, u32), String>::new();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (time, key, part) =
            (random.i64(-5..5), random.u32(..30), random.lowercase().to_string());
        updated.update(backend, &key, time, |old| old.unwrap_or_default() + &part)?;
        merged.merge(backend, &key, time, &part)?;
        let whole = expected.entry((time, key)).or_default();
        whole.push_str(&part);
        buffered.put(backend, &key, time, whole)?;
        batch.push((key, time, part));
    }
    for batch in batch.chunks(100) {
        let addresses = batch.iter().map(|(key, time, _)| (key, *time));
        batched
            .merge_many(backend, addresses, |at, part| part.unwrap_or_default() + &batch[at].2)?;
    }
    for table in [updated, merged, batched, buffered] {
        let mut some = table.iter_group_within(2, -1..=1);
        let listed = all(|| some.next(backend)).into_iter().map(|(at, _)| (at.time(), *at.key()));
        let wanted =
            |(time, key): &(i64, u32)| time.abs() <= 1 && groups(4).group_of(key).unwrap() == 2;
        assert!(listed.eq(expected.keys().copied().filter(wanted)));
        let mut group = table.iter_group(2);
        let in_group = expected.keys().filter(|(_, key)| groups(4).group_of(key).unwrap() == 2);
        assert_eq!(all(|| group.next(backend)).len(), in_group.count());

        let mut closed = table.bulk_poll(2);
        for (&(time, key), whole) in expected.range(..(3, 0)) {
            let (at, value) = closed.next(backend)?.unwrap();
            assert_eq!((at.time(), *at.key(), &*value), (time, key, whole));
        }
        assert!(closed.next(backend)?.is_none());
        assert_eq!(table.earliest(backend)?, Some(3));
    }
    Ok(())
}

/// It cannot be encoded once it is over 100.
#[derive(Debug, PartialEq)]
struct Percent(u8);

impl slackwater_state::Codec for Percent {
    fn type_name() -> String {
        "Percent".into()
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        if self.0 > 100 { Err(Error::codec("over 100")) } else { self.0.encode(out) }
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        u8::decode(input).map(Self)
    }
}

#[test]
fn a_fold_that_fails_harms_only_its_entry() -> Result<()> {
    let declare = |backend: &mut Backend| {
        backend.folding_time_table::<String, Percent>("shares", |sum, more| {
            assert_ne!(more.0, 13, "unlucky");
            sum.0 += more.0;
        })
    };
    for (bad, cause) in [(13, "unlucky"), (99, "over 100")] {
        let options = options(&SimDisk::new());
        let mut backend = options.open(DIR)?;
        let shares = declare(&mut backend)?;
        for (key, time, more) in [("ada", 1, 2), ("bob", 2, bad), ("cy", 3, 4)] {
            for part in [10, more] {
                shares.merge(&mut backend, key, time, &Percent(part))?;
            }
        }
        assert_fails(
            shares.get(&mut backend, "bob", 2),
            ErrorKind::Codec,
            &["shares", "bob", cause],
        );
        backend.compact()?;
        take(&mut backend);
        drop(backend);

        let backend = &mut options.open(DIR)?;
        let shares = declare(backend)?;
        backend.compact()?;
        assert_eq!(shares.poll(backend, 9)?.unwrap().1, Percent(12));
        assert_fails(shares.poll(backend, 9), ErrorKind::Codec, &["shares", "bob", cause]);
        assert_eq!(shares.get(backend, "cy", 3)?, Some(Percent(14)));
        assert_eq!(shares.earliest(backend)?, Some(2));
        let mut leading = Vec::new();
        assert_eq!(shares.peek_batch(backend, 1, 9, |at| leading.push(at))?, 0);
        assert_eq!(shares.peek_batch(backend, 9, 9, |at| leading.push(at))?, 1);
        shares.remove(backend, leading[0].key(), leading[0].time())?;
        assert_eq!(shares.poll(backend, 9)?.unwrap().1, Percent(14));
    }
    Ok(())
}
