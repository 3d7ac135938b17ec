//! Taking, keeping, exporting and going back to checkpoints.

use std::collections::BTreeSet;

use slackwater_engine::testing::{CallKind, Calls, Fault, Loss, SimDisk};
use slackwater_state::{Backend, Checkpoint, Durability, ErrorKind, Result, Retention};

use crate::rig::{Case, DIR, assert_fails, bytes_of, groups, noise, options, take};

fn put(backend: &mut Backend, key: &str, value: &str) -> Result<()> {
    backend.value::<String, String>("words")?.put(backend, key, value)
}

fn get(backend: &mut Backend, key: &str) -> Option<String> {
    backend.value::<String, String>("words").unwrap().get(backend, key).unwrap()
}

fn ids(checkpoints: &[Checkpoint]) -> Vec<u64> {
    checkpoints.iter().map(Checkpoint::id).collect()
}

fn names(checkpoint: &Checkpoint) -> BTreeSet<String> {
    let files = checkpoint.files().into_iter();
    files.map(|file| file.path.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

fn tables(names: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    names.into_iter().filter(|name| name.ends_with(".table")).collect()
}

/// Counts offsets up to 10 from the stored position, with a timer for each.
fn run_job(backend: &mut Backend) -> Result<()> {
    let (counter, timers) =
        (backend.value::<(), u64>("counter")?, backend.timers::<u64>("timers")?);
    for offset in backend.position("source").unwrap_or(0)..10 {
        counter.update(backend, &(), |n| n.unwrap_or(0) + 1)?;
        timers.register(backend, &offset, offset as i64)?;
        backend.advance_watermark(offset as i64)?;
        backend.set_position("source", offset + 1);
        if offset % 3 == 2 {
            backend.checkpoint_with(&[offset as u8])?.wait()?;
        }
    }
    Ok(())
}

#[test]
fn state_timers_watermark_and_position_are_one_cut_wherever_the_power_fails() -> Result<()> {
    for durability in [Durability::Checkpoint, Durability::Logged] {
        for call in 0.. {
            let (_case, disk) = (Case(format!("{durability:?}, call {call}")), SimDisk::new());
            disk.cut_power_at(Calls::any().nth(call));
            let opened = options(&disk).durability(durability).open(DIR);
            let finished = opened.and_then(|mut backend| run_job(&mut backend)).is_ok();

            let after = options(&disk.after_power_cut(Loss::Seeded(call))).durability(durability);
            let mut backend = after.open(DIR)?;
            let last = backend.checkpoints()?.last().map(|it| (it.id(), it.metadata().to_vec()));
            if durability == Durability::Logged {
                // The log runs ahead of the positions, so a replaying job goes back to a checkpoint.
                drop(backend);
                backend = match &last {
                    Some((id, _)) => after.open_at(DIR, *id)?,
                    None => after.open("anew")?,
                };
            }
            let position = backend.position("source");
            assert_eq!(last.map(|(_, metadata)| u64::from(metadata[0]) + 1), position);
            assert_eq!(backend.watermark(), position.map_or(i64::MIN, |it| it as i64 - 1));
            assert!(!finished || position == Some(9));
            assert_eq!(backend.timers::<u64>("timers")?.len(&mut backend)?, position.unwrap_or(0));
            run_job(&mut backend)?;
            assert_eq!(backend.value::<(), u64>("counter")?.get(&mut backend, &())?, Some(10));
            if finished {
                break;
            }
        }
    }
    Ok(())
}

#[test]
fn with_a_log_a_sync_keeps_writes_watermark_and_position() -> Result<()> {
    let disk = SimDisk::new();
    let backend = &mut options(&disk).durability(Durability::Logged).open(DIR)?;
    run_job(backend)?;
    backend.sync()?;
    let after = options(&disk.after_power_cut(Loss::Everything)).durability(Durability::Logged);
    let backend = &mut after.open(DIR)?;
    assert_eq!((backend.position("source"), backend.watermark()), (Some(10), 9));
    assert_eq!(backend.count_entries("timers")?, 10);
    Ok(())
}

#[test]
fn a_second_checkpoint_and_its_export_cost_only_what_changed() -> Result<()> {
    let disk = SimDisk::new();
    let backend = &mut options(&disk).retention(Retention::Last(2)).open(DIR)?;
    let values = backend.value::<u32, Vec<u8>>("values")?;
    (0..10_000).try_for_each(|key| values.put(backend, &key, &noise(key, 100)))?;
    let first = take(backend).export("remote")?;
    let before = disk.used_bytes();
    values.put(backend, &7, b"new")?;
    let second = take(backend).export("remote")?;
    assert!(disk.used_bytes() - before < bytes_of(&first) / 100);

    disk.erase(DIR).unwrap();
    let options = options(&disk.after_power_cut(Loss::Everything));
    let found = options.checkpoints_in("remote")?;
    assert_eq!(ids(&found), [first.id(), second.id()]);
    assert_eq!(Vec::from_iter(found[1].states()), [("values", "value u32 -> bytes")]);
    for (checkpoint, value) in found.into_iter().zip([noise(7, 100), b"new".to_vec()]) {
        let backend = &mut options.restore(checkpoint.id().to_string(), &[checkpoint])?;
        assert_eq!(backend.value::<u32, Vec<u8>>("values")?.get(backend, &7)?, Some(value));
        assert_eq!(backend.count_entries("values")?, 10_000);
    }
    Ok(())
}

#[test]
fn two_histories_never_share_a_file_name() -> Result<()> {
    let options = options(&SimDisk::new()).retention(Retention::UntilReleased);
    take(&mut options.open(DIR)?);
    let mut exports = Vec::new();
    for value in ["A", "B"] {
        let backend = &mut options.open_at(DIR, 1)?;
        assert_eq!((ids(&backend.checkpoints()?), get(backend, "k")), (vec![1], None));
        put(backend, "k", value)?;
        exports.push((take(backend).export("remote")?, value));
    }
    for (checkpoint, value) in exports {
        assert_eq!(get(&mut options.restore(value, &[checkpoint])?, "k").unwrap(), value);
    }
    Ok(())
}

#[test]
fn a_damaged_file_is_noticed_by_the_time_it_is_read() -> Result<()> {
    let (short, long) = ("a value to find", "a value to find, which is too long for an index");
    // A table has a short value twice: in a block for scans, and then in its index for gets.
    for (value, copy, is_get) in [(long, 0, true), (short, 0, false), (short, 1, true)] {
        let (_case, disk) = (Case(format!("copy {copy} of {value:?}")), SimDisk::new());
        let backend = &mut options(&disk).open(DIR)?;
        put(backend, "k", value)?;
        let exported = take(backend).export("remote")?;
        let table = format!("remote/{}", tables(names(&exported)).pop_first().unwrap());
        let mut bytes = disk.read_file(&table).unwrap();
        let at = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"find")).nth(copy).unwrap();
        bytes[at] ^= 1;
        disk.write_file(&table, &bytes).unwrap();
        let read = options(&disk).restore("restored", &[exported]).and_then(|mut backend| {
            let words = backend.value::<String, String>("words")?;
            if is_get { words.get(&mut backend, "k") } else { words.keys().next(&mut backend) }
        });
        assert_fails(read, ErrorKind::Corruption, &[".table"]);
    }
    Ok(())
}

