//! Starting, listing and releasing checkpoints.

use super::Store;
use super::seal::Sealing;
use crate::background::{CheckpointRequest, PendingCheckpoint, Retained};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::resources::Priority;

impl Store {
    /// Starts a checkpoint of all that has been written, with `metadata` such as source positions.
    ///
    /// The writer only seals its memtables and can go on at once; it waits only if flushes have
    /// fallen behind. Checkpoints complete in the order in which they were started.
    /// [Readers](Self::reader) see the checkpoint at once.
    pub fn checkpoint(&mut self, metadata: &[u8]) -> Result<PendingCheckpoint> {
        Error::check_limit("a checkpoint's metadata", metadata.len(), crate::MAX_VALUE_LEN)?;
        self.check_writable()?;
        let request =
            CheckpointRequest::new(self.next_checkpoint, (self.shared.settings.now)(), metadata);
        self.seal_with(Sealing::Checkpoint(request.clone()))?;
        self.next_checkpoint += 1;
        self.lean_checkpoints = self.lean_checkpoints.saturating_sub(1);
        self.publish_sealed();
        Ok(PendingCheckpoint::new(request, &self.shared))
    }

    /// The retained checkpoints, oldest first.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        self.shared.state().checkpoints.iter().map(|kept| kept.checkpoint.clone()).collect()
    }

    /// Calls off a pending checkpoint, or lets a completed one go; its files are removed in the
    /// background. The newest completed one stays until there is a newer one, and so does one that
    /// was too far along to call off. Releasing twice does no harm.
    pub fn release_checkpoint(&mut self, id: u64) -> Result<()> {
        if !(1..self.next_checkpoint).contains(&id) {
            return Err(Error::at(
                ErrorKind::InvalidInput,
                self.dir(),
                format_args!("there was no checkpoint {id}"),
            ));
        }
        self.check_writable()?;
        let mut state = self.shared.state();
        let mut waker = None;
        if let Some(place) = state.pending.iter().position(|request| request.id == id) {
            let called_off = Error::new(
                ErrorKind::Closed,
                format!("checkpoint {id} was released before it completed"),
            );
            waker = state.pending.remove(place).resolve(Err(called_off));
        } else if let Some((_, is_released)) =
            state.committing.as_mut().filter(|(request, _)| request.id == id)
        {
            *is_released = true;
        } else if let Some(kept) =
            state.checkpoints.iter_mut().find(|kept| kept.checkpoint.id() == id)
        {
            kept.is_released = true;
            Retained::drop_released(&mut state.checkpoints);
            state.manifest_is_stale = true;
        }
        self.shared.request(&mut state, Priority::Flush);
        drop(state);
        waker.into_iter().for_each(std::task::Waker::wake);
        Ok(())
    }
}
