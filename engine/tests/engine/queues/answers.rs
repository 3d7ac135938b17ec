//! What polls give, whatever was written and wherever it lies.

use std::collections::{BTreeMap, BTreeSet};

use slackwater_engine::testing::{Loss, SimDisk};
use slackwater_engine::{
    Access, Durability, Entry, Error, KeyRange, KeyspaceOptions, Merge, Options, Queue,
};

use super::{TIMERS, first_time, key_at, set, unlogged};
use crate::rig::{Case, DIR, KIB, MIB, PATTERNS, key, open_as, options, resources, seeds};

#[test]
fn reading_ahead_consumes_nothing() {
    let disk = SimDisk::new();
    let (mut store, timers) = open_as(&options(&disk), TIMERS);
    (0..1000).for_each(|time| set(&mut store, timers, time));
    let queue = Queue::new(timers, 1);
    assert!(store.peek_batch(queue, None).unwrap().count() > 3);
    assert_eq!(store.consume(queue, 3).unwrap(), 3);
    store.sync().unwrap();
    let (mut store, timers) = open_as(&options(&disk.after_power_cut(Loss::Everything)), TIMERS);
    let queue = Queue::new(timers, 1);
    assert_eq!(first_time(&mut store, queue), Some(3));
    assert_eq!(store.consume(queue, usize::MAX).unwrap(), 997);
}

/// No group gives its quota, so only halving a head batch again and again keeps it small.
#[test]
fn a_queue_with_one_entry_in_each_group_drains_in_order() {
    for (groups, value_len) in [(2000u16, 0), (128, 10 * KIB)] {
        let (mut store, timers) =
            open_as(&options(&SimDisk::new()), Access::Queue { prefix_len: 2 });
        let key_of = |time: u16| [(groups - time).to_be_bytes(), time.to_be_bytes()].concat();
        (0..groups).for_each(|time| store.put(timers, &key_of(time), &vec![0; value_len]).unwrap());
        let mut due = Queue::new(timers, 2).bulk_poll(None);
        for time in 0..groups {
            assert_eq!(due.next(&mut store).unwrap().unwrap().key, key_of(time));
        }
        assert_eq!(due.next(&mut store).unwrap(), None);
    }
}

/// Histories rarely put thousands of entries near the head of one queue, as timer services do.
#[test]
fn a_long_queue_under_churn_matches_a_sorted_set() {
    for seed in seeds(9) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let write_buffer = [128 * KIB, 1024 * KIB, 16_384 * KIB][seed as usize / 3 % 3];
        let options = options(&SimDisk::new()).write_buffer(write_buffer);
        let (mut store, timers) = open_as(&options, PATTERNS[seed as usize % 3]);
        let (queue, mut rng) = (Queue::new(timers, 1), fastrand::Rng::with_seed(seed));
        let (mut model, mut now) = (BTreeSet::<(u64, u8)>::new(), 1u64 << 20);
        let key_of = |(time, group): (u64, u8)| [&[group], &key(time)[..]].concat();
        for _ in 0..40 {
            let (groups, horizon) = (1 << rng.u8(..6), 1 << rng.u64(8..18));
            for _ in 0..rng.usize(..8000) {
                let timer = (now - 20 + rng.u64(..horizon), rng.u8(..groups));
                if rng.u8(..8) > 0 {
                    store.put(timers, &key_of(timer), b"").unwrap();
                    model.insert(timer);
                } else if let Some(&cancelled) = model.range(timer..).next() {
                    store.delete(timers, &key_of(cancelled)).unwrap();
                    model.remove(&cancelled);
                }
            }
            if rng.u8(..4) == 0 {
                let end = (now + rng.u64(..horizon), rng.u8(..groups));
                store.delete_range(timers, &KeyRange::new(&[end.1], &key_of(end))).unwrap();
                model.retain(|&timer| timer.1 != end.1 || timer >= end);
            }
            let mut due = queue.bulk_poll(None);
            for _ in 0..rng.usize(..6000) {
                let expected = model.pop_first().inspect(|timer| now = timer.0).map(key_of);
                assert_eq!(
                    due.next(&mut store).unwrap().map(|entry| entry.key),
                    expected.as_deref()
                );
            }
        }
        assert_eq!(store.consume(queue, usize::MAX).unwrap(), model.len());
    }
}

