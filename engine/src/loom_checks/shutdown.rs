//! Closing a store, and calling off all work, at any moment.

use super::{DIR, KEY, Scene, check, spawn};
use crate::{Durability, ErrorKind};

#[test]
fn a_closed_store_has_no_work_running_and_no_file_open() {
    check(|| {
        let scene = Scene::new(1, Durability::Logged);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, b"a").unwrap();
        loom::explore();
        store.seal().unwrap();
        store.close().unwrap();
        loom::stop_exploring();
        assert_eq!((scene.disk.open_handles(), scene.disk.mappings()), (0, 0));
        assert_eq!(scene.resources.memory_used(), 0);
        let (mut store, list) = scene.open(DIR);
        assert_eq!(store.get(list, KEY).unwrap().unwrap(), b"a");
    });
}

#[test]
fn a_shutdown_releases_whoever_waits() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, b"a").unwrap();
        let resources = scene.resources.clone();
        loom::explore();
        let shutdown = spawn(move || resources.shutdown());
        let outcome = store.checkpoint(b"").and_then(|pending| pending.wait());
        shutdown.join().unwrap();
        loom::stop_exploring();
        assert_eq!(store.put(list, KEY, b"").unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(store.get(list, KEY).unwrap().unwrap(), b"a");
        drop(store);
        match outcome {
            Ok(_) => assert_eq!(scene.options.checkpoints_in(DIR).unwrap().len(), 1),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
        }
    });
}

#[test]
fn dropping_the_last_handle_joins_idle_and_busy_workers() {
    check(|| {
        let scene = Scene::new(2, Durability::Checkpoint);
        let (mut store, list) = scene.open(DIR);
        store.merge(list, KEY, b"a").unwrap();
        let disk = scene.disk.clone();
        drop(scene);
        loom::explore();
        let pending = store.checkpoint(b"").unwrap();
        drop(store);
        loom::stop_exploring();
        assert!(pending.is_done());
        assert_eq!(pending.wait().unwrap().id(), 1);
        assert_eq!(disk.open_handles(), 0);
    });
}
