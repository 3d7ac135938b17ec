//! What polling a queue costs, and what it leaves behind.

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{Access, Durability, KeyspaceOptions, Merge, Queue, ReadMode, Store};

use super::{TIMERS, first_time, key_at, set, unlogged};
use crate::rig::{DIR, KIB, MIB, bytes_in, key, open_as, options, resources};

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

/// As a window does whose accumulators have spilled several times.
#[test]
fn slices_grow_and_need_no_lookups_when_each_key_has_operands_in_many_layers() {
    const KEYS: u64 = 20_000;
    let options = unlogged(0).read_mode(ReadMode::Positional);
    let mut store = options.open(DIR).unwrap();
    let lists =
        store.keyspace("lists", KeyspaceOptions::new(TIMERS).merge(Merge::append())).unwrap();
    for layer in 0..5 {
        for time in 0..KEYS {
            store.merge(lists, &key_at(time), &[layer]).unwrap();
        }
        store.flush().unwrap();
    }
    let (queue, mut batches) = (Queue::new(lists, 1), 0);
    let blocks_read = |store: &mut Store| store.stats().cache_hits + store.stats().cache_misses;
    let before = blocks_read(&mut store);
    loop {
        let batch = store.peek_batch(queue, None).unwrap();
        let count = batch.inspect(|entry| assert_eq!(entry.value, [0, 1, 2, 3, 4])).count();
        if store.consume(queue, count).unwrap() == 0 {
            break;
        }
        batches += 1;
    }
    assert!((2..30).contains(&batches), "{batches}");
    assert!(blocks_read(&mut store) - before < KEYS);
}

#[test]
fn timers_that_fire_before_a_flush_is_due_never_reach_a_table() {
    const LIVE: u64 = 5000;
    let (mut store, timers) = open_as(&unlogged(0).write_buffer(MIB), TIMERS);
    (0..LIVE).for_each(|time| set(&mut store, timers, time));
    let queue = Queue::new(timers, 1);
    for time in 0..40 * LIVE {
        assert_eq!(first_time(&mut store, queue), Some(time));
        store.consume(queue, 1).unwrap();
        set(&mut store, timers, time + LIVE);
    }
    store.wait_idle().unwrap();
    assert_eq!(store.stats().flushes, 0);
}

#[test]
fn a_drained_window_is_freed_without_another_poll() {
    let resources = resources(320 * MIB, 0);
    let options = options(&SimDisk::new()).resources(&resources).durability(Durability::Checkpoint);
    let (mut store, windows) = open_as(&options, Access::Point);
    let put = |store: &mut Store, number: u64| {
        store.put(windows, &[&[number as u8 % 16], &key(number)[..]].concat(), b"sum").unwrap();
    };
    let memory = |store: &mut Store| store.keyspaces()[0].memtable_bytes;
    // The next window has nearly as many entries as are ever copied.
    let (closed, all) = (250_000, 315_000);
    (0..all).for_each(|number| put(&mut store, number));
    let before = memory(&mut store);
    assert_eq!(store.consume(Queue::new(windows, 1), closed as usize).unwrap(), closed as usize);
    (all - 10_000..all).for_each(|number| put(&mut store, number));
    assert!(memory(&mut store) < before / 2);
    assert_eq!(store.consume(Queue::new(windows, 1), usize::MAX).unwrap() as u64, all - closed);
}

#[test]
fn a_timer_that_is_set_again_and_again_takes_no_more_room() {
    let (mut store, timers) = open_as(&unlogged(0).write_buffer(MIB), TIMERS);
    (0..300_000).for_each(|number| set(&mut store, timers, number % 40));
    store.wait_idle().unwrap();
    assert_eq!(store.stats().flushes, 0);
    assert_eq!(store.consume(Queue::new(timers, 1), usize::MAX).unwrap(), 40);
}

#[test]
fn reading_a_large_queue_by_key_takes_little_more_memory() {
    let (mut store, timers) = open_as(&options(&SimDisk::new()).write_buffer(4 * MIB), TIMERS);
    (0..100_000).for_each(|number| set(&mut store, timers, number * 7919 % 100_000));
    let memory =
        |store: &mut Store| store.keyspaces().iter().map(|info| info.memtable_bytes).sum::<usize>();
    let before = memory(&mut store);
    assert!(store.get(timers, &[&[5], &key(5)[..]].concat()).unwrap().is_some());
    assert!((MIB..before + before / 10).contains(&memory(&mut store)), "{before}");
}

#[test]
fn a_flush_keeps_only_the_cancellations_that_reach_older_timers() {
    let (mut store, timers) = open_as(&unlogged(0), TIMERS);
    let cancel = |store: &mut Store, time: u64| {
        store.delete(timers, &key_at(time)).unwrap();
    };
    (0..10_000).for_each(|time| set(&mut store, timers, time));
    store.flush().unwrap();
    // A poll opens the table, whose footer says what times each group has.
    assert_eq!(first_time(&mut store, Queue::new(timers, 1)), Some(0));
    let first = store.stats().flushed_bytes;
    (10_000..20_000).for_each(|time| set(&mut store, timers, time));
    (0..100).chain(9_900..19_999).for_each(|time| cancel(&mut store, time));
    store.flush().unwrap();
    assert!(store.stats().flushed_bytes - first < first / 20);

    let (queue, mut left) = (Queue::new(timers, 1), Vec::new());
    while let Some(time) = first_time(&mut store, queue) {
        left.push(time);
        store.consume(queue, 1).unwrap();
    }
    assert!(left.into_iter().eq((100..9_900).chain([19_999])));
}
