//! Each kind of index and filter gives the answers that a table's entries do.

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{
    Access, Compression, Durability, KeyRange, Keyspace, Options, PrefixRule, ReadMode, Store,
};

use crate::rig::{Case, KIB, MIB, fill, key, noise, open_as, options, resources};

/// Singly and in a batch.
#[track_caller]
fn assert_gets(
    (store, data): (&mut Store, Keyspace),
    count: u64,
    expected: impl Fn(u64) -> Option<Vec<u8>>,
) {
    for number in 0..count {
        assert_eq!(store.get(data, &key(number)).unwrap(), expected(number).as_deref(), "{number}");
    }
    let check = |at: usize, found: Option<&[u8]>| {
        assert_eq!(found, expected(at as u64).as_deref(), "{at} of a batch");
    };
    store.get_many(data, &Vec::from_iter((0..count).map(key)), check).unwrap();
}

#[test]
fn one_long_entry_may_stand_anywhere_among_short_ones() {
    const KEYS: u64 = 1500;
    let places = [0, 1, 226, 227, 228, 700, KEYS - 1, KEYS];
    for (long, len) in places.into_iter().flat_map(|at| [(at, 21), (at, 20 * KIB)]) {
        for read_mode in [ReadMode::Mapped, ReadMode::Positional] {
            let _case = Case(format!("{len} bytes at {long}, {read_mode:?}"));
            let value = |number| noise(number, if number == long { len } else { 8 });
            let options = options(&SimDisk::new()).read_mode(read_mode);
            let (mut store, data) = open_as(&options, Access::Point);
            (0..KEYS).for_each(|number| store.put(data, &key(2 * number), &value(number)).unwrap());
            store.flush().unwrap();
            store.verify().unwrap();
            assert_gets((&mut store, data), 2 * KEYS, |at| (at % 2 == 0).then(|| value(at / 2)));
        }
    }
}

#[test]
fn short_entries_keep_their_deletes_and_expiries_through_a_reopening() {
    for read_mode in [ReadMode::Mapped, ReadMode::Positional] {
        let options = options(&SimDisk::new()).read_mode(read_mode);
        let (mut store, data) = open_as(&options, Access::Point);
        fill(&mut store, data, 0..4000, 100);
        store.flush().unwrap();
        let short = |number: u64| noise(number, number as usize % 13);
        for number in 0..4000 {
            match number % 5 {
                0 => store.delete(data, &key(number)),
                1 => store.put_until(data, &key(number), &short(number), 10),
                2 => store.put_until(data, &key(number), &short(number), 30),
                3 => store.put(data, &key(number), &short(number)),
                _ => Ok(()),
            }
            .unwrap();
        }
        store.put(data, b"", b"").unwrap();
        store.flush().unwrap();
        store.close().unwrap();

        let (mut store, data) = open_as(&options, Access::Point);
        store.verify().unwrap();
        store.advance_clock(data, 20).unwrap();
        assert_eq!(store.get(data, b"").unwrap(), Some(&b""[..]));
        assert_gets((&mut store, data), 4000, |number| match number % 5 {
            0 | 1 => None,
            2 | 3 => Some(short(number)),
            _ => Some(noise(number, 100)),
        });
    }
}

/// Its tables are large enough for filters in memory.
fn with_large_tables(access: Access, compression: Compression) -> (Options, Store, Keyspace) {
    let options = options(&SimDisk::new()).resources(&resources(128 * MIB, 0));
    let options = options.durability(Durability::Checkpoint).compression(compression);
    let (mut store, data) = open_as(&options, access);
    for first in [0, 2] {
        (first..160_000).step_by(4).for_each(|at| store.put(data, &key(at), &long(at)).unwrap());
        store.flush().unwrap();
    }
    store.compact().unwrap();
    (options, store, data)
}

fn long(number: u64) -> Vec<u8> {
    key(number).repeat(12)
}

#[test]
fn a_filter_in_memory_hides_no_key_or_prefix_and_counts_as_the_memory_of_tables() {
    for access in [Access::Point, Access::Prefix(PrefixRule::Fixed(8))] {
        for compression in [Compression::Never, Compression::Always] {
            let _case = Case(format!("{access:?}, {compression:?}"));
            let (options, mut store, data) = with_large_tables(access, compression);
            let expected = |number| (number % 2 == 0).then(|| long(number));
            assert_gets((&mut store, data), 160_000, expected);
            for number in (0..160_000).step_by(7) {
                let mut scan = store.scan(data, KeyRange::prefix(&key(number))).unwrap();
                assert_eq!(scan.next().unwrap().map(|it| it.value), expected(number).as_deref());
            }
            let with_filters = store.stats().index_bytes;
            store.checkpoint(b"").unwrap().wait().unwrap();
            store.close().unwrap();

            let (mut store, data) = open_as(&options, access);
            assert_gets((&mut store, data), 160_000, expected);
            let bits_per_key = 8 * (with_filters - store.stats().index_bytes) / 80_000;
            assert!((5..=6).contains(&bits_per_key), "{bits_per_key}");
        }
    }
}

#[test]
fn a_store_that_looks_up_in_batches_spares_its_tables_the_copies() {
    let [singly, in_batches] = [1, 64].map(|batch_len| {
        let (mut store, data) = open_as(&options(&SimDisk::new()), Access::Point);
        let keys = Vec::from_iter((0..5000).map(key));
        let mut flushed = Vec::new();
        for _ in 0..3 {
            for keys in keys.chunks(batch_len) {
                match keys {
                    [key] => drop(store.get(data, key).unwrap()),
                    _ => store.get_many(data, keys, |_, _| {}).unwrap(),
                }
            }
            fill(&mut store, data, 0..5000, 16);
            store.flush().unwrap();
            flushed.push(store.stats().flushed_bytes);
        }
        assert_gets((&mut store, data), 6000, |at| (at < 5000).then(|| noise(at, 16)));
        flushed[2] - flushed[1]
    });
    assert!(in_batches < singly / 5 * 4, "{in_batches} and {singly}");
}

#[test]
fn an_absent_key_with_the_tag_of_a_compressed_one_is_not_found() {
    let tag = |number: u64| xxhash_rust::xxh3::xxh3_64(&key(number)) as u16;
    let options = options(&SimDisk::new()).compression(Compression::Always);
    for same_tag in 0..3 {
        let (mut store, data) = open_as(&options.clone().disk(&SimDisk::new()), Access::Point);
        // So few keys share one line of the index.
        let stored = [0, 1, u64::MAX];
        stored.iter().for_each(|&at| store.put(data, &key(at), &long(at)).unwrap());
        store.flush().unwrap();
        let absent = (2..).find(|&at| tag(at) == tag(stored[same_tag])).unwrap();
        assert_eq!(store.get(data, &key(absent)).unwrap(), None);
        assert_eq!(store.stats().cache_misses, 1, "a block was read");
        stored
            .iter()
            .for_each(|&at| assert_eq!(store.get(data, &key(at)).unwrap().unwrap(), long(at)));
    }
}
