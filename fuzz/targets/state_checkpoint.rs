//! A sound engine checkpoint whose state metadata has been edited. It is refused with a typed error
//! and nothing written, or it gives a backend that works.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use slackwater_engine::Options as EngineOptions;
use slackwater_engine::testing::SimDisk;
use slackwater_state::{
    Backend, Durability, ErrorKind, InGroup, KeyGroups, Options, Resources, Result, StateSpec, Ttl,
};

fn options(disk: &SimDisk) -> Result<(EngineOptions, Options)> {
    let resources = Resources::builder().memory(1 << 20).workers(0).build()?;
    let engine = EngineOptions::new().disk(disk).resources(&resources);
    let state = Options::new().disk(disk).resources(&resources);
    Ok((engine.durability(Durability::Checkpoint), state))
}

/// The metadata of a merged backend and of an async one's shard, which use every field between them.
fn sound_metadata() -> Result<[Vec<u8>; 2]> {
    let (engine, state) = options(&SimDisk::new())?;
    let mut halves = Vec::new();
    for index in 0..2 {
        let half = state.clone().key_groups(KeyGroups::new(8)?.share(index, 2)?);
        let backend = &mut half.open(index.to_string())?;
        backend.value::<u8, u8>(StateSpec::new("seen").ttl(Ttl::event_time(Duration::MAX)))?;
        backend.advance_watermark(index as i64)?;
        backend.watermarks("join")?.advance(backend, -(index as i64))?;
        backend.set_position("source", 7);
        halves.push(backend.checkpoint_with(b"mine")?.wait()?);
    }
    drop(state.restore("merged", &halves)?);
    drop(state.shards(1).restore_async("async", &halves)?);
    let of = |dir| engine.checkpoints_in(dir).map(|found| found[0].metadata().to_vec());
    Ok([of("merged")?, of("async/shard-0")?])
}

/// Three bytes make an edit: what to do, where, and with which byte.
fn edit(metadata: &mut Vec<u8>, edits: &[u8]) {
    for &[action, at, byte] in edits.as_chunks().0 {
        let at = usize::from(at) % (metadata.len() + 1);
        match (action % 8, metadata.get_mut(at)) {
            (0..3, Some(old)) => *old = byte,
            (3, Some(old)) => *old = old.wrapping_add(byte),
            (4, _) => metadata[at..].iter_mut().take(8).for_each(|old| *old = byte),
            (5, Some(_)) => _ = metadata.remove(at),
            (6, _) => metadata.truncate(at),
            _ => metadata.insert(at, byte),
        }
    }
}

fn exercise(mut backend: Backend) -> Result<()> {
    let (groups, watermark) = (backend.key_groups(), backend.watermark());
    assert!(groups.owned().all(|group| backend.group_watermark(group) >= watermark));
    let (timers, key) = (backend.timers::<u8>("timers")?, InGroup::new(groups.owned().start, &1u8));
    timers.register(&mut backend, &key, 5)?;
    assert_eq!(timers.earliest(&mut backend)?, Some(5));
    let checkpoint = backend.checkpoint()?.wait()?;
    assert_eq!((checkpoint.key_groups(), checkpoint.watermark()), (groups, watermark));
    assert!(checkpoint.positions().eq(backend.positions()));
    Ok(())
}

fn run(input: &[u8]) -> Result<()> {
    static SOUND: LazyLock<Result<[Vec<u8>; 2]>> = LazyLock::new(sound_metadata);
    let Some((&which, edits)) = input.split_first() else { return Ok(()) };
    let mut metadata = SOUND.clone()?[usize::from(which % 2)].clone();
    edit(&mut metadata, edits);

    let disk = SimDisk::new();
    let (engine, state) = options(&disk)?;
    engine.open("state")?.checkpoint(&metadata)?.wait()?;
    let found = match state.checkpoints_in("state") {
        Ok(found) => found,
        Err(error) => {
            assert!(!edits.is_empty());
            assert!(matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Incompatible));
            assert_eq!(state.open("state").err().map(|it| it.kind()), Some(error.kind()));
            return Ok(());
        }
    };
    if let Some(checkpoint) = found.first() {
        let groups = checkpoint.key_groups();
        if groups.owned().len() < groups.count().into() {
            let refused = state.restore("whole", &found).err();
            assert_eq!(refused.map(|it| it.kind()), Some(ErrorKind::Incompatible));
            assert!(disk.names("whole").is_empty());
        }
        exercise(state.clone().key_groups(groups).restore("restored", &found)?)?;
    }
    exercise(state.open("state")?)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Err(error) = run(input) {
        panic!("{error}");
    }
});
