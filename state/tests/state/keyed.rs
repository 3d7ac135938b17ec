//! Keyed state: what keeps keys apart, what is refused, and migration.

use slackwater_engine::testing::{Calls, Loss, SimDisk};
use slackwater_state::{Codec, Durability, Error, ErrorKind, Namespaced, Result, StateSpec};

use crate::rig::{
    Case, DIR, all, assert_fails, cramped, fresh, groups, keys_in, on_event_time, options, take,
};

#[test]
fn the_parts_of_a_key_never_run_into_each_other() -> Result<()> {
    const START: i64 = 0x6100_0000_0000_0000;
    for flush in [false, true] {
        let backend = &mut options(&SimDisk::new()).key_groups(groups(1)).open(DIR)?;
        let maps = backend.map::<String, String, u8>("maps")?;
        let windows = backend.map::<String, i64, u8>("windows")?;
        let counts = backend.value::<Namespaced<String, i64>, u8>("counts")?;
        let pairs = [("a", "bc"), ("ab", "c"), ("a\0", ""), ("", "abc"), ("a", "b")];
        for (number, (key, map_key)) in (0..).zip(pairs) {
            maps.put(backend, key, map_key, &number)?;
        }
        for (number, key) in (0..).zip(["a", "aa"]) {
            windows.put(backend, key, &START, &number)?;
            counts.put(backend, &(key, &START), &number)?;
        }
        if flush {
            backend.flush()?;
        }
        assert_eq!(maps.entries(backend, "a", ..)?, [("b".into(), 4), ("bc".into(), 0)]);
        assert_eq!(windows.entries(backend, "a", ..)?, [(START, 0)]);

        maps.clear(backend, "a")?;
        windows.clear(backend, "a")?;
        counts.clear(backend, &("a", &START))?;
        let mut keys = maps.keys();
        let mut keys = all(|| keys.next(backend));
        keys.sort();
        assert_eq!(keys, ["", "a\0", "ab"]);
        assert_eq!(windows.entries(backend, "aa", ..)?, [(START, 1)]);
        assert_eq!(counts.get(backend, &("aa", &START))?, Some(1));
    }
    Ok(())
}

#[test]
fn maps_of_long_keys_stay_apart() -> Result<()> {
    let backend = &mut fresh();
    let maps = backend.map::<String, u8, u32>("maps")?;
    let lens = [0, 126, 127, 128, 16_382, 16_383, 60_000];
    for len in lens {
        maps.put(backend, &"k".repeat(len as usize), &1, &len)?;
    }
    backend.flush()?;
    for len in lens {
        assert_eq!(maps.entries(backend, &"k".repeat(len as usize), ..)?, [(1, len)]);
    }
    Ok(())
}

#[test]
fn an_empty_value_is_not_an_absent_one() -> Result<()> {
    let backend = &mut fresh();
    let marks = backend.value::<(), ()>("marks")?;
    let ticks = backend.list::<String, ()>("ticks")?;
    let sets = backend.map::<String, (), ()>("sets")?;
    assert_eq!(marks.get(backend, &())?, None);
    marks.put(backend, &(), &())?;
    ticks.extend(backend, "", [&(), &()])?;
    sets.put(backend, "", &(), &())?;
    backend.compact()?;
    assert_eq!(marks.get(backend, &())?, Some(()));
    assert_eq!(ticks.get(backend, "")?, [(), ()]);
    assert_eq!(sets.entries(backend, "", ..)?, [((), ())]);
    Ok(())
}

#[test]
fn appending_to_a_list_reads_no_table() -> Result<()> {
    let backend = &mut fresh();
    let lists = backend.list::<u32, u32>("lists")?;
    (0..100).try_for_each(|key| lists.push(backend, &key, &1))?;
    backend.flush()?;
    (0..100).try_for_each(|key| lists.push(backend, &key, &2))?;
    assert_eq!(backend.stats().filter_checks, 0);
    assert_eq!(lists.get(backend, &7)?, [1, 2]);
    assert_eq!(backend.stats().filter_checks, 1);
    Ok(())
}

#[test]
fn a_batch_may_repeat_a_key() -> Result<()> {
    let backend = &mut fresh();
    let sums = backend.reducing::<String, u32>("sums", |a, b| a * 10 + b)?;
    sums.add_many(backend, &[("a", 1), ("b", 2), ("a", 3)])?;
    assert_eq!((sums.get(backend, "a")?, sums.get(backend, "b")?), (Some(13), Some(2)));

    let counts = backend.value::<String, u32>("counts")?;
    counts.update_many(backend, ["a", "a", "b"], |_, n| n.unwrap_or(0) + 1)?;
    let mut found = Vec::new();
    counts.get_many(backend, ["b", "c", "a", "b"], |index, n| found.push((index, n)))?;
    assert_eq!(found, [(0, Some(1)), (1, None), (2, Some(2)), (3, Some(1))]);
    Ok(())
}

