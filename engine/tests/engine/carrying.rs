//! Hot values stay in the memtable over a checkpoint.

use std::collections::BTreeMap;

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{
    Access, Durability, KeyRange, Keyspace, KeyspaceOptions, Merge, Options, Store, Update,
};

use crate::rig::{
    Case, DIR, KIB, MIB, PATTERNS, count_up, fill, key, noise, open_as, options, resources, seeds,
};

const KEYS: u64 = 40_000;

fn unlogged(disk: &SimDisk, memory: usize) -> Options {
    options(disk).resources(&resources(memory, 0)).durability(Durability::Checkpoint)
}

/// Writes one key until the values are carried over.
fn idle(store: &mut Store, data: Keyspace) {
    (0..100_000).for_each(|_| store.put(data, b"idle", b"").unwrap());
}

fn hot_store(options: &Options) -> (Store, Keyspace) {
    let (mut store, data) = open_as(options, Access::Point);
    (0..2).for_each(|count| count_up(&mut store, data, 0..KEYS, count));
    (store, data)
}

fn table_lookups_of(store: &mut Store, work: impl FnOnce(&mut Store)) -> u64 {
    let before = store.stats().filter_checks;
    work(store);
    store.stats().filter_checks - before
}

#[test]
fn neither_old_nor_new_keys_ask_a_table_while_all_state_is_carried() {
    for has_reader in [false, true] {
        let (mut store, data) = open_as(&unlogged(&SimDisk::new(), 64 * MIB), Access::Point);
        let _reader = has_reader.then(|| store.reader().unwrap());
        (0..2).for_each(|count| count_up(&mut store, data, 0..KEYS, count));
        for round in 0..4 {
            store.checkpoint(b"").unwrap().wait().unwrap();
            idle(&mut store, data);
            let lookups = table_lookups_of(&mut store, |store| {
                count_up(store, data, 0..KEYS, 2 + round);
                count_up(store, data, KEYS..KEYS + 100, 0);
                (KEYS..KEYS + 100).for_each(|number| store.delete(data, &key(number)).unwrap());
            });
            assert_eq!(lookups, 0, "round {round}, {has_reader}");
        }
    }
}

#[test]
fn a_keyspace_can_be_dropped_or_redefined_while_its_values_are_carried() {
    for (writes, access) in
        [0, 5000, 100_000].into_iter().flat_map(|it| PATTERNS.map(|access| (it, access)))
    {
        let (mut store, data) = hot_store(&unlogged(&SimDisk::new(), 64 * MIB));
        store.checkpoint(b"").unwrap().wait().unwrap();
        (0..writes).for_each(|_| store.put(data, b"idle", b"").unwrap());
        let data = store.keyspace("data", access).unwrap();
        (0..KEYS).for_each(|number| store.put(data, &key(number), &[5; 16]).unwrap());
        idle(&mut store, data);
        count_up(&mut store, data, 0..KEYS, 5);
        store.checkpoint(b"").unwrap().wait().unwrap();
        store.drop_keyspace(data).unwrap();
        store.wait_idle().unwrap();
        assert!(store.stats().memory_used < MIB, "{writes} {access:?}");
    }
}

#[test]
fn a_reopened_store_carries_what_it_has_used_and_finds_the_rest_in_tables() {
    let options = unlogged(&SimDisk::new(), 64 * MIB);
    hot_store(&options).0.checkpoint(b"").unwrap().wait().unwrap();
    let (mut store, data) = open_as(&options, Access::Point);
    (2..4).for_each(|count| count_up(&mut store, data, 0..KEYS / 2, count));
    store.checkpoint(b"").unwrap().wait().unwrap();
    idle(&mut store, data);
    assert_eq!(table_lookups_of(&mut store, |store| count_up(store, data, 0..KEYS / 2, 4)), 0);
    count_up(&mut store, data, KEYS / 2..KEYS, 2);
}

#[test]
fn a_checkpoint_writes_only_the_carried_values_that_have_changed() {
    let (mut store, data) = hot_store(&unlogged(&SimDisk::new(), 64 * MIB));
    store.checkpoint(b"").unwrap().wait().unwrap();
    let whole = store.stats().flushed_bytes;
    idle(&mut store, data);
    assert_eq!(table_lookups_of(&mut store, |store| count_up(store, data, 0..KEYS / 100, 2)), 0);
    store.checkpoint(b"").unwrap().wait().unwrap();
    assert!(store.stats().flushed_bytes - whole < whole / 50);
}

