//! A timer queue over an ordered store, after the one in Flink's RocksDB backend.
//!
//! Each key group caches its leading timers and remembers where its last read ended, so the store
//! is read once for many polls and a seek never crosses a fired timer. Writes go in batches.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;

use super::GROUP_LEN;
use super::tournament::Tournament;
use crate::contestants::memory::time_buckets::set_in_sorted;
use crate::roles::{GROUPS, Store, Timer, Timers, group_of};

/// `group | time with its sign bit flipped | key`, all big-endian.
pub(crate) type TimerKey = [u8; GROUP_LEN + 16];

pub(crate) enum Change {
    Put(TimerKey),
    Delete(TimerKey),
    DeleteRange(Range<TimerKey>),
}

/// An ordered set of timer keys.
pub(crate) trait TimerTable: Store {
    /// Applies one batch. Its keys ascend strictly, and it holds either range deletes or none.
    fn write(&mut self, changes: impl Iterator<Item = Change>) -> Result<()>;

    /// Visits the first `limit` keys in `range`, which lies in one group.
    fn read(
        &mut self,
        range: Range<TimerKey>,
        limit: usize,
        visit: impl FnMut(&TimerKey),
    ) -> Result<()>;
}

/// How fired timers leave the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Firing {
    DeleteEach,
    DeleteRanges,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tuning {
    pub(crate) cached_per_group: usize,
    /// Changes in a write batch.
    pub(crate) batch_len: usize,
    pub(crate) firing: Firing,
}

pub(crate) struct TimerCache<T> {
    table: T,
    tuning: Tuning,
    groups: Vec<Group>,
    firsts: Tournament,
    unwritten: usize,
    /// Some group has nothing cached but more in the store, so the first timer is not known.
    starved: bool,
}

/// A timer is held as its rank: its stored key without the group, as a number.
#[derive(Default)]
struct Group {
    /// Exactly the live timers below `unread`.
    cached: VecDeque<u128>,
    /// The seek hint. It never moves back: a timer below it goes into the cache.
    unread: u128,
    may_have_unread: bool,
    /// Registrations (true) and removals, oldest first.
    unwritten: Vec<(u128, bool)>,
    /// The lowest timer that has fired but is still in the store.
    lowest_fired: Option<u128>,
}

impl Group {
    fn is_starved(&self) -> bool {
        self.may_have_unread && self.cached.is_empty()
    }
}

impl<T: TimerTable> TimerCache<T> {
    pub(crate) fn new(table: T, tuning: Tuning) -> Self {
        let groups = std::iter::repeat_with(Group::default).take(GROUPS).collect();
        Self { table, tuning, groups, firsts: Tournament::new(), unwritten: 0, starved: false }
    }

    fn set(&mut self, timer: Timer, live: bool) -> Result<()> {
        let (id, rank) = (group_of(timer.key), rank_of(timer));
        let group = &mut self.groups[usize::from(id)];
        if rank < group.unread {
            set_in_sorted(&mut group.cached, rank, live);
            self.firsts.set(id, group.cached.front().copied());
        } else {
            group.may_have_unread |= live;
        }
        self.starved |= group.is_starved();
        self.buffer(id, rank, live)
    }

    fn buffer(&mut self, id: u16, rank: u128, live: bool) -> Result<()> {
        self.groups[usize::from(id)].unwritten.push((rank, live));
        self.unwritten += 1;
        if self.unwritten >= self.tuning.batch_len { self.write_batch() } else { Ok(()) }
    }

    /// Writes in key order, which spares a skip list most of its cache misses.
    fn write_batch(&mut self) -> Result<()> {
        self.unwritten = 0;
        self.table.write(self.groups.iter_mut().zip(0..).flat_map(|(group, id)| {
            // The latest change to a timer comes first, stays first, and is the one kept.
            group.unwritten.reverse();
            group.unwritten.sort_by_key(|&(rank, _)| rank);
            group.unwritten.dedup_by_key(|&mut (rank, _)| rank);
            let change = move |(rank, live)| {
                if live { Change::Put(stored(id, rank)) } else { Change::Delete(stored(id, rank)) }
            };
            group.unwritten.drain(..).map(change)
        }))
    }

