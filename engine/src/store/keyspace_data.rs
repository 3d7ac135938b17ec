//! One keyspace as the writer holds it.

use std::sync::Arc;

use crate::buffer::{Base, WriteBuffer};
use crate::keyspace::Definition;
use crate::log::Op;
use crate::value::NEVER;

#[derive(Debug)]
pub(super) struct KeyspaceData {
    pub(super) buffer: WriteBuffer,
    /// Counts up whenever an answer may have changed.
    pub(super) changes: u64,
    /// The time from which compaction should hear of the clock, and the size of the tables it is about.
    pub(super) reclaim_at: (i64, u64),
    /// The size of what polls have consumed since the last seal.
    pub(super) consumed: usize,
}

impl KeyspaceData {
    pub(super) fn new(base: Base) -> Self {
        Self { buffer: WriteBuffer::new(base), changes: 0, reclaim_at: (NEVER, 0), consumed: 0 }
    }

    #[inline(always)]
    pub(super) fn base(&self) -> &Base {
        self.buffer.base()
    }

    #[inline(always)]
    pub(super) fn definition(&self) -> &Definition {
        &self.base().header.definition
    }

    /// What sealing would hand to the flush.
    pub(super) fn unsealed_memory(&self) -> usize {
        let frozen = self.base().unsealed_memtables().iter().map(|memtable| memtable.memory());
        self.buffer.memory().written + frozen.sum::<usize>()
    }

    #[inline(always)]
    pub(super) fn note_consumed(&mut self, len: usize) {
        self.changes += 1;
        self.consumed += len;
    }

    /// Dropping is for the set of keyspaces to do.
    #[inline(always)]
    pub(super) fn apply(&mut self, op: Op<'_>) {
        match op {
            Op::Write(key, value) => self.buffer.write(key, value),
            Op::DeleteRange(range) if !range.is_empty() => self.buffer.delete_range(&range),
            Op::Clock(now) => self.buffer.advance_clock(now),
            Op::Counter(count) => return self.buffer.base_mut().header.counter = count,
            Op::Define(definition) => return self.define(definition),
            Op::DeleteRange(_) | Op::Drop => return,
        }
        self.changes += 1;
    }

    fn define(&mut self, definition: Definition) {
        let has_other_access = definition.access != self.definition().access;
        self.buffer.base_mut().header.definition = Arc::new(definition);
        if has_other_access {
            self.buffer.restart();
        }
    }
}
