//! Taking, keeping, copying and restoring checkpoints.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use slackwater_engine::testing::{CallKind, Calls, Fault, Loss, SimDisk};
use slackwater_engine::{
    Access, Checkpoint, Durability, ErrorKind, KeyRange, Keyspace, Options, Retention, Store,
};

use crate::rig::{
    self, DIR, MIB, assert_fails, assert_filled, bytes_in, fill, image, key, must_finish, open_as,
    put_words, resources, words,
};

fn options(disk: &SimDisk) -> Options {
    rig::options(disk).durability(Durability::Checkpoint).retention(Retention::UntilReleased)
}

fn open(disk: &SimDisk) -> (Store, Keyspace) {
    open_as(&options(disk), Access::Point)
}

fn take(store: &mut Store) -> Checkpoint {
    store.checkpoint(b"").unwrap().wait().unwrap()
}

fn ids(store: &Store) -> Vec<u64> {
    store.checkpoints().iter().map(Checkpoint::id).collect()
}

fn names(checkpoint: &Checkpoint) -> BTreeSet<String> {
    checkpoint.files().into_iter().map(|file| file.name).collect()
}

fn restore(disk: &SimDisk, dir: &str, parts: &[(&Checkpoint, KeyRange)]) -> (Store, Keyspace) {
    let parts = Vec::from_iter(parts.iter().map(|(from, range)| ((*from).clone(), range.clone())));
    let mut store = options(disk).restore(dir, &parts, b"").unwrap();
    let data = store.keyspace("data", Access::Point).unwrap();
    (store, data)
}

#[test]
fn the_writer_only_seals_and_the_rest_runs_in_the_background() {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    must_finish(|| {
        let disk = SimDisk::new();
        let (mut store, data) =
            open_as(&options(&disk).resources(&resources(64 * MIB, 1)), Access::Point);
        put_words(&mut store, data, "a");
        let hold = disk.hold(Calls::any());
        let mut pending = pin!(store.checkpoint(b"offset 7").unwrap());
        put_words(&mut store, data, "b");
        let (signal, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(Signal(signal)));
        assert!(pending.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

        drop(hold);
        woken.recv().unwrap();
        let Poll::Ready(checkpoint) = pending.poll(&mut Context::from_waker(&waker)) else {
            panic!("woken before it was done");
        };
        assert_eq!(checkpoint.unwrap().metadata(), b"offset 7");
        let (mut store, data) = open(&disk.after_power_cut(Loss::Everything));
        assert_eq!(words(&mut store, data), "a");
        assert_eq!(store.checkpoints()[0].metadata(), b"offset 7");
    });
}

#[test]
fn checkpoints_share_unchanged_tables_and_an_export_copies_only_new_ones() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    fill(&mut store, data, 0..10_000, 100);
    let first = take(&mut store);
    first.export("remote").unwrap();
    fill(&mut store, data, 10_000..10_010, 100);
    let second = take(&mut store);
    let new_files = second.files().into_iter().filter(|file| !names(&first).contains(&file.name));
    let new_bytes: u64 = new_files.map(|file| file.len).sum();
    assert!(new_bytes < 3000, "{new_bytes}");

    let before = disk.used_bytes();
    disk.start_trace();
    let exported = second.export("remote").unwrap();
    assert_eq!(disk.used_bytes() - before, new_bytes);
    assert_eq!(disk.trace().iter().filter(|call| call.kind == CallKind::Create).count(), 2);
    let (mut store, data) = restore(&disk, "copy", &[(&exported, KeyRange::all())]);
    assert_filled(&mut store, data, 0..10_010, 100);
}

#[test]
fn copies_of_the_listed_files_are_a_checkpoint() {
    let (disk, far) = (SimDisk::new(), SimDisk::new());
    let (mut store, data) = open(&disk);
    put_words(&mut store, data, "a b");
    for file in take(&mut store).files() {
        let bytes = disk.read_file(format!("{DIR}/{}", file.name)).unwrap();
        assert_eq!(bytes.len() as u64, file.len);
        far.write_file(format!("copies/{}", file.name), &bytes).unwrap();
    }
    let found = options(&far).checkpoints_in("copies").unwrap();
    let (mut store, data) = restore(&far, DIR, &[(&found[0], KeyRange::all())]);
    assert_eq!(words(&mut store, data), "a b");
}

#[test]
fn files_live_as_long_as_a_retained_or_held_checkpoint_needs_them() {
    let disk = SimDisk::new();
    let (mut store, data) = open_as(&options(&disk).retention(Retention::Last(2)), Access::Point);
    let mut rewrite = || {
        fill(&mut store, data, 0..100, 100);
        store.compact().unwrap();
        take(&mut store)
    };
    let held = rewrite();
    (0..4).for_each(|_| drop(rewrite()));
    assert_eq!(ids(&store), [4, 5]);
    held.export("late").unwrap();
    drop(held);
    store.wait_idle().unwrap();
    let mut needed: BTreeSet<_> = store.checkpoints().iter().flat_map(names).collect();
    needed.extend(["LOCK", "MANIFEST"].map(String::from));
    assert_eq!(BTreeSet::from_iter(disk.names(DIR)), needed);
}

#[test]
fn releasing_or_aborting_one_checkpoint_leaves_the_others_whole() {
    let disk = SimDisk::new();
    let (mut store, data) = open(&disk);
    put_words(&mut store, data, "a");
    take(&mut store);
    let [aborted, kept] = ["b", "c"].map(|word| {
        put_words(&mut store, data, word);
        store.checkpoint(b"").unwrap()
    });
    store.release_checkpoint(aborted.id()).unwrap();
    assert_fails(aborted.wait(), ErrorKind::Closed, "2");
    kept.wait().unwrap();
    assert_eq!(ids(&store), [1, 3]);
    store.release_checkpoint(1).unwrap();
    store.release_checkpoint(3).unwrap();
    store.wait_idle().unwrap();

    let (mut store, data) = open(&disk.after_power_cut(Loss::Everything));
    assert_eq!((ids(&store), words(&mut store, data)), (vec![3], "a b c".into()));
}

#[test]
fn a_rollback_never_gives_an_old_name_to_new_contents() {
    let disk = SimDisk::new();
    let (mut store, _) = open(&disk);
    take(&mut store);
    store.close().unwrap();
    let before = image(&disk);
    assert_fails(options(&disk).open_at(DIR, Some(9)), ErrorKind::InvalidInput, "9");
    assert_eq!(image(&disk), before);

    let branches = [b"A", b"B"].map(|value| {
        let mut store = options(&disk).open_at(DIR, Some(1)).unwrap();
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
