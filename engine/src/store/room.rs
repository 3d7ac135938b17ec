//! Making room in memory for a write. All that can block happens here, before anything changes, and
//! only once in many writes.

use super::keyspace_set::Usage;
use super::seal::Sealing;
use super::{KeyspaceData, Store};
use crate::error::Result;
use crate::log::Log;
use crate::options::Settings;
use crate::resources::Priority;
use crate::stats::StallCause;

impl Store {
    /// About what a write takes in a memtable beside its key and value.
    pub(super) const WRITE_OVERHEAD: usize = 64;

    #[inline(always)]
    pub(super) fn admit(&mut self, len: usize) -> Result<()> {
        let len = len + Self::WRITE_OVERHEAD;
        if len <= self.headroom && !self.account.is_signalled() {
            self.headroom -= len;
            return Ok(());
        }
        self.make_room(len)
    }

    /// Whether so many writes of so many bytes in all need neither room nor a log, and so cannot wait.
    #[doc(hidden)]
    #[inline(always)]
    pub fn can_write_at_once(&self, writes: usize, bytes: usize) -> bool {
        self.headroom >= writes * Self::WRITE_OVERHEAD + bytes
            && !self.account.is_signalled()
            && self.log.is_none()
    }

    /// While this is set, calls neither seal nor make room. Set it only for a few that were found to
    /// be possible [at once](Self::can_write_at_once).
    #[doc(hidden)]
    #[inline]
    pub fn set_hurried(&mut self, is_hurried: bool) {
        self.is_hurried = is_hurried;
    }

    #[inline(never)]
    fn make_room(&mut self, len: usize) -> Result<()> {
        const MOST_HEADROOM: usize = 256 << 10;
        /// So many records of all keyspaces together take about half a millisecond to copy.
        const MOST_CARRIED: usize = 1 << 14;
        if self.is_hurried {
            self.headroom = 0;
            return self.shared.state().check();
        }
        self.check_writable()?;
        self.warm_up.note_calls(self.write_count.min(self.shared.gauges.filter_checks.get()));
        if self.account.budget().is_tight() {
            self.account.release_spares_of_others();
        }
        let mut spare = self.spare_memory();
        // Once flushes fall behind, the workers' time is worth more than the writer's.
        let workers = Some(self.shared.background().workers)
            .filter(|it| it.workers() > 0 && self.shared.state().sealed.len() <= 1);
        let write_buffer = self.shared.settings.write_buffer;
        // Writes must be able to go on while a checkpoint is flushed and its values are carried over.
        let for_writes = write_buffer / 4 * 3;
        let mut effort = (write_buffer >> 12).clamp(1, MOST_CARRIED);
        let usage = self.keyspaces.usage_after(|KeyspaceData { buffer, .. }| {
            buffer
                .carry_on(&mut effort, || self.account.budget().room().saturating_sub(for_writes));
            if buffer.memory().written >= MOST_HEADROOM {
                buffer.reclaim();
                buffer.favor_lookups(&mut spare);
                workers.inspect(|workers| buffer.prefault(workers));
            }
        });
        if self.due_for_sealing(usage, len).is_some() {
            for (_, KeyspaceData { buffer, .. }) in self.keyspaces.iter_mut() {
                buffer.apply_pending_deletes();
                buffer.reclaim();
            }
            let usage = self.keyspaces.usage();
            // Sealing a little early is better than looking at all keyspaces again at once.
            let early = len + write_buffer / 8;
            if let Some(sealing) = self.due_for_sealing(usage, early) {
                self.seal_with(sealing)?;
                self.lean_checkpoints = self.lean_checkpoints.max(1);
            }
        }

        let Usage { unsealed, reserved, .. } = self.keyspaces.usage();
        let paced = self.pace(unsealed - reserved)?;
        let budget = self.account.budget();
        let mut headroom = MOST_HEADROOM
            .min(paced)
            .min(write_buffer / 8)
            .min(budget.total() / 64 / budget.open_stores().max(1));
        self.recount(len + headroom);
        let is_asked_back = self.is_asked_back();
        if is_asked_back || self.account.is_pressed() {
            headroom = headroom.min(self.account.share() / 4);
            self.give_back(len + headroom, is_asked_back)?;
        }
        // A signal that a wait has cleared meanwhile may have been of a failure.
        self.shared.state().check()?;
        self.headroom = headroom;
        Ok(())
    }

