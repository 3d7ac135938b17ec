//! Slowing a writer down before it has to stop. A flush takes hundreds of milliseconds, and many short
//! pauses hurt a job less than one wait for all of it.

use std::time::Duration;

use super::Store;
use crate::error::Result;
use crate::stats::StallCause;

/// Pauses grow from the one to the other as the room shrinks.
const PAUSES: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(4)];
/// Each pause earns this share of the room that is left.
const PAUSES_PER_ROOM: usize = 32;
/// Memory is taken in steps of megabytes, so the last of it is given out evenly: for about two seconds.
const PAUSES_PER_RESERVE: usize = 512;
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
        let reserve = write_buffer / 8;
        let room = room.saturating_sub(reserve);
        let shortage = reserve / room.max(1);
        if shortage == 0 {
            return Ok(usize::MAX);
        }
        let pause = PAUSES[0].saturating_mul(shortage as u32).min(PAUSES[1]);
        self.count_stall(cause, |store| store.shared.wait_briefly(pause))?;
        Ok((room / PAUSES_PER_ROOM).max(reserve / PAUSES_PER_RESERVE))
    }
}
