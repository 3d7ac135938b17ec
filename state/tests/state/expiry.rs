//! Time to live.

use std::time::Duration;

use slackwater_engine::testing::SimDisk;
use slackwater_state::{Error, ErrorKind, ManualClock, Namespaced, Result, StateSpec, Ttl};

use crate::rig::{
    DIR, MIB, assert_fails, bytes_of, fresh, noise, on_event_time, on_futures, on_the_clock,
    options, take, threaded,
};

#[test]
fn an_expired_value_never_uncovers_an_older_one() -> Result<()> {
    let (disk, clock) = (SimDisk::new(), ManualClock::new(0));
    let options = options(&disk).clock(clock.clone());
    let mut backend = options.open(DIR)?;
    let lasting = backend.value::<u32, Vec<u8>>("values")?;
    (0..5000).try_for_each(|key| lasting.put(&mut backend, &key, &noise(key, 200)))?;
    backend.compact()?;
    let values = backend.value::<u32, Vec<u8>>(on_the_clock("values", 10))?;
    values.put(&mut backend, &7, b"new")?;
    clock.set(11);
    // Small flushes are compacted with each other, and not with the large run below.
    for round in 0..20 {
        assert_eq!(values.get(&mut backend, &7)?, None);
        values.put(&mut backend, &(5000 + round), b"")?;
        backend.flush()?;
        backend.wait_idle()?;
    }
    take(&mut backend);
    drop(backend);

    clock.set(5);
    let backend = &mut options.open(DIR)?;
    let values = backend.value::<u32, Vec<u8>>(on_the_clock("values", 10))?;
    assert_eq!((values.get(backend, &7)?, values.get(backend, &8)?), (None, Some(noise(8, 200))));
    Ok(())
}

#[test]
fn list_elements_expire_singly_and_a_sum_as_a_whole_compacted_or_not() -> Result<()> {
    for compact in [false, true] {
        let backend = &mut fresh();
        let lists = backend.list::<u8, String>(on_event_time("lists", 10))?;
        let sums = backend.reducing::<u8, u32>(on_event_time("sums", 10), |a, b| a + b)?;
        for (time, element, number) in [(0, "x", 1), (5, "y", 2)] {
            backend.advance_watermark(time)?;
            lists.push(backend, &0, element)?;
            sums.add(backend, &0, number)?;
        }
        backend.advance_watermark(6)?;
        if compact {
            backend.compact()?;
        }
        backend.advance_watermark(12)?;
        assert_eq!((lists.get(backend, &0)?, sums.get(backend, &0)?), (vec!["y".into()], Some(3)));
        backend.advance_watermark(16)?;
        assert_eq!((lists.get(backend, &0)?, sums.get(backend, &0)?), (vec![], None));
    }
    Ok(())
}

#[test]
fn expired_state_frees_its_bytes_with_nothing_more_written() -> Result<()> {
    for spec in [on_event_time("values", 10), on_the_clock("values", 10)] {
        let clock = ManualClock::new(0);
        let backend = &mut options(&SimDisk::new()).clock(clock.clone()).open(DIR)?;
        let values = backend.value::<u32, Vec<u8>>(spec)?.at(0);
        (0..10_000).try_for_each(|key| values.put(backend, &key, &noise(key, 100)))?;
        backend.flush()?;
        assert!(bytes_of(&take(backend)) > MIB as u64);
        clock.set(100);
        backend.advance_watermark(100)?;
        backend.wait_idle()?;
        assert_eq!(backend.stats().table_bytes, 0);
        assert!(bytes_of(&take(backend)) < 1024);
    }
    Ok(())
}

#[test]
fn expired_async_state_frees_its_bytes_with_nothing_more_written() {
    on_futures(|| async {
        for spec in [on_event_time("values", 10), on_the_clock("values", 10)] {
            let clock = ManualClock::new(0);
            let backend = &threaded(&SimDisk::new()).clock(clock.clone()).open_async(DIR)?;
            let values = backend.value::<u32, Vec<u8>>(spec).await?.at(0);
            let puts = (0..10_000).map(|key| values.put(backend, &key, &noise(key, 100)));
            futures_util::future::try_join_all(puts).await?;
            backend.flush().await?;
            assert!(bytes_of(&backend.checkpoint().await?) > MIB as u64);
            clock.set(100);
            backend.advance_watermark(100).await?;
            backend.wait_idle().await?;
            assert_eq!(backend.stats().await?.iter().map(|it| it.table_bytes).sum::<u64>(), 0);
            assert!(bytes_of(&backend.checkpoint().await?) < 4096);
        }
        Ok(())
    });
}

