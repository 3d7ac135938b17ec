//! Replaces a queue cache's head batch by the next.

use std::mem::replace;
use std::sync::Arc;

use super::cache::QueueCache;
use super::head_batch::HeadBatch;
use super::prefetch::{Fetch, Fetched, Prefetch, Whole};
use super::resolve::Resolved;
use super::sizer::BatchSizer;
use super::timer_buffer::TimerBuffer;
use crate::encoding::Decoder;
use crate::error::{Error, Result};
use crate::memtable::Memtable;
use crate::read::{Layers, View};
use crate::resources::WorkQueue;
use crate::sync::Mutex;
use crate::value::{Kind, NEVER, Value, is_expired};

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
        /// Worth waking a worker for. A larger head batch pays only by sparing seeks.
        const MOST_WITHOUT_SEEKS: usize = 256 << 10;
        // Where the floor says all that the memtable does, the frozen layers can be read by themselves.
        let active = view.active.filter(|active| !self.floor_stands_for(active));
        let view = View { active, ..view };
        let needs_seeks = active.is_some() || !layers.is_empty();
        let most = if needs_seeks { most } else { most.min(MOST_WITHOUT_SEEKS) };

        let fetched = if active.is_none() { self.take_prefetched(view) } else { None };
        self.forget();
        let (spare, whole) = match fetched {
            Some(Fetched { mut batch, whole }) => {
                let to_add = timers.as_deref_mut().filter(|_| whole.is_none());
                if let Some(end) = to_add.and_then(|it| it.end_of_first(batch.sizer.target)) {
                    batch.lower_bound_to(end);
                }
                (Some(replace(&mut self.batch, batch)), whole)
            }
            None => {
                self.fetch_now(view, timers.as_deref_mut(), most).inspect_err(|_| self.forget())?;
                (None, None)
            }
        };
        self.batch.note_size(timers.as_deref().filter(|_| whole.is_none()));

        // It starts now, so that it runs while this batch is completed as well as while it is served.
        let is_busy = self.batch.sizer.target >= most && active.is_none();
        if let Some(start) = self.batch.bound.clone().filter(|_| is_busy)
            && background.workers.workers() > 0
        {
            let (header, mut batch) = (view.header.clone(), self.plan_next(spare, most));
            let (len, copy) = (batch.sizer.target, &mut batch.copied_timers);
            let end_of_timers = timers.as_mut().and_then(|it| it.copy_buckets(&start, len, copy));
            if needs_seeks || end_of_timers.is_some() {
                // Late writes can end a batch among entries that only the memtable's range deletes hide.
                let floor = self.floor.clone().filter(|it| it.is_above(start.position()));
                let floor = floor.unwrap_or(start);
                let fetch = Fetch { header, layers, floor, batch, end_of_timers };
                self.prefetch = Some(Prefetch::start(fetch, background));
            }
        }
        let whole = whole.map_or_else(|| self.complete(view, timers.as_deref()), Ok);
        let whole = whole.inspect_err(|_| self.forget())?;
        view.reading.count(|gauges| gauges.entries_visited.add(self.batch.counts.fetched as u64));
        self.take_up(whole).filter(|_| !self.can_answer(below)).map_or(Ok(()), Err)
    }

    fn take_prefetched(&mut self, view: View<'_>) -> Option<Fetched> {
        // Deletes that are left below the bound must be in the batch that sweeps them away.
        let is_sound = |it: &Prefetch| self.is_swept || it.end_of_timers().is_none();
        let fetched = self.prefetch.take().filter(is_sound)?.finish()?;
        let first_expiry = fetched.whole.as_ref().map_or(NEVER, |it| it.resolved.first_expiry);
        (!is_expired(first_expiry, view.header.clock.now())).then_some(fetched)
    }

    fn fetch_now(
        &mut self,
        view: View<'_>,
        timers: Option<&mut TimerBuffer>,
        most: usize,
    ) -> Result<()> {
        let batch = &mut self.batch;
        batch.sizer.plan(batch.groups.len(), most);
        batch.clear();
        batch.bound = timers.and_then(|some| some.end_of_first(batch.sizer.target));
        batch.fetch(view, self.floor.as_ref().filter(|_| view.active.is_none()))
    }

    /// Whether `memtable` has nothing but range deletes below the floor.
    fn floor_stands_for(&self, memtable: &Memtable) -> bool {
        let is_below = |range| {
            self.floor.as_ref().is_some_and(|it| it.is_above_all(&range, self.prefix_len()))
        };
        !memtable.has_entries() && memtable.range_deletes().all(is_below)
    }

    /// Adds the timer buffer's part to what was fetched, and leaves only live entries.
    fn complete(&mut self, view: View<'_>, timers: Option<&TimerBuffer>) -> Result<Whole> {
        let batch = &mut self.batch;
        timers.inspect(|timers| batch.add_timers(timers.first_pages(batch.bound.as_ref())));
        batch.note_size(None);
        Ok(Whole { resolved: batch.resolve(view)?, late: Vec::new() })
    }

    /// Starts serving the batch. Gives the failure of the fold that ends it, if one does.
    fn take_up(&mut self, Whole { resolved, late }: Whole) -> Option<Error> {
        /// More dead entries at the head are deleted like consumed ones, so no refill meets them again.
        const MOST_DEAD: usize = 16;
        let Resolved { first_expiry, mut dead_at_head, has_lowered_bound, failed_fold } = resolved;
        self.prefetch.take_if(|_| has_lowered_bound);
        self.batch.sizer.entries = self.batch.slots.len();
        self.first_expiry = first_expiry;
        let is_stuck = self.batch.slots.is_empty() && self.batch.bound.is_some();
        let mut rest = Decoder::new(&late);
        while let Some((key, value)) = Value::decode_entry(&mut rest) {
            match value.kind {
                _ if !self.covers(key) => {}
                Kind::Put => self.note_put(key, value, NEVER),
                _ => self.note_delete(key),
            }
        }
        // A late write may lie among the dead.
        dead_at_head.take_if(|_| !late.is_empty());
        if let Some((last, count)) =
            dead_at_head.filter(|&(_, count)| count > MOST_DEAD || is_stuck)
        {
            self.defer_deletes(last, count);
        }
        self.start_serving();
        failed_fold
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
