//! Replaces a queue cache's head batch by the next.

use std::sync::Arc;

use super::cache::QueueCache;
use super::head_batch::HeadBatch;
use super::prefetch::{Fetch, Prefetch};
use super::resolve::Resolved;
use super::sizer::BatchSizer;
use super::timer_buffer::TimerBuffer;
use crate::error::{Error, Result};
use crate::memtable::Memtable;
use crate::read::{Layers, View};
use crate::resources::WorkQueue;
use crate::sync::Mutex;

/// Who fetches ahead for a store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Background<'a> {
    pub(crate) workers: &'a WorkQueue,
    /// Held during each fetch, so that closing the store can wait for those that were called off.
    pub(crate) fetching: &'a Arc<Mutex<()>>,
}

impl QueueCache {
    /// Takes the next head batch, of about `most` bytes at most. No delete may be pending.
    ///
    /// If it finds only dead entries, they count as consumed, and the next refill gets further. A fold
    /// that fails is an error only if its key is the first and lies below `below`.
    pub(super) fn refill(
        &mut self,
        (view, layers): (View<'_>, Arc<Layers>),
        mut timers: Option<&mut TimerBuffer>,
        background: Background<'_>,
        below: Option<&[u8]>,
        most: usize,
    ) -> Result<()> {
        /// What the processor's cache holds. A larger head batch pays only by sparing seeks.
        const MOST_WITHOUT_SEEKS: usize = 64 << 10;
        // Where the floor says all that the memtable does, the frozen layers can be read by themselves.
        let active = view.active.filter(|active| !self.floor_stands_for(active));
        let view = View { active, ..view };
        let needs_seeks = active.is_some() || !layers.is_empty();
        let most = if needs_seeks { most } else { most.min(MOST_WITHOUT_SEEKS) };

        let prefetch = self.prefetch.take().filter(|_| active.is_none());
        let prefetched = prefetch.and_then(Prefetch::finish);
        self.forget();
        let spare = prefetched.map(|next| std::mem::replace(&mut self.batch, next));
        let batch = &mut self.batch;
        if spare.is_none() {
            batch.sizer.plan(batch.groups.len(), most);
            batch.clear();
        }
        let timers_end = timers.as_mut().and_then(|some| some.end_of_first(batch.sizer.target));
        let mut outcome = Ok(());
        if spare.is_none() {
            batch.bound.clone_from(&timers_end);
            outcome = batch.fetch(view, self.floor.as_ref().filter(|_| active.is_none()));
        }
        let is_cut_by_timers =
            outcome.is_ok() && timers_end.is_some_and(|end| batch.lower_bound_to(end));
        let timers = timers.as_deref();
        batch.note_size(timers);

        // It starts now, so that it runs while this batch is completed as well as while it is served.
        let is_busy = outcome.is_ok() && batch.sizer.target >= most && !is_cut_by_timers;
        if let Some(floor) = batch.bound.clone().filter(|_| is_busy && active.is_none())
            && background.workers.workers() > 0
        {
            let (header, batch) = (view.header.clone(), self.plan_next(spare, most));
            self.prefetch =
                Some(Prefetch::start(Fetch { header, layers, floor, batch }, background));
        }
        let completed = outcome.and_then(|()| self.complete(view, timers));
        let failed_fold = completed.inspect_err(|_| self.forget())?;
        self.start_serving();
        failed_fold.filter(|_| !self.can_answer(below)).map_or(Ok(()), Err)
    }

    /// Whether `memtable` has nothing but range deletes below the floor.
    fn floor_stands_for(&self, memtable: &Memtable) -> bool {
        let is_below = |range| {
            self.floor.as_ref().is_some_and(|it| it.is_above_all(&range, self.prefix_len()))
        };
        !memtable.has_entries() && memtable.range_deletes().all(is_below)
    }

    /// Adds the timer buffer's part to what was fetched, and leaves only live entries. Gives the failure
    /// of the fold that ends them, if one does.
    fn complete(&mut self, view: View<'_>, timers: Option<&TimerBuffer>) -> Result<Option<Error>> {
        /// More dead entries at the head are deleted like consumed ones, so no refill meets them again.
        const MOST_DEAD: usize = 16;
        let batch = &mut self.batch;
        timers.inspect(|timers| batch.add_timers(timers));
        view.reading.count(|gauges| gauges.entries_visited.add(batch.counts.fetched as u64));
        batch.note_size(None);

        let Resolved { first_expiry, dead_at_head, has_lowered_bound, failed_fold } =
            batch.resolve(view)?;
        self.prefetch.take_if(|_| has_lowered_bound);
        batch.sizer.entries = batch.slots.len();
        let is_stuck = batch.slots.is_empty() && batch.bound.is_some();
        self.first_expiry = first_expiry;
        if let Some((last, count)) =
            dead_at_head.filter(|&(_, count)| count > MOST_DEAD || is_stuck)
        {
            self.defer_deletes(last, count);
        }
        Ok(failed_fold)
    }

    /// Readies a head batch to follow this one.
    fn plan_next(&self, spare: Option<HeadBatch>, most: usize) -> HeadBatch {
        let HeadBatch { groups, sizer, prefix_len, .. } = &self.batch;
        let mut next = spare.unwrap_or_else(|| HeadBatch::new(*prefix_len));
        next.sizer = BatchSizer { taken: sizer.entries, ..sizer.clone() };
        next.sizer.plan(groups.len(), most);
        next.clear();
        next
    }
}
