//! Queues, and the timers that their tests share.

mod answers;
mod costs;

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{Access, Durability, Keyspace, Options, Queue, Store};

use crate::rig::{MIB, key, options, resources};

const TIMERS: Access = Access::Queue { prefix_len: 1 };

/// A log would have the store flush whenever it has grown to the write buffer's size.
fn unlogged(workers: usize) -> Options {
    let resources = resources(64 * MIB, workers);
    options(&SimDisk::new()).resources(&resources).durability(Durability::Checkpoint)
}

fn key_at(time: u64) -> Vec<u8> {
    [&[time as u8 % 16], &key(time)[..]].concat()
}

fn set(store: &mut Store, timers: Keyspace, time: u64) {
    store.put(timers, &key_at(time), b"").unwrap();
}

fn first_time(store: &mut Store, queue: Queue) -> Option<u64> {
    let entry = store.peek(queue, None).unwrap()?;
    Some(u64::from_be_bytes(entry.key[1..].try_into().unwrap()))
}
