//! Compaction bounds amplification and the number of files.

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{Access, Compression, Durability, KeyRange, Retention};

use crate::rig::{
    KIB, MIB, PATTERNS, assert_filled, bytes_in, files, fill, key, noise, open, open_as, options,
    resources,
};

#[test]
fn overwrites_keep_read_write_and_space_amplification_bounded() {
    const KEYS: u64 = 20_000;
    const LIVE_BYTES: usize = KEYS as usize * 108;
    for access in PATTERNS {
        let disk = SimDisk::new();
        let options = options(&disk).durability(Durability::Checkpoint).write_buffer(64 * KIB);
        let (mut store, data) = open_as(&options, access);
        fill(&mut store, data, 0..KEYS, 100);
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            for number in std::iter::repeat_with(|| rng.u64(..KEYS)).take(1000) {
                store.put(data, &key(number), &noise(number, 100)).unwrap();
            }
            store.wait_idle().unwrap();
            let stats = store.stats();
            assert!(stats.read_amplification <= 12 && stats.tables <= 100, "{stats:?}");
            assert!(bytes_in(&disk, ".table") < 3 * LIVE_BYTES, "{stats:?}");
        }
        let stats = store.stats();
        assert!(
            stats.flushes > 100 && stats.compacted_bytes < 8 * stats.flushed_bytes,
            "{stats:?}"
        );
        assert_filled(&mut store, data, 0..KEYS, 100);
    }
}

#[test]
fn a_writer_that_never_waits_cannot_pile_up_runs() {
    let (mut store, data) = open_as(&options(&SimDisk::new()).write_buffer(4 * KIB), Access::Point);
    for round in 0..1000 {
        fill(&mut store, data, round % 7..round % 7 + 40, 100);
        assert!(store.stats().read_amplification <= 32, "{:?}", store.stats());
    }
    assert!(store.stats().flushes > 300, "{:?}", store.stats());
}

#[test]
fn a_long_merge_makes_way_for_a_shorter_one_unless_it_is_nearly_done() {
    // The long one writes about 2,000 kB, and the shorter one 200.
    for (done, until_one_ends) in [(100_000, 180_000..220_000), (1_850_000, 1..150_000)] {
        let options = options(&SimDisk::new()).durability(Durability::Checkpoint);
        let (mut store, data) = open_as(&options.write_buffer(64 * KIB), Access::Point);
        fill(&mut store, data, 0..20_000, 100);
        store.compact().unwrap();
        let start = store.stats().compacted_bytes;
        (0..20_000).step_by(4).for_each(|number| store.delete(data, &key(number)).unwrap());
        store.seal().unwrap();
        while store.stats().compacted_bytes < start + done {
            assert!(store.step());
        }
        fill(&mut store, data, 20_000..23_400, 100);
        store.flush().unwrap();
        let before = store.stats();
        while store.stats().compactions == before.compactions {
            assert!(store.step());
        }
        let written = store.stats().compacted_bytes - before.compacted_bytes;
        assert!(until_one_ends.contains(&written), "{written} after {done}");
    }
}

#[test]
fn tiny_tables_merge_though_they_never_overlap() {
    let disk = SimDisk::new();
    let options = options(&disk).durability(Durability::Checkpoint).retention(Retention::Last(2));
    let (mut store, data) = open_as(&options, Access::Point);
    for round in 0..2000 {
        fill(&mut store, data, round..round + 1, 10);
        store.checkpoint(b"").unwrap().wait().unwrap();
        let counts = [files(&disk, "").len(), disk.mappings(), disk.open_handles()];
        assert!(counts.iter().all(|&count| count <= 64), "{counts:?} in round {round}");
    }
    assert_filled(&mut store, data, 0..2000, 10);
}

#[test]
fn tables_under_a_range_delete_are_dropped_unread() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..5000, 100);
    store.flush().unwrap();
    store.delete_range(data, &KeyRange::new(&key(0), &key(5000))).unwrap();
    store.wait_idle().unwrap();
    store.flush().unwrap();
    store.wait_idle().unwrap();
    let stats = store.stats();
    assert!(stats.tables_dropped_unread >= 1 && stats.compacted_bytes == 0, "{stats:?}");
    assert_eq!(bytes_in(&disk, ".table"), 0);
}

