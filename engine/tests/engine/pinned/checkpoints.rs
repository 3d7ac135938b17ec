//! A store without a log, an export of it, and a store restored from parts of that.

use std::path::Path;

use slackwater_engine::{Access, Checkpoint, Durability, KeyRange, Options, Store};

use super::expected::{self, Expected};
use super::{copy_of, options};
use crate::rig::put_words;

const METADATA: [(u64, &[u8]); 3] = [(1, b"offset 1"), (3, b""), (4, b"\x00\xff")];

fn data(words: &str) -> Expected {
    let data = Expected::new("data", Access::Point).with(words.split(' ').map(|word| (word, word)));
    Expected { tag: "words", ..data }
}

pub(super) fn at_checkpoint(id: u64) -> Expected {
    match id {
        1 => Expected { clocks: &[("", 10)], counter: 1, ..data("a b c d e f g h") }
            .with_expiring("b2", "low", 20)
            .with_expiring("f2", "high", 20),
        3 => Expected { clocks: &[("", 30)], counter: 2, ..data("a b c c2 d e f g2 h") },
        _ => Expected { clocks: &[("", 30)], counter: 2, ..data("a b c c2 d e f g2 h i") },
    }
}

pub(super) fn stores() -> [(&'static str, Vec<Expected>); 2] {
    let restored = Expected {
        absent: &["a", "c2", "d", "e", "f2", "g", "h"],
        clocks: &[("a", 10), ("b", 10), ("e", 10), ("f", 30), ("g2", 30), ("h", 10)],
        counter: 2,
        ..data("b c f g2").with_expiring("b2", "low", 20)
    };
    [("checkpointed", vec![at_checkpoint(4)]), ("restored", vec![restored])]
}

fn take(store: &mut Store, metadata: &[u8]) -> Checkpoint {
    store.checkpoint(metadata).unwrap().wait().unwrap()
}

pub(super) fn write(dir: &Path) {
    let options = options().durability(Durability::Checkpoint);
    let mut store = options.open(dir.join("checkpointed")).unwrap();
    let data = at_checkpoint(1).open_in(&mut store);
    put_words(&mut store, data, "a b c d e f g h");
    store.put_until(data, b"b2", b"low", 20).unwrap();
    store.put_until(data, b"f2", b"high", 20).unwrap();
    store.advance_clock(data, 10).unwrap();
    store.next_count(data).unwrap();
    let first = take(&mut store, b"offset 1").export(dir.join("export")).unwrap();

    put_words(&mut store, data, "c2 g2");
    take(&mut store, b"released, and gone");
    store.delete(data, b"g").unwrap();
    store.advance_clock(data, 30).unwrap();
    store.next_count(data).unwrap();
    let third = take(&mut store, b"").export(dir.join("export")).unwrap();
    put_words(&mut store, data, "i");
    take(&mut store, b"\x00\xff");
    store.release_checkpoint(2).unwrap();
    store.release_checkpoint(4).unwrap();
    put_words(&mut store, data, "lost");
    store.close().unwrap();

    // Both parts clip the same table, and their clocks differ.
    let parts = [(first, KeyRange::new(b"b", b"d")), (third, KeyRange::new(b"f", b"h"))];
    options.restore(dir.join("restored"), &parts, b"joined").unwrap().close().unwrap();
}

fn labels(checkpoints: &[Checkpoint]) -> Vec<(u64, &[u8])> {
    checkpoints.iter().map(|checkpoint| (checkpoint.id(), checkpoint.metadata())).collect()
}

/// Changes nothing in `dir`.
pub(super) fn check(dir: &Path, options: &Options) {
    let options = options.clone().durability(Durability::Checkpoint);
    let restore = |checkpoint: Checkpoint, expected: &[Expected]| {
        checkpoint.verify().unwrap();
        let target = tempfile::tempdir().unwrap();
        let store = options.restore(&target, &[(checkpoint, KeyRange::all())], b"").unwrap();
        expected::check(store, expected);
    };
    for (name, metadata) in [("checkpointed", &METADATA[..]), ("export", &METADATA[..2])] {
        let found = options.checkpoints_in(dir.join(name)).unwrap();
        assert_eq!(labels(&found), metadata);
        for (checkpoint, &(id, _)) in found.into_iter().zip(metadata) {
            restore(checkpoint, &[at_checkpoint(id)]);
        }
    }
    let mut found = options.checkpoints_in(dir.join("restored")).unwrap();
    assert_eq!(labels(&found), [(4, &b"joined"[..])]);
    let [_, (_, restored)] = stores();
    restore(found.remove(0), &restored);

    // The newest was released, so it goes with the next.
    let copy = copy_of(&dir.join("checkpointed"));
    let mut store = options.open(&copy).unwrap();
    take(&mut store, b"next");
    assert_eq!(labels(&store.checkpoints()), [METADATA[0], METADATA[1], (5, &b"next"[..])]);
}
