//! Finding checkpoints, and putting an async backend's together from those of its shards.

use std::path::{Path, PathBuf};

use slackwater_engine as engine;

use super::{Checkpoint, Part};
use crate::Result;

pub(crate) const MOST_SHARDS: usize = 16;

pub(crate) fn shard_dir(dir: &Path, index: usize) -> PathBuf {
    dir.join(format!("shard-{index}"))
}

/// The parts in all of an async backend's stores.
pub(crate) fn in_shards(options: &engine::Options, dir: &Path) -> Result<Vec<engine::Checkpoint>> {
    let mut stored = Vec::new();
    for index in 0..MOST_SHARDS {
        stored.extend(options.checkpoints_in(shard_dir(dir, index))?);
    }
    Ok(stored)
}

pub(crate) fn list(options: &engine::Options, dir: &Path) -> Result<Vec<Checkpoint>> {
    let mut stored = options.checkpoints_in(dir)?;
    stored.extend(in_shards(options, dir)?);
    let mut checkpoints = assemble(stored)?;
    // Number 0 only marks an async backend's directory as fully created.
    checkpoints.retain(|checkpoint| checkpoint.id() > 0);
    Ok(checkpoints)
}

/// The checkpoints whose parts are all among `stored`, oldest first.
pub(crate) fn assemble(
    stored: impl IntoIterator<Item = engine::Checkpoint>,
) -> Result<Vec<Checkpoint>> {
    let mut parts = stored.into_iter().map(Part::new).collect::<Result<Vec<_>>>()?;
    parts.sort_by_key(|Part { header, .. }| {
        (header.shard.map(|shard| (shard.checkpoint, shard.token)), header.groups.owned().start)
    });
    let mut checkpoints: Vec<_> = parts
        .chunk_by(|a, b| a.header.shard.is_some() && a.header.shard == b.header.shard)
        .map(|parts| Checkpoint { parts: parts.to_vec() })
        .filter(is_whole)
        .collect();
    checkpoints.sort_by_key(Checkpoint::id);
    Ok(checkpoints)
}

fn is_whole(checkpoint: &Checkpoint) -> bool {
    let whole = checkpoint.key_groups().owned();
    let mut ranges = checkpoint.parts.iter().map(|part| part.header.groups.owned());
    ranges.try_fold(whole.start, |next, range| (range.start == next).then_some(range.end))
        == Some(whole.end)
}