/// Polls take long stretches, so that head batches are fetched ahead, and every other kind of call cuts in.
#[test]
fn a_busy_queue_matches_a_sorted_map_whatever_else_is_done_to_it() {
    for seed in seeds(24) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let durability = rng.choice([Durability::Logged, Durability::Checkpoint]).unwrap();
        let options = unlogged(seed as usize % 3).durability(durability);
        let prefix_len = [1, 2, 2, 3][seed as usize % 4];
        let write_buffer = (32 * KIB) << rng.u32(..5);
        let (mut store, timers) =
            open_as(&options.write_buffer(write_buffer), Access::Queue { prefix_len });
        let (queue, grain, calm) =
            (Queue::new(timers, prefix_len), 1 << rng.u32(..12), 100 << rng.u32(..7));
        let key_of = |(time, element, group): (u64, u8, u8)| {
            [&[group / 4, group / 2, group][3 - prefix_len..], &key(time)[..], &[element]].concat()
        };
        let (mut model, mut now) = (BTreeMap::<(u64, u8, u8), Vec<u8>>::new(), 1u64 << 20);
        for step in 0..60_000u32 {
            let group = rng.u8(..8);
            let place = ((now - 50 + rng.u64(..20_000)) / grain * grain, rng.u8(..), group);
            let present = model.range(place..).next().map_or(place, |(&present, _)| present);
            let is_draining = step % 20_000 > 12_000;
            match (rng.u32(..calm), rng.u8(..10)) {
                (0, 0) => drop(store.snapshot().unwrap()),
                (0, 1) => store.flush().unwrap(),
                (0, 2) => {
                    let found = store.get(timers, &key_of(present)).unwrap();
                    assert_eq!(found, model.get(&present).map(Vec::as_slice));
                }
                (0, 3) => {
                    let end = (place.0 + 500, 0, group);
                    store
                        .delete_range(timers, &KeyRange::new(&key_of(place), &key_of(end)))
                        .unwrap();
                    model.retain(|at, _| at.2 != group || !(place..end).contains(at));
                }
                (0, 4) => {
                    store.put(timers, &key_of(present), &[1; 5000]).unwrap();
                    model.insert(present, vec![1; 5000]);
                }
                (0, 5) => {
                    let mut expected: Vec<_> = model.keys().copied().map(key_of).collect();
                    expected.sort();
                    let mut scan = store.scan_reverse(timers, KeyRange::all()).unwrap();
                    while let Some(entry) = scan.next().unwrap() {
                        assert_eq!(Some(entry.key), expected.pop().as_deref());
                    }
                    assert_eq!(expected.len(), 0);
                }
                (_, 0) => {
                    store.delete(timers, &key_of(present)).unwrap();
                    model.remove(&present);
                }
                (_, choice) if choice == 1 || choice < 9 && !is_draining => {
                    let at = if choice == 2 { present } else { place };
                    let value = step.to_le_bytes().repeat(rng.usize(..4).pow(2));
                    store.put(timers, &key_of(at), &value).unwrap();
                    model.insert(at, value);
                }
                _ => {
                    let expected = model.pop_first().inspect(|(at, _)| now = at.0.max(1 << 20));
                    let copy = |entry: Entry<'_>| {
                        Ok::<_, Error>((entry.key.to_vec(), entry.value.to_vec()))
                    };
                    let polled = store.poll(queue, None, copy).unwrap();
                    assert_eq!(
                        polled,
                        expected.map(|(at, value)| (key_of(at), value)),
                        "step {step}"
                    );
                }
            }
        }
        assert_eq!(store.consume(queue, usize::MAX).unwrap(), model.len());
    }
}

