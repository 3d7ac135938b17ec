//! Finding checkpoints without opening a store.

use std::path::Path;

use super::Checkpoint;
use crate::error::Result;
use crate::fs::{Dir, FileName, MANIFEST, RESTORING, UniqueId};
use crate::manifest::Manifest;
use crate::options::Options;

impl Options {
    /// Whether `dir` holds a store, which [`open`](Self::open) would then not create. This takes no
    /// lock and changes nothing.
    #[doc(hidden)]
    pub fn finds_store_in(&self, dir: impl AsRef<Path>) -> Result<bool> {
        Ok(self.dir(dir.as_ref()).list_if_present()?.iter().any(|name| name == MANIFEST))
    }

    /// The completed checkpoints in the directory of a store or an export, oldest first. Any other
    /// directory, or a missing one, has none.
    ///
    /// This takes no lock and changes nothing, so a store that is open may remove their files at
    /// any time. Its own [`checkpoints`](crate::Store::checkpoints) are safe from that.
    ///
    /// Ids are used again after [`open_at`](Self::open_at), so an export directory can hold several
    /// checkpoints with one id, even from one store. Their order is not defined; tell them apart
    /// by their metadata.
    pub fn checkpoints_in(&self, dir: impl AsRef<Path>) -> Result<Vec<Checkpoint>> {
        let dir = self.dir(dir.as_ref());
        let mut listed = list(&dir)?;
        loop {
            let read: Result<Vec<_>> =
                listed.iter().map(|&file| Checkpoint::read(&dir, file)).collect();
            // A file that is gone is damage only if the list has not moved on meanwhile.
            if read.is_err() {
                let relisted = list(&dir)?;
                if std::mem::replace(&mut listed, relisted) != listed {
                    continue;
                }
            }
            let mut checkpoints = read?;
            checkpoints.sort_by_key(Checkpoint::id);
            return Ok(checkpoints);
        }
    }
}

fn list(dir: &Dir) -> Result<Vec<UniqueId>> {
    let names = dir.list_if_present()?;
    if names.iter().any(|name| name == MANIFEST) {
        return Ok(Manifest::read(dir)?.checkpoints.into_iter().map(|(file, _)| file).collect());
    }
    if names.iter().any(|name| name == RESTORING) {
        return Ok(Vec::new());
    }
    let checkpoint = |name: &String| match FileName::parse(name)? {
        FileName::Checkpoint(file) => Some(file),
        _ => None,
    };
    Ok(names.iter().filter_map(checkpoint).collect())
}