#[test]
fn aborting_and_expiring_checkpoints_spares_the_files_of_others() -> Result<()> {
    for call in 0.. {
        let (_case, disk) = (Case(format!("call {call}")), SimDisk::new());
        let backend = &mut options(&disk).open(DIR)?;
        put(backend, "1", "")?;
        take(backend);
        disk.cut_power_at(Calls::any().nth(call));
        let third = (|| {
            put(backend, "2", "")?;
            let second = backend.checkpoint()?;
            put(backend, "3", "")?;
            let third = backend.checkpoint()?;
            backend.release_checkpoint(second.id())?;
            let third = third.wait()?;
            backend.wait_idle().map(|()| third)
        })();

        let after = disk.after_power_cut(Loss::Seeded(call));
        let backend = &mut options(&after).open(DIR)?;
        let last = backend.checkpoints()?.pop().unwrap();
        assert!(last.id() == 3 || (last.id() == 1 && third.is_err()));
        assert_eq!(backend.count_entries("words")?, last.id());
        if !disk.power_is_cut() {
            assert_eq!(tables(after.names(DIR)), tables(names(&last)));
            break;
        }
    }
    Ok(())
}

#[test]
fn retention_keeps_the_newest() -> Result<()> {
    let backend = &mut options(&SimDisk::new()).retention(Retention::Last(2)).open(DIR)?;
    (0..5).for_each(|_| drop(take(backend)));
    assert_eq!(ids(&backend.checkpoints()?), [4, 5]);
    backend.release_checkpoint(4)?;
    assert_eq!(ids(&backend.checkpoints()?), [5]);
    assert_fails(backend.release_checkpoint(9), ErrorKind::InvalidInput, &["9"]);
    Ok(())
}

