//! Writes that happen together or not at all.

use super::Store;
use super::writes::{check_entry, check_range, record};
use crate::MAX_BATCH_LEN;
use crate::encoding::Decoder;
use crate::error::{Error, Result};
use crate::key::KeyRange;
use crate::keyspace::Keyspace;
use crate::log::Op;
use crate::value::{NEVER, Value};

/// Writes to any keyspaces of one store, applied in order and atomically by [`Store::write`].
/// That call also reports a write here that was over a limit.
///
/// ```
/// use slackwater_engine::{Access, Batch, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let open = store.keyspace("open orders", Access::Point)?;
/// let shipped = store.keyspace("shipped orders", Access::Point)?;
/// store.write(Batch::new().delete(open, b"17").put(shipped, b"17", b"today"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Batch {
    /// As the log holds them.
    ops: Vec<u8>,
    len: usize,
    /// The keyspaces that are written, and whether with operands.
    keyspaces: Vec<(Keyspace, bool)>,
    refusal: Option<Error>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of writes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no writes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Empties the batch, and keeps its memory for the next use.
    pub fn clear(&mut self) {
        self.ops.clear();
        self.keyspaces.clear();
        (self.len, self.refusal) = (0, None);
    }

    /// As [`Store::put`].
    pub fn put(&mut self, keyspace: Keyspace, key: &[u8], value: &[u8]) -> &mut Self {
        self.put_until(keyspace, key, value, NEVER)
    }

    /// As [`Store::put_until`].
    pub fn put_until(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        value: &[u8],
        expires_at: i64,
    ) -> &mut Self {
        self.add(keyspace, check_entry(key, value), &Op::Write(key, Value::put(value, expires_at)))
    }

    /// As [`Store::merge`].
    pub fn merge(&mut self, keyspace: Keyspace, key: &[u8], operand: &[u8]) -> &mut Self {
        self.merge_until(keyspace, key, operand, NEVER)
    }

    /// As [`Store::merge_until`].
    pub fn merge_until(
        &mut self,
        keyspace: Keyspace,
        key: &[u8],
        operand: &[u8],
        expires_at: i64,
    ) -> &mut Self {
        self.add(
            keyspace,
            check_entry(key, operand),
            &Op::Write(key, Value::operand(operand, expires_at)),
        )
    }

    /// As [`Store::delete`].
    pub fn delete(&mut self, keyspace: Keyspace, key: &[u8]) -> &mut Self {
        self.add(keyspace, check_entry(key, &[]), &Op::Write(key, Value::DELETE))
    }

    /// As [`Store::delete_range`].
    pub fn delete_range(&mut self, keyspace: Keyspace, range: &KeyRange) -> &mut Self {
        self.add(keyspace, check_range(range), &Op::DeleteRange(range.clone()))
    }

    #[inline]
    fn add(&mut self, keyspace: Keyspace, checked: Result<()>, op: &Op<'_>) -> &mut Self {
        self.len += 1;
        if self.refusal.is_none() {
            let used = (keyspace, matches!(op, Op::Write(_, value) if !value.kind.hides_older()));
            if !self.keyspaces.contains(&used) {
                self.keyspaces.push(used);
            }
            let added = checked.map(|()| op.encode(keyspace.id, &mut self.ops));
            self.refusal = added
                .and_then(|()| Error::check_limit("a batch", self.ops.len(), MAX_BATCH_LEN))
                .err();
        }
        self
    }
}

impl Store {
    /// Applies all of the batch or, on an error, none. No read, snapshot, checkpoint or recovery
    /// sees a part of it.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        batch.refusal.clone().map_or(Ok(()), Err)?;
        for &(keyspace, has_operands) in &batch.keyspaces {
            if has_operands {
                self.check_can_merge(keyspace)
            } else {
                self.keyspaces.get(keyspace).map(drop)
            }?;
        }
        let len = batch.ops.len() + batch.len * Self::WRITE_OVERHEAD;
        self.admit(len)?;
        record(&mut self.log, &self.shared, |out| out.extend_from_slice(&batch.ops))?;
        let mut ops = Decoder::new(&batch.ops);
        while let Some((id, op)) = Op::decode(&mut ops) {
            self.keyspaces.get_mut(self.keyspaces.handle(id))?.apply(op);
        }
        assert_eq!(ops.remaining(), 0, "a batch holds whole ops");
        self.write_count += batch.len as u64;
        // It may have overdrawn the budget, and the next write may be long in coming.
        if len > self.shared.settings.write_buffer {
            self.seal_if_easy();
        }
        Ok(())
    }
}