#[test]
fn values_that_are_too_long_or_have_gone_cold_are_left_in_tables() {
    for is_long in [true, false] {
        let (mut store, data) = hot_store(&unlogged(&SimDisk::new(), 64 * MIB));
        let value = noise(1, if is_long { KIB } else { 16 });
        store.put(data, b"left", &value).unwrap();
        store.checkpoint(b"").unwrap().wait().unwrap();
        idle(&mut store, data);
        count_up(&mut store, data, 0..if is_long { KEYS } else { KEYS / 3 }, 2);
        store.checkpoint(b"").unwrap().wait().unwrap();
        idle(&mut store, data);
        assert_eq!(table_lookups_of(&mut store, |store| count_up(store, data, 0..KEYS / 3, 3)), 0);
        let read =
            |store: &mut Store| assert_eq!(store.get(data, b"left").unwrap(), Some(&value[..]));
        assert!(table_lookups_of(&mut store, read) > 0);
    }
}

#[test]
fn a_range_delete_removes_carried_values_and_no_others() {
    let (mut store, data) = hot_store(&unlogged(&SimDisk::new(), 64 * MIB));
    store.checkpoint(b"").unwrap().wait().unwrap();
    idle(&mut store, data);
    store.delete_range(data, &KeyRange::new(&key(0), &key(100))).unwrap();
    count_up(&mut store, data, 0..100, 0);
    count_up(&mut store, data, 100..KEYS, 2);
}

#[test]
fn carried_values_are_found_after_the_hot_state_has_grown_threefold() {
    let (mut store, data) = hot_store(&unlogged(&SimDisk::new(), 256 * MIB));
    store.checkpoint(b"").unwrap().wait().unwrap();
    idle(&mut store, data);
    (0..5).for_each(|count| count_up(&mut store, data, KEYS..4 * KEYS, count));
    count_up(&mut store, data, 0..KEYS, 2);
}

#[test]
fn keys_that_do_not_come_again_are_seldom_carried() {
    let (mut store, data) = open_as(&unlogged(&SimDisk::new(), 64 * MIB), Access::Point);
    let mut carried = 0;
    for first in (0..10).map(|round| round * 1000) {
        (0..2).for_each(|count| count_up(&mut store, data, first..first + 1000, count));
        store.checkpoint(b"").unwrap().wait().unwrap();
        idle(&mut store, data);
        let read = |store: &mut Store| assert!(store.get(data, &key(first)).unwrap().is_some());
        carried += usize::from(table_lookups_of(&mut store, read) == 0);
    }
    assert_eq!(carried, 2);
}

#[test]
fn an_old_memtable_is_let_go_when_another_store_needs_the_memory_or_at_the_next_checkpoint() {
    for is_pressed in [true, false] {
        let resources = resources(16 * MIB, 0);
        let options = options(&SimDisk::new()).resources(&resources).write_buffer(16 * MIB);
        let options = options.durability(Durability::Checkpoint);
        let (mut store, data) = open_as(&options, Access::Point);
        (0..2).for_each(|count| count_up(&mut store, data, 0..120_000, count));
        store.checkpoint(b"").unwrap().wait().unwrap();
        store.wait_idle().unwrap();
        let held = resources.memory_used();
        if is_pressed {
            let mut other = options.open("other").unwrap();
            let rows = other.keyspace("rows", Access::Point).unwrap();
            fill(&mut other, rows, 0..8 * 1024, KIB);
            assert_eq!(other.stats().flushes, 0);
        } else {
            store.checkpoint(b"").unwrap().wait().unwrap();
        }
        assert!(resources.memory_used() < held / 4, "{} of {held}", resources.memory_used());
        count_up(&mut store, data, 0..120_000, 2);
    }
}

#[test]
fn one_write_carries_only_a_few_values_however_many_keyspaces_are_hot() {
    let mut store = unlogged(&SimDisk::new(), 256 * MIB).open(DIR).unwrap();
    let keyspaces =
        Vec::from_iter((0..40).map(|at| store.keyspace(&format!("{at}"), Access::Point).unwrap()));
    for (&data, count) in keyspaces.iter().flat_map(|data| [(data, 0), (data, 1)]) {
        count_up(&mut store, data, 0..5000, count);
    }
    store.checkpoint(b"").unwrap().wait().unwrap();
    let mut carried = 0;
    for &written in keyspaces.iter().cycle().take(1_000_000) {
        let makes_room = !store.can_write_at_once(1, 4);
        store.put(written, b"idle", b"").unwrap();
        if makes_room {
            let is_carried = |&&data: &&Keyspace| {
                let read = |store: &mut Store| assert!(store.get(data, &key(7)).unwrap().is_some());
                table_lookups_of(&mut store, read) == 0
            };
            let before =
                std::mem::replace(&mut carried, keyspaces.iter().filter(is_carried).count());
            assert!(carried <= before + 4, "from {before} to {carried}");
        }
    }
    assert_eq!(carried, keyspaces.len());
}

