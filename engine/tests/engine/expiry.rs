//! Expired data is hidden at once and freed without further writes.

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{Access, Durability, KeyspaceOptions, Merge};

use crate::rig::{
    DIR, KIB, MIB, PATTERNS, bytes_in, fill, key, noise, open, open_as, options, resources,
    wait_until,
};

#[test]
fn expired_data_frees_its_bytes_when_nothing_more_is_written() {
    for (access, durability) in
        PATTERNS.into_iter().flat_map(|it| [(it, Durability::Logged), (it, Durability::Checkpoint)])
    {
        let disk = SimDisk::new();
        let (mut store, data) = open_as(&options(&disk).durability(durability), access);
        (0..10_000).for_each(|n| store.put_until(data, &key(n), &noise(n, 100), 10).unwrap());
        store.flush().unwrap();
        assert!(bytes_in(&disk, ".table") > MIB);
        store.advance_clock(data, 100).unwrap();
        store.wait_idle().unwrap();
        assert_eq!(bytes_in(&disk, ".table"), 0);
        let stats = store.stats();
        assert_eq!((stats.tables_dropped_unread, stats.compacted_bytes), (1, 0));
        let checkpoint = store.checkpoint(b"").unwrap().wait().unwrap();
        assert!(checkpoint.files().iter().map(|file| file.len).sum::<u64>() < KIB as u64);
    }
}

#[test]
fn advancing_the_clock_is_enough_to_start_the_clean_up() {
    let disk = SimDisk::new();
    let (mut store, data) =
        open_as(&options(&disk).resources(&resources(64 * MIB, 1)), Access::Point);
    (0..10_000).for_each(|n| store.put_until(data, &key(n), &noise(n, 100), 10).unwrap());
    store.flush().unwrap();
    store.advance_clock(data, 100).unwrap();
    wait_until(|| bytes_in(&disk, ".table") == 0);
}

#[test]
fn a_few_lasting_entries_do_not_keep_a_table_of_expired_ones() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    for number in 0..10_000 {
        let expiry = if number % 100 == 0 { i64::MAX } else { number as i64 };
        store.put_until(data, &key(number), &noise(number, 100), expiry).unwrap();
    }
    store.flush().unwrap();
    store.advance_clock(data, 10_000).unwrap();
    store.wait_idle().unwrap();
    assert!((10 * KIB..20 * KIB).contains(&bytes_in(&disk, ".table")));
}

#[test]
fn an_expired_value_does_not_uncover_the_one_it_replaced() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..5000, 500);
    store.compact().unwrap();
    store.put_until(data, &key(7), b"new", 10).unwrap();
    store.flush().unwrap();
    store.advance_clock(data, 11).unwrap();
    for round in 0..20 {
        fill(&mut store, data, 5000 + round..5001 + round, 10);
        store.flush().unwrap();
        store.wait_idle().unwrap();
        assert_eq!(store.get(data, &key(7)).unwrap(), None);
    }
    store.close().unwrap();
    let (mut store, data) = open(&disk);
    store.advance_clock(data, 5).unwrap();
    assert_eq!(store.clock(data, b"").unwrap(), 11);
    assert_eq!(store.get(data, &key(7)).unwrap(), None);
}

#[test]
fn each_operand_expires_by_itself_with_or_without_a_compaction() {
    for compact in [false, true] {
        let mut store = options(&SimDisk::new()).open(DIR).unwrap();
        let lists = KeyspaceOptions::new(Access::Point).merge(Merge::append());
        let lists = store.keyspace("lists", lists).unwrap();
        store.merge_until(lists, b"k", b"x", 10).unwrap();
        store.merge_until(lists, b"k", b"y", 15).unwrap();
        for (now, list) in [(9, Some("xy")), (10, Some("y")), (14, Some("y")), (15, None)] {
            if compact {
                store.compact().unwrap();
            }
            store.advance_clock(lists, now).unwrap();
            assert_eq!(store.get(lists, b"k").unwrap(), list.map(str::as_bytes));
        }
    }
}
