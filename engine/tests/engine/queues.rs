//! What polling a queue costs, and what it leaves behind.

use std::collections::BTreeSet;

use slackwater_engine::testing::{Loss, SimDisk};
use slackwater_engine::{Access, KeyRange, Keyspace, Queue, Store};

use crate::rig::{Case, KIB, PATTERNS, bytes_in, key, open_as, options, seeds};

const TIMERS: Access = Access::Queue { prefix_len: 1 };

fn set(store: &mut Store, timers: Keyspace, time: u64) {
    store.put(timers, &[&[time as u8 % 16], &key(time)[..]].concat(), b"").unwrap();
}

fn first_time(store: &mut Store, queue: Queue) -> Option<u64> {
    let entry = store.peek(queue, None).unwrap()?;
    Some(u64::from_be_bytes(entry.key[1..].try_into().unwrap()))
}

#[test]
fn a_drained_queue_leaves_no_tables_and_no_trail_to_walk() {
    const COUNT: u64 = 100_000;
    let disk = SimDisk::new();
    let (mut store, timers) = open_as(&options(&disk).write_buffer(1024 * KIB), TIMERS);
    let queue = Queue::new(timers, 1);
    (0..COUNT).for_each(|number| set(&mut store, timers, 1 + number * 7919 % COUNT));
    store.flush().unwrap();
    store.wait_idle().unwrap();
    let filled = store.stats();

    let mut due = queue.bulk_poll(None);
    for time in 1..=COUNT {
        assert_eq!(due.next(&mut store).unwrap().unwrap().key[1..], key(time));
    }
    let drained = store.stats().entries_visited;
    assert!((COUNT..3 * COUNT).contains(&(drained - filled.entries_visited)), "{drained}");
    assert_eq!(first_time(&mut store, queue), None);
    set(&mut store, timers, 0);
    assert_eq!(first_time(&mut store, queue), Some(0), "an entry behind the consumed ones");
    assert!(store.stats().entries_visited - drained < 100);

    store.flush().unwrap();
    store.wait_idle().unwrap();
    assert!(bytes_in(&disk, ".table") < 2 * KIB, "{:?}", store.stats());
    assert!(store.stats().tables_dropped_unread >= filled.tables as u64, "{:?}", store.stats());
}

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

/// No group gives its quota, so only halving a slice again and again keeps it small.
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

#[test]
fn sparse_layers_above_a_dense_one_do_not_starve_the_slices() {
    const DENSE: u64 = 10_000;
    let (mut store, timers) = open_as(&options(&SimDisk::new()), TIMERS);
    for layer in 0..4 {
        for time in layer * DENSE..(layer + 1) * DENSE {
            store.put(timers, &[&[0], &key(time)[..]].concat(), b"").unwrap();
        }
        store.flush().unwrap();
    }
    let before = store.stats().entries_visited;
    assert_eq!(store.consume(Queue::new(timers, 1), DENSE as usize).unwrap(), DENSE as usize);
    let visited = store.stats().entries_visited - before;
    assert!(visited < 20 * DENSE, "{visited}");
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

#[test]
#[ignore = "takes gigabytes"]
fn a_value_that_merges_have_grown_too_long_to_poll_is_refused_and_can_be_deleted() {
    use slackwater_engine::{
        Durability, ErrorKind, KeyspaceOptions, MAX_VALUE_LEN, Merge, Options,
    };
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