#[test]
fn a_restored_backend_owns_its_files_and_no_others() -> Result<()> {
    for can_link in [true, false] {
        let disk = SimDisk::new();
        let options = options(&disk);
        let mut a = options.open("a")?;
        put(&mut a, "k", "of a")?;
        take(&mut a);
        drop(a);
        if !can_link {
            disk.fail(Calls::of(CallKind::Link), Fault::CrossDevice);
        }
        let from = options.checkpoints_in("a")?;
        let (mut b, c) = (options.restore("b", &from)?, options.restore("c", &from)?);
        for round in 0..3 {
            put(&mut b, "round", &round.to_string())?;
            b.compact()?;
            take(&mut b);
        }
        assert_eq!(get(&mut options.restore("again", &from)?, "k").unwrap(), "of a");

        drop((b, c));
        disk.erase("a").unwrap();
        let options = self::options(&disk.after_power_cut(Loss::Everything));
        for (dir, round) in [("b", Some("2")), ("c", None)] {
            let backend = &mut options.open(dir)?;
            assert_eq!(get(backend, "k").unwrap(), "of a");
            assert_eq!(get(backend, "round").as_deref(), round);
        }
    }
    Ok(())
}

#[test]
fn tables_left_by_a_crash_before_the_first_checkpoint_are_removed() -> Result<()> {
    let disk = SimDisk::new();
    let backend = &mut options(&disk).open(DIR)?;
    put(backend, "k", "v")?;
    backend.flush()?;
    let after = disk.after_kill();
    assert_eq!(tables(after.names(DIR)).len(), 1);
    assert_eq!(get(&mut options(&after).open(DIR)?, "k"), None);
    assert_eq!(tables(after.names(DIR)).len(), 0);
    Ok(())
}

#[test]
fn a_checkpoint_that_cannot_be_read_stops_the_clean_up() -> Result<()> {
    let disk = SimDisk::new();
    let mut backend = options(&disk).open(DIR)?;
    put(&mut backend, "k", "v")?;
    let files = names(&take(&mut backend));
    drop(backend);
    let list = files.iter().find(|name| !name.ends_with(".table")).unwrap();
    disk.write_file(format!("{DIR}/{list}"), b"damaged").unwrap();
    let before = disk.names(DIR);
    assert_fails(options(&disk).open(DIR), ErrorKind::Corruption, &[list]);
    assert_eq!(disk.names(DIR), before);
    Ok(())
}

#[test]
fn an_export_can_be_verified_and_measured_without_opening_it() {
    let root = tempfile::tempdir().unwrap();
    let mut backend = slackwater_state::Backend::open(root.path().join("live")).unwrap();
    for name in ["a", "b"] {
        backend.value::<u8, u8>(name).unwrap().put(&mut backend, &1, &2).unwrap();
    }
    let checkpoint = backend.checkpoint().unwrap().wait().unwrap();
    let export = checkpoint.export(root.path().join("export")).unwrap();
    export.verify().unwrap();

    let [a, b, unknown] = ["a", "b", "c"].map(|name| export.files_of(name));
    assert!(a.len() == 1 && a == b && unknown.is_empty(), "small tables share a file");
    assert_eq!(export.table_sizes("a"), [backend.states()[0].table_bytes]);
    for file in export.files() {
        let sound = std::fs::read(&file.path).unwrap();
        let mut damaged = sound.clone();
        damaged[sound.len() / 2] ^= 1;
        std::fs::write(&file.path, damaged).unwrap();
        let error = export.verify().unwrap_err();
        assert_eq!(error.kind(), slackwater_state::ErrorKind::Corruption);
        assert!(error.to_string().contains(file.path.to_str().unwrap()), "{error}");
        std::fs::write(&file.path, sound).unwrap();
    }
}

#[test]
fn an_instance_can_go_back_to_before_its_first_checkpoint() -> Result<()> {
    let (options, job) = (options(&SimDisk::new()), groups(8));
    let mut backend = options.clone().key_groups(job).open(DIR)?;
    put(&mut backend, "k", "v")?;
    backend.set_position("in", 7);
    take(&mut backend);
    drop(backend);
    let backend = &mut options.open_empty(DIR)?;
    assert_eq!(
        (backend.key_groups(), backend.position("in"), get(backend, "k")),
        (job, None, None)
    );
    assert_eq!(take(backend).id(), 1);
    Ok(())
}

#[test]
fn a_refused_opening_costs_no_checkpoint() -> Result<()> {
    let options = options(&SimDisk::new());
    let mut backend = options.clone().retention(Retention::UntilReleased).open(DIR)?;
    (0..3).for_each(|_| drop(take(&mut backend)));
    drop(backend);
    assert_fails(
        options.clone().key_groups(groups(8)).open(DIR),
        ErrorKind::Incompatible,
        &["of 8"],
    );
    assert_eq!(ids(&options.checkpoints_in(DIR)?), [1, 2, 3]);
    Ok(())
}
