//! Bytes of a real table that change while it is open, and after they were first read.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use slackwater_engine::{
    Compression, ErrorKind, KeyRange, Keyspace, Options, ReadMode, Result, Store, Update,
};
use slackwater_testkit::copy_folder;

use crate::rig::{Case, MIB, PATTERNS, fill, key, noise, resources};

fn options() -> Options {
    Options::new().resources(&resources(64 * MIB, 0))
}

fn tables(dir: &Path) -> Vec<PathBuf> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "table")).collect()
}

fn flip(table: &Path, offset: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(table).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (offset % 8)], offset).unwrap();
}

fn scan(store: &mut Store, keyspace: Keyspace, range: KeyRange) -> Result<Vec<u8>> {
    let (mut scan, mut all) = (store.scan(keyspace, range)?, Vec::new());
    while let Some(entry) = scan.next()? {
        all.extend([entry.key, entry.value].concat());
    }
    Ok(all)
}

/// Reads each key, each key's first byte as a prefix, all keys in a batch, and everything.
fn answers(store: &mut Store, keyspace: Keyspace, keys: &[Vec<u8>]) -> Vec<Result<Vec<u8>>> {
    let mut answers = vec![scan(store, keyspace, KeyRange::all())];
    for key in keys {
        answers.push(store.get(keyspace, key).map(|value| value.unwrap_or(b"absent").to_vec()));
        let mut seen = Vec::new();
        let updated = store.update(keyspace, key, |old, _| {
            seen.extend(old.unwrap_or(b"absent"));
            Update::Keep
        });
        answers.push(updated.map(|()| seen));
        answers.push(scan(store, keyspace, KeyRange::prefix(&key[..1])));
    }
    let mut seen = Vec::new();
    let batch = store.get_many(keyspace, keys, |_, value| seen.extend(value.unwrap_or(b"absent")));
    answers.push(batch.map(|()| seen));
    answers
}

/// Flips a bit at each `stride` of each table in turn, and says how many flips were noticed.
fn rot(store: &mut Store, keyspace: Keyspace, keys: &[Vec<u8>], stride: usize) -> usize {
    let right = Vec::from_iter(answers(store, keyspace, keys).into_iter().map(Result::unwrap));
    let mut noticed = 0;
    for table in tables(store.dir()) {
        for offset in (0..table.metadata().unwrap().len()).step_by(stride) {
            flip(&table, offset);
            let answers = answers(store, keyspace, keys);
            noticed += usize::from(answers.iter().any(Result::is_err));
            for (answer, right) in answers.iter().zip(&right) {
                match answer {
                    Ok(answer) => assert!(answer == right, "a wrong answer for {offset}"),
                    Err(error) => assert_eq!(
                        (error.kind(), error.path()),
                        (ErrorKind::Corruption, Some(&*table))
                    ),
                }
            }
            flip(&table, offset);
        }
    }
    noticed
}

#[test]
fn no_read_gives_a_byte_that_has_changed_since_it_was_first_read() {
    use Compression::{Always, Dense, Never};
    let keys = Vec::from_iter((0..12).map(|number| vec![number / 4, number]));
    for (access, compression) in
        PATTERNS.into_iter().flat_map(|it| [Never, Always, Dense].map(|c| (it, c)))
    {
        // Short entries are copied into the index.
        let modes = [ReadMode::Mapped, ReadMode::Positional].map(|it| [(it, 16), (it, 30)]);
        for &(read_mode, len) in modes.as_flattened() {
            let _case = Case(format!("{access:?}, {compression:?}, {read_mode:?}, {len}"));
            let dir = tempfile::tempdir().unwrap();
            let mut store =
                options().compression(compression).read_mode(read_mode).open(&dir).unwrap();
            let data = store.keyspace("data", access).unwrap();
            keys[1..].iter().for_each(|key| store.put(data, key, &vec![key[1]; len]).unwrap());
            store.flush().unwrap();
            let noticed = rot(&mut store, data, &keys, 1);
            // Other reads are served by the cache, which is sound.
            let is_cached = read_mode == ReadMode::Positional || compression == Dense;
            assert!(is_cached || noticed > 100, "{noticed}");
        }
    }
}

#[test]
fn nor_does_a_read_of_format_1() {
    let dir = tempfile::tempdir().unwrap();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pinned/v1/never"), dir.path());
    let mut store = options().open(&dir).unwrap();
    let point = store.keyspaces().into_iter().find(|info| info.name == "point").unwrap().keyspace;
    assert!(rot(&mut store, point, &[b"key-007".into(), b"noise-07".into()], 211) > 100);
}

#[test]
fn a_scan_that_is_under_way_gives_no_changed_byte() {
    for (access, count) in PATTERNS.into_iter().flat_map(|it| [(it, 10), (it, 200)]) {
        let dir = tempfile::tempdir().unwrap();
        let mut store = options().open(&dir).unwrap();
        let data = store.keyspace("data", access).unwrap();
        fill(&mut store, data, 0..count, 100);
        store.flush().unwrap();
        let mut scan = store.scan(data, KeyRange::prefix(&[0])).unwrap();
        scan.next().unwrap().unwrap();
        (150..1000).for_each(|offset| flip(&tables(dir.path())[0], offset));
        for number in 1..count {
            let entry = scan.next().unwrap().unwrap();
            assert_eq!((entry.key, entry.value), (&key(number)[..], &noise(number, 100)[..]));
        }
    }
}
