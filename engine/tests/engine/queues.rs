//! What polling a queue costs, and what it leaves behind.

use slackwater_engine::testing::{Loss, SimDisk};
use slackwater_engine::{Access, Keyspace, Queue, Store};

use crate::rig::{KIB, bytes_in, key, open_as, options};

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
