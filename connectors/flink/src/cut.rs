//! The state at one instant, for another thread to copy: as files, or entry by entry.

use std::sync::{Arc, LazyLock};

use slackwater_state::{Checkpoint, CheckpointFile, PendingCheckpoint, raw};

use crate::fault::Result;
use crate::page::Page;
use crate::request::malformed;

type Outcome = slackwater_state::Result<Checkpoint>;

/// A checkpoint. Its files stay for as long as this is held.
#[derive(Clone)]
pub(crate) struct Cut(Arc<LazyLock<Outcome, Box<dyn FnOnce() -> Outcome + Send>>>);

impl Cut {
    pub(crate) fn new(pending: PendingCheckpoint) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(|| pending.wait()))))
    }

    /// Waits until they are written.
    pub(crate) fn files(&self) -> Result<Vec<CheckpointFile>> {
        Ok(LazyLock::force(&self.0).clone()?.files())
    }
}

/// A snapshot, for a canonical savepoint.
#[derive(Clone)]
pub(crate) struct View {
    snapshot: raw::Snapshot,
    states: Arc<[raw::State]>,
}

impl View {
    pub(crate) fn new(snapshot: raw::Snapshot, states: &[raw::State]) -> Self {
        Self { snapshot, states: states.into() }
    }

    pub(crate) fn page(&self, state: usize, prefix: &[u8], from: &[u8]) -> Result<Vec<u8>> {
        let state = *self.states.get(state).ok_or_else(malformed)?;
        let mut bytes = Vec::new();
        let mut page = Page::new(&mut bytes, usize::MAX);
        self.snapshot.scan(state, prefix, from, |key, value| page.add(key, value))?;
        page.finish();
        Ok(bytes)
    }
}
