//! Reading, changing and writing a key in one call.

use super::writes::{check_entry, record_write};
use super::{KeyspaceData, Store};
use crate::buffer::Vacant;
use crate::error::Result;
use crate::keyspace::Keyspace;
use crate::memtable::{KeyHash, Place};
use crate::read::{BATCH_LEN, Hint, Sought};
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

/// The value that an update replaces.
enum Old<'a> {
    Hot(&'a mut KeyspaceData, Place),
    /// With the count of its keyspace's changes.
    Cold(Vacant<'a>, &'a mut u64),
    Elsewhere(Option<&'a [u8]>),
}

impl Old<'_> {
    #[inline(always)]
    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Hot(data, place) => Some(data.buffer.keyed().plain_value(*place)),
            Self::Cold(vacant, _) => vacant.old.as_deref(),
            Self::Elsewhere(value) => *value,
        }
    }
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
        self.update_hinted::<false>(keyspace, key, None, change)
    }

    /// As [`update`](Self::update) for each key in turn, with their memory accesses overlapped.
    /// `change` also gets the key's index. After an error, the earlier keys stay updated.
    pub fn update_many(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        change: impl FnMut(usize, Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        self.keyspaces.get(keyspace)?;
        self.update_in_batches::<false>(keyspace, keys, change)
    }

    /// As [`merge`](Self::merge) for each key in turn, for a caller that folds faster by itself.
    ///
    /// `fold` gets the key's index, the newest part of its value if that is at hand, and an empty
    /// buffer. There it writes that part with the new operand folded in, or the operand alone. No table
    /// is read. If `fold` gives false, the key stays as it is.
    pub fn merge_many(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        mut fold: impl FnMut(usize, Option<&[u8]>, &mut Vec<u8>) -> bool,
    ) -> Result<()> {
        self.check_can_merge(keyspace)?;
        self.update_in_batches::<true>(keyspace, keys, |index, part, new| {
            if fold(index, part, new) { Update::Put } else { Update::Keep }
        })
    }

    #[inline(always)]
    fn update_in_batches<const IS_MERGE: bool>(
        &mut self,
        keyspace: Keyspace,
        keys: &[impl AsRef<[u8]>],
        mut change: impl FnMut(usize, Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        for (chunk, first) in keys.chunks(BATCH_LEN).zip((0..).step_by(BATCH_LEN)) {
            let keyed = self.keyspaces.get(keyspace)?.buffer.keyed();
            let hints =
                if IS_MERGE { keyed.prefetch_hot_keys(chunk) } else { keyed.prefetch_keys(chunk) };
            for (at, key) in chunk.iter().enumerate() {
                let (key, hint) = (key.as_ref(), Some(hints.get(at)));
                self.update_hinted::<IS_MERGE>(keyspace, key, hint, |old, new| {
                    change(first + at, old, new)
                })?;
            }
        }
        Ok(())
    }

    /// The usual update replaces a value in the memtable, and needs neither room nor a log. One that
    /// `IS_MERGE` changes only the part that is there, or adds an operand.
    #[inline(always)]
    fn update_hinted<const IS_MERGE: bool>(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        hint: Option<Hint<'_>>,
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Update,
    ) -> Result<()> {
        let sought = Sought::new(key, hint);
        let (old, new) = if self.can_write_at_once(1, 0)
            && let data = self.keyspaces.get_mut(keyspace)?
            && let Some(place) = data.buffer.find_hot(sought, IS_MERGE)
        {
            (Old::Hot(data, place), &mut self.new_value)
        } else if !IS_MERGE
            && self.can_write_at_once(1, key.len())
            && let KeyspaceData { buffer, changes, .. } = self.keyspaces.get_mut(keyspace)?
            && let Some(vacant) = buffer.find_vacant(sought, Reading::Writer(&self.shared.gauges))
        {
            self.headroom -= Self::WRITE_OVERHEAD + key.len();
            (Old::Cold(vacant, changes), &mut self.new_value)
        } else {
            let (old, new) = self.begin_update(keyspace, sought, !IS_MERGE)?;
            (Old::Elsewhere(old), new)
        };
        new.clear();
        let update = change(old.bytes(), new);
        let taken = match old {
            Old::Hot(data, place) if update == Update::Put => {
                // Upkeep must come round now and then, even if no value grows.
                let mut taken = Self::WRITE_OVERHEAD / 4;
                if new.len() > place.len() {
                    check_entry(key, new)?;
                    taken += 2 * new.len();
                }
                data.buffer.replace_plain(place, new);
                data.changes += 1;
                taken
            }
            Old::Cold(Vacant { memtable, .. }, changes) if update == Update::Put => {
                check_entry(key, new)?;
                memtable.put_new(key, sought.hash, new);
                *changes += 1;
                new.len()
            }
            old if update == Update::Delete && old.bytes().is_none() => return Ok(()),
            old => {
                drop(old);
                return self.finish_update(keyspace, (key, sought.hash), update, IS_MERGE);
            }
        };
        self.headroom = self.headroom.saturating_sub(taken);
        self.write_count += 1;
        Ok(())
    }

    /// Makes room, and gives the old value, if it is wanted, and the buffer for the new one.
    #[inline(never)]
    fn begin_update(
        &mut self,
        keyspace: Keyspace,
        sought: Sought<'_>,
        wants_old: bool,
    ) -> Result<(Option<&[u8]>, &mut Vec<u8>)> {
        check_entry(sought.key, &[])?;
        self.admit(sought.key.len())?;
        if let Some(log) = &mut self.log {
            // So that a full disk is found before `change` has run, unless the entry is over 1 KiB.
            self.shared.watch(log.reserve(1 << 10))?;
        }
        if !wants_old {
            return Ok((None, &mut self.new_value));
        }
        let buffer = &mut self.keyspaces.get_mut(keyspace)?.buffer;
        let old = self.last_read.find(buffer, sought, &self.shared.gauges)?;
        Ok((old.map(|(value, _)| value), &mut self.new_value))
    }

    #[inline(never)]
    fn finish_update(
        &mut self,
        keyspace: Keyspace,
        (key, hash): (&[u8], KeyHash),
        update: Update,
        is_merge: bool,
    ) -> Result<()> {
        let value = match update {
            Update::Put if is_merge => Value::operand(&self.new_value, NEVER),
            Update::Put => Value::put(&self.new_value, NEVER),
            Update::PutUntil(expiry) => Value::put(&self.new_value, expiry),
            Update::Delete => Value::DELETE,
            Update::Keep => return Ok(()),
        };
        check_entry(key, value.bytes)?;
        self.headroom = self.headroom.saturating_sub(value.bytes.len());
        let data = self.keyspaces.get_mut(keyspace)?;
        record_write(&mut self.log, &self.shared, keyspace, key, value)?;
        data.buffer.write_back(key, hash, value);
        data.changes += 1;
        self.write_count += 1;
        Ok(())
    }
}
