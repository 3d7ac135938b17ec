//! Writers that find the shared budget used up.

use super::{DIR, KEY, Scene, check, spawn};
use crate::{Durability, Keyspace, StallCause, Store};

/// More than a store's share.
const OPERAND: &[u8] = &[7; 10_000];

fn write_twice((mut store, list): (Store, Keyspace)) -> (Store, Keyspace) {
    store.merge(list, KEY, OPERAND).unwrap();
    store.merge(list, KEY, OPERAND).unwrap();
    (store, list)
}

#[test]
fn two_writers_get_through_a_pool_that_never_comes_back() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let (first, second) = (scene.open(DIR), scene.open("other"));
        let _hoard = scene.resources.background().charge(scene.resources.memory());
        loom::explore();
        let other = spawn(move || write_twice(second));
        let written = [write_twice(first), other.join().unwrap()];
        loom::stop_exploring();
        for (mut store, list) in written {
            assert_eq!(store.get(list, KEY).unwrap().unwrap().len(), 2 * OPERAND.len());
            assert_eq!(store.stats().flushes, 1, "what was borrowed has been handed back");
            assert!(matches!(store.stats().last_stall, None | Some(StallCause::Memory)));
        }
    });
}

#[test]
fn a_store_that_is_asked_back_seals_at_its_next_call() {
    check(|| {
        let scene = Scene::new(1, Durability::Checkpoint);
        let ((mut rich, list), (mut poor, other_list)) = (scene.open(DIR), scene.open("other"));
        rich.merge(list, KEY, &[7; 100_000]).unwrap();
        let _hoard = scene.resources.background().charge(scene.resources.memory());
        loom::explore();
        let asker = spawn(move || poor.merge(other_list, KEY, OPERAND).map(|()| poor));
        rich.get(list, KEY).unwrap();
        let _poor = asker.join().unwrap().unwrap();
        rich.get(list, KEY).unwrap();
        loom::stop_exploring();
        rich.wait_idle().unwrap();
        assert_eq!(rich.stats().flushes, 1);
    });
}
