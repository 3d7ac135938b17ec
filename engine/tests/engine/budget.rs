//! Many stores share one budget, which pushes back and never parks a writer for good.

use std::thread;

use slackwater_engine::testing::{CallKind, Calls, SimDisk};
use slackwater_engine::{
    Access, Batch, Compression, Durability, ErrorKind, KeyRange, Keyspace, Options, Resources,
    Store, Update,
};

use crate::rig::{
    KIB, MIB, assert_fails, assert_filled, fill, key, must_finish, noise, open_as, options,
    resources, wait_until,
};

const BUDGET: usize = 4 * MIB;

fn sixteen_stores(workers: usize) -> (Resources, Options, Vec<(Store, Keyspace)>) {
    let resources =
        Resources::builder().memory(BUDGET).workers(workers).stores(16).build().unwrap();
    let options = options(&SimDisk::new()).resources(&resources).durability(Durability::Checkpoint);
    let stores = (0..16).map(|number| {
        let mut store = options.open(format!("store-{number}")).unwrap();
        let data = store.keyspace("data", Access::Point).unwrap();
        (store, data)
    });
    let stores = stores.collect();
    (resources, options, stores)
}

/// Writes keys of 1 KiB, and checks the budget after each.
fn fill_within(resources: &Resources, (store, data): &mut (Store, Keyspace), count: u64) {
    for number in 0..count {
        fill(store, *data, number..number + 1, KIB);
        assert!(resources.memory_used() <= BUDGET, "{} bytes in use", resources.memory_used());
    }
}

#[test]
fn idle_stores_do_not_park_a_busy_one() {
    for workers in [0, 2] {
        must_finish(move || {
            let (resources, options, mut stores) = sixteen_stores(workers);
            assert_fails(options.open("one too many"), ErrorKind::Limit, "16");
            stores.iter_mut().for_each(|idle| fill_within(&resources, idle, 600));
            let mut busy = stores.pop().unwrap();
            fill_within(&resources, &mut busy, 10 * (BUDGET / KIB) as u64);
            assert!(busy.0.stats().write_amplification < 20.0, "{:?}", busy.0.stats());

            let (mut store, data) = busy;
            let mut batch = Batch::new();
            for number in 40_000..50_000 {
                batch.put(data, &key(number), &noise(number, KIB));
            }
            store.write(&batch).unwrap();
            store.wait_idle().unwrap();
            assert!(resources.memory_used() <= BUDGET, "{:?}", store.stats());
            assert_filled(&mut store, data, 0..50_000, KIB);

            drop(store);
            options.open("in the freed share").unwrap();
            drop(stores);
            assert_eq!(resources.memory_used(), 0);
        });
    }
}

#[test]
fn sixteen_writers_share_the_budget_and_one_worker() {
    must_finish(|| {
        let (resources, _, mut stores) = sixteen_stores(1);
        thread::scope(|scope| {
            for writer in &mut stores {
                scope.spawn(|| fill_within(&resources, writer, 2000));
            }
        });
        stores.iter_mut().for_each(|(store, data)| assert_filled(store, *data, 0..2000, KIB));
    });
}

#[test]
fn held_snapshots_do_not_park_the_writer() {
    must_finish(|| {
        let options = options(&SimDisk::new()).resources(&resources(MIB, 1));
        let (mut store, data) = open_as(&options, Access::Point);
        let snapshots = Vec::from_iter((0..40).map(|round| {
            fill(&mut store, data, round * 100..round * 100 + 100, KIB);
            store.snapshot().unwrap()
        }));
        assert_filled(&mut store, data, 0..4000, KIB);
        assert_eq!(snapshots[0].get(data, &key(99)).unwrap().unwrap(), noise(99, KIB));
        assert_eq!(snapshots[0].get(data, &key(100)).unwrap(), None);
    });
}

#[test]
fn a_slow_disk_stalls_the_writer_and_the_cause_shows_meanwhile() {
    let (disk, resources) = (SimDisk::new(), resources(BUDGET, 2));
    let mut writer = open_as(&options(&disk).resources(&resources), Access::Point);
    let monitor = writer.0.monitor();
    thread::scope(|scope| {
        let _hold = disk.hold(Calls::of(CallKind::Write).named(".table"));
        scope.spawn(|| fill_within(&resources, &mut writer, 10_000));
        wait_until(|| monitor.stats().stall.is_some());
    });
    let stats = monitor.stats();
    assert!(stats.stalls > 0 && !stats.stalled_for.is_zero() && stats.last_stall.is_some());
    assert_eq!(stats.stall, None);
}

