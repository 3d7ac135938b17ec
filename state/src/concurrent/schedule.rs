//! Who goes next in one shard. This only decides: locking and waking are the shard's.
//!
//! ```text
//! submit -> waiting -----------> its key's line ---------> inbox -> the store
//!           for room, and for    while a turn holds        first in, first out
//!           earlier checkpoints  the key
//! ```
//!
//! The inbox keeps order, so a key is free as soon as its turn's writes are in the inbox, and a
//! single call never holds its key. Fences cut the submissions into epochs, and an epoch has
//! drained once all its work is in the inbox or gone.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use foldhash::HashMap;
use futures_channel::oneshot;
use smallvec::SmallVec;

use super::key::Key;

/// How many fences may queue behind unfinished work before the shard says it has no room.
const MOST_FENCES: u64 = 1 << 16;

pub(super) enum Work<J> {
    Call(J),
    /// With its own key, which may have another namespace than that of its line.
    Turn(Key, oneshot::Sender<()>),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct RequestId {
    id: u64,
    pub(super) epoch: u64,
}

struct Waiter<J> {
    request: RequestId,
    /// The turn that this follows up on the same key.
    parent: Option<u64>,
    work: Work<J>,
}

struct Line<J> {
    holder: RequestId,
    behind: VecDeque<Waiter<J>>,
}

impl<J> Line<J> {
    fn held_by(holder: RequestId) -> Self {
        Self { holder, behind: VecDeque::new() }
    }
}

/// Jobs for the store, and the room that comes free once they have run.
pub(super) struct Inbox<J> {
    pub(super) jobs: Vec<J>,
    admitted: usize,
}

impl<J> Inbox<J> {
    pub(super) fn new() -> Self {
        Self { jobs: Vec::new(), admitted: 0 }
    }
}

pub(super) struct Schedule<J> {
    limit: usize,
    admitted: usize,
    next_id: u64,
    epoch: u64,
    /// How much work each epoch still has, if any.
    unfinished: BTreeMap<u64, usize>,
    /// Ascending. No work of an epoch after the first of these is admitted.
    gates: VecDeque<u64>,
    waiting: VecDeque<(Key, Waiter<J>)>,
    lines: HashMap<Key, Line<J>>,
    wanting_room: Vec<oneshot::Sender<()>>,
    inbox: Inbox<J>,
    /// A bit for the hash of each key that the inbox has a job for. Most other keys' bits are clear.
    keys_in_inbox: [u64; 64],
    /// To be sent once the lock is released, since a waker may run any code.
    pub(super) signals: SmallVec<[oneshot::Sender<()>; 2]>,
    /// Set when an epoch before a fence has drained.
    pub(super) has_drained: bool,
}

impl<J> Schedule<J> {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            admitted: 0,
            next_id: 0,
            epoch: 0,
            unfinished: BTreeMap::new(),
            gates: VecDeque::new(),
            waiting: VecDeque::new(),
            lines: HashMap::default(),
            wanting_room: Vec::new(),
            inbox: Inbox::new(),
            keys_in_inbox: [0; _],
            signals: SmallVec::new(),
            has_drained: false,
        }
    }

    pub(super) fn submit(&mut self, key: Key, work: Work<J>) -> RequestId {
        let request = self.issue(self.epoch);
        let waiter = Waiter { request, parent: None, work };
        if self.admits_new_work() {
            self.admit(key, waiter);
        } else {
            self.waiting.push_back((key, waiter));
        }
        request
    }

    /// Whether a call on `key` would go straight to the inbox.
    pub(super) fn is_free(&self, key: &Key) -> bool {
        self.admits_new_work() && !self.lines.contains_key(key)
    }

    /// Puts a call that [is free](Self::is_free) there.
    pub(super) fn admit_free(&mut self, key: &Key, job: J) {
        self.admitted += 1;
        self.inbox.admitted += 1;
        self.push(Some(key), job);
    }

    /// Adds a job that takes no room. One without a key concerns all.
    pub(super) fn push(&mut self, key: Option<&Key>, job: J) {
        match key.map(|key| self.bit_of(key)) {
            Some((word, bit)) => self.keys_in_inbox[word] |= bit,
            None => self.keys_in_inbox = [u64::MAX; _],
        }
        self.inbox.jobs.push(job);
    }

    pub(super) fn jobs(&self) -> usize {
        self.inbox.jobs.len()
    }

    /// Whether work on `key` may go before all that is in the inbox.
    pub(super) fn may_overtake(&self, key: &Key) -> bool {
        self.jobs() == 0 || {
            let (word, bit) = self.bit_of(key);
            self.keys_in_inbox[word] & bit == 0
        }
    }

    fn bit_of(&self, key: &Key) -> (usize, u64) {
        let hash = self.lines.hasher().hash_one(key);
        ((hash >> 58) as usize, 1 << (hash % 64))
    }

    /// Submits a turn. One that has nothing to wait for has its key at once, and gets no signal.
    #[inline]
    pub(super) fn submit_turn(&mut self, key: &Key) -> (RequestId, Option<oneshot::Receiver<()>>) {
        if self.is_free(key) {
            let holder = self.issue(self.epoch);
            self.admitted += 1;
            self.lines.insert(key.clone(), Line::held_by(holder));
            return (holder, None);
        }
        let (begin, begun) = oneshot::channel();
        (self.submit(key.clone(), Work::Turn(key.clone(), begin)), Some(begun))
    }

    /// Admits work that unfinished work of `epoch` has started, whatever the limit and the gates:
    /// those may be waiting for that very work. If `parent` holds the key, this goes next.
    pub(super) fn follow_up(
        &mut self,
        key: Key,
        work: Work<J>,
        epoch: u64,
        parent: Option<RequestId>,
    ) -> RequestId {
        let request = self.issue(epoch);
        self.admit(key, Waiter { request, parent: parent.map(|parent| parent.id), work });
        request
    }

    /// Ends the turn that holds `key`, with its writes if it has any to apply.
    pub(super) fn end_turn(&mut self, key: &Key, writes: Option<J>) {
        let Some(Line { holder, mut behind }) = self.lines.remove(key) else { return };
        self.finish(key, holder, writes);
        while let Some(Waiter { request, work, .. }) = behind.pop_front() {
            match work {
                Work::Call(job) => self.finish(key, request, Some(job)),
                Work::Turn(key, begin) => {
                    self.signals.push(begin);
                    self.lines.insert(key, Line { holder: request, behind });
                    break;
                }
            }
        }
        self.advance();
    }

    /// Takes work out wherever it stands, unless it is in the inbox. Gives back what had not begun.
    pub(super) fn withdraw(&mut self, key: &Key, request: RequestId) -> Option<Work<J>> {
        let queued =
            self.waiting.binary_search_by_key(&request.id, |(_, waiter)| waiter.request.id);
        let waiter = if let Ok(index) = queued {
            self.release(request.epoch);
            self.waiting.remove(index)?.1
        } else {
            let line = self.lines.get_mut(key)?;
            if line.holder.id == request.id {
                self.end_turn(key, None);
                return None;
            }
            let index = line.behind.iter().position(|waiter| waiter.request.id == request.id)?;
            let waiter = line.behind.remove(index)?;
            self.finish(key, request, None);
            waiter
        };
        self.advance();
        Some(waiter.work)
    }

    pub(super) fn swap_inbox(&mut self, empty: &mut Inbox<J>) {
        std::mem::swap(&mut self.inbox, empty);
        self.keys_in_inbox = [0; _];
    }

    /// Frees the room of jobs that have run.
    pub(super) fn served(&mut self, batch: &mut Inbox<J>) {
        self.admitted -= std::mem::take(&mut batch.admitted);
        self.advance();
    }

    /// Ends the current epoch and gives its number. With a gate, later work waits for `open_gate`.
    pub(super) fn fence(&mut self, gated: bool) -> u64 {
        self.gates.extend(gated.then_some(self.epoch));
        self.epoch += 1;
        self.epoch - 1
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn open_gate(&mut self, epoch: u64) {
        self.gates.retain(|&gate| gate != epoch);
        self.advance();
    }

    /// Keeps `epoch` from draining until it is released.
    pub(super) fn hold(&mut self, epoch: u64) {
        *self.unfinished.entry(epoch).or_default() += 1;
    }

    pub(super) fn release(&mut self, epoch: u64) {
        let Some(count) = self.unfinished.get_mut(&epoch) else { return };
        *count -= 1;
        if *count == 0 {
            self.unfinished.remove(&epoch);
            self.has_drained |= epoch < self.epoch;
        }
    }

    pub(super) fn has_work_up_to(&self, epoch: u64) -> bool {
        self.oldest_epoch() <= epoch
    }

    /// The oldest turn that work up to `epoch` is waiting for, with that turn's epoch.
    pub(super) fn obstacle(&self, epoch: u64) -> Option<(u64, Key)> {
        let lacks_room = self.waiting.front().is_some_and(|(_, next)| next.request.epoch <= epoch);
        let in_the_way = self.lines.iter().filter(|(_, line)| {
            lacks_room
                || line.holder.epoch <= epoch
                || line.behind.iter().any(|waiter| waiter.request.epoch <= epoch)
        });
        let (key, oldest) = in_the_way.min_by_key(|(_, line)| line.holder.id)?;
        Some((oldest.holder.epoch, key.clone()))
    }

    /// Nothing if there is room now, and otherwise a signal for when there is.
    pub(super) fn want_room(&mut self) -> Option<oneshot::Receiver<()>> {
        if self.has_room() {
            return None;
        }
        if self.wanting_room.len().is_power_of_two() {
            self.wanting_room.retain(|wanting| !wanting.is_canceled());
        }
        let (signal, room) = oneshot::channel();
        self.wanting_room.push(signal);
        Some(room)
    }

    /// What is admitted, what is waiting, and how many keys are held.
    pub(super) fn load(&self) -> (usize, usize, usize) {
        (self.admitted, self.waiting.len(), self.lines.len())
    }

    /// Admits what it can, and gives back the memory of a burst that is over.
    pub(super) fn advance(&mut self) {
        while self.waiting.front().is_some_and(|(_, next)| self.can_admit(next.request.epoch))
            && let Some((key, waiter)) = self.waiting.pop_front()
        {
            self.admit(key, waiter);
        }
        if !self.wanting_room.is_empty() && self.has_room() {
            self.signals.extend(std::mem::take(&mut self.wanting_room));
        }
        if self.lines.len() * 8 < self.lines.capacity() {
            self.lines.shrink_to(self.lines.len() * 2);
        }
        if self.waiting.len() * 8 < self.waiting.capacity() {
            self.waiting.shrink_to(self.waiting.len() * 2);
        }
    }

    fn issue(&mut self, epoch: u64) -> RequestId {
        self.hold(epoch);
        self.next_id += 1;
        RequestId { id: self.next_id, epoch }
    }

    fn oldest_epoch(&self) -> u64 {
        self.unfinished.first_key_value().map_or(self.epoch, |(&epoch, _)| epoch)
    }

    fn has_room(&self) -> bool {
        self.admitted + self.waiting.len() < self.limit
            && self.epoch - self.oldest_epoch() < MOST_FENCES
    }

    fn admits_new_work(&self) -> bool {
        self.waiting.is_empty() && self.can_admit(self.epoch)
    }

    fn can_admit(&self, epoch: u64) -> bool {
        self.admitted < self.limit && self.gates.front().is_none_or(|&gate| epoch <= gate)
    }

    fn admit(&mut self, key: Key, waiter: Waiter<J>) {
        self.admitted += 1;
        if let Some(Line { behind, .. }) = self.lines.get_mut(&key) {
            let submission = match waiter.parent {
                Some(_) => behind.iter().take_while(|other| other.parent == waiter.parent).count(),
                None => behind.len(),
            };
            return behind.insert(submission, waiter);
        }
        match waiter.work {
            Work::Call(job) => self.finish(&key, waiter.request, Some(job)),
            Work::Turn(key, begin) => {
                self.signals.push(begin);
                self.lines.insert(key, Line::held_by(waiter.request));
            }
        }
    }

    /// Admitted work keeps its room until its job, if it has one, has run.
    fn finish(&mut self, key: &Key, request: RequestId, job: Option<J>) {
        self.release(request.epoch);
        match job {
            Some(job) => {
                self.push(Some(key), job);
                self.inbox.admitted += 1;
            }
            None => self.admitted -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyGroups;

    #[test]
    fn an_idle_schedule_holds_no_memory_for_keys() {
        let mut schedule = Schedule::<()>::new(1000);
        let keys = (0..5000u32).map(|key| Key::labelled(KeyGroups::default(), &key).unwrap());
        let keys: Vec<_> = keys.collect();
        for key in &keys {
            schedule.submit(key.clone(), Work::Turn(key.clone(), oneshot::channel().0));
        }
        assert_eq!(schedule.load(), (1000, 4000, 1000));
        keys.iter().for_each(|key| schedule.end_turn(key, None));
        assert_eq!((schedule.lines.capacity(), schedule.waiting.capacity()), (0, 0));
        assert_eq!((schedule.load(), schedule.unfinished.len()), ((0, 0, 0), 0));
    }

    #[test]
    fn fences_behind_a_stuck_turn_push_back() {
        let mut schedule = Schedule::<()>::new(1000);
        let key = Key::labelled(KeyGroups::default(), "stuck").unwrap();
        schedule.submit(key.clone(), Work::Turn(key.clone(), oneshot::channel().0));
        for _ in 0..MOST_FENCES {
            assert!(schedule.want_room().is_none());
            schedule.fence(false);
        }
        assert!(schedule.want_room().is_some());
        schedule.end_turn(&key, None);
        assert!(schedule.want_room().is_none());
    }
}