/// A worker sorts a copy of the timer buffer's next buckets, while the writer goes on writing to them.
#[test]
fn a_queue_that_is_mostly_in_memory_matches_a_sorted_map_while_it_is_fetched_ahead() {
    const SPAN: u64 = 40_000;
    for seed in seeds(24) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let (has_table, expires, writes) =
            [(false, false, true), (true, false, true), (true, false, false), (true, true, false)]
                [seed as usize % 4];
        // Many stores leave each a small head batch.
        let resources = resources(64 * MIB, 1);
        let options =
            |disk| options(&disk).resources(&resources).durability(Durability::Checkpoint);
        let _others = [(); 31].map(|()| options(SimDisk::new()).open(DIR).unwrap());
        let (mut store, timers) = open_as(&options(SimDisk::new()).write_buffer(MIB), TIMERS);
        let (queue, mut model) = (Queue::new(timers, 1), BTreeMap::new());
        let key_of = |(time, group): (u64, u8)| [&[group], &key(time)[..]].concat();
        // Each has a group of its own.
        for time in (0..SPAN).step_by(1000).filter(|_| has_table) {
            let at = (time, 20 + (time / 1000) as u8);
            let expiry = if expires && time % 5000 == 0 { time as i64 - 900 } else { i64::MAX };
            store.put_until(timers, &key_of(at), b"", expiry).unwrap();
            model.insert(at, (vec![], expiry));
        }
        store.flush().unwrap();
        for _ in 0..SPAN / 2 {
            let at = (rng.u64(..SPAN), rng.u8(..4));
            store.put(timers, &key_of(at), b"").unwrap();
            model.insert(at, (vec![], i64::MAX));
        }
        // Whole batches have few live timers, or none.
        for (start, percent_kept) in [(12_000, 0), (20_000, 10), (28_000, 0)] {
            let stretch = model.range((start, 0)..(start + 3000, 0)).map(|(&at, _)| at);
            for at in
                Vec::from_iter(stretch.filter(|at| at.1 >= 20 || rng.u8(..100) >= percent_kept))
            {
                store.delete(timers, &key_of(at)).unwrap();
                model.remove(&at);
            }
        }
        let (mut now, mut clock) = (0, i64::MIN);
        for step in 0..15_000u32 {
            let place = (now + 1 + rng.u64(..3000), rng.u8(..4));
            let present = model.range(place..).next().map_or(place, |(&present, _)| present);
            match rng.u16(..1000) {
                0..30 if writes => {
                    store.delete(timers, &key_of(present)).unwrap();
                    model.remove(&present);
                }
                choice @ ..80 if writes => {
                    let at = if choice == 30 { present } else { place };
                    store.put(timers, &key_of(at), &[step as u8]).unwrap();
                    model.insert(at, (vec![step as u8], i64::MAX));
                }
                _ if now % 5000 > 4100 && clock < (now - now % 5000) as i64 => {
                    clock = now as i64;
                    store.advance_clock(timers, clock).unwrap();
                }
                _ => {
                    let first = std::iter::from_fn(|| model.pop_first()).find(|it| it.1.1 > clock);
                    now = first.as_ref().map_or(now, |(at, _)| at.0);
                    let copy = |it: Entry<'_>| Ok::<_, Error>((it.key.to_vec(), it.value.to_vec()));
                    let expected = first.map(|(at, (value, _))| (key_of(at), value));
                    assert_eq!(store.poll(queue, None, copy).unwrap(), expected, "step {step}");
                }
            }
        }
        let mut scan = store.scan(timers, KeyRange::all()).unwrap();
        let left = std::iter::from_fn(|| scan.next().unwrap().map(drop)).count();
        assert_eq!(left, model.values().filter(|(_, expiry)| *expiry > clock).count());
    }
}

