//! Going back to a checkpoint, and making new stores out of ranges of checkpoints.

use slackwater_engine::testing::{CallKind, Calls, Fault, Loss, SimDisk};
use slackwater_engine::{Access, ErrorKind, KeyRange, Options, Store};

use crate::checkpoints::{ids, open, options, restore, take};
use crate::rig::{
    DIR, assert_fails, assert_filled, bytes_in, files, fill, image, key, put_words, words,
};

#[test]
fn a_rollback_never_gives_an_old_name_to_new_contents() {
    let disk = SimDisk::new();
    let (mut store, _) = open(&disk);
    take(&mut store);
    store.close().unwrap();
    let before = image(&disk);
    assert_fails(options(&disk).open_at(DIR, 9), ErrorKind::InvalidInput, "9");
    assert_eq!(image(&disk), before);

    let branches = [b"A", b"B"].map(|value| {
        let mut store = options(&disk).open_at(DIR, 1).unwrap();
        let data = store.keyspace("data", Access::Point).unwrap();
        assert_eq!((ids(&store), words(&mut store, data)), (vec![1], String::new()));
        store.put(data, b"k", value).unwrap();
        (take(&mut store).export("remote").unwrap(), value)
    });
    for (checkpoint, value) in branches {
        let (mut store, data) =
            restore(&disk, &format!("{value:?}"), &[(&checkpoint, KeyRange::all())]);
        assert_eq!(store.get(data, b"k").unwrap().unwrap(), value);
    }
}

#[test]
fn rescaling_rewrites_no_table_and_frees_foreign_bytes_in_the_end() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..10_000, 100);
    let (whole, whole_bytes) = (take(&mut store), bytes_in(&disk, ".table") as u64);
    let ranges = [KeyRange::new(b"", &key(1000)), KeyRange::starting_at(&key(1000))];

    disk.start_trace();
    let (mut low, low_data) = restore(&disk, "low", &[(&whole, ranges[0].clone())]);
    let (mut high, _) = restore(&disk, "high", &[(&whole, ranges[1].clone())]);
    let halves = [take(&mut low), take(&mut high)];
    let parts = [(&halves[0], ranges[0].clone()), (&halves[1], ranges[1].clone())];
    let (mut joined, data) = restore(&disk, "joined", &parts);
    let writes_a_table = |call: &&slackwater_engine::testing::Call| {
        call.kind == CallKind::Write && call.path.to_str().unwrap().contains(".table")
    };
    assert_eq!(disk.trace().iter().find(writes_a_table), None);
    assert_filled(&mut joined, data, 0..10_000, 100);

    low.wait_idle().unwrap();
    assert!(low.stats().table_bytes < whole_bytes / 5, "{:?}", low.stats());
    assert_filled(&mut low, low_data, 0..1000, 100);
}

#[test]
fn a_restored_store_stands_alone_with_or_without_hard_links() {
    for can_link in [true, false] {
        let disk = SimDisk::new();
        let (mut store, data) = open(&disk);
        fill(&mut store, data, 0..100, 100);
        let source = take(&mut store);
        store.close().unwrap();
        let before = image(&disk);
        if !can_link {
            disk.fail(Calls::of(CallKind::Link), Fault::CrossDevice);
        }
        let (mut busy, data) = restore(&disk, "busy", &[(&source, KeyRange::all())]);
        drop(restore(&disk, "idle", &[(&source, KeyRange::all())]));
        fill(&mut busy, data, 0..100, 5);
        busy.compact().unwrap();
        take(&mut busy);
        assert_eq!(image(&disk), before);

        disk.erase(DIR).unwrap();
        let mut idle = options(&disk.after_power_cut(Loss::Everything)).open("idle").unwrap();
        let data = idle.keyspaces()[0].keyspace;
        assert_filled(&mut idle, data, 0..100, 100);
    }
}

#[test]
fn a_restore_refuses_overlapping_parts_and_an_occupied_directory() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    put_words(&mut store, data, "a");
    let part = (take(&mut store), KeyRange::all());
    store.close().unwrap();
    let before = image(&disk);
    let twice = options(&disk).restore("new", &[part.clone(), part.clone()], b"");
    assert_fails(twice, ErrorKind::InvalidInput, "overlap");
    assert_eq!(disk.names("new"), [""; 0]);
    assert_fails(options(&disk).restore(DIR, &[part], b""), ErrorKind::InvalidInput, DIR);
    assert_eq!(image(&disk), before);
}

#[test]
fn stores_and_exports_are_not_taken_for_each_other() {
    let disk = SimDisk::new();
    let (mut store, _) = open(&disk);
    let checkpoint = take(&mut store);
    assert_fails(checkpoint.export(DIR), ErrorKind::InvalidInput, "a store is in");
    checkpoint.export("remote").unwrap();
    assert_fails(options(&disk).open("remote"), ErrorKind::Incompatible, "restore from it");

    assert_fails(options(&disk).restore("new", &[], b""), ErrorKind::InvalidInput, "at least one");
    assert_fails(options(&disk).open_at("new", 1), ErrorKind::InvalidInput, "checkpoint 1");
    assert_eq!(disk.names("new"), [""; 0]);
    disk.fail(Calls::of(CallKind::Write).nth(0), Fault::Full);
    let restored = options(&disk).restore("new", &[(checkpoint, KeyRange::all())], b"");
    assert_fails(restored, ErrorKind::NoSpace, "new");
    assert_fails(options(&disk).open("new"), ErrorKind::Incompatible, "restore again");
}

#[test]
fn going_back_to_no_checkpoint_empties_the_store() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    put_words(&mut store, data, "a");
    take(&mut store);
    store.close().unwrap();
    let _emptied = options(&disk).open_empty(DIR).unwrap();
    assert_eq!(files(&disk, "").len(), 2);
    let store = options(&disk.after_power_cut(Loss::Everything)).open(DIR).unwrap();
    assert_eq!((store.keyspaces().len(), ids(&store)), (0, vec![]));
}

#[test]
fn a_range_whose_source_lacks_a_keyspace_keeps_an_unstarted_clock() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    store.advance_clock(data, 100).unwrap();
    let (ahead, unused) = (take(&mut store), take(&mut options(&disk).open("unused").unwrap()));
    let parts = [(&ahead, KeyRange::new(b"a", b"m")), (&unused, KeyRange::new(b"m", b"z"))];
    let (store, data) = restore(&disk, "joined", &parts);
    assert_eq!([b"b", b"n"].map(|key| store.clock(data, key).unwrap()), [100, i64::MIN]);
}

#[test]
fn a_restore_on_a_real_disk_links_the_tables() {
    use std::os::unix::fs::MetadataExt;
    let dir = tempfile::tempdir().unwrap();
    let mut store = Store::open(dir.path().join("source")).unwrap();
    let data = store.keyspace("data", Access::Point).unwrap();
    fill(&mut store, data, 0..100, 100);
    let checkpoint = take(&mut store);
    let table = checkpoint.files().remove(0).name;
    let parts = [(checkpoint, KeyRange::all())];
    let mut copy = Options::new().restore(dir.path().join("copy"), &parts, b"").unwrap();
    assert_eq!(copy.dir().join(table).metadata().unwrap().nlink(), 2);
    let data = copy.keyspace("data", Access::Point).unwrap();
    assert_filled(&mut copy, data, 0..100, 100);
}