#[test]
fn reopening_under_another_kind_or_type_names_both() -> Result<()> {
    let disk = SimDisk::new();
    let mut backend = options(&disk).open(DIR)?;
    let spec = StateSpec::new("clicks").schema("size 10");
    backend.value::<String, u64>(spec.clone())?.put(&mut backend, "ada", &1)?;
    take(&mut backend);
    drop(backend);

    let backend = &mut options(&disk).open(DIR)?;
    let refused = [
        (backend.value::<String, u32>(spec.clone()).map(drop), "value String -> u32"),
        (backend.value::<u64, u64>(spec.clone()).map(drop), "value u64 -> u64"),
        (backend.list::<String, u64>(spec.clone()).map(drop), "list String -> u64"),
        (backend.timers::<String>(spec.clone()).map(drop), "timers String"),
        (backend.value::<String, u64>(spec.clone().schema("size 20")).map(drop), "size 20"),
    ];
    for (outcome, wanted) in refused {
        let stored = "value String -> u64; size 10";
        assert_fails(outcome, ErrorKind::Incompatible, &["clicks", stored, wanted]);
    }
    assert_eq!(backend.value::<String, u64>(spec)?.get(backend, "ada")?, Some(1));
    Ok(())
}

#[test]
fn bad_arguments_are_refused_and_the_backend_goes_on() -> Result<()> {
    let half = groups(8).share(0, 2)?;
    let backend = &mut options(&SimDisk::new()).key_groups(half).open(DIR)?;
    let (own, foreign) = (keys_in(half, 3).next().unwrap(), keys_in(half, 4).next().unwrap());
    let values = backend.value::<u32, u8>("values")?;
    let invalid = ErrorKind::InvalidInput;
    assert_fails(values.put(backend, &foreign, &1), invalid, &["key group 4", "0..4 of 8"]);
    assert_fails(values.get(&mut fresh(), &own), invalid, &["another"]);
    assert_fails(backend.value::<u8, u8>(""), invalid, &["empty"]);
    assert_fails(backend.value::<u8, u8>("$progress"), invalid, &["$progress"]);
    assert_fails(backend.timers::<u8>(on_event_time("due", 5)), invalid, &["due", "TTL"]);
    let maps = backend.map::<u32, Vec<u8>, u8>("maps")?;
    assert_fails(maps.put(backend, &own, &vec![7; 16 << 20], &1), ErrorKind::Limit, &["key"]);

    values.put(backend, &own, &1)?;
    assert!(backend.drop_state("values")?);
    assert_eq!(values.get(backend, &own).unwrap_err().kind(), invalid);
    assert_eq!(backend.list::<u32, u8>("values")?.get(backend, &own)?, []);
    Ok(())
}

/// Goes by `u8`'s name, but refuses 13.
#[derive(Debug)]
struct Fussy(u8);

impl Codec for Fussy {
    fn type_name() -> String {
        "u8".into()
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        if self.0 == 13 { Err(Error::codec("unlucky")) } else { self.0.encode(out) }
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        u8::decode(input)
            .and_then(|n| if n == 13 { Err(Error::codec("unlucky")) } else { Ok(Self(n)) })
    }
}

#[test]
fn a_failing_codec_changes_nothing() -> Result<()> {
    let backend = &mut fresh();
    let (plain, fussy) = (backend.value::<u8, u8>("v")?, backend.value::<u8, Fussy>("v")?);
    plain.put(backend, &1, &12)?;
    plain.put(backend, &2, &13)?;
    assert_fails(fussy.update(backend, &1, |_| Fussy(13)), ErrorKind::Codec, &["unlucky"]);
    assert_fails(fussy.update(backend, &2, |_| Fussy(0)), ErrorKind::Codec, &["u8", "unlucky"]);
    assert_eq!((plain.get(backend, &1)?, plain.get(backend, &2)?), (Some(12), Some(13)));

    let lists = backend.list::<u8, Fussy>("lists")?;
    assert_fails(lists.extend(backend, &1, &[Fussy(1), Fussy(13)]), ErrorKind::Codec, &[]);
    assert!(lists.is_empty(backend, &1)?);

    let timers = backend.timers::<u8>("timers")?;
    timers.register(backend, &13, 5)?;
    assert_fails(backend.timers::<Fussy>("timers")?.poll(backend, i64::MAX), ErrorKind::Codec, &[]);
    assert_eq!(timers.len(backend)?, 1);
    Ok(())
}

