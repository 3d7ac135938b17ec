//! Random histories, for seeded tests and for the fuzzer alike.
//!
//! A history passes through moods. Each favours one keyspace, a few kinds of step, a window of keys
//! and a size of value, because bugs hide behind runs of similar steps that an even mix never makes.

mod choices;
mod keys;
mod mood;
mod op;

use std::collections::VecDeque;

use bytes::Bytes;

use super::model::NEVER;
pub use choices::Choices;
use keys::{GIANT, SHAPES, Shape};
use mood::{Kind, Mood};
pub use op::Op;
pub(super) use op::{Change, KeyspaceId, Poll, PollStyle, Walk, Write};
use slackwater_engine::{KeyRange, Update};

pub(super) const IDS: usize = 4;

/// The scale of a history.
#[derive(Debug, Clone, Copy)]
pub struct Profile {
    /// How many steps to draw. A burst of writes counts as one.
    pub steps: usize,
    /// How many different keys a keyspace may see.
    pub keys: usize,
    /// The most writes in a burst, and the most entries a poll takes.
    pub burst: usize,
    /// Suits a store that will crash: many syncs and checkpoints, no reopening or restoring, and no
    /// call that may fail half-done.
    pub for_crashes: bool,
}

/// An iterator over random steps. It never looks at a store, so every store gets the same history.
#[derive(Debug)]
pub struct History<'a> {
    choices: Choices<'a>,
    profile: Profile,
    shapes: [Shape; IDS],
    groups: usize,
    mood: Mood,
    now: i64,
    values: u64,
    stores: usize,
    queued: VecDeque<Op>,
}

impl<'a> History<'a> {
    /// The history that these choices make.
    pub fn new(mut choices: Choices<'a>, profile: Profile) -> Self {
        History {
            shapes: std::array::from_fn(|_| choices.pick(&SHAPES)),
            groups: choices.pick(&[4, 1, 2, 16, 128]),
            mood: Mood::draw(&mut choices, &profile),
            choices,
            profile,
            now: -50,
            values: 0,
            stores: 1,
            queued: VecDeque::new(),
        }
    }

    fn draw(&mut self) -> Op {
        if self.mood.has_passed() {
            self.mood = Mood::draw(&mut self.choices, &self.profile);
        }
        let id = self.id();
        match self.mood.kind(&mut self.choices) {
            kind @ (Kind::Put | Kind::Merge | Kind::Delete | Kind::DeleteRange) => {
                Op::Write(id, self.write(id, kind))
            }
            Kind::Burst => self.burst(id),
            Kind::Batch => Op::Batch(self.several(Self::any_write)),
            Kind::Update => Op::Update(id, self.change(id)),
            Kind::UpdateMany => Op::UpdateMany(id, self.several(|this| this.change(id))),
            Kind::MergeMany => Op::MergeMany(id, self.several(|this| (this.key(id), this.value()))),
            Kind::AdvanceClock => Op::AdvanceClock(id, self.next_time()),
            Kind::NextCount => Op::NextCount(id),
            Kind::DropKeyspace => Op::DropKeyspace(self.choices.below(IDS)),
            Kind::RenameKeyspace => self.rename(id),
            Kind::Get => Op::Get(id, self.key(id)),
            Kind::GetMany => Op::GetMany(id, self.several(|this| this.key(id))),
            Kind::Scan => Op::Scan(self.walk(id)),
            Kind::OpenCursor => {
                Op::OpenCursor(Walk { limit: self.choices.size(8), ..self.walk(id) })
            }
            Kind::StepCursor => Op::StepCursor { pick: self.pick() },
            Kind::Poll => Op::Poll(self.poll(id)),
            Kind::Snapshot => Op::Snapshot,
            Kind::ReadSnapshot => Op::ReadSnapshot {
                pick: self.pick(),
                keys: self.several(|this| this.key(id)),
                walk: self.walk(id),
            },
            Kind::Seal => Op::Seal,
            Kind::Step => Op::Step,
            Kind::Flush => Op::Flush,
            Kind::Maintain => self.choices.pick(&[Op::WaitIdle, Op::Compact, Op::Verify]),
            Kind::Sync => Op::Sync,
            Kind::Checkpoint => Op::Checkpoint { wait: self.choices.one_in(2) },
            Kind::Reopen => self.choices.pick(&[Op::Reopen, Op::Reopen, Op::ReopenWithoutFold]),
            Kind::Restore => Op::Restore {
                pick: self.pick(),
                export: self.choices.one_in(2),
                adopt: self.choices.one_in(3),
            },
            Kind::Rescale => {
                self.stores = [3, 1, 2][self.stores - 1];
                Op::Rescale((1..self.stores).map(|_| self.bound(id)).collect())
            }
            Kind::Select => Op::Select { pick: self.pick() },
        }
    }

    fn pick(&mut self) -> usize {
        self.choices.below(12)
    }

    fn several<T>(&mut self, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (1..self.choices.size(self.profile.burst.min(100))).map(|_| one(self)).collect()
    }

    fn id(&mut self) -> KeyspaceId {
        if self.choices.one_in(8) { self.choices.below(IDS) } else { self.mood.id }
    }

    fn key(&mut self, id: KeyspaceId) -> Bytes {
        let number = self.mood.key_number(&mut self.choices) % self.profile.keys;
        match self.choices.below(64) {
            62.. => Shape::Tiny.key(number % 22, 1),
            61 if self.mood.has_giants => GIANT.key(number % 16, self.groups),
            _ => self.shapes[id].key(number, self.groups),
        }
    }

    /// A key, one of its prefixes, or its successor.
    fn bound(&mut self, id: KeyspaceId) -> Bytes {
        let key = self.key(id);
        match self.choices.below(4) {
            2 => key.slice(..self.choices.below(key.len() + 1)),
            3 => [&key[..], &[0]].concat().into(),
            _ => key,
        }
    }