/// With no workers, sealed timer buffers stay as they are until the test lets a flush run.
#[test]
fn polls_match_a_sorted_set_while_sealed_writes_wait_for_their_flush() {
    for seed in seeds(12) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut store, timers) = open_as(&unlogged(0).write_buffer(MIB), TIMERS);
        let (queue, mut model, mut now) = (Queue::new(timers, 1), BTreeSet::new(), 0);
        for _ in 0..40 {
            for _ in 0..*rng.choice(&[0, 10, 3000]).unwrap() {
                let time = rng.u64(now.max(50) - 50..now + 20_000);
                if rng.u8(..4) > 0 {
                    set(&mut store, timers, time);
                    model.insert(time);
                } else {
                    store.delete(timers, &key_at(time)).unwrap();
                    model.remove(&time);
                }
            }
            match rng.u8(..6) {
                0..3 => store.seal().unwrap(),
                3 => drop(store.step()),
                _ => {}
            }
            for _ in 0..*rng.choice(&[0, 0, 3, 50, 2000]).unwrap() {
                let first = model.pop_first();
                assert_eq!(first_time(&mut store, queue), first);
                store.consume(queue, 1).unwrap();
                now = first.unwrap_or(now);
            }
        }
    }
}

#[test]
fn a_range_delete_reaches_the_batch_that_is_fetched_ahead() {
    let (mut store, timers) = open_as(&unlogged(1).write_buffer(64 * KIB), TIMERS);
    (0..2000).for_each(|time| set(&mut store, timers, time));
    store.flush().unwrap();
    let queue = Queue::new(timers, 1);
    assert_eq!(store.consume(queue, 800).unwrap(), 800);
    let beyond = 816 + store.peek_batch(queue, None).unwrap().count() as u64;
    store.delete_range(timers, &KeyRange::new(&[&[0], &key(beyond)[..]].concat(), &[1])).unwrap();
    for time in (800..2000).filter(|time| time % 16 != 0 || *time < beyond) {
        assert_eq!(first_time(&mut store, queue), Some(time));
        store.consume(queue, 1).unwrap();
    }
}

/// Head batches with few live timers leave the cancelled ones undeleted, and later ones lack their group.
#[test]
fn cancelled_timers_stay_away_from_slices_that_are_fetched_ahead() {
    let (mut store, timers) = open_as(&unlogged(1).write_buffer(64 * KIB), TIMERS);
    let (cancelled, live): (Vec<u64>, _) = (0..700).partition(|time| time % 10 > 0);
    let apart = |time: u64| [&[100 + (time / 100) as u8], &key(time)[..]].concat();
    cancelled.iter().for_each(|&time| store.put(timers, &apart(time), b"").unwrap());
    store.flush().unwrap();
    cancelled.iter().for_each(|&time| store.delete(timers, &apart(time)).unwrap());
    live.iter().for_each(|&time| set(&mut store, timers, time));
    // As a seal does, but no flush follows.
    drop(store.snapshot().unwrap());
    let queue = Queue::new(timers, 1);
    for time in live {
        assert_eq!(first_time(&mut store, queue), Some(time));
        store.consume(queue, 1).unwrap();
    }
    assert_eq!(first_time(&mut store, queue), None);
}

/// The deletes are still in the timer buffer, which drops them while a head batch is being fetched ahead.
#[test]
fn timers_cancelled_after_their_flush_stay_away_from_slices_that_are_fetched_ahead() {
    for seed in seeds(30) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut store, timers) = open_as(&unlogged(1).write_buffer(64 * KIB), TIMERS);
        let apart = |time: u64| [&[200], &key(time)[..]].concat();
        let (cancelled, long_from) = (rng.u64(..300), rng.u64(..100));
        let is_long = |time: u64| (long_from..cancelled + 20).contains(&time);
        for time in 0..1000 {
            let value = vec![0; if is_long(time) { 100 } else { 0 }];
            store.put(timers, &[&[0], &key(time)[..]].concat(), &value).unwrap();
        }
        store.put(timers, &apart(cancelled), b"").unwrap();
        store.flush().unwrap();
        store.delete(timers, &apart(cancelled)).unwrap();
        let queue = Queue::new(timers, 1);
        for time in 0..1000 {
            assert_eq!(first_time(&mut store, queue), Some(time));
            store.consume(queue, 1).unwrap();
        }
    }
}