type Model = BTreeMap<[u8; 8], Vec<u8>>;

#[track_caller]
fn assert_holds(store: &mut Store, data: Keyspace, model: &Model) {
    let mut scan = store.scan(data, KeyRange::all()).unwrap();
    for (key, value) in model {
        let entry = scan.next().unwrap().unwrap();
        assert_eq!((entry.key, entry.value), (&key[..], &value[..]));
    }
    assert_eq!(scan.next().unwrap(), None);
}

/// One call, of the kinds that leave a memtable complete unless it `is_rough`.
fn step(
    (store, data): (&mut Store, Keyspace),
    model: &mut Model,
    rng: &mut fastrand::Rng,
    keys: u64,
    is_rough: bool,
) {
    let (number, len) =
        (rng.u64(..keys), if is_rough && rng.u8(..) == 0 { 300 } else { rng.usize(8..32) });
    let (key, value) = (key(number), noise(rng.u64(..), len));
    let batch = [number, rng.u64(..keys), number].map(crate::rig::key);
    match rng.u32(..20) {
        0..8 => {
            let update = |old: Option<&[u8]>, new: &mut Vec<u8>| {
                new.extend(&value);
                assert_eq!(old, model.insert(key, value).as_deref());
                Update::Put
            };
            store.update(data, &key, update).unwrap();
        }
        8..10 => {
            let update = |at: usize, old: Option<&[u8]>, new: &mut Vec<u8>| {
                new.extend(&value);
                assert_eq!(old, model.insert(batch[at], value.clone()).as_deref());
                Update::Put
            };
            store.update_many(data, &batch, update).unwrap();
        }
        10..12 => {
            store.put(data, &key, &value).unwrap();
            model.insert(key, value);
        }
        12..15 => {
            store.delete(data, &key).unwrap();
            model.remove(&key);
        }
        15 if is_rough => {
            store.merge(data, &key, &value[..2]).unwrap();
            model.entry(key).or_default().extend(&value[..2]);
        }
        16 if is_rough => {
            let append = |at: usize, part: Option<&[u8]>, new: &mut Vec<u8>| {
                new.extend(part.unwrap_or_default().iter().chain(&value[..2]));
                model.entry(batch[at]).or_default().extend(&value[..2]);
                true
            };
            store.merge_many(data, &batch, append).unwrap();
        }
        17 => {
            let check = |at: usize, found: Option<&[u8]>| {
                assert_eq!(found, model.get(&batch[at]).map(Vec::as_slice))
            };
            store.get_many(data, &batch, check).unwrap();
        }
        18 => assert_eq!(store.contains(data, &key).unwrap(), model.contains_key(&key)),
        _ => assert_eq!(store.get(data, &key).unwrap(), model.get(&key).map(Vec::as_slice)),
    }
}

#[test]
fn no_call_can_tell_a_carried_value_from_a_stored_one() {
    for seed in seeds(24) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        // Only the larger ones get homes.
        let (keys, memory) = if seed % 6 == 0 { (KEYS, 64 * MIB) } else { (3000, 4 * MIB) };
        let (mut rng, disk, mut model) =
            (fastrand::Rng::with_seed(seed), SimDisk::new(), Model::new());
        let options = unlogged(&disk, memory);
        let declared = || KeyspaceOptions::new(Access::Point).merge(Merge::append());
        let mut store = options.open(DIR).unwrap();
        let data = store.keyspace("data", declared()).unwrap();
        for round in 0..8 {
            let (is_rough, steps) = (round > 1 && rng.u8(..4) == 0, rng.u64(keys..2 * keys));
            // Early ones meet the copying.
            let surprise_at = rng.u64(..=steps) >> rng.u32(..6);
            for at in 0..steps {
                step((&mut store, data), &mut model, &mut rng, keys, is_rough);
                match rng.u8(..8) {
                    _ if at != surprise_at || round < 2 => {}
                    0 => {
                        let [start, end] = [keys / 2, keys / 2 + 100].map(key);
                        store.delete_range(data, &KeyRange::new(&start, &end)).unwrap();
                        model.retain(|key, _| !(start..end).contains(key));
                    }
                    1 => drop(store.snapshot()),
                    2 => store.wait_idle().unwrap(),
                    3 => assert_holds(&mut store, data, &model),
                    _ => {}
                }
            }
            let pending = store.checkpoint(b"").unwrap();
            if rng.bool() || round == 7 {
                pending.wait().unwrap();
            }
        }
        let mut store = options.disk(&disk.after_kill()).open(DIR).unwrap();
        let data = store.keyspace("data", declared()).unwrap();
        assert_holds(&mut store, data, &model);
    }
}
