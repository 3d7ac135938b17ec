//! Reads of the live store. They take `&mut` because they put the memtable in order as they go.

use bytes::Bytes;

use super::Store;
use crate::buffer::WriteBuffer;
use crate::error::{Error, Result};
use crate::key::KeyRange;
use crate::keyspace::Keyspace;
use crate::read::{BATCH_LEN, Entry, Found, Hint, Scan, Sought};
use crate::stats::Gauges;
use crate::table::{Pinned, Reading};
use crate::value::{MergeBuffer, NEVER};

/// What the last read borrows from, unless that is a memtable or a mapped table.
#[derive(Debug, Default)]
pub(super) struct LastRead {
    merge_buffer: MergeBuffer,
    pinned: Bytes,
}

impl LastRead {
    /// The key's value and its expiry, from any layer.
    #[inline(never)]
    pub(super) fn find<'a>(
        &'a mut self,
        buffer: &'a mut WriteBuffer,
        sought: Sought<'_>,
        gauges: &'a Gauges,
    ) -> Result<Option<(&'a [u8], i64)>> {
        let found = buffer.find(sought, &mut self.merge_buffer, Reading::Writer(gauges))?;
        let Some(Found { stored, expiry, .. }) = found else { return Ok(None) };
        let value = match stored {
            Some(Pinned::Borrowed(value)) => value,
            Some(Pinned::Shared(value)) => {
                self.pinned = value;
                &self.pinned
            }
            None => self.merge_buffer.folded(),
        };
        Ok(Some((value, expiry)))
    }
}

impl Store {
    /// The key's value, borrowed from where it is stored.
    #[inline]
    pub fn get(&mut self, keyspace: Keyspace, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.find(keyspace, key, None)?.map(|(value, _)| value))
    }

    /// As [`get`](Self::get), with the time at which the value expires.
    #[inline]
    pub fn get_entry<'a>(
        &'a mut self,
        keyspace: Keyspace,
        key: &'a [u8],
    ) -> Result<Option<Entry<'a>>> {
        Ok(self.find(keyspace, key, None)?.map(|(value, expiry)| Entry::new(key, value, expiry)))
    }

    /// Whether a [`get`](Self::get) would now be answered from the write buffer, and so cannot wait.
    #[doc(hidden)]
    #[inline]
    pub fn can_get_at_once(&mut self, keyspace: Keyspace, key: &[u8]) -> bool {
        !self.account.is_signalled()
            && self.keyspaces.get_mut(keyspace).is_ok_and(|data| data.buffer.has_answer(key))
    }

    /// Whether the key has a value. Unlike [`get`](Self::get) it folds nothing, and takes no longer for
    /// a long value.
    pub fn contains(&mut self, keyspace: Keyspace, key: &[u8]) -> Result<bool> {
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        buffer.contains(key, Reading::Writer(&self.shared.gauges))
    }

    /// Calls `visit` with each key's index and value in turn, with their memory accesses overlapped.
    pub fn get_many(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        mut visit: impl FnMut(usize, Option<&[u8]>),
    ) -> Result<()> {
        self.keyspaces.get(keyspace)?;
        for (chunk, first) in keys.chunks(BATCH_LEN).zip((0..).step_by(BATCH_LEN)) {
            let hints = self.keyspaces.get(keyspace)?.buffer.keyed().prefetch_keys(chunk);
            for (at, key) in chunk.iter().enumerate() {
                let found = self.find(keyspace, key.as_ref(), Some(hints.get(at)))?;
                visit(first + at, found.map(|(value, _)| value));
            }
        }
        Ok(())
    }

    /// Starts loading what reading or writing these keys will touch, for calls that cannot be made
    /// as a batch. Some dozens at a time pay best.
    pub fn prefetch(&self, keyspace: Keyspace, keys: &[impl AsRef<[u8]>]) -> Result<()> {
        let keyed = self.keyspaces.get(keyspace)?.buffer.keyed();
        keys.chunks(BATCH_LEN).for_each(|chunk| drop(keyed.prefetch_keys(chunk)));
        Ok(())
    }

    #[inline(always)]
    fn find(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        hint: Option<Hint<'_>>,
    ) -> Result<Option<(&[u8], i64)>> {
        self.refresh();
        let sought = Sought::new(key, hint);
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        match buffer.find_hot(sought, false) {
            Some(place) => Ok(Some((buffer.keyed().plain_value(place), NEVER))),
            None => self.last_read.find(buffer, sought, &self.shared.gauges),
        }
    }

    /// The entries of `range` in key order.
    #[inline]
    pub fn scan(&mut self, keyspace: Keyspace, range: KeyRange) -> Result<Scan<'_>> {
        self.scan_either_way(keyspace, range, false)
    }

    /// Shows the entries whose keys start with `prefix`, in order, until `visit` fails. For a few
    /// entries, that is faster than a [`scan`](Self::scan).
    #[inline]
    pub fn for_each<E: From<Error>>(
        &mut self,
        keyspace: Keyspace,
        prefix: &[u8],
        visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        let (view, cleanups) = buffer.view(Reading::Writer(&self.shared.gauges));
        Scan::for_each(view, prefix, cleanups, visit)
    }

    /// The entries of `range`, from the last to the first.
    pub fn scan_reverse(&mut self, keyspace: Keyspace, range: KeyRange) -> Result<Scan<'_>> {
        self.scan_either_way(keyspace, range, true)
    }

    pub(super) fn scan_either_way(
        &mut self,
        keyspace: Keyspace,
        range: KeyRange,
        reverse: bool,
    ) -> Result<Scan<'_>> {
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        let (view, cleanups) = buffer.view(Reading::Writer(&self.shared.gauges));
        Scan::new(view, range, reverse, cleanups)
    }

    /// The time that the key's expiry is measured against: `i64::MIN` at first. Keys differ only
    /// after a restore from checkpoints whose clocks differed.
    #[inline]
    pub fn clock(&self, keyspace: Keyspace, key: &[u8]) -> Result<i64> {
        Ok(self.keyspaces.get(keyspace)?.base().header.clock.at(key))
    }
}