#[test]
fn deleting_most_keys_one_by_one_frees_their_bytes() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..5000, KIB);
    store.flush().unwrap();
    (100..5000).for_each(|number| store.delete(data, &key(number)).unwrap());
    store.flush().unwrap();
    store.wait_idle().unwrap();
    assert!(bytes_in(&disk, ".table") < 300 * KIB, "{:?}", store.stats());
    assert_filled(&mut store, data, 0..100, KIB);
}

#[test]
fn only_a_large_keyspace_is_cold_enough_to_compress() {
    let options =
        options(&SimDisk::new()).resources(&resources(MIB, 0)).compression(Compression::Cold);
    let (mut store, data) = open_as(&options, Access::Point);
    let mut compressed_after = |numbers: std::ops::Range<u64>| {
        numbers.for_each(|number| store.put(data, &key(number), &[0; 500]).unwrap());
        store.compact().unwrap();
        store.stats().compressed_tables
    };
    assert_eq!(compressed_after(0..1000), 0);
    let cold = compressed_after(1000..10_000);
    assert!(cold > 0);
    store.put(data, b"young", &[0; 500]).unwrap();
    store.flush().unwrap();
    assert_eq!((store.stats().compressed_tables, store.stats().tables), (cold, cold + 1));
}

#[test]
fn a_cold_keyspace_that_is_only_written_never_rests_with_much_that_is_not_compressed() {
    let options =
        options(&SimDisk::new()).resources(&resources(MIB, 0)).compression(Compression::Cold);
    let (mut store, data) = open_as(&options, Access::Point);
    for round in 0..40 {
        let numbers = round * 300..(round + 1) * 300;
        numbers.clone().for_each(|number| store.put(data, &key(number), &[0; 500]).unwrap());
        store.flush().unwrap();
        // Merges are under way while it grows cold.
        if (10..16).contains(&round) {
            store.step();
            continue;
        }
        store.wait_idle().unwrap();
        // An entry takes over 500 bytes as it is, and about 50 compressed.
        let bytes_per_entry = store.stats().table_bytes / numbers.end;
        assert!(numbers.end < 4500 || bytes_per_entry < 80, "{bytes_per_entry} in round {round}");
    }
}

#[test]
fn a_store_that_is_read_leaves_young_runs_as_they_are() {
    for is_read in [false, true] {
        let options =
            options(&SimDisk::new()).resources(&resources(MIB, 0)).compression(Compression::Cold);
        let (mut store, data) = open_as(&options, Access::Point);
        (0..5000).for_each(|number| store.put(data, &key(number), &[0; 500]).unwrap());
        store.compact().unwrap();
        for number in 0..200 {
            assert!(!is_read || store.contains(data, &key(number)).unwrap());
            store.put(data, &key(number), &[1; 500]).unwrap();
        }
        store.flush().unwrap();
        store.wait_idle().unwrap();
        let stats = store.stats();
        assert_eq!(stats.compressed_tables < stats.tables, is_read, "{stats:?}");
    }
}

#[test]
fn a_keyspace_that_grows_cold_is_compressed_without_waiting_to_double() {
    for (compression, merges) in [(Compression::Cold, 1), (Compression::Never, 0)] {
        let options =
            options(&SimDisk::new()).resources(&resources(MIB, 0)).compression(compression);
        let (mut store, data) = open_as(&options, Access::Point);
        (0..3900).for_each(|number| store.put(data, &key(number), &[0; 500]).unwrap());
        store.compact().unwrap();
        let before = store.stats();
        assert_eq!(before.compressed_tables, 0);

        for batch in 39..42 {
            let numbers = batch * 100..(batch + 1) * 100;
            numbers.for_each(|number| store.put(data, &key(number), &[0; 500]).unwrap());
            store.flush().unwrap();
            store.wait_idle().unwrap();
        }
        let after = store.stats();
        assert_eq!(after.compactions - before.compactions, merges, "{after:?}");
        assert_eq!(after.table_bytes < before.table_bytes / 2, merges == 1, "{after:?}");
    }
}
