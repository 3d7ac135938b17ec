//! Stores on a simulated disk, and ways to look at both.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use slackwater_engine::testing::SimDisk;
use slackwater_engine::{
    Access, ErrorKind, KeyRange, Keyspace, Options, PrefixRule, Resources, Result, Scan, Store,
    Update,
};
use slackwater_testkit::DEADLINE;
pub(crate) use slackwater_testkit::{Case, must_finish, seeds, setting};

pub(crate) const DIR: &str = "store";
pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const PATTERNS: [Access; 3] =
    [Access::Point, Access::Prefix(PrefixRule::Fixed(1)), Access::Queue { prefix_len: 1 }];

pub(crate) fn resources(memory: usize, workers: usize) -> Resources {
    Resources::builder().memory(memory).workers(workers).build().unwrap()
}

/// Options without threads, so that every run makes the same calls.
pub(crate) fn options(disk: &SimDisk) -> Options {
    Options::new().disk(disk).resources(&resources(64 * MIB, 0))
}

/// Opens [`DIR`] and its keyspace "data".
pub(crate) fn open_as(options: &Options, access: Access) -> (Store, Keyspace) {
    let mut store = options.open(DIR).unwrap();
    let data = store.keyspace("data", access).unwrap();
    (store, data)
}

pub(crate) fn open(disk: &SimDisk) -> (Store, Keyspace) {
    open_as(&options(disk), Access::Point)
}

pub(crate) fn key(number: u64) -> [u8; 8] {
    number.to_be_bytes()
}

/// Bytes that do not compress.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub(crate) fn fill(store: &mut Store, keyspace: Keyspace, numbers: Range<u64>, len: usize) {
    for number in numbers {
        store.put(keyspace, &key(number), &noise(number, len)).unwrap();
    }
}

/// Each key must have been counted `count` times.
pub(crate) fn count_up(store: &mut Store, data: Keyspace, numbers: Range<u64>, count: u8) {
    for number in numbers {
        let add_one = |old: Option<&[u8]>, new: &mut Vec<u8>| {
            assert_eq!(old.unwrap_or(&[0; 16]), [count; 16], "key {number}");
            new.extend([count + 1; 16]);
            Update::Put
        };
        store.update(data, &key(number), add_one).unwrap();
    }
}

/// The keyspace holds what [`fill`] wrote and nothing else.
#[track_caller]
pub(crate) fn assert_filled(
    store: &mut Store,
    keyspace: Keyspace,
    numbers: Range<u64>,
    len: usize,
) {
    let mut scan = store.scan(keyspace, KeyRange::all()).unwrap();
    for number in numbers {
        let entry = scan.next().unwrap().unwrap_or_else(|| panic!("key {number} is missing"));
        assert_eq!(entry.key, key(number));
        assert!(entry.value == noise(number, len), "key {number} has another value");
    }
    assert_eq!(scan.next().unwrap().map(|entry| entry.key), None);
}

/// Puts each word, as its own value.
pub(crate) fn put_words(store: &mut Store, keyspace: Keyspace, words: &str) {
    for word in words.split(' ') {
        store.put(keyspace, word.as_bytes(), word.as_bytes()).unwrap();
    }
}

/// The keys of a scan, escaped and joined by spaces.
pub(crate) fn words_of(scan: Result<Scan<'_>>) -> String {
    let (mut scan, mut words) = (scan.unwrap(), Vec::new());
    while let Some(entry) = scan.next().unwrap() {
        words.push(entry.key.escape_ascii().to_string());
    }
    words.join(" ")
}

pub(crate) fn words(store: &mut Store, keyspace: Keyspace) -> String {
    words_of(store.scan(keyspace, KeyRange::all()))
}

/// The keys that opening this disk finds.
pub(crate) fn words_on(disk: &SimDisk) -> String {
    let (mut store, data) = open(disk);
    words(&mut store, data)
}

/// The paths in [`DIR`] that end in `suffix`, oldest first.
pub(crate) fn files(disk: &SimDisk, suffix: &str) -> Vec<String> {
    let names = disk.names(DIR).into_iter().filter(|name| name.ends_with(suffix));
    names.map(|name| format!("{DIR}/{name}")).collect()
}

pub(crate) fn bytes_in(disk: &SimDisk, suffix: &str) -> usize {
    files(disk, suffix).iter().filter_map(|path| disk.read_file(path).ok()).map(|b| b.len()).sum()
}

/// Every file in [`DIR`] with its contents.
pub(crate) fn image(disk: &SimDisk) -> BTreeMap<String, Vec<u8>> {
    files(disk, "").into_iter().map(|path| (path.clone(), disk.read_file(path).unwrap())).collect()
}

/// A copy of the disk with one file edited.
pub(crate) fn edited(disk: &SimDisk, path: &str, edit: impl FnOnce(&mut Vec<u8>)) -> SimDisk {
    let (copy, mut bytes) = (disk.after_kill(), disk.read_file(path).unwrap());
    edit(&mut bytes);
    copy.write_file(path, &bytes).unwrap();
    copy
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, mentions: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(mentions), "{error:?} does not mention {mentions:?}");
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "the condition never came true");
        thread::sleep(Duration::from_millis(1));
    }
}
