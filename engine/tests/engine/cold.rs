//! What reads take from a real disk when the system has nothing cached.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use rustix::fs::{Advice, fadvise};
use slackwater_engine::{Access, KeyRange, Keyspace, Options, Queue, Store};

use crate::rig::*;

const ENTRIES: u64 = 200_000;
const ACCESS: [Access; 2] = [Access::Point, Access::Queue { prefix_len: 1 }];

/// The bytes that this thread has had read from disks, and how often it has waited for a page.
fn counts() -> [u64; 2] {
    let [io, stat] =
        ["io", "stat"].map(|it| fs::read_to_string(format!("/proc/thread-self/{it}")).unwrap());
    let bytes = io.lines().find_map(|line| line.strip_prefix("read_bytes: "));
    let faults = stat.rsplit_once(") ").unwrap().1.split(' ').nth(9);
    [bytes, faults].map(|count| count.unwrap().parse().unwrap())
}

fn open_in(dir: &Path, access: Access, workers: usize) -> (Store, Keyspace) {
    let mut store = Options::new().resources(&resources(256 * MIB, workers)).open(dir).unwrap();
    let data = store.keyspace("data", access).unwrap();
    (store, data)
}

fn cold(
    dir: &Path,
    (access, workers): (Access, usize),
    read: impl FnOnce(&mut Store, Keyspace),
) -> [u64; 2] {
    let (mut store, data) = open_in(dir, access, workers);
    for entry in fs::read_dir(dir).unwrap() {
        fadvise(File::open(entry.unwrap().path()).unwrap(), 0, None, Advice::DontNeed).unwrap();
    }
    let before = counts();
    read(&mut store, data);
    let [bytes, faults] = counts();
    assert!(bytes > before[0], "the build folder must be on a disk");
    [bytes - before[0], faults - before[1]]
}

fn key_of(number: u64) -> Vec<u8> {
    [&[number as u8 % 4][..], &key(number)].concat()
}

#[test]
fn a_get_reads_a_few_pages_while_scans_polls_and_compactions_read_ahead() {
    for access in ACCESS {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (mut store, data) = open_in(dir.path(), access, 0);
        (0..ENTRIES).for_each(|n| store.put(data, &key_of(n), &noise(n, 100)).unwrap());
        store.compact().unwrap();
        let pages = store.stats().table_bytes / 4096;
        store.close().unwrap();

        let [bytes, _] = cold(dir.path(), (access, 0), |store, data| {
            (0..20).for_each(|n| assert!(store.get(data, &key_of(n * 9_973)).unwrap().is_some()));
        });
        assert!(bytes / 20 <= 32 << 10, "{bytes}");

        let passes: [fn(&mut Store, Keyspace); 4] = [
            |store, data| drain(store.scan(data, KeyRange::all()).unwrap()),
            |store, data| drain(store.scan_reverse(data, KeyRange::all()).unwrap()),
            |store, _| store.compact().unwrap(),
            |store, data| {
                assert_eq!(store.consume(Queue::new(data, 1), usize::MAX).unwrap() as u64, ENTRIES);
            },
        ];
        for (number, pass) in passes.into_iter().enumerate() {
            let [_, faults] = cold(dir.path(), (access, 0), pass);
            assert!(faults < pages / 8, "pass {number} waited for {faults} of {pages} pages");
        }
    }
}

fn drain(mut scan: slackwater_engine::Scan<'_>) {
    let entries = std::iter::from_fn(|| scan.next().unwrap().map(drop));
    assert_eq!(entries.count() as u64, ENTRIES);
}

#[test]
fn after_a_restart_gets_stay_small_and_a_job_at_work_has_the_files_read_in_bulk() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (mut store, data) = open_in(dir.path(), Access::Point, 0);
    (0..ENTRIES).for_each(|n| store.put(data, &key_of(n), &noise(n, 400)).unwrap());
    store.compact().unwrap();
    store.close().unwrap();

    let keys = |numbers: Range<u64>| numbers.map(|n| key_of(n * 9_973 % ENTRIES));
    let rewrite = |store: &mut Store, data, numbers| {
        for key in keys(numbers) {
            let value = store.get(data, &key).unwrap().unwrap().to_vec();
            store.put(data, &key, &value).unwrap();
        }
    };
    // The one worker takes its turns in order, so each compaction follows the reading of a file.
    let let_the_background_work = |store: &mut Store| {
        (0..=store.stats().tables).for_each(|_| store.flush().and(store.wait_idle()).unwrap());
    };
    let [_, faults] = cold(dir.path(), (Access::Point, 1), |store, data| {
        assert!(keys(0..2000).all(|key| store.get(data, &key).unwrap().is_some()));
        let_the_background_work(store);
        assert!(keys(2000..4000).all(|key| store.get(data, &key).unwrap().is_some()));
    });
    assert!(faults > 3000, "gets alone had the files read: {faults} faults");
    let [bytes, faults] = cold(dir.path(), (Access::Point, 0), |store, data| {
        let keys: Vec<_> = keys(0..4000).collect();
        store.get_many(data, &keys, |_, value| assert!(value.is_some())).unwrap();
    });
    assert!(bytes / 4000 <= 32 << 10 && faults < 3000, "a batch: {bytes} bytes, {faults} faults");
    let [bytes, faults] = cold(dir.path(), (Access::Point, 1), |store, data| {
        rewrite(store, data, 0..1000);
        let_the_background_work(store);
        rewrite(store, data, 1000..20_000);
    });
    assert!(bytes / 1000 <= 32 << 10 && faults < 4000, "{bytes} bytes, {faults} faults");
}
