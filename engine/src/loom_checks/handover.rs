//! A sealed memtable passes to the flusher while the writer and other readers use it.

use super::{DIR, KEY, Scene, check, spawn};
use crate::testing::Loss;
use crate::{Durability, ErrorKind};

#[test]
fn the_writer_sees_each_operand_once_while_memtables_become_tables() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, b"a").unwrap();
        loom::explore();
        store.seal().unwrap();
        store.merge(list, KEY, b"b").unwrap();
        assert_eq!(store.get(list, KEY).unwrap().unwrap(), b"ab");
        store.flush().unwrap();
        loom::stop_exploring();
        assert_eq!(store.get(list, KEY).unwrap().unwrap(), b"ab");
        assert_eq!((store.stats().memtable_bytes, store.stats().flushes), (0, 2));
    });
}

#[test]
fn a_memtable_stays_charged_until_the_flusher_and_the_last_reader_let_go() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, &[7; 50_000]).unwrap();
        let (snapshot, resources) = (store.snapshot().unwrap(), scene.resources.clone());
        loom::explore();
        let reader = spawn(move || {
            assert!(resources.memory_used() >= 50_000);
            assert_eq!(snapshot.get(list, KEY).unwrap().unwrap().len(), 50_000);
        });
        store.flush().unwrap();
        reader.join().unwrap();
        loom::stop_exploring();
        assert_eq!(scene.resources.memory_used(), store.stats().index_bytes);
    });
}

#[test]
fn a_checkpoint_that_races_with_its_release_is_either_durable_or_absent() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, b"a").unwrap();
        loom::explore();
        let pending = store.checkpoint(b"").unwrap();
        store.release_checkpoint(pending.id()).unwrap();
        let outcome = pending.wait();
        loom::stop_exploring();
        store.wait_idle().unwrap();
        let survivor = scene.options.clone().disk(&scene.disk.after_power_cut(Loss::Everything));
        let durable = survivor.checkpoints_in(DIR).unwrap().len();
        match outcome {
            Ok(_) => assert_eq!(durable, 1),
            Err(error) => assert_eq!((error.kind(), durable), (ErrorKind::Closed, 0)),
        }
    });
}
