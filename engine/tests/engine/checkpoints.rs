//! Taking, keeping and copying checkpoints.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use slackwater_engine::testing::{CallKind, Calls, Fault, Loss, SimDisk};
use slackwater_engine::{
    Access, Checkpoint, Durability, ErrorKind, KeyRange, Keyspace, Options, Retention, Store,
};

use crate::rig::{
    self, DIR, MIB, assert_fails, assert_filled, fill, must_finish, open_as, put_words, resources,
    words,
};

pub(crate) fn options(disk: &SimDisk) -> Options {
    rig::options(disk).durability(Durability::Checkpoint).retention(Retention::UntilReleased)
}

pub(crate) fn open(disk: &SimDisk) -> (Store, Keyspace) {
    open_as(&options(disk), Access::Point)
}

pub(crate) fn take(store: &mut Store) -> Checkpoint {
    store.checkpoint(b"").unwrap().wait().unwrap()
}

pub(crate) fn ids(store: &Store) -> Vec<u64> {
    store.checkpoints().iter().map(Checkpoint::id).collect()
}

fn names(checkpoint: &Checkpoint) -> BTreeSet<String> {
    checkpoint.files().into_iter().map(|file| file.name).collect()
}

pub(crate) fn restore(
    disk: &SimDisk,
    dir: &str,
    parts: &[(&Checkpoint, KeyRange)],
) -> (Store, Keyspace) {
    let parts = Vec::from_iter(parts.iter().map(|(from, range)| ((*from).clone(), range.clone())));
    let mut store = options(disk).restore(dir, &parts, b"").unwrap();
    let data = store.keyspace("data", Access::Point).unwrap();
    (store, data)
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn a_task_that_awaits_a_checkpoint_is_woken_by_its_failure() {
    for (fault, kind) in [(Fault::Full, ErrorKind::NoSpace), (Fault::Before, ErrorKind::Io)] {
        must_finish(move || {
            let disk = SimDisk::new();
            let (mut store, data) =
                open_as(&options(&disk).resources(&resources(64 * MIB, 1)), Access::Point);
            put_words(&mut store, data, "a");
            disk.fail(Calls::of(CallKind::Write), fault);
            let hold = disk.hold(Calls::any());
            let mut pending = store.checkpoint(b"").unwrap();
            let (signal, woken) = mpsc::channel();
            let waker = Waker::from(Arc::new(Signal(signal)));
            assert!(pin!(&mut pending).poll(&mut Context::from_waker(&waker)).is_pending());
            drop(hold);
            woken.recv().unwrap();
            assert_fails(pending.wait(), kind, ".table");
        });
    }
}

#[test]
fn without_workers_polling_a_checkpoint_does_the_work() {
    let (mut store, _) = open(&SimDisk::new());
    let polled = pin!(store.checkpoint(b"").unwrap()).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(checkpoint) = polled else { panic!("nothing would ever wake it") };
    assert_eq!(Vec::from_iter(checkpoint.unwrap().keyspaces()), [("data", "")]);
}

#[test]
fn the_writer_only_seals_and_the_rest_runs_in_the_background() {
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
fn a_checkpoint_released_while_it_is_committed_goes_with_the_next() {
    must_finish(|| {
        let disk = SimDisk::new();
        let (mut store, _) =
            open_as(&options(&disk).resources(&resources(64 * MIB, 1)), Access::Point);
        take(&mut store);
        let hold = disk.hold(Calls::of(CallKind::Rename).named("MANIFEST"));
        let pending = store.checkpoint(b"").unwrap();
        hold.wait_until_reached();
        store.release_checkpoint(2).unwrap();
        assert_fails(store.release_checkpoint(3), ErrorKind::InvalidInput, "3");
        drop(hold);
        pending.wait().unwrap();
        store.close().unwrap();
        let (mut store, _) = open(&disk);
        assert_eq!(ids(&store), [1, 2]);
        take(&mut store);
        assert_eq!(ids(&store), [1, 3]);
    });
}

#[test]
fn two_exports_to_one_directory_do_not_share_a_draft() {
    // The first sync is that of the table, and the second that of the checkpoint's own file.
    for sync in 0..2 {
        must_finish(move || {
            let disk = SimDisk::new();
            let (mut store, data) = open(&disk);
            fill(&mut store, data, 0..100, 100);
            let checkpoint = take(&mut store);
            let export = || {
                let checkpoint = checkpoint.clone();
                thread::spawn(move || checkpoint.export("remote"))
            };
            let before_rename = disk.hold(Calls::of(CallKind::SyncFile).nth(sync));
            let first = export();
            before_rename.wait_until_reached();
            let before_write = disk.hold(Calls::of(CallKind::Write).nth(0));
            let second = export();
            before_write.wait_until_reached();

            drop(before_rename);
            first.join().unwrap().unwrap().verify().unwrap();
            drop(before_write);
            second.join().unwrap().unwrap().verify().unwrap();
            assert_eq!(BTreeSet::from_iter(disk.names("remote")), names(&checkpoint));
        });
    }
}

#[test]
fn an_export_that_fails_leaves_no_draft() {
    for kind in [CallKind::Write, CallKind::SyncFile, CallKind::Rename] {
        let disk = SimDisk::new();
        let checkpoint = take(&mut open(&disk).0);
        disk.fail(Calls::of(kind), Fault::Before);
        assert_fails(checkpoint.export("remote"), ErrorKind::Io, "remote");
        assert_eq!(disk.names("remote"), [""; 0]);
    }
}

#[test]
fn an_export_has_the_bytes_of_the_file_even_if_they_would_be_encoded_otherwise() {
    const HEADER_LEN: usize = 16;
    const NUMBER_AT: usize = HEADER_LEN + 16;
    let disk = SimDisk::new();
    let name = take(&mut open(&disk).0).files().remove(0).name;
    let path = format!("{DIR}/{name}");
    let disk = rig::edited(&disk, &path, |bytes| {
        bytes.truncate(bytes.len() - 4);
        // The number 1 in two bytes.
        bytes.splice(NUMBER_AT..=NUMBER_AT, [0x81, 0]);
        bytes.extend(crc32fast::hash(&bytes[HEADER_LEN..]).to_le_bytes());
    });
    options(&disk).checkpoints_in(DIR).unwrap()[0].export("remote").unwrap();
    assert_eq!(disk.read_file(format!("remote/{name}")).unwrap(), disk.read_file(path).unwrap());
}

#[test]
fn retention_applies_only_when_a_checkpoint_completes() {
    let disk = SimDisk::new();
    let (mut store, _) = open(&disk);
    (0..4).for_each(|_| drop(take(&mut store)));
    store.close().unwrap();

    let keeps_one = rig::options(&disk);
    let (mut store, data) = open_as(&keeps_one, Access::Point);
    put_words(&mut store, data, "a");
    store.compact().unwrap();
    store.release_checkpoint(2).unwrap();
    store.close().unwrap();
    let mut store = keeps_one.open_at(DIR, 4).unwrap();
    assert_eq!(ids(&store), [1, 3, 4]);
    store.verify().unwrap();
    take(&mut store);
    assert_eq!(ids(&store), [5]);
}

#[test]
fn new_checkpoints_are_numbered_from_the_least_id() {
    let disk = SimDisk::new();
    let from = |id| options(&disk).least_checkpoint_id(id);
    let taken = [0, 10, 5, 1 << 55].map(|least| take(&mut from(least).open(DIR).unwrap()));
    assert_eq!(taken.each_ref().map(Checkpoint::id), [1, 10, 11, 1 << 55]);

    let parts = [(taken[1].clone(), KeyRange::all())];
    for (least, first) in [(3, 11), (20, 20)] {
        let mut store = from(least).restore(format!("from-{least}"), &parts, b"").unwrap();
        take(&mut store);
        assert_eq!(ids(&store), [first, first + 1]);
    }
    assert_eq!(take(&mut from(7).open_at(DIR, 1).unwrap()).id(), 7);
    assert_fails(from((1 << 55) + 1).open(DIR), ErrorKind::Limit, "checkpoint id");
}

/// A waker that calls the store, as a task does that is run in place.
struct Verifier(Mutex<Option<Store>>, mpsc::Sender<()>);

impl Wake for Verifier {
    fn wake(self: Arc<Self>) {
        self.0.lock().unwrap().as_ref().unwrap().verify().unwrap();
        self.1.send(()).unwrap();
    }
}

#[test]
fn a_waker_runs_with_no_lock_held() {
    for earlier_flush_fails in [false, true] {
        must_finish(move || {
            let disk = SimDisk::new();
            let (mut store, data) =
                open_as(&rig::options(&disk).resources(&resources(64 * MIB, 1)), Access::Point);
            put_words(&mut store, data, "a");
            if earlier_flush_fails {
                disk.fail(Calls::of(CallKind::Rename).named("MANIFEST"), Fault::Before);
            }
            let hold = disk.hold(Calls::of(CallKind::Create).named(".table"));
            store.seal().unwrap();
            let mut pending = store.checkpoint(b"").unwrap();
            let (signal, woken) = mpsc::channel();
            let verifier = Arc::new(Verifier(Mutex::new(Some(store)), signal));
            let waker = Waker::from(verifier.clone());
            assert!(pin!(&mut pending).poll(&mut Context::from_waker(&waker)).is_pending());
            drop(hold);
            woken.recv().unwrap();
            assert_eq!(pending.wait().is_err(), earlier_flush_fails);
            // The worker must not be the one to close the store.
            verifier.0.lock().unwrap().take();
        });
    }
}
