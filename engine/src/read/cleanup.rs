//! What a read has learnt about dead data, so that no later read need pass it again.
//!
//! Deleted and expired entries stay until a compaction drops them. Without cleanups, a loop that
//! reads the first entry of a range and deletes it would take quadratic time.

use std::sync::{Arc, Weak};

// Not loom's: nobody ever waits for the lock.
use parking_lot::Mutex;

use crate::key::{self, Key, KeyRange};
use crate::keyspace::Access;
use crate::memtable::Memtable;
use crate::value::{Kind, Value};

/// A write that changes no answer.
#[derive(Debug)]
pub(crate) enum Cleanup {
    /// A range delete, where no key is live.
    DeadRange(KeyRange),
    /// A key's value without its expired parts. It hides all that is older.
    LiveParts { key: Key, kind: Kind, expiry: i64, bytes: Vec<u8> },
}

impl Cleanup {
    pub(crate) fn apply(self, memtable: &mut Memtable, has_older: bool) {
        match self {
            Self::DeadRange(range) => memtable.delete_range(&range, has_older),
            Self::LiveParts { key, kind, expiry, bytes } => {
                memtable.write(&key, Value { kind, expiry, bytes: &bytes }, None);
            }
        }
    }
}

/// Where a read leaves its cleanups. What does not fit is left to a later read.
#[derive(Debug)]
pub(crate) enum Cleanups<'a> {
    Unwanted,
    Writer(&'a mut Vec<Cleanup>),
    Snapshot(&'a Weak<SharedCleanups>),
}

impl Cleanups<'_> {
    #[cold]
    pub(super) fn add(&mut self, cleanup: impl FnOnce() -> Cleanup) {
        const MOST_CLEANUPS: usize = 1024;
        match self {
            Self::Writer(cleanups) if cleanups.len() < MOST_CLEANUPS => cleanups.push(cleanup()),
            Self::Snapshot(shared) => {
                if let Some(shared) = shared.upgrade() {
                    shared.add(cleanup());
                }
            }
            _ => {}
        }
    }
}

/// The cleanups of snapshots, which the writer makes a layer right above the ones that they read.
#[derive(Debug)]
pub(crate) struct SharedCleanups {
    access: Access,
    memtable: Mutex<Option<Box<Memtable>>>,
}

impl SharedCleanups {
    pub(crate) fn new(access: Access) -> Arc<Self> {
        Arc::new(Self { access, memtable: Mutex::new(None) })
    }

    fn add(&self, cleanup: Cleanup) {
        const MOST_MEMORY: usize = 128 << 10;
        let Some(mut memtable) = self.memtable.try_lock() else { return };
        let memtable =
            memtable.get_or_insert_with(|| Memtable::new(self.access.prefix_rule()).into());
        if memtable.memory() < MOST_MEMORY {
            cleanup.apply(memtable, true);
        }
    }

    pub(crate) fn take(&self) -> Option<Memtable> {
        self.memtable.try_lock()?.take().map(|memtable| *memtable)
    }
}

/// Dead entries that a walk has passed one after the other.
#[derive(Debug, Default)]
pub(super) struct DeadRun {
    len: usize,
    first: Key,
    /// Until then, a run reaches back to where the walk began.
    follows_live: bool,
}

impl DeadRun {
    /// Passing so many dead entries costs about as much as skipping them by a range delete.
    const LEAST_LEN: usize = 16;
    /// The entries that take as long to pass as one range delete does.
    pub(super) const SEEK: usize = 4;

    #[inline(always)]
    pub(super) fn extend(&mut self, key: &[u8], entries: usize) {
        if self.len == 0 && self.follows_live {
            self.first = Key::from_slice(key);
        }
        self.len += entries;
    }

    /// `live` is none at the end of `range`. It gives the run's length.
    #[inline(always)]
    pub(super) fn end(
        &mut self,
        live: Option<&[u8]>,
        (range, reverse): (&KeyRange, bool),
        cleanups: &mut Cleanups<'_>,
    ) -> usize {
        if self.len >= Self::LEAST_LEN {
            cleanups.add(|| Cleanup::DeadRange(self.up_to(live, range, reverse)));
        }
        self.follows_live = true;
        std::mem::take(&mut self.len)
    }

    fn up_to(&self, live: Option<&[u8]>, range: &KeyRange, reverse: bool) -> KeyRange {
        let first = self.follows_live.then_some(&self.first[..]);
        if reverse {
            let [start, end] = [live, first].map(|key| key.map(key::just_after));
            KeyRange::between(
                start.as_deref().unwrap_or(range.start()),
                end.as_deref().or(range.end()),
            )
        } else {
            KeyRange::between(first.unwrap_or(range.start()), live.or(range.end()))
        }
    }
}