    /// Brings the store up to date. Nothing below a group's first cached timer is live.
    fn write_all(&mut self) -> Result<()> {
        self.write_batch()?;
        self.table.write(self.groups.iter_mut().zip(0..).filter_map(|(group, id)| {
            let fired =
                group.lowest_fired.take()?..group.cached.front().copied().unwrap_or(group.unread);
            (!fired.is_empty())
                .then(|| Change::DeleteRange(stored(id, fired.start)..stored(id, fired.end)))
        }))
    }

    /// Tops up every group and not just the starved one, so that batches are seldom cut short.
    fn refill(&mut self) -> Result<()> {
        self.write_all()?;
        for (group, id) in self.groups.iter_mut().zip(0..) {
            let room = self.tuning.cached_per_group.saturating_sub(group.cached.len());
            if !group.may_have_unread || room == 0 {
                continue;
            }
            self.table.read(stored(id, group.unread)..stored(id, u128::MAX), room, |key| {
                let [_, _, rank @ ..] = *key;
                group.cached.push_back(u128::from_be_bytes(rank));
                group.unread = u128::from_be_bytes(rank) + 1;
            })?;
            group.may_have_unread = group.cached.len() == self.tuning.cached_per_group;
            self.firsts.set(id, group.cached.front().copied());
        }
        self.starved = false;
        Ok(())
    }
}

impl<T: TimerTable> Store for TimerCache<T> {
    fn settle(&mut self) -> Result<()> {
        self.write_all()?;
        self.table.settle()
    }
}

impl<T: TimerTable> Timers for TimerCache<T> {
    fn register(&mut self, timer: Timer) -> Result<()> {
        self.set(timer, true)
    }

    fn cancel(&mut self, timer: Timer) -> Result<()> {
        self.set(timer, false)
    }

    fn poll(&mut self, watermark: i64) -> Result<Option<Timer>> {
        if self.starved {
            self.refill()?;
        }
        let Some((rank, id)) =
            self.firsts.winner().filter(|&(rank, _)| timer_at(rank).time <= watermark)
        else {
            return Ok(None);
        };
        let group = &mut self.groups[usize::from(id)];
        group.cached.pop_front();
        self.firsts.set(id, group.cached.front().copied());
        self.starved = group.is_starved();
        match self.tuning.firing {
            Firing::DeleteEach => self.buffer(id, rank, false)?,
            Firing::DeleteRanges => {
                group.lowest_fired = Some(group.lowest_fired.map_or(rank, |low| low.min(rank)))
            }
        }
        Ok(Some(timer_at(rank)))
    }
}

fn rank_of(timer: Timer) -> u128 {
    u128::from((timer.time ^ i64::MIN).cast_unsigned()) << 64 | u128::from(timer.key)
}

fn timer_at(rank: u128) -> Timer {
    Timer { time: (rank >> 64) as i64 ^ i64::MIN, key: rank as u64 }
}

fn stored(group: u16, rank: u128) -> TimerKey {
    let mut key = TimerKey::default();
    key[..GROUP_LEN].copy_from_slice(&group.to_be_bytes());
    key[GROUP_LEN..].copy_from_slice(&rank.to_be_bytes());
    key
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::contestants::tests::check_against_a_set;

    impl Store for BTreeSet<TimerKey> {}

    impl TimerTable for BTreeSet<TimerKey> {
        fn write(&mut self, changes: impl Iterator<Item = Change>) -> Result<()> {
            for change in changes {
                match change {
                    Change::Put(key) => drop(self.insert(key)),
                    Change::Delete(key) => drop(self.remove(&key)),
                    Change::DeleteRange(range) => self.extract_if(range, |_| true).for_each(drop),
                }
            }
            Ok(())
        }

        fn read(
            &mut self,
            range: Range<TimerKey>,
            limit: usize,
            visit: impl FnMut(&TimerKey),
        ) -> Result<()> {
            self.range(range).take(limit).for_each(visit);
            Ok(())
        }
    }

    #[test]
    fn any_tuning_gives_an_ordered_set_and_leaves_no_fired_timer_stored() {
        for firing in [Firing::DeleteEach, Firing::DeleteRanges] {
            for (cached_per_group, batch_len) in [(1, 100), (16, 7), (1000, 1000)] {
                let tuning = Tuning { cached_per_group, batch_len, firing };
                let mut timers = TimerCache::new(BTreeSet::new(), tuning);
                check_against_a_set(&mut timers, &format!("{tuning:?}"));
                timers.settle().unwrap();
                assert_eq!(timers.table.len(), 0, "{tuning:?}");
            }
        }
    }
}