    fn range(&mut self, id: KeyspaceId) -> KeyRange {
        let (a, b) = (self.bound(id), self.bound(id));
        match self.choices.below(16) {
            0..4 => KeyRange::prefix(&a),
            4..7 => KeyRange::new(&a[..a.len().min(2)], &a),
            7..9 => KeyRange::prefix(&a[..a.len().saturating_sub(1)]),
            9..13 => KeyRange::new((&a).min(&b), (&a).max(&b)),
            13 => KeyRange::new(&a, &b),
            14 => KeyRange::starting_at(&a),
            _ => KeyRange::all(),
        }
    }

    /// Differs from its neighbours in time even when short, so that a stale value shows.
    fn value(&mut self) -> Bytes {
        self.values += 1;
        let len = match self.mood.value_len {
            8 => 8,
            most => self.choices.size(most + 1) - 1,
        };
        self.values.to_le_bytes().into_iter().cycle().take(len).collect()
    }

    fn expiry(&mut self) -> i64 {
        if self.choices.below(4) >= self.mood.expiring_quarters {
            return NEVER;
        }
        match self.choices.below(64) {
            63 => i64::MIN,
            62 => NEVER - 1,
            0..31 => (self.now | 15) + 16,
            n => self.now + n as i64 - 33,
        }
    }

    fn next_time(&mut self) -> i64 {
        self.now += self.choices.size(16) as i64 - 1;
        match self.choices.below(256) {
            255 => i64::MAX,
            240.. => self.now - 20,
            _ => self.now,
        }
    }

    fn write(&mut self, id: KeyspaceId, kind: Kind) -> Write {
        match kind {
            Kind::Merge => Write::Merge(self.key(id), self.value(), self.expiry()),
            Kind::Delete => Write::Delete(self.key(id)),
            Kind::DeleteRange => Write::DeleteRange(self.range(id)),
            _ => Write::Put(self.key(id), self.value(), self.expiry()),
        }
    }

    fn any_write(&mut self) -> (KeyspaceId, Write) {
        let id = self.choices.below(IDS);
        let kind = match self.choices.below(32) {
            31 => Kind::DeleteRange,
            24.. => Kind::Delete,
            12.. if id > 0 => Kind::Merge,
            _ => Kind::Put,
        };
        (id, self.write(id, kind))
    }

    /// Many writes with no read between them, drawn from a seed to spare the fuzzer's input.
    fn burst(&mut self, id: KeyspaceId) -> Op {
        let len = self.choices.size(self.profile.burst).max(self.choices.size(self.profile.burst));
        let len = len.min(self.profile.burst * 64 / self.mood.value_len.max(64));
        let kinds = self.choices.pick::<&[Kind]>(&[
            &[Kind::Put],
            &[Kind::Put],
            &[Kind::Merge],
            &[Kind::Put, Kind::Put, Kind::Merge, Kind::Delete],
            &[Kind::Put, Kind::Delete, Kind::Delete],
        ]);
        let seeded = Choices::seeded(self.choices.below(1 << 16) as u64);
        let choices = std::mem::replace(&mut self.choices, seeded);
        for _ in 0..len {
            let kind = self.choices.pick(kinds);
            let write = self.write(id, kind);
            self.queued.push_back(Op::Write(id, write));
        }
        self.choices = choices;
        Op::Write(id, self.write(id, Kind::Put))
    }

    fn change(&mut self, id: KeyspaceId) -> Change {
        let verdict = match (self.choices.below(8), self.expiry()) {
            (7, _) => Update::Keep,
            (6, _) => Update::Delete,
            (_, NEVER) => Update::Put,
            (_, until) => Update::PutUntil(until),
        };
        let keep = self.choices.pick(&[2000, 2000, 0, 8]);
        Change { key: self.key(id), keep, suffix: self.value(), verdict }
    }

    fn rename(&mut self, from: KeyspaceId) -> Op {
        let to = (from + 1 + self.choices.below(IDS - 1)) % IDS;
        if self.choices.one_in(4) {
            return Op::RenameKeyspace { from, to };
        }
        self.shapes[to] = self.shapes[from];
        self.queued.push_back(Op::RenameKeyspace { from, to });
        Op::DropKeyspace(to)
    }

    fn walk(&mut self, id: KeyspaceId) -> Walk {
        let limit = self.choices.pick(&[usize::MAX, 1, 5, 100]);
        Walk { id, range: self.range(id), reverse: self.choices.one_in(2), limit }
    }

    fn poll(&mut self, id: KeyspaceId) -> Poll {
        use PollStyle::{BulkPoll, Consume, ConsumePeeked, Peek, PeekBatch};
        let prefix_len = if self.choices.one_in(32) { 1 } else { self.mood.prefix_len };
        let below = self.choices.one_in(2).then(|| self.bound(id));
        let below = below.map(|key| key.slice(prefix_len.min(key.len())..));
        let most = if self.choices.one_in(8) { self.profile.burst } else { 4 };
        let styles = [BulkPoll, ConsumePeeked, Peek, PeekBatch, Consume];
        let style = self.choices.pick(&styles[..if self.profile.for_crashes { 4 } else { 5 }]);
        Poll { id, prefix_len, below, count: self.choices.size(most), style }
    }
}

impl Iterator for History<'_> {
    type Item = Op;

    fn next(&mut self) -> Option<Op> {
        if let Some(op) = self.queued.pop_front() {
            return Some(op);
        }
        self.profile.steps = self.profile.steps.checked_sub(1)?;
        (!self.choices.is_spent()).then(|| self.draw())
    }
}
