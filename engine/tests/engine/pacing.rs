//! When memtables are flushed, and how a writer waits for that.

use slackwater_engine::testing::{CallKind, Calls, SimDisk};
use slackwater_engine::{
    Access, Durability, KeyRange, Keyspace, KeyspaceOptions, Merge, Options, Resources, Store,
};

use crate::rig::{
    KIB, MIB, assert_filled, count_up, fill, key, must_finish, open_as, options, resources,
};

const BUDGET: usize = 40 * MIB;

fn unlogged(disk: &SimDisk, resources: &Resources) -> Options {
    options(disk).resources(resources).durability(Durability::Checkpoint)
}

/// Writes each of so many MiB of keys twice in a row, and says whether anything was sealed.
fn overwrite(store: &mut Store, data: Keyspace, mib: u64, resources: &Resources) -> bool {
    let sealed = |store: &Store| store.stats().flushes + store.stats().pending_flushes as u64;
    let before = sealed(store);
    for first in (0..mib * 1024).step_by(64) {
        (0..2).for_each(|_| fill(store, data, first..first + 64, KIB));
        assert!(resources.memory_used() <= BUDGET);
    }
    sealed(store) > before
}

#[test]
fn state_that_is_overwritten_stays_in_memory_up_to_half_the_budget() {
    for (mib, write_buffer, is_sealed) in [(16, None, false), (24, None, true), (16, Some(8), true)]
    {
        let resources = resources(BUDGET, 0);
        let mut options = unlogged(&SimDisk::new(), &resources);
        if let Some(mib) = write_buffer {
            options = options.write_buffer(mib * MIB);
        }
        let (mut store, data) = open_as(&options, Access::Point);
        assert_eq!(overwrite(&mut store, data, mib, &resources), is_sealed, "{mib} MiB");
        assert_filled(&mut store, data, 0..mib * 1024, KIB);
    }
}

#[test]
fn after_new_keys_have_filled_the_write_buffer_it_stays_small_until_a_checkpoint() {
    let resources = resources(BUDGET, 0);
    let (mut store, data) = open_as(&unlogged(&SimDisk::new(), &resources), Access::Point);
    fill(&mut store, data, 0..10 * 1024, KIB);
    assert_eq!(store.stats().pending_flushes, 1);
    store.flush().unwrap();
    assert!(overwrite(&mut store, data, 16, &resources));
    store.checkpoint(b"").unwrap().wait().unwrap();
    assert!(!overwrite(&mut store, data, 16, &resources));
}

#[test]
fn appending_to_the_same_keys_does_not_pass_for_overwriting() {
    let (mut store, _) = open_as(&unlogged(&SimDisk::new(), &resources(BUDGET, 0)), Access::Point);
    let lists = KeyspaceOptions::new(Access::Point).merge(Merge::append());
    let lists = store.keyspace("lists", lists).unwrap();
    (0..3 * 1024).for_each(|number| store.merge(lists, &key(number % 64), &[7; KIB]).unwrap());
    assert_eq!(store.stats().pending_flushes, 1);
}

/// One wait for the whole flush would never end here.
#[test]
fn a_writer_that_outruns_its_flush_goes_on_between_short_pauses() {
    must_finish(|| {
        let (disk, resources) = (SimDisk::new(), resources(BUDGET, 2));
        let (mut store, data) = open_as(&unlogged(&disk, &resources), Access::Point);
        let hold = disk.hold(Calls::of(CallKind::Write).named(".table"));
        let mut written = 0;
        while store.stats().stalls < 40 {
            fill(&mut store, data, written..written + 1, KIB);
            written += 1;
        }
        assert!(written > 16 * 1024 && resources.memory_used() <= BUDGET, "{written}");
        drop(hold);
        assert_filled(&mut store, data, 0..written, KIB);
        store.checkpoint(b"").unwrap().wait().unwrap();
        assert!(overwrite(&mut store, data, 16, &resources), "it borrows again at once");
    });
}

#[test]
fn new_keys_do_not_pass_for_overwrites_when_snapshots_freeze_them() {
    let (mut store, data) =
        open_as(&unlogged(&SimDisk::new(), &resources(BUDGET, 0)), Access::Point);
    for first in (0..5 * 1536).step_by(1536) {
        fill(&mut store, data, first..first + 1536, KIB);
        store.snapshot().unwrap();
    }
    assert_eq!(store.stats().pending_flushes, 1);
}

#[test]
fn a_hurried_store_leaves_sealing_to_a_later_call() {
    let (mut store, data) =
        open_as(&unlogged(&SimDisk::new(), &resources(BUDGET, 0)), Access::Point);
    store.put_until(data, b"expiring", &vec![0; 2 * MIB], 1).unwrap();
    store.set_hurried(true);
    store.advance_clock(data, 1).unwrap();
    fill(&mut store, data, 0..10 * 1024, KIB);
    assert_eq!(store.stats().pending_flushes, 0);
    store.set_hurried(false);
    assert!(!store.can_write_at_once(1, 0));
    fill(&mut store, data, 0..1, KIB);
    assert_eq!(store.stats().pending_flushes, 1);
}

/// The memtable's bytes after rounds of counting up each key.
fn bytes_after(store: &mut Store, data: Keyspace, rounds: std::ops::Range<u8>) -> usize {
    rounds.for_each(|round| count_up(store, data, 0..40_000, round));
    store.keyspaces().iter().find(|info| info.keyspace == data).unwrap().memtable_bytes
}

#[test]
fn hot_keys_take_more_memory_for_faster_lookups_only_while_the_write_buffer_has_plenty() {
    for (other_mib, grows) in [(0, true), (12, false)] {
        let resources = resources(4 * BUDGET, 0);
        let (mut store, data) = open_as(&unlogged(&SimDisk::new(), &resources), Access::Point);
        let other = store.keyspace("other", Access::Point).unwrap();
        fill(&mut store, other, 0..other_mib * 1024, KIB);
        let cold = bytes_after(&mut store, data, 0..2);
        assert_eq!(bytes_after(&mut store, data, 2..12) > cold, grows);
        store.checkpoint(b"").unwrap().wait().unwrap();
        assert!(bytes_after(&mut store, data, 12..14) > cold, "as the memtable before was hot");
        assert_eq!(store.stats().flushes, 1);
    }
}

#[test]
fn hot_keys_take_no_more_memory_after_they_were_cleared_or_the_write_buffer_was_full() {
    for is_cleared in [true, false] {
        let resources = resources(4 * BUDGET, 0);
        let (mut store, data) = open_as(&unlogged(&SimDisk::new(), &resources), Access::Point);
        let other = store.keyspace("other", Access::Point).unwrap();
        let cold = bytes_after(&mut store, data, 0..2);
        assert!(bytes_after(&mut store, data, 2..12) > cold);
        if is_cleared {
            store.delete_range(data, &KeyRange::all()).unwrap();
            fill(&mut store, other, 0..1024, KIB);
        } else {
            fill(&mut store, other, 0..96 * 1024, KIB);
            store.flush().unwrap();
        }
        let rounds = if is_cleared { 0..2 } else { 12..24 };
        assert!(bytes_after(&mut store, data, rounds) <= cold);
    }
}
