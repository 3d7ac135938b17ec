//! Slowing a writer down before it has to stop. A flush takes hundreds of milliseconds, and many short
//! pauses hurt a job less than one wait for all of it.

use std::time::Duration;

use super::Store;
use crate::error::Result;
use crate::stats::StallCause;

const PAUSE: Duration = Duration::from_millis(2);
/// Each pause earns this share of the room that is left, so that lasts for over a second.
const PAUSES_PER_ROOM: usize = 128;
/// A shorter flush can be waited for at once.
const LEAST_PACED_FLUSH: usize = 4 << 20;

impl Store {
    /// Pauses if little room is left before a wait for a flush. It gives what may then be written.
    pub(super) fn pace(&mut self, buffered: usize) -> Result<usize> {
        let (state, budget) = (self.shared.state(), self.account.budget());
        if !self.shared.has_workers() || state.sealed_memory() < LEAST_PACED_FLUSH {
            return Ok(usize::MAX);
        }
        let (write_buffer, can_seal) =
            (self.shared.settings.write_buffer, self.flush_keeps_up()(&state));
        drop(state);
        let (room, cause) = match (budget.room(), write_buffer.saturating_sub(buffered)) {
            (pool, buffer) if !can_seal && buffer < pool => (buffer, StallCause::Flush),
            (pool, _) => (pool, StallCause::Memory),
        };
        if room > write_buffer / 4 {
            return Ok(usize::MAX);
        }
        self.count_stall(cause, |store| store.shared.wait_briefly(PAUSE))?;
        Ok(room / PAUSES_PER_ROOM)
    }
}
