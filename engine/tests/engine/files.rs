//! When tables are opened, how many files they take, and when those go.

use slackwater_engine::testing::{CallKind, Calls, Fault, SimDisk};
use slackwater_engine::{Access, Durability, KeyRange, Keyspace, Queue, ReadMode, Store};

use crate::rig::*;

fn table_calls(disk: &SimDisk, kinds: &[CallKind]) -> usize {
    disk.trace().iter().filter(|call| kinds.iter().any(|&kind| call.is(kind, ".table"))).count()
}

/// About 50 tables in one run, each in its own file.
fn with_many_files(disk: &SimDisk, read_mode: ReadMode) -> (Store, Keyspace) {
    let options = options(disk).write_buffer(8 * KIB).read_mode(read_mode);
    let (mut store, data) = open_as(&options, Access::Point);
    fill(&mut store, data, 0..4000, 100);
    store.compact().unwrap();
    assert!(files(disk, ".table").len() > 30);
    (store, data)
}

fn keyspaces(store: &mut Store, count: usize) -> Vec<Keyspace> {
    (0..count).map(|number| store.keyspace(&number.to_string(), Access::Point).unwrap()).collect()
}

#[test]
fn opening_and_restoring_read_no_table_and_a_get_opens_only_its_own() {
    let disk = SimDisk::new();
    let (mut store, _) = with_many_files(&disk, ReadMode::Mapped);
    let checkpoint = store.checkpoint(b"").unwrap().wait().unwrap();
    store.close().unwrap();
    for restores in [false, true] {
        disk.start_trace();
        let mut store = match restores {
            true => options(&disk).restore("copy", &[(checkpoint.clone(), KeyRange::all())], b""),
            false => options(&disk).open(DIR),
        }
        .unwrap();
        store.wait_idle().unwrap();
        assert_eq!(table_calls(&disk, &[CallKind::Open, CallKind::Read, CallKind::Map]), 0);
        let data = store.keyspace("data", Access::Point).unwrap();
        assert_eq!(store.get(data, &key(2000)).unwrap(), Some(&noise(2000, 100)[..]));
        assert_eq!(table_calls(&disk, &[CallKind::Open]), 1);
    }
}

#[test]
fn a_table_that_fails_to_open_is_tried_again() {
    let disk = SimDisk::new();
    with_many_files(&disk, ReadMode::Mapped).0.close().unwrap();
    let (mut store, data) = open(&disk);
    disk.fail(Calls::of(CallKind::Map), Fault::Before);
    assert_fails(store.get(data, &key(7)), slackwater_engine::ErrorKind::Io, ".table");
    disk.heal();
    assert_filled(&mut store, data, 0..4000, 100);
}

#[test]
fn descriptors_and_maps_stay_within_their_limits() {
    for read_mode in [ReadMode::Mapped, ReadMode::Positional] {
        let disk = SimDisk::new();
        disk.limit_open_files(4, 6);
        let (mut store, data) = with_many_files(&disk, read_mode);
        assert_filled(&mut store, data, 0..4000, 100);
        // The lock and the log have one each.
        assert!(disk.open_handles() <= 4 + 2 && disk.mappings() <= 6, "{}", disk.open_handles());
    }
}

#[test]
fn a_snapshot_keeps_files_that_it_has_not_opened_even_past_the_close() {
    for (read_mode, closes) in [ReadMode::Mapped, ReadMode::Positional]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let disk = SimDisk::new();
        disk.limit_open_files(2, 2);
        let (mut store, data) = with_many_files(&disk, read_mode);
        let snapshot = store.snapshot().unwrap();
        store.delete_range(data, &KeyRange::all()).unwrap();
        store.compact().unwrap();
        if closes {
            store.close().unwrap();
            assert_eq!(files(&disk, ".table"), [""; 0]);
        }
        for number in (0..4000).step_by(7) {
            assert_eq!(snapshot.get(data, &key(number)).unwrap().unwrap(), noise(number, 100));
        }
        drop(snapshot);
        assert_eq!((files(&disk, ".table").len(), disk.mappings()), (0, 0));
    }
}

#[test]
fn a_snapshot_past_the_close_takes_maps_where_descriptors_are_short() {
    let disk = SimDisk::new();
    disk.limit_open_files(4, 100);
    let (mut store, data) = with_many_files(&disk, ReadMode::Positional);
    let snapshot = store.snapshot().unwrap();
    store.delete_range(data, &KeyRange::all()).unwrap();
    store.compact().unwrap();
    store.close().unwrap();
    assert!(disk.open_handles() <= 2 * 4, "{}", disk.open_handles());
    (0..4000)
        .for_each(|n| assert_eq!(snapshot.get(data, &key(n)).unwrap().unwrap(), noise(n, 100)));
    drop(snapshot);
    assert_eq!((disk.open_handles(), disk.mappings()), (0, 0));
}

