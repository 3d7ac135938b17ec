//! Reads of the live store. They take `&mut` because they put the memtable in order as they go.

use super::Store;
use crate::error::Result;
use crate::key::KeyRange;
use crate::keyspace::Keyspace;
use crate::memtable::KeyHash;
use crate::read::{Entry, Scan, View};
use crate::table::{Pinned, Reading};

impl Store {
    /// The key's value, borrowed from where it is stored.
    #[inline]
    pub fn get(&mut self, keyspace: Keyspace, key: &[u8]) -> Result<Option<&[u8]>> {
        let hash = self.begin_lookup(keyspace, key)?;
        Ok(self.find(keyspace, key, hash)?.map(|(value, _)| value))
    }

    /// As [`get`](Self::get), with the time at which the value expires.
    #[inline]
    pub fn get_entry<'a>(
        &'a mut self,
        keyspace: Keyspace,
        key: &'a [u8],
    ) -> Result<Option<Entry<'a>>> {
        let hash = self.begin_lookup(keyspace, key)?;
        Ok(self.find(keyspace, key, hash)?.map(|(value, expiry)| Entry::new(key, value, expiry)))
    }

    /// Whether the key has a value. Unlike [`get`](Self::get) it folds nothing, and takes no longer for
    /// a long value.
    pub fn contains(&mut self, keyspace: Keyspace, key: &[u8]) -> Result<bool> {
        let hash = self.begin_lookup(keyspace, key)?;
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        buffer.view_of(key, Reading::Writer(&self.shared.gauges)).0.contains(key, hash)
    }

    /// Calls `visit` with each key's index and value in turn, with their memory accesses overlapped.
    pub fn get_many(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        mut visit: impl FnMut(usize, Option<&[u8]>),
    ) -> Result<()> {
        self.keyspaces.get(keyspace)?;
        for (chunk, first) in
            keys.chunks(View::PREFETCHED_KEYS).zip((0..).step_by(View::PREFETCHED_KEYS))
        {
            let hashes = self.prefetch_chunk(keyspace, chunk)?;
            for ((key, hash), index) in chunk.iter().zip(hashes).zip(first..) {
                visit(index, self.find(keyspace, key.as_ref(), hash)?.map(|(value, _)| value));
            }
        }
        Ok(())
    }

    /// Starts loading what reading or writing these keys will touch, for calls that cannot be made
    /// as a batch. Some dozens at a time pay best.
    pub fn prefetch(&self, keyspace: Keyspace, keys: &[impl AsRef<[u8]>]) -> Result<()> {
        self.keyspaces.get(keyspace)?;
        let mut chunks = keys.chunks(View::PREFETCHED_KEYS);
        chunks.try_for_each(|chunk| self.prefetch_chunk(keyspace, chunk).map(drop))
    }

    #[inline]
    pub(super) fn prefetch_chunk(
        &self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
    ) -> Result<[KeyHash; View::PREFETCHED_KEYS]> {
        Ok(self.keyspaces.get(keyspace)?.buffer.keyed().prefetch_keys(keys))
    }

    #[inline(always)]
    pub(super) fn begin_lookup(&self, keyspace: Keyspace, key: &[u8]) -> Result<KeyHash> {
        Ok(self.keyspaces.get(keyspace)?.buffer.keyed().prefetch_key(key))
    }

    fn find(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        hash: KeyHash,
    ) -> Result<Option<(&[u8], i64)>> {
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        let (view, cleanups) = buffer.view_of(key, Reading::Writer(&self.shared.gauges));
        let Some(found) = view.find(key, hash, &mut self.merge_buffer, cleanups)? else {
            return Ok(None);
        };
        let value = match found.stored {
            Some(Pinned::Borrowed(value)) => value,
            Some(Pinned::Shared(value)) => {
                self.pinned = value;
                &self.pinned
            }
            None => self.merge_buffer.folded(),
        };
        Ok(Some((value, found.expiry)))
    }

    /// The entries of `range` in key order.
    #[inline]
    pub fn scan(&mut self, keyspace: Keyspace, range: KeyRange) -> Result<Scan<'_>> {
        self.scan_either_way(keyspace, range, false)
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