#[test]
fn a_ttl_can_be_switched_on_and_off_for_existing_state() -> Result<()> {
    let clock = ManualClock::new(0);
    let options = options(&SimDisk::new()).clock(clock.clone());
    let mut backend = options.open(DIR)?;
    let values = backend.value::<String, String>("values")?;
    values.put(&mut backend, "k", "v")?;
    values.put(&mut backend, "e", "")?;

    // What is written without a TTL stays, and nothing expires while it is off.
    let steps = [
        (on_the_clock("values", 10), 100, None),
        (StateSpec::new("values"), 200, Some("new")),
        (on_the_clock("values", 10), 200, None),
    ];
    for (step, (spec, now, new)) in steps.into_iter().enumerate() {
        backend = options.restore(format!("step-{step}"), &[take(&mut backend)])?;
        clock.set(now);
        let values = backend.value::<String, String>(spec)?;
        for (key, value) in [("k", Some("v")), ("e", Some("")), ("absent", None), ("new", new)] {
            assert_eq!(values.get(&mut backend, key)?.as_deref(), value, "{key} in step {step}");
        }
        if step == 0 {
            values.put(&mut backend, "new", "new")?;
        }
    }
    let other_domain = backend.value::<String, String>(on_event_time("values", 10));
    assert_fails(other_domain, ErrorKind::Incompatible, &["processing time", "event time"]);
    Ok(())
}

#[test]
fn event_time_counts_from_the_record_or_the_watermark_whichever_is_later() -> Result<()> {
    let backend = &mut fresh();
    let values = backend.value::<String, u8>(on_event_time("values", 10))?;
    assert_fails(values.put(backend, "early", &1), ErrorKind::InvalidInput, &["watermark"]);
    backend.advance_watermark(20)?;
    values.at(5).put(backend, "late", &1)?;
    values.at(50).put(backend, "ahead", &1)?;
    for (watermark, late, ahead) in [(29, true, true), (30, false, true), (60, false, false)] {
        backend.advance_watermark(watermark)?;
        assert_eq!(
            (values.contains(backend, "late")?, values.contains(backend, "ahead")?),
            (late, ahead)
        );
    }
    Ok(())
}

#[test]
fn the_longest_ttl_does_not_overflow_and_the_shortest_is_refused() -> Result<()> {
    let backend = &mut fresh();
    let spec = |life| StateSpec::new("values").ttl(Ttl::event_time(life));
    assert_fails(
        backend.value::<u8, u8>(spec(Duration::ZERO)),
        ErrorKind::InvalidInput,
        &["values"],
    );
    let values = backend.value::<u8, u8>(spec(Duration::MAX))?;
    values.at(1000).put(backend, &1, &1)?;
    backend.advance_watermark(i64::MAX)?;
    assert_eq!(values.get(backend, &1)?, Some(1));
    Ok(())
}

#[test]
fn a_timer_finds_its_state_however_far_the_watermark_jumps() -> Result<()> {
    let backend = &mut fresh();
    let values = backend.value::<u8, u8>(on_event_time("values", 10))?;
    let timers = backend.timer_service::<u8>("timers")?;
    for (key, time) in [(1, 9), (2, 11)] {
        values.at(0).put(backend, &key, &key)?;
        timers.event_time().register(backend, &key, time)?;
    }
    backend.advance_watermark(1000)?;
    let mut found = Vec::new();
    timers.fire(backend, 10, |backend, timer, _| {
        found.push(values.get(backend, timer.key())?);
        Ok::<_, Error>(())
    })?;
    assert_eq!(found, [Some(1), None]);
    Ok(())
}

#[test]
fn merging_namespaces_does_not_prolong_map_entries() -> Result<()> {
    let backend = &mut fresh();
    let maps = backend.map::<Namespaced<u8, u8>, u8, u8>(on_event_time("maps", 10))?;
    maps.at(0).put(backend, &(&0, &1), &1, &1)?;
    maps.at(0).put(backend, &(&0, &1), &2, &1)?;
    maps.at(5).put(backend, &(&0, &2), &2, &2)?;
    backend.advance_watermark(9)?;
    maps.merge_namespaces(backend, &0, &3, &[1, 2], |a, b| a + b)?;
    for (watermark, entries) in [(9, &[(1, 1), (2, 3)][..]), (10, &[(2, 3)]), (15, &[])] {
        backend.advance_watermark(watermark)?;
        assert_eq!(maps.entries(backend, &(&0, &3), ..)?, entries);
    }
    Ok(())
}