#[test]
fn dropping_many_small_keyspaces_takes_few_flushes() {
    let disk = SimDisk::new();
    let mut store = options(&disk).open(DIR).unwrap();
    let all = keyspaces(&mut store, 1000);
    all.iter().for_each(|&keyspace| fill(&mut store, keyspace, 0..1, 10));
    store.flush().unwrap();
    disk.start_trace();
    for keyspace in all {
        store.drop_keyspace(keyspace).unwrap();
        store.wait_idle().unwrap();
    }
    let manifests = disk.trace().iter().filter(|it| it.is(CallKind::Rename, "MANIFEST")).count();
    assert!((1..400).contains(&manifests), "{manifests}");
    assert_eq!(files(&disk, ".table"), [""; 0]);
}

#[test]
fn long_keys_that_start_alike_take_little_index() {
    for (access, len) in PATTERNS.into_iter().zip([300, 1_024, 20_000].into_iter().cycle()) {
        let long_key = |number: u64| [&noise(1, len)[..], &key(number)].concat();
        let (disk, count) = (SimDisk::new(), (4 * MIB / len) as u64);
        let (mut store, data) = open_as(&options(&disk).write_buffer(MIB), access);
        (0..count).for_each(|n| store.put(data, &long_key(2 * n), &key(n)).unwrap());
        store.compact().unwrap();
        for n in (0..count).step_by(count as usize / 200) {
            assert_eq!(store.get(data, &long_key(2 * n)).unwrap(), Some(&key(n)[..]));
            assert!(!store.contains(data, &long_key(2 * n + 1)).unwrap());
            let mut above = store.scan(data, KeyRange::starting_at(&long_key(2 * n + 1))).unwrap();
            let next = above.next().unwrap().map(|entry| entry.value.to_vec());
            assert_eq!(next, (n + 1 < count).then(|| key(n + 1).to_vec()));
            drop(above);
            let below = store.scan_reverse(data, KeyRange::new(&[], &long_key(2 * n + 1)));
            assert_eq!(below.unwrap().next().unwrap().unwrap().value, key(n));
        }
        let stats = store.stats();
        assert!(stats.index_bytes < 200 * KIB && stats.table_bytes < 6 * MIB as u64, "{stats:?}");
        store.verify().unwrap();
    }
}

#[test]
fn a_small_table_does_not_keep_a_shared_file_alive() {
    let disk = SimDisk::new();
    let mut store = options(&disk).open(DIR).unwrap();
    let all = keyspaces(&mut store, 20);
    all.iter().for_each(|&keyspace| fill(&mut store, keyspace, 0..100, 100));
    store.flush().unwrap();
    let shared = bytes_in(&disk, ".table");
    assert_eq!((files(&disk, ".table").len(), store.stats().tables), (1, 20));

    all[1..].iter().for_each(|&keyspace| store.drop_keyspace(keyspace).unwrap());
    store.flush().unwrap();
    store.wait_idle().unwrap();
    assert!(bytes_in(&disk, ".table") < shared / 19);
    assert_filled(&mut store, all[0], 0..100, 100);
}

#[test]
fn small_files_of_different_keyspaces_are_gathered() {
    let disk = SimDisk::new();
    let mut store = options(&disk).open(DIR).unwrap();
    for keyspace in keyspaces(&mut store, 200) {
        fill(&mut store, keyspace, 0..3, 10);
        store.flush().unwrap();
        store.wait_idle().unwrap();
        assert!(files(&disk, ".table").len() <= 33);
    }
    keyspaces(&mut store, 200).into_iter().for_each(|it| assert_filled(&mut store, it, 0..3, 10));
    store.verify().unwrap();
}

#[test]
fn long_keys_do_not_swell_the_manifest() {
    let long_key = |number: u64| [&key(number)[..], &noise(number, 70 * KIB)].concat();
    for access in PATTERNS {
        let disk = SimDisk::new();
        let (mut store, data) = open_as(&options(&disk).write_buffer(256 * KIB), access);
        (0..60).for_each(|n| store.put(data, &long_key(n * 7 % 60), &key(n * 7 % 60)).unwrap());
        store.compact().unwrap();
        assert!(store.stats().tables > 10 && bytes_in(&disk, "MANIFEST") < 60 * KIB);
        assert_eq!(store.get(data, &long_key(33)).unwrap(), Some(&key(33)[..]));
        let mut queue = Queue::new(data, 1).bulk_poll(None);
        (0..60).for_each(|n| assert!(queue.next(&mut store).unwrap().unwrap().key == long_key(n)));
        store.verify().unwrap();
    }
}