#[test]
fn a_migration_converts_each_kind_once_and_keeps_expiry() -> Result<()> {
    let backend = &mut fresh();
    backend.advance_watermark(0)?;
    backend.value::<u8, u8>(on_event_time("value", 10))?.put(backend, &1, &7)?;
    backend.list::<u8, u8>("list")?.extend(backend, &1, &[7, 8])?;
    backend.map::<u8, u8, u8>("map")?.put(backend, &1, &2, &7)?;
    for expected in [true, false] {
        for name in ["value", "list", "map"] {
            assert_eq!(backend.migrate(name, |old: u8| Ok(old.to_string()))?, expected);
        }
    }
    let lists = backend.list::<u8, String>("list")?;
    lists.push(backend, &1, "9")?;
    assert_eq!(lists.get(backend, &1)?, ["7", "8", "9"]);
    assert_eq!(backend.map::<u8, u8, String>("map")?.entries(backend, &1, ..)?, [(2, "7".into())]);
    let values = backend.value::<u8, String>(on_event_time("value", 10))?;
    assert_eq!(values.get(backend, &1)?, Some("7".into()));
    backend.advance_watermark(10)?;
    assert_eq!(values.get(backend, &1)?, None);
    Ok(())
}

#[test]
fn a_migration_from_another_type_fails_unless_it_is_a_guarded_step_of_a_chain() -> Result<()> {
    let backend = &mut fresh();
    let chain = |backend: &mut slackwater_state::Backend, name: &str| {
        if backend.is_stored_as::<u8>(name) {
            backend.migrate(name, |old: u8| Ok(u16::from(old) + 10))?;
        }
        backend.migrate(name, |old: u16| Ok(u32::from(old) + 100))
    };
    backend.value::<u8, u8>("first")?.put(backend, &1, &1)?;
    backend.value::<u8, u16>("second")?.put(backend, &1, &11)?;
    backend.value::<u8, u32>("third")?.put(backend, &1, &111)?;
    for name in ["first", "second", "third"] {
        assert_eq!([chain(backend, name)?, chain(backend, name)?], [name != "third", false]);
        assert_eq!(backend.value::<u8, u32>(name)?.get(backend, &1)?, Some(111));
    }
    assert!(!chain(backend, "absent")?);
    backend.value::<u8, i64>("other")?;
    assert_fails(chain(backend, "other"), ErrorKind::Incompatible, &["other", "i64", "u16", "u32"]);
    backend.value::<u8, u16>(StateSpec::new("versioned").schema("v2"))?;
    assert_fails(chain(backend, "versioned"), ErrorKind::Incompatible, &["u16; v2"]);
    Ok(())
}

#[test]
fn a_failed_migration_leaves_the_old_state() -> Result<()> {
    let backend = &mut fresh();
    let values = backend.value::<u8, u8>("values")?;
    (0..20).try_for_each(|n| values.put(backend, &n, &n))?;
    let convert =
        |old: u8| if old == 13 { Err(Error::codec("unlucky")) } else { Ok(u32::from(old)) };
    assert_fails(backend.migrate("values", convert), ErrorKind::Codec, &["unlucky"]);
    assert_fails(
        backend.migrate("values", |old: u8| Ok(old)),
        ErrorKind::InvalidInput,
        &["values"],
    );
    assert_eq!((backend.count_entries("values")?, values.get(backend, &19)?), (20, Some(19)));
    assert!(backend.migrate_schema("values", "doubled", |old: u8| Ok(old * 2))?);
    let doubled = backend.value::<u8, u8>(StateSpec::new("values").schema("doubled"))?;
    assert_eq!(doubled.get(backend, &19)?, Some(38));
    Ok(())
}

#[test]
fn a_migration_cut_short_at_any_call_runs_again() -> Result<()> {
    let logged = |disk: &SimDisk| cramped(disk).durability(Durability::Logged);
    let widen = |old: u8| Ok(u64::from(old) + 1000);
    for call in 0.. {
        let (_case, disk) = (Case(format!("call {call}")), SimDisk::new());
        let mut backend = logged(&disk).open(DIR)?;
        let values = backend.value::<u8, u8>("values")?;
        (0..100).try_for_each(|n| values.put(&mut backend, &n, &n))?;
        backend.sync()?;
        disk.cut_power_at(Calls::any().nth(call));
        let finished = backend.migrate("values", widen).and_then(|_| backend.sync()).is_ok();

        let backend = &mut logged(&disk.after_power_cut(Loss::Seeded(call))).open(DIR)?;
        assert!(!(backend.migrate("values", widen)? && finished));
        let values = backend.value::<u8, u64>("values")?;
        for n in 0..100 {
            assert_eq!(values.get(backend, &n)?, Some(u64::from(n) + 1000));
        }
        if finished {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_reused_value_is_replaced_by_what_is_found_and_kept_otherwise() -> Result<()> {
    let backend = &mut fresh();
    let names = backend.value::<u8, String>("names")?;
    names.put(backend, &1, "ada")?;
    let mut name = String::from("a longer name");
    assert_eq!((names.get_reusing(backend, &1, &mut name)?, &name[..]), (true, "ada"));
    assert_eq!((names.get_reusing(backend, &2, &mut name)?, &name[..]), (false, "ada"));
    Ok(())
}