#[test]
fn a_timer_that_is_set_among_cancelled_ones_while_they_are_fetched_ahead_fires() {
    for late in (1000..3000).step_by(50) {
        let (mut store, timers) = open_as(&unlogged(1).write_buffer(256 * KIB), TIMERS);
        (0..4000).for_each(|time| set(&mut store, timers, time));
        (1000..3000).for_each(|time| store.delete(timers, &key_at(time)).unwrap());
        let queue = Queue::new(timers, 1);
        assert_eq!(store.consume(queue, 999).unwrap(), 999);
        set(&mut store, timers, late);
        for time in [999, late].into_iter().chain(3000..3010) {
            assert_eq!(first_time(&mut store, queue), Some(time), "{late}");
            assert!(time != late || store.contains(timers, &key_at(late)).unwrap(), "{late}");
            store.consume(queue, 1).unwrap();
        }
    }
}

/// Late ones can fill whole head batches, which then end below what was consumed from the tables.
#[test]
fn timers_that_are_moved_or_set_late_in_bursts_each_fire_once() {
    for (seed, is_in_order) in seeds(12).flat_map(|seed| [(seed, false), (seed, true)]) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let least_buffer = if is_in_order { 256 * KIB } else { 32 * KIB };
        let options = unlogged(1).write_buffer(least_buffer << rng.usize(..4));
        let (mut store, timers) = open_as(&options, TIMERS);
        let (queue, groups, padding) = (Queue::new(timers, 1), rng.u16(1..128), rng.usize(..40));
        let stored = |(time, group, id): (u64, u8, u16)| {
            [&[group], &key(time)[..], &[group], &id.to_be_bytes(), &vec![0; padding]].concat()
        };
        let (mut model, mut set_for, mut now) = (BTreeSet::new(), BTreeMap::new(), 1000);
        for _ in 0..150 {
            let late_in_100 = [0, 2, 2, 90][rng.usize(..4)];
            for _ in 0..rng.usize(..600) {
                let (id, is_late) = (rng.u16(..5000), rng.u8(..100) < late_in_100);
                now += u64::from(is_in_order);
                let time = match (is_late, is_in_order) {
                    (true, _) => now - rng.u64(..200),
                    (false, true) => now + 2000,
                    (false, false) => now + rng.u64(..2000),
                };
                let timer = (time, (id % groups) as u8, id);
                if let Some(earlier) = set_for.insert(id, timer) {
                    store.delete(timers, &stored(earlier)).unwrap();
                    model.remove(&earlier);
                }
                store.put(timers, &stored(timer), b"").unwrap();
                model.insert(timer);
            }
            match (rng.u8(..30), set_for.first_key_value()) {
                (0, _) => drop(store.snapshot().unwrap()),
                (1, _) => store.flush().unwrap(),
                (2, Some((_, &timer))) => {
                    let is_set = store.contains(timers, &stored(timer)).unwrap();
                    assert_eq!(is_set, model.contains(&timer));
                }
                _ => {}
            }
            now += rng.u64(..40);
            let below = key(now);
            let mut due = queue.bulk_poll(Some(&below));
            for _ in 0..rng.usize(..600) {
                let expected = model.first().copied().filter(|timer| timer.0 < now);
                let fired = due.next(&mut store).unwrap().map(|entry| entry.key.to_vec());
                assert_eq!(fired, expected.map(stored));
                let Some(timer) = expected else { break };
                model.remove(&timer);
            }
        }
    }
}

#[test]
fn a_poll_below_a_time_takes_the_shorter_suffixes_below_it() {
    let (mut store, timers) = open_as(&unlogged(0), TIMERS);
    (0..100).for_each(|suffix| store.put(timers, &[0, 1, suffix], b"").unwrap());
    for limit in 0..100 {
        // The suffix that this time starts with is below it.
        let time = [1, limit, 0, 0, 0, 0, 0, 0];
        let mut due = Queue::new(timers, 1).bulk_poll(Some(&time));
        assert_eq!(due.next(&mut store).unwrap().unwrap().key, [0, 1, limit]);
        assert_eq!(due.next(&mut store).unwrap(), None);
    }
}