#[test]
fn an_idle_reader_holds_no_file_and_a_checkpoint_that_is_flushed_no_memtable() {
    let disk = SimDisk::new();
    let (mut store, data) =
        open_as(&options(&disk).durability(Durability::Checkpoint), Access::Point);
    let reader = store.reader().unwrap();
    for round in 0..10 {
        fill(&mut store, data, 0..1000, 100 + round);
        store.checkpoint(b"").unwrap().wait().unwrap();
        store.wait_idle().unwrap();
        let found = reader.snapshot().unwrap().get(data, &key(5)).unwrap();
        assert_eq!(found.unwrap(), noise(5, 100 + round));
        let stats = store.stats();
        assert!(stats.memory_used < stats.index_bytes + 10 * KIB, "{stats:?}");
        assert!(disk.mappings() <= stats.tables);
    }
    store.close().unwrap();
    assert_eq!((disk.mappings(), disk.open_handles()), (0, 0));
}

#[test]
fn a_write_does_not_wait_for_the_fetch_that_it_calls_off() {
    must_finish(|| {
        let disk = SimDisk::new();
        let options = options(&disk).resources(&resources(64 * MIB, 1)).write_buffer(64 * KIB);
        let (mut store, timers) =
            open_as(&options.read_mode(ReadMode::Positional), Access::Queue { prefix_len: 0 });
        fill(&mut store, timers, 0..200, 3000);
        store.compact().unwrap();

        let hold = disk.hold(Calls::of(CallKind::Read).on_thread("slackwater-0"));
        let mut queue = Queue::new(timers, 0).bulk_poll(None);
        queue.next(&mut store).unwrap();
        hold.wait_until_reached();
        (1..200).for_each(|number| store.put(timers, &key(number), b"changed").unwrap());
        store.delete_range(timers, &KeyRange::new(&key(1), &key(100))).unwrap();
        drop(hold);
        assert_eq!(queue.next(&mut store).unwrap().unwrap().value, b"changed");
    });
}

#[test]
fn a_snapshot_that_is_opening_a_table_survives_its_removal() {
    for read_mode in [ReadMode::Mapped, ReadMode::Positional] {
        let disk = SimDisk::new();
        let (mut store, data) = open_as(&options(&disk).read_mode(read_mode), Access::Point);
        fill(&mut store, data, 0..10, 10);
        store.flush().unwrap();
        let (snapshot, table) = (store.snapshot().unwrap(), files(&disk, ".table").remove(0));

        let hold = disk.hold(Calls::of(CallKind::Open).on_thread("reader"));
        let read = move || snapshot.get(data, &key(1)).unwrap().is_some();
        let reader = std::thread::Builder::new().name("reader".into()).spawn(read).unwrap();
        hold.wait_until_reached();
        store.delete(data, &key(1)).unwrap();
        store.compact().unwrap();
        store.close().unwrap();
        assert!(!files(&disk, ".table").contains(&table));
        drop(hold);
        assert!(reader.join().unwrap());
    }
}

#[test]
fn small_tables_take_little_memory() {
    let options = options(&SimDisk::new()).write_buffer(3 * MIB);
    let mut store = options.open(DIR).unwrap();
    for data in keyspaces(&mut store, 50) {
        fill(&mut store, data, 0..250, 100);
    }
    store.flush().unwrap();
    store.wait_idle().unwrap();
    let stats = store.stats();
    assert!(stats.tables >= 50 && stats.index_bytes < 600 * stats.tables, "{stats:?}");
}

#[test]
fn the_index_of_a_large_table_ends_just_past_a_huge_page() {
    let options = options(&SimDisk::new()).resources(&resources(512 * MIB, 0));
    let (mut store, data) = open_as(&options.write_buffer(16 * MIB), Access::Point);
    fill(&mut store, data, 0..250_000, 200);
    store.compact().unwrap();
    let mut sizes = store.checkpoint(b"").unwrap().wait().unwrap().table_sizes("data");
    sizes.retain(|&size| size > 16 * MIB as u64);
    let is_just_past = |size: &u64| size % (2 * MIB as u64) < 128 * KIB as u64;
    assert!(sizes.len() >= 2 && sizes.iter().all(is_just_past), "{sizes:?}");
}
