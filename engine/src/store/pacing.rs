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
/// Large generations leave a writer little room during their flush, so it does without them for a while.
const LEAN_CHECKPOINTS: u8 = 32;
/// A shorter flush can be waited for at once.
const LEAST_PACED_FLUSH: usize = 12 << 20;

impl Store {
    /// Pauses if little room is left before a wait for a flush. It gives what may then be written.
    pub(super) fn pace(&mut self, buffered: usize) -> Result<usize> {
        let write_buffer = self.shared.settings.write_buffer;
        let reserve = write_buffer / 8;
        let [pool, buffer] = [self.account.budget().room(), write_buffer.saturating_sub(buffered)]
            .map(|room| room.saturating_sub(reserve));
        if pool.min(buffer) > reserve || !self.shared.has_workers() {
            return Ok(usize::MAX);
        }
        let state = self.shared.state();
        let is_buffer_last = buffer < pool && !self.flush_keeps_up()(&state);
        let (room, cause) =
            if is_buffer_last { (buffer, StallCause::Flush) } else { (pool, StallCause::Memory) };
        if room > reserve || state.sealed_memory() < LEAST_PACED_FLUSH {
            return Ok(usize::MAX);
        }
        drop(state);
        self.lean_checkpoints = LEAN_CHECKPOINTS;
        let shortage = reserve / room.max(1);
        let pause = PAUSES[0].saturating_mul(shortage as u32).min(PAUSES[1]);
        self.count_stall(cause, |store| store.shared.wait_briefly(pause))?;
        Ok((room / PAUSES_PER_ROOM).max(reserve / PAUSES_PER_RESERVE))
    }
}