    pub(super) fn check_writable(&mut self) -> Result<()> {
        self.headroom = 0;
        if self.account.is_signalled() {
            self.catch_up();
        }
        self.shared.state().check()?;
        self.finish_opening()
    }

    /// What may go to faster lookups: only what leaves the write buffer half empty, and nothing once
    /// that has been full.
    fn spare_memory(&self) -> usize {
        if self.lean_checkpoints > 0 {
            return 0;
        }
        let unsealed = self.shared.gauges.unsealed_bytes.get() as usize;
        let spare = (self.shared.settings.write_buffer / 2).saturating_sub(unsealed);
        spare.min(self.account.budget().room() / 4)
    }

    /// What must be sealed before `len` more bytes are written.
    fn due_for_sealing(&self, usage: Usage, len: usize) -> Option<Sealing> {
        let Settings { write_buffer: limit, most_buffered, .. } = self.shared.settings;
        let memory = usage.unsealed - usage.reserved;
        if self.log.as_ref().is_some_and(|log| log.len() > limit as u64)
            // Tables are freed only once a flush has told compaction what was consumed from them.
            || usage.consumed > limit.max(4 * memory)
            || usage.fragmented > 0
        {
            return Some(Sealing::All);
        }
        if memory == 0 || memory + len <= limit {
            return None;
        }
        let can_borrow = memory + len <= most_buffered && !self.account.budget().is_tight();
        // Where many writes change what is there, the state may well fit in memory. Once it has not,
        // smaller generations let the writer go on during their flush.
        let may_fit = self.lean_checkpoints == 0
            && self.write_count - self.writes_when_sealed > usage.additions as u64 / 4 * 5;
        // What was carried over one checkpoint needs as much again at the next.
        if can_borrow && may_fit && memory + 2 * usage.carried <= most_buffered {
            return None;
        }
        if self.shared.settings.is_logged() || usage.hot > limit / 4 * 5 {
            return Some(Sealing::All);
        }
        if memory - usage.hot >= limit / 2 {
            return Some(Sealing::AllButHot);
        }
        (!can_borrow).then_some(Sealing::All)
    }

    /// Charges the budget with what is in use and `more`.
    pub(super) fn recount(&mut self, more: usize) {
        const MOST_KEPT_BUFFER: usize = 64 << 10;
        self.new_value.clear();
        self.new_value.shrink_to(MOST_KEPT_BUFFER);
        let usage = self.keyspaces.usage();
        self.charge.resize(self.log.as_ref().map_or(0, Log::memory) + more);
        self.publish_gauges(usage.unsealed);
    }

    pub(super) fn publish_gauges(&self, unsealed: usize) {
        self.shared.gauges.unsealed_bytes.set(unsealed as u64);
        self.shared.gauges.log_bytes.set(self.log.as_ref().map_or(0, Log::len));
    }

    fn is_asked_back(&self) -> bool {
        self.account.take_request() && self.account.budget().is_tight()
    }

    /// The store's share lets it write this much whatever others hold.
    fn holds_more_than_its_due(&mut self) -> bool {
        self.keyspaces.usage().unsealed >= self.account.share() / 2
    }

    /// Hands back what was borrowed. It waits only for the store's own flushes, which need nothing
    /// from the budget, so no cycle of waits can form.
    fn give_back(&mut self, wanted: usize, is_asked_back: bool) -> Result<()> {
        self.account.ask_others_back();
        self.wait_if_pressed(wanted)?;
        if (is_asked_back || self.account.budget().is_overdrawn()) && self.holds_more_than_its_due()
        {
            self.seal_with(Sealing::All)?;
            self.wait_if_pressed(wanted)?;
        }
        Ok(())
    }

    fn wait_if_pressed(&mut self, wanted: usize) -> Result<()> {
        loop {
            self.recount(wanted);
            let sealed = self.shared.state().sealed.len();
            if !self.account.is_pressed() {
                return Ok(());
            }
            // One flush may free enough.
            self.stall(StallCause::Memory, Priority::Flush, |state| {
                state.sealed.len() < sealed.max(1)
            })?;
            if sealed <= 1 {
                return Ok(());
            }
        }
    }

    /// What a read does about a signal: it takes up new tables, and hands back memory if that is easy.
    #[inline(always)]
    pub(super) fn refresh(&mut self) {
        if self.account.is_signalled() && !self.is_hurried {
            self.answer_signal();
        }
    }

    #[cold]
    fn answer_signal(&mut self) {
        self.catch_up();
        if self.is_asked_back() && self.holds_more_than_its_due() {
            self.seal_if_easy();
        }
    }
}
