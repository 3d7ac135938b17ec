//! Batches, updates, merges and range deletes.

use std::panic::{self, AssertUnwindSafe};

use slackwater_engine::testing::{CallKind, Loss, SimDisk};
use slackwater_engine::{
    Access, Batch, KeyRange, KeyspaceOptions, MAX_KEY_LEN, Merge, ReadMode, Update,
};

use crate::crashes::at_every_call;
use crate::rig::{
    DIR, KIB, PATTERNS, assert_filled, bytes_in, fill, key, open, open_as, options, put_words,
    words,
};

#[test]
fn a_batch_across_keyspaces_survives_whole_or_not_at_all() {
    let open_both = |disk: &SimDisk| {
        let mut store = options(disk).write_buffer(16 * KIB).open(DIR)?;
        let keyspaces =
            [store.keyspace("left", Access::Point)?, store.keyspace("right", PATTERNS[2])?];
        slackwater_engine::Result::Ok((store, keyspaces))
    };
    let write = |disk: &SimDisk| {
        let (mut store, keyspaces) = open_both(disk)?;
        let mut batch = Batch::new();
        for (keyspace, number) in (0..100).flat_map(|number| keyspaces.map(|it| (it, number))) {
            batch.put(keyspace, &key(number), &crate::rig::noise(number, KIB));
        }
        store.write(&batch)?;
        store.flush()
    };
    at_every_call(
        &SimDisk::new(),
        |disk| write(disk).is_ok(),
        |disk, was_acknowledged| {
            let (mut store, keyspaces) = open_both(disk).unwrap();
            let is_there = was_acknowledged || store.get(keyspaces[0], &key(0)).unwrap().is_some();
            for keyspace in keyspaces {
                assert_filled(&mut store, keyspace, 0..if is_there { 100 } else { 0 }, KIB);
            }
        },
    );
}

#[test]
fn dropping_a_keyspace_frees_its_bytes_and_its_name() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..1000, 100);
    store.flush().unwrap();
    store.drop_keyspace(data).unwrap();
    store.wait_idle().unwrap();
    assert_eq!(bytes_in(&disk, ".table"), 0);
    let data = store.keyspace("data", Access::Point).unwrap();
    assert_eq!(words(&mut store, data), "");
}

#[test]
fn a_merge_reads_nothing() {
    let disk = SimDisk::new();
    let mut store = options(&disk).read_mode(ReadMode::Positional).open(DIR).unwrap();
    let lists = KeyspaceOptions::new(Access::Point).merge(Merge::append());
    let lists = store.keyspace("lists", lists).unwrap();
    store.put(lists, b"k", b"a").unwrap();
    store.flush().unwrap();
    disk.start_trace();
    store.merge(lists, b"k", b"b").unwrap();
    store.merge(lists, b"k", b"c").unwrap();
    let reads = || disk.trace().iter().filter(|call| call.kind == CallKind::Read).count();
    assert_eq!(reads(), 0);
    assert_eq!(store.get(lists, b"k").unwrap().unwrap(), b"abc");
    assert!(reads() > 0);
}

#[test]
fn a_panic_in_an_update_changes_nothing() {
    let (mut store, data) = open(&SimDisk::new());
    put_words(&mut store, data, "a");
    let update = AssertUnwindSafe(|| {
        store.update(data, b"a", |_, new| {
            new.push(1);
            panic!("in the caller's code")
        })
    });
    panic::catch_unwind(update).unwrap_err();
    let double = |old: Option<&[u8]>, new: &mut Vec<u8>| {
        new.extend(old.unwrap().repeat(2));
        Update::Put
    };
    store.update(data, b"a", double).unwrap();
    assert_eq!(store.get(data, b"a").unwrap().unwrap(), b"aa");
}

#[test]
fn nested_range_deletes_cost_linear_work_and_memory() {
    const ROUNDS: u64 = 20_000;
    for access in PATTERNS {
        let disk = SimDisk::new();
        let (mut store, data) = open_as(&options(&disk), access);
        for round in 1..=ROUNDS {
            fill(&mut store, data, round..round + 1, 8);
            store.delete_range(data, &KeyRange::new(&key(0), &key(round))).unwrap();
            assert!(store.get(data, &key(round)).unwrap().is_some());
            if round == ROUNDS / 2 {
                store.flush().unwrap();
            }
        }
        store.sync().unwrap();
        let replayed = open_as(&options(&disk.after_power_cut(Loss::Everything)), access);
        for (mut store, data) in [(store, data), replayed] {
            assert_filled(&mut store, data, ROUNDS..ROUNDS + 1, 8);
            let stats = store.stats();
            assert!(stats.memtable_bytes < 100 * ROUNDS as usize, "{stats:?}");
            assert!(stats.entries_visited < 4 * ROUNDS, "{stats:?}");
            store.flush().unwrap();
            assert!(store.stats().table_bytes < 2 * KIB as u64, "{:?}", store.stats());
        }
    }
}

#[test]
fn a_range_delete_takes_either_end_off_a_long_memtable() {
    for access in PATTERNS {
        let (mut store, data) = open_as(&options(&SimDisk::new()), access);
        fill(&mut store, data, 0..5000, 8);
        store.delete_range(data, &KeyRange::new(b"", &key(2000))).unwrap();
        store.delete_range(data, &KeyRange::starting_at(&key(3000))).unwrap();
        assert_filled(&mut store, data, 2000..3000, 8);
        fill(&mut store, data, 1000..4000, 8);
        assert_filled(&mut store, data, 1000..4000, 8);
    }
}

#[test]
fn a_cleared_batch_forgets_its_writes_and_its_refusal() {
    let (mut store, data) = open(&SimDisk::new());
    let mut batch = Batch::new();
    batch.merge(data, b"a", b"").delete(data, &[0; MAX_KEY_LEN + 1]);
    assert_eq!(batch.len(), 2);
    batch.clear();
    assert!(batch.is_empty());
    store.write(batch.put(data, b"b", b"")).unwrap();
    assert_eq!(words(&mut store, data), "b");
}
