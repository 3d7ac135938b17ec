//! Reading, changing and writing a key in one call.

use super::Store;
use super::writes::{check_entry, write};
use crate::error::Result;
use crate::key;
use crate::keyspace::Keyspace;
use crate::read::{BATCH_LEN, Hint};
use crate::table::Reading;
use crate::value::{NEVER, Value};

/// What [`Store::update`] does once its closure has seen the old value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// Nothing.
    Keep,
    /// Stores the buffer, without expiry.
    Put,
    /// Stores the buffer until this time.
    PutUntil(i64),
    /// Deletes the key.
    Delete,
}

impl Store {
    /// Reads, changes and writes one key, in place if it is in the memtable. `change` gets the old
    /// value and an empty buffer for the new one. If it panics, nothing has changed.
    #[inline]
    pub fn update(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        let hint = self.begin_lookup(keyspace, key)?;
        self.update_hinted(keyspace, key, hint, change)
    }

    /// As [`update`](Self::update) for each key in turn, with their memory accesses overlapped.
    /// `change` also gets the key's index. After an error, the earlier keys stay updated.
    pub fn update_many(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        mut change: impl FnMut(usize, Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        self.keyspaces.get(keyspace)?;
        for (chunk, first) in keys.chunks(BATCH_LEN).zip((0..).step_by(BATCH_LEN)) {
            let hints = self.begin_lookups(keyspace, chunk)?;
            for (at, key) in chunk.iter().enumerate() {
                self.update_hinted(keyspace, key.as_ref(), hints.get(at), |old, new| {
                    change(first + at, old, new)
                })?;
            }
        }
        Ok(())
    }

    /// The usual update replaces a value in the memtable by one of its length. That takes so few
    /// instructions that the processor overlaps the cache misses of several.
    #[inline(always)]
    fn update_hinted(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        hint: Hint,
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        let is_at_once = self.can_write_at_once(1, 0);
        let data = self.keyspaces.get_mut(keyspace)?;
        let Some(place) = data.buffer.find_plain(key, hint.hash).filter(|_| is_at_once) else {
            return self.update_anywhere(keyspace, key, hint, change);
        };
        let value = data.buffer.plain_value(place);
        self.new_value.clear();
        let update = change(Some(value), &mut self.new_value);
        if update != Update::Put || self.new_value.len() != value.len() {
            return self.finish_update(keyspace, key, update);
        }
        key::copy(&self.new_value, value);
        data.changes += 1;
        self.write_count += 1;
        // It takes no memory, but upkeep must come round now and then.
        self.headroom -= Self::WRITE_OVERHEAD / 4;
        Ok(())
    }

    #[inline(never)]
    fn update_anywhere(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        hint: Hint,
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        check_entry(key, &[])?;
        self.admit(key.len())?;
        if let Some(log) = &mut self.log {
            // So that a full disk is found before `change` has run, unless the entry is over 1 KiB.
            self.shared.watch(log.reserve(1 << 10))?;
        }
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        let (view, cleanups) = buffer.view_of(key, Reading::Writer(&self.shared.gauges));
        let found = view.find(key, hint, &mut self.merge_buffer, cleanups)?;
        let old = found.as_ref().map(|found| found.bytes(&self.merge_buffer));
        self.new_value.clear();
        let update = change(old, &mut self.new_value);
        let is_idle = update == Update::Delete && old.is_none();
        drop(found);
        self.finish_update(keyspace, key, if is_idle { Update::Keep } else { update })
    }

    #[inline(never)]
    fn finish_update(&mut self, keyspace: Keyspace, key: &[u8], update: Update) -> Result<()> {
        let value = match update {
            Update::Put => Value::put(&self.new_value, NEVER),
            Update::PutUntil(expiry) => Value::put(&self.new_value, expiry),
            Update::Delete => Value::DELETE,
            Update::Keep => return Ok(()),
        };
        check_entry(key, value.bytes)?;
        self.headroom = self.headroom.saturating_sub(value.bytes.len());
        let data = self.keyspaces.get_mut(keyspace)?;
        write(data, (&mut self.log, &self.shared), keyspace, key, value)?;
        self.write_count += 1;
        Ok(())
    }
}