#[test]
fn a_poll_whose_reader_fails_consumes_nothing() {
    let (mut store, timers) = open_as(&unlogged(0), TIMERS);
    (0..3).for_each(|time| set(&mut store, timers, time));
    let queue = Queue::new(timers, 1);
    for time in 0..3 {
        let refuse = |_: Entry<'_>| Err::<(), Box<dyn std::error::Error>>("refused".into());
        assert_eq!(store.poll(queue, None, refuse).unwrap_err().to_string(), "refused");
        let polled = store.poll(queue, None, |entry| Ok::<_, Error>(entry.key[8]));
        assert_eq!(polled.unwrap(), Some(time));
    }
}

#[test]
#[ignore = "takes gigabytes"]
fn a_value_that_merges_have_grown_too_long_to_poll_is_refused_and_can_be_deleted() {
    use slackwater_engine::{ErrorKind, MAX_VALUE_LEN};
    let dir = tempfile::tempdir().unwrap();
    let mut store = Options::new().durability(Durability::Checkpoint).open(&dir).unwrap();
    let lists =
        store.keyspace("lists", KeyspaceOptions::new(TIMERS).merge(Merge::append())).unwrap();
    let (queue, operand) = (Queue::new(lists, 1), vec![7; MAX_VALUE_LEN]);
    (0..5).for_each(|_| store.merge(lists, b"long", &operand).unwrap());
    assert_eq!(store.peek(queue, None).unwrap_err().kind(), ErrorKind::Limit);
    store.compact().unwrap();
    assert_eq!(store.peek(queue, None).unwrap_err().kind(), ErrorKind::Limit);
    store.delete(lists, b"long").unwrap();
    assert_eq!(store.peek(queue, None).unwrap(), None);
}

/// Snapshots leave timer buffers unsorted as a seal does, but for as long as the test likes.
#[test]
fn polls_match_a_sorted_map_when_groups_come_and_go_in_unsorted_layers() {
    for seed in seeds(40) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let mut rng = fastrand::Rng::with_seed(seed);
        let options = unlogged(rng.usize(..2)).write_buffer((64 * KIB) << rng.u32(..3));
        let prefix_len = rng.usize(1..=3);
        let (mut store, timers) = open_as(&options, Access::Queue { prefix_len });
        let key_of =
            |(time, group): (u64, u8)| [&[0, 0, group][3 - prefix_len..], &key(time)[..]].concat();
        let (queue, mut model, mut now) = (Queue::new(timers, prefix_len), BTreeMap::new(), 100);
        for round in 0..60u8 {
            let (lowest, groups) = (rng.u8(..32), 1 << rng.u8(..5));
            let (from, stretch) = (now - 50 + rng.u64(..2) * rng.u64(..2000), 1 << rng.u64(6..13));
            for _ in 0..*rng.choice(&[0, 10, 200, 800]).unwrap() {
                let timer = (from + rng.u64(..stretch), lowest + rng.u8(..groups));
                store.put(timers, &key_of(timer), &[round]).unwrap();
                model.insert(timer, round);
            }
            let cancelled = rng.u8(..32)..rng.u8(..48);
            if rng.u8(..3) == 0 {
                for (timer, _) in model.extract_if(.., |timer, _| cancelled.contains(&timer.1)) {
                    store.delete(timers, &key_of(timer)).unwrap();
                }
            }
            match rng.u8(..12) {
                0..6 => drop(store.snapshot().unwrap()),
                6 | 7 => store.flush().unwrap(),
                8 => {
                    let (start, end) = ((now + 5, lowest), (now + 40, lowest));
                    store
                        .delete_range(timers, &KeyRange::new(&key_of(start), &key_of(end)))
                        .unwrap();
                    model.retain(|timer, _| timer.1 != lowest || !(start..end).contains(timer));
                }
                _ => {}
            }
            for _ in 0..*rng.choice(&[0, 0, 3, 50, 600]).unwrap() {
                let copy = |entry: Entry<'_>| Ok::<_, Error>((entry.key.to_vec(), entry.value[0]));
                let expected = model.pop_first().inspect(|(timer, _)| now = timer.0.max(100));
                let expected = expected.map(|(timer, round)| (key_of(timer), round));
                assert_eq!(store.poll(queue, None, copy).unwrap(), expected, "round {round}");
            }
        }
        assert_eq!(store.consume(queue, usize::MAX).unwrap(), model.len());
    }
}
