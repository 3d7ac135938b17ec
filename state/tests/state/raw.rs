//! State as plain bytes.

use std::ops::ControlFlow;

use slackwater_engine::testing::SimDisk;
use slackwater_state::raw::{Layout, NEVER, State};
use slackwater_state::{Backend, ErrorKind};

use crate::rig::{DIR, fresh, groups, options, take};

fn collect(keys: &mut Vec<Vec<u8>>) -> impl FnMut(&[u8], &[u8]) -> ControlFlow<()> {
    |key, _| {
        keys.push(key.to_vec());
        ControlFlow::Continue(())
    }
}

fn keys(state: State, backend: &mut Backend, prefix: &[u8], from: &[u8]) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    state.scan(backend, prefix, from, collect(&mut keys)).unwrap();
    keys
}

#[test]
fn a_scan_keeps_to_its_prefix_and_a_snapshot_to_its_instant() {
    let mut backend = fresh();
    let maps = backend.raw("maps", Layout::Maps).unwrap();
    let all = [b"\0\x01\x01ax", b"\0\x01\x01ay", b"\0\x01\x01bx"];
    for key in all {
        maps.put(&mut backend, key, b"", NEVER).unwrap();
    }
    assert_eq!(keys(maps, &mut backend, b"\0\x01\x01a", b"\0\x01\x01ax\0"), [all[1]]);

    let snapshot = backend.raw_snapshot().unwrap();
    maps.delete_prefix(&mut backend, b"\0\x01\x01a").unwrap();
    assert_eq!(keys(maps, &mut backend, b"", b""), [all[2]]);
    drop(backend);
    let mut earlier = Vec::new();
    snapshot.scan(maps, b"", b"", collect(&mut earlier)).unwrap();
    assert_eq!(earlier, all);
}

#[test]
fn a_queue_is_ordered_by_what_follows_the_group() {
    let mut backend = fresh();
    let queue = backend.raw("queue", Layout::Queue).unwrap();
    for key in [b"\0\x01c", b"\0\x03a", b"\0\x02b", b"\0\x01b"] {
        queue.put(&mut backend, key, b"", NEVER).unwrap();
    }
    assert_eq!(queue.consume(&mut backend, 1).unwrap(), 1);
    let mut leading = Vec::new();
    queue.peek_batch(&mut backend, collect(&mut leading)).unwrap();
    assert_eq!(leading, [b"\0\x01b", b"\0\x02b", b"\0\x01c"]);
}

#[test]
fn parts_expire_by_themselves_and_a_write_behind_the_clock_can_be_read() {
    let (mut backend, key) = (fresh(), b"\0\x01k");
    let lists = backend.raw("lists", Layout::Lists).unwrap();
    lists.put(&mut backend, key, b"a", 10).unwrap();
    lists.append(&mut backend, key, b"b", 20).unwrap();
    lists.advance_clock(&mut backend, 10).unwrap();
    lists.append(&mut backend, key, b"c", 5).unwrap();
    assert_eq!(lists.get(&mut backend, key).unwrap(), Some(&b"bc"[..]));
    lists.advance_clock(&mut backend, 11).unwrap();
    assert_eq!(lists.get(&mut backend, key).unwrap(), Some(&b"b"[..]));
}

#[test]
fn rescaling_clips_it_and_other_groups_and_layouts_are_refused() {
    let disk = SimDisk::new();
    let mut whole = options(&disk).key_groups(groups(4)).open(DIR).unwrap();
    let values = whole.raw("values", Layout::Values).unwrap();
    for key in [b"\0\x01k", b"\0\x02k"] {
        values.put(&mut whole, key, b"v", NEVER).unwrap();
    }
    let upper = options(&disk).key_groups(groups(4).only(2..4).unwrap());
    let mut half = upper.restore("half", &[take(&mut whole)]).unwrap();
    assert_eq!(half.raw("values", Layout::Queue).unwrap_err().kind(), ErrorKind::Incompatible);
    let values = half.raw("values", Layout::Values).unwrap();
    assert_eq!(keys(values, &mut half, b"", b""), [b"\0\x02k"]);
    for key in [&b"\0\x01k"[..], b"\0", b""] {
        let refusals = [
            values.get(&mut half, key).map(drop),
            values.put(&mut half, key, b"", NEVER),
            values.delete(&mut half, key),
            values.delete_prefix(&mut half, key),
        ];
        assert_eq!(
            refusals.map(|refusal| refusal.unwrap_err().kind()),
            [ErrorKind::InvalidInput; 4]
        );
    }
}
