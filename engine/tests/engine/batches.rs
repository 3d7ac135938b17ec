//! Looking keys up together gives what looking them up one by one does, whatever layers lie between.

use std::collections::BTreeMap;

use fastrand::Rng;
use slackwater_engine::testing::SimDisk;
use slackwater_engine::{
    Access, Compression, Durability, KeyRange, KeyspaceOptions, Merge, ReadMode, Update,
};

use crate::rig::{DIR, KIB, PATTERNS, fill, key, noise, open_as, options, seeds};

/// The write buffer is so small that many a batch seals it, and sees its layers change.
#[test]
fn batches_equal_a_map_through_seals_range_deletes_and_compactions() {
    for seed in seeds(36) {
        let mut rng = Rng::with_seed(seed);
        let options = options(&SimDisk::new())
            .durability([Durability::Checkpoint, Durability::Logged][rng.usize(..2)])
            .write_buffer(rng.usize(2..32) * KIB)
            .read_mode([ReadMode::Mapped, ReadMode::Mapped, ReadMode::Positional][rng.usize(..3)])
            .compression(
                [Compression::Never, Compression::Always, Compression::Dense][rng.usize(..3)],
            );
        let (mut store, data) = open_as(&options, PATTERNS[seed as usize % 3]);
        let mut model = BTreeMap::<[u8; 8], Vec<u8>>::new();
        // A table of short entries has another kind of index.
        let lengths = [[8, 8, 8, 40], [0, 8, 8, 20]][rng.usize(..2)];
        for step in 0..200 {
            let keys: Vec<_> = (0..rng.usize(..150)).map(|_| key(rng.u64(..2000))).collect();
            match rng.u8(..10) {
                0 => {
                    let start = rng.u64(..2000);
                    let (start, end) = (key(start), key(start + rng.u64(..100)));
                    store.delete_range(data, &KeyRange::new(&start, &end)).unwrap();
                    model.retain(|key, _| !(start..end).contains(key));
                }
                1 => drop(store.snapshot().unwrap()),
                2 => _ = store.step(),
                3..6 => {
                    let check = |at: usize, found: Option<&[u8]>| {
                        assert_eq!(found, model.get(&keys[at]).map(|it| &it[..]), "{seed}, {step}");
                    };
                    store.get_many(data, &keys, check).unwrap();
                }
                _ => {
                    let change = |at: usize, old: Option<&[u8]>, new: &mut Vec<u8>| {
                        assert_eq!(old, model.remove(&keys[at]).as_deref(), "{seed}, {step}");
                        if rng.u8(..8) == 0 {
                            return Update::Delete;
                        }
                        *new = noise(rng.u64(..), lengths[rng.usize(..4)]);
                        model.insert(keys[at], new.clone());
                        Update::Put
                    };
                    store.update_many(data, &keys, change).unwrap();
                }
            }
        }
    }
}

#[test]
fn a_batch_asks_each_filter_as_often_as_single_gets_do() {
    let (mut store, data) = open_as(&options(&SimDisk::new()), Access::Point);
    for run in 0..3 {
        // Each run spans all keys.
        [0, 9999].into_iter().for_each(|end| fill(&mut store, data, end..end + 1, 8));
        fill(&mut store, data, run * 1000..(run + 1) * 1000, 8);
        store.flush().unwrap();
    }
    let keys: Vec<_> = (1..4000).map(key).collect();
    keys.iter().for_each(|key| _ = store.get(data, key).unwrap());
    let singly = store.stats().filter_checks;
    store.get_many(data, &keys, |_, _| {}).unwrap();
    assert!(singly > 8000);
    assert_eq!(store.stats().filter_checks, 2 * singly);
}

#[test]
fn a_batch_of_merges_outlasts_the_cleanup_of_the_read_before_it() {
    let mut store = options(&SimDisk::new()).durability(Durability::Checkpoint).open(DIR).unwrap();
    let appending = KeyspaceOptions::new(Access::Point).merge(Merge::append());
    let lists = store.keyspace("lists", appending).unwrap();
    (1..100).for_each(|until| store.merge_until(lists, b"key", b"expires", until).unwrap());
    store.flush().unwrap();
    store.advance_clock(lists, 100).unwrap();
    store.merge(lists, b"key", b"a").unwrap();
    assert_eq!(store.get(lists, b"key").unwrap(), Some(&b"a"[..]));
    let append = |_, part: Option<&[u8]>, new: &mut Vec<u8>| {
        *new = [part.expect("the part in memory"), b"b"].concat();
        true
    };
    store.merge_many(lists, &[b"key"], append).unwrap();
    assert_eq!(store.get(lists, b"key").unwrap(), Some(&b"ab"[..]));
}