#[test]
fn a_flush_does_not_wait_behind_a_compaction() {
    must_finish(|| {
        let disk = SimDisk::new();
        let options = options(&disk).resources(&resources(64 * MIB, 2));
        let [mut compacting, mut flushing] = ["compacting", "flushing"].map(|dir| {
            let mut store = options.open(dir).unwrap();
            let data = store.keyspace("data", Access::Point).unwrap();
            for _ in 0..2 {
                fill(&mut store, data, 0..100, 100);
                store.flush().unwrap();
            }
            store
        });
        thread::scope(|scope| {
            let hold = disk.hold(Calls::of(CallKind::Write).named(".table").nth(0));
            scope.spawn(|| compacting.compact().unwrap());
            hold.wait_until_reached();
            let data = flushing.keyspaces()[0].keyspace;
            fill(&mut flushing, data, 100..200, 100);
            flushing.flush().unwrap();
        });
    });
}

#[test]
fn the_budget_counts_memtables_indexes_and_cached_blocks() {
    let resources = resources(16 * MIB, 0);
    let options = options(&SimDisk::new()).resources(&resources).compression(Compression::Dense);
    let (mut store, data) = open_as(&options, Access::Point);
    fill(&mut store, data, 0..10_000, 100);
    assert!(
        store.stats().memtable_bytes > MIB
            && resources.memory_used() >= store.stats().memtable_bytes
    );

    (0..40_000).for_each(|number| store.put(data, &key(number), &[0; KIB]).unwrap());
    store.compact().unwrap();
    let flushed = store.stats();
    assert!(flushed.index_bytes > 0 && flushed.memory_used >= flushed.index_bytes, "{flushed:?}");
    (0..40_000).for_each(|number| assert!(store.get(data, &key(number)).unwrap().is_some()));
    // The allocator keeps the cache's blocks, so over 3/8 of the budget would leave the pool no room.
    let cached = resources.memory_used() - flushed.memory_used;
    assert!((MIB..=6 * MIB).contains(&cached), "{cached}");
}

#[test]
fn a_quiet_store_hands_back_memory_at_its_next_call_once_asked() {
    for is_write in [false, true] {
        let (resources, _, mut stores) = sixteen_stores(0);
        stores[..5].iter_mut().for_each(|store| fill_within(&resources, store, 580));
        let (quiet, data) = &mut stores[0];
        assert_eq!(quiet.stats().flushes, 0);
        if is_write {
            quiet.delete(*data, b"").unwrap();
        } else {
            assert!(quiet.get(*data, &key(0)).unwrap().is_some());
        }
        quiet.wait_idle().unwrap();
        assert_eq!(quiet.stats().flushes, 1);
    }
}

#[test]
fn keyspaces_that_were_once_large_keep_no_memory() {
    let resources = resources(MIB, 0);
    let options = options(&SimDisk::new()).resources(&resources);
    let mut store = options.durability(Durability::Checkpoint).open("store").unwrap();
    for number in 0..200 {
        let data = store.keyspace(&number.to_string(), Access::Point).unwrap();
        fill(&mut store, data, 0..100, KIB);
        store.delete_range(data, &KeyRange::all()).unwrap();
        store.flush().unwrap();
        store.wait_idle().unwrap();
    }
    assert!(resources.memory_used() < MIB / 4, "{} bytes in use", resources.memory_used());
}

#[test]
fn every_outcome_of_a_batch_of_updates_counts_against_the_budget() {
    for outcome in [Update::Put, Update::PutUntil(7), Update::Delete] {
        let options = options(&SimDisk::new()).resources(&resources(MIB, 0));
        let (mut store, data) = open_as(&options.durability(Durability::Checkpoint), Access::Point);
        fill(&mut store, data, 0..40_000, 1);
        store.compact().unwrap();
        for keys in Vec::from_iter((0..40_000).map(key)).chunks(500) {
            store.update_many(data, keys, |_, _, _| outcome).unwrap();
            assert!(store.stats().memtable_bytes <= MIB, "{outcome:?}: {:?}", store.stats());
        }
    }
}

#[test]
fn the_run_filters_of_stores_that_open_one_by_one_stay_within_a_sixteenth() {
    let resources = Resources::builder().memory(MIB).workers(0).stores(8).build().unwrap();
    let options = options(&SimDisk::new()).resources(&resources).durability(Durability::Checkpoint);
    let stores = (0..4).map(|number| {
        let mut store = options.clone().write_buffer(MIB / 2).open(format!("{number}")).unwrap();
        let data = store.keyspace("data", Access::Point).unwrap();
        fill(&mut store, data, 0..3000, 400);
        store.compact().unwrap();
        let before = store.stats().index_bytes;
        for round in 1..=6 {
            (0..5000).for_each(|at| store.put(data, &key(at * 8 + round), b"").unwrap());
            store.flush().unwrap();
        }
        (store.stats().index_bytes - before, store)
    });
    let stores = Vec::from_iter(stores);
    let [first, all] = [1, 4].map(|len| stores[..len].iter().map(|it| it.0).sum::<usize>());
    // Each store's new footers take up to 12 KiB.
    assert!(first > 40 * KIB && all <= MIB / 16 + 4 * 12 * KIB, "{first} and {all}");
}
