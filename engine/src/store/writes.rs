//! The write path: check the sizes, make room, append to the log, change the write buffer.
//! The last step cannot fail, and the others change nothing if they do.

use super::Store;
use crate::background::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::key::KeyRange;
use crate::keyspace::Keyspace;
use crate::log::{Log, Op};
use crate::value::{NEVER, Value, is_expired};
use crate::{MAX_KEY_LEN, MAX_VALUE_LEN};

#[inline(always)]
pub(super) fn check_entry(key: &[u8], value: &[u8]) -> Result<()> {
    Error::check_limit("a key", key.len(), MAX_KEY_LEN)?;
    Error::check_limit("a value", value.len(), MAX_VALUE_LEN)
}

/// A bound may be one byte longer than a key, to stand just after the longest.
pub(super) fn check_range(range: &KeyRange) -> Result<()> {
    let longest = range.start().len().max(range.end().map_or(0, <[u8]>::len));
    Error::check_limit("a range's bound", longest, MAX_KEY_LEN + 1)
}

/// Appends the ops that `encode` writes to the log, if there is one.
#[inline(always)]
pub(super) fn record(
    log: &mut Option<Log>,
    shared: &Shared,
    encode: impl FnOnce(&mut Vec<u8>),
) -> Result<()> {
    let Some(log) = log else { return Ok(()) };
    shared.watch(log.append(encode))
}

/// As [`record`], for one write.
#[inline(always)]
pub(super) fn record_write(
    log: &mut Option<Log>,
    shared: &Shared,
    keyspace: Keyspace,
    key: &[u8],
    value: Value<'_>,
) -> Result<()> {
    // Borrowing the value would keep it out of registers, also where there is no log.
    record(log, shared, move |out| Op::encode_write(keyspace.id, key, value, out))
}

impl Store {
    /// Sets the key's value.
    #[inline]
    pub fn put(&mut self, keyspace: Keyspace, key: &[u8], value: &[u8]) -> Result<()> {
        self.set(keyspace, key, Value::put(value, NEVER))
    }

    /// Sets a value that is gone once the keyspace's [clock](Self::advance_clock) reaches
    /// `expires_at`. `i64::MAX` is never.
    pub fn put_until(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        value: &[u8],
        expires_at: i64,
    ) -> Result<()> {
        self.set(keyspace, key, Value::put(value, expires_at))
    }

    /// Adds an operand to the key's value without reading it. The keyspace needs a
    /// [`Merge`](crate::Merge).
    #[inline]
    pub fn merge(&mut self, keyspace: Keyspace, key: &[u8], operand: &[u8]) -> Result<()> {
        self.merge_until(keyspace, key, operand, NEVER)
    }

    /// Adds an operand that expires by itself: reads fold the parts that are left.
    #[inline]
    pub fn merge_until(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        operand: &[u8],
        expires_at: i64,
    ) -> Result<()> {
        self.check_can_merge(keyspace)?;
        self.set(keyspace, key, Value::operand(operand, expires_at))
    }

    #[inline]
    pub(super) fn check_can_merge(&self, keyspace: Keyspace) -> Result<()> {
        let definition = self.keyspaces.get(keyspace)?.definition();
        if definition.merge.is_some() { Ok(()) } else { Err(definition.missing_fold()) }
    }

    /// Removes the key, if it is there.
    #[inline]
    pub fn delete(&mut self, keyspace: Keyspace, key: &[u8]) -> Result<()> {
        self.set(keyspace, key, Value::DELETE)
    }

    /// Removes all keys in the range without reading a table.
    pub fn delete_range(&mut self, keyspace: Keyspace, range: &KeyRange) -> Result<()> {
        check_range(range)?;
        self.commit(
            keyspace,
            range.bounds_len() + 2 * size_of::<KeyRange>(),
            Op::DeleteRange(range.clone()),
        )?;
        self.write_count += 1;
        Ok(())
    }

    /// Moves the keyspace's clock on to `now`, such as a watermark. It never moves back.
    ///
    /// What expires by then is gone for all reads at once. Its bytes are freed in the background,
    /// with no further write needed, once they are a quarter of the keyspace's tables.
    ///
    /// ```
    /// use slackwater_engine::{Access, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let mut store = Store::open(&dir)?;
    /// let sessions = store.keyspace("sessions", Access::Point)?;
    /// store.put_until(sessions, b"ada", b"token", 1000)?;
    /// store.advance_clock(sessions, 1000)?;
    /// assert_eq!(store.get(sessions, b"ada")?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn advance_clock(&mut self, keyspace: Keyspace, now: i64) -> Result<()> {
        const WORTH_FREEING: usize = 1 << 20;
        if now <= self.keyspaces.get(keyspace)?.base().header.clock.now() {
            return Ok(());
        }
        self.commit(keyspace, 0, Op::Clock(now))?;
        // Compaction sees the clock only through a flush, which should be small beside what it frees.
        let data = self.keyspaces.get(keyspace)?;
        let ((reclaim_at, table_bytes), expired) =
            (data.reclaim_at, data.buffer.keyed().expired_memory(now));
        let mut unsealed = || self.keyspaces.usage().unsealed;
        let frees_tables = is_expired(reclaim_at, now) && table_bytes >= 4 * unsealed() as u64;
        if frees_tables || expired >= WORTH_FREEING && expired >= unsealed() / 2 {
            self.seal_if_easy();
        }
        Ok(())
    }

    /// Counts up from 0. The counter is stored with the keyspace, so it orders entries that would
    /// otherwise tie, also across restarts and restores.
    pub fn next_count(&mut self, keyspace: Keyspace) -> Result<u64> {
        let count = self.keyspaces.get(keyspace)?.base().header.counter;
        let used_up = || Error::new(ErrorKind::Limit, "the keyspace's counter is used up");
        self.commit(keyspace, 0, Op::Counter(count.checked_add(1).ok_or_else(used_up)?))?;
        Ok(count)
    }

    /// How many puts, merges, deletes and consumed entries there have been since opening. It tells
    /// whether code that failed had changed any entry.
    #[inline]
    pub fn write_count(&self) -> u64 {
        self.write_count
    }

    /// A number that grows whenever the keyspace changes. None if it has been dropped.
    #[doc(hidden)]
    pub fn change_count(&self, keyspace: Keyspace) -> Option<u64> {
        self.keyspaces.get(keyspace).ok().map(|data| data.changes)
    }

    #[inline(always)]
    fn set(&mut self, keyspace: Keyspace, key: &[u8], value: Value<'_>) -> Result<()> {
        check_entry(key, value.bytes)?;
        self.admit(key.len() + value.bytes.len())?;
        let data = self.keyspaces.get_mut(keyspace)?;
        record_write(&mut self.log, &self.shared, keyspace, key, value)?;
        data.buffer.write(key, value);
        data.changes += 1;
        self.write_count += 1;
        Ok(())
    }

    /// As `set`, for any change of about `len` bytes.
    pub(super) fn commit(&mut self, keyspace: Keyspace, len: usize, op: Op<'_>) -> Result<()> {
        self.admit(len)?;
        // The log must not hear of a handle that is refused.
        let data = self.keyspaces.get_mut(keyspace)?;
        record(&mut self.log, &self.shared, |out| op.encode(keyspace.id, out))?;
        data.apply(op);
        Ok(())
    }
}
