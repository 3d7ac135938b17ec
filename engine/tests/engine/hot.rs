//! What stays in memory for the sake of lookups: hot memtables, and the filters of young runs.

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{Access, Durability, KeyRange, Keyspace, Store, Update};

use crate::rig::{DIR, KIB, MIB, assert_filled, fill, key, noise, open_as, options, resources};

fn count(store: &mut Store, counts: Keyspace, number: u64) {
    let add_one = |old: Option<&[u8]>, new: &mut Vec<u8>| {
        new.push(old.map_or(1, |old| old[0] + 1));
        Update::Put
    };
    store.update(counts, &key(number), add_one).unwrap();
}

#[test]
fn a_hot_memtable_outlasts_its_neighbours_flushes_unless_there_is_a_log() {
    for durability in [Durability::Checkpoint, Durability::Logged] {
        let disk = SimDisk::new();
        let options = options(&disk).resources(&resources(2 * MIB, 0)).durability(durability);
        let (mut store, rows) = open_as(&options, Access::Point);
        let counts = store.keyspace("counts", Access::Point).unwrap();
        for number in 0..4000 {
            fill(&mut store, rows, number..number + 1, KIB);
            count(&mut store, counts, number % 40);
        }
        store.wait_idle().unwrap();
        let has_tables = |name| store.find_keyspace(name).unwrap().tables > 0;
        assert_eq!(
            [has_tables("data"), has_tables("counts")],
            [true, durability == Durability::Logged]
        );

        store.checkpoint(b"").unwrap().wait().unwrap();
        let mut store = options.disk(&disk.after_kill()).open(DIR).unwrap();
        let [rows, counts] =
            ["data", "counts"].map(|it| store.keyspace(it, Access::Point).unwrap());
        assert_filled(&mut store, rows, 0..4000, KIB);
        (0..40).for_each(|at| assert_eq!(store.get(counts, &key(at)).unwrap(), Some(&[100][..])));
    }
}

#[test]
fn a_hot_memtable_that_outgrows_the_write_buffer_is_flushed() {
    let resources = resources(2 * MIB, 0);
    let options = options(&SimDisk::new()).resources(&resources).durability(Durability::Checkpoint);
    let (mut store, data) = open_as(&options, Access::Point);
    for number in 0..8000 {
        fill(&mut store, data, number..number + 1, KIB);
        assert!(store.get(data, &key(number)).unwrap().is_some());
        assert!(resources.memory_used() <= 2 * MIB, "{:?}", store.stats());
    }
    assert_filled(&mut store, data, 0..8000, KIB);
}

#[test]
fn young_runs_gather_behind_filters_that_hide_no_key_and_no_range_delete() {
    let options = options(&SimDisk::new()).write_buffer(2 * MIB);
    let (mut store, data) = open_as(&options, Access::Point);
    fill(&mut store, data, 0..60_000, 100);
    store.compact().unwrap();
    let merges = store.stats().compactions;
    let round_of = |number: u64| Some(number % 20).filter(|&round| round < 8);
    for round in 0..8 {
        for number in (0..60_000).filter(|&number| round_of(number) == Some(round)) {
            store.put(data, &key(number), &[round as u8; 40]).unwrap();
        }
        store.flush().unwrap();
    }
    store.wait_idle().unwrap();
    assert_eq!(store.stats().compactions, merges);

    fill(&mut store, data, 60_000..63_000, 100);
    store.delete_range(data, &KeyRange::new(&key(100), &key(200))).unwrap();
    store.flush().unwrap();
    let expected = |number: u64| match round_of(number) {
        _ if (100..200).contains(&number) || number >= 63_000 => None,
        Some(round) if number < 60_000 => Some(vec![round as u8; 40]),
        _ => Some(noise(number, 100)),
    };
    let keys = Vec::from_iter((0..64_000).map(key));
    let check = |at: usize, found: Option<&[u8]>| assert_eq!(found, expected(at as u64).as_deref());
    store.get_many(data, &keys, check).unwrap();
    (0..keys.len()).step_by(7).for_each(|at| check(at, store.get(data, &keys[at]).unwrap()));
}

#[test]
fn a_memtable_that_is_read_no_more_goes_with_its_neighbours_flushes() {
    let options = options(&SimDisk::new()).resources(&resources(2 * MIB, 0));
    let (mut store, rows) = open_as(&options.durability(Durability::Checkpoint), Access::Point);
    let counts = store.keyspace("counts", Access::Point).unwrap();
    (0..400).for_each(|number| count(&mut store, counts, number % 40));
    fill(&mut store, rows, 0..4000, KIB);
    store.wait_idle().unwrap();
    assert!(store.find_keyspace("counts").unwrap().tables > 0);
}
