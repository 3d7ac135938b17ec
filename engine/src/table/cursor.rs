//! Walks a table in key order, either way.

use std::ops::Range;

use super::block::Block;
use super::{Pinned, Reading, Stored, TableReader};
use crate::error::{Error, Result};
use crate::key;
use crate::value::{Kind, Value};

/// Stands on an entry, until a step says that there is no more.
#[derive(Debug)]
pub(crate) struct TableCursor<'a> {
    table: &'a TableReader,
    reading: Reading<'a>,
    top_at: usize,
    index: Block<'a>,
    index_at: usize,
    data: Block<'a>,
    data_at: usize,
    entry: Decoded,
}

/// An entry, by its place in a block.
#[derive(Debug)]
struct Decoded {
    key: Range<usize>,
    value_end: usize,
    kind: Kind,
    expiry: i64,
}

impl Decoded {
    #[inline(always)]
    fn of(block: &Block<'_>, at: usize) -> Result<Self> {
        let (key, Value { kind, expiry, bytes }) = block.entry(at)?;
        let start = key.as_ptr().addr() - block.bytes().as_ptr().addr();
        let end = start + key.len();
        Ok(Self { key: start..end, value_end: end + bytes.len(), kind, expiry })
    }
}

impl<'a> TableCursor<'a> {
    /// On the first entry at or above `target`, or else near it on the one before.
    fn near(
        table: &'a TableReader,
        target: Option<&[u8]>,
        reading: Reading<'a>,
    ) -> Result<Option<Self>> {
        let Some(last) = table.top.len().checked_sub(1) else { return Ok(None) };
        let top_at = target.map_or(Ok(last), |it| table.index_blocks_below(it, reading))?.min(last);
        let index = Block::read(&table.body, table.top.handle(top_at), reading)?;
        let index_at = target.map_or(Ok(usize::MAX), |it| index.children_below(it, reading))?;
        let index_at = index_at.min(index.len() - 1);
        let data = index.child(index_at, reading)?;
        let data_at = target.map_or(Ok(usize::MAX), |it| data.count_below(it))?.min(data.len() - 1);
        let entry = Decoded::of(&data, data_at)?;
        Ok(Some(Self { table, reading, top_at, index, index_at, data, data_at, entry }))
    }

    pub(crate) fn at_or_after(
        table: &'a TableReader,
        start: &[u8],
        reading: Reading<'a>,
    ) -> Result<Option<Self>> {
        let cursor = Self::near(table, Some(start), reading)?;
        Self::stepped_to(cursor, false, |key| key::compare(key, start).is_ge())
    }

    /// On the last entry below `end`.
    pub(crate) fn before(
        table: &'a TableReader,
        end: Option<&[u8]>,
        reading: Reading<'a>,
    ) -> Result<Option<Self>> {
        Self::stepped_to(Self::near(table, end, reading)?, true, |key| key::is_before(key, end))
    }

    /// Takes the one step that may be left. That it is enough is what makes every seek advance.
    #[inline]
    fn stepped_to(
        cursor: Option<Self>,
        reverse: bool,
        is_there: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<Self>> {
        let Some(mut cursor) = cursor else { return Ok(None) };
        if !is_there(cursor.key()) {
            if !cursor.step(reverse)? {
                return Ok(None);
            }
            if !is_there(cursor.key()) {
                return Err(cursor.data.damaged("keys are out of order"));
            }
        }
        Ok(Some(cursor))
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> &[u8] {
        &self.data.bytes()[self.entry.key.clone()]
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> Value<'_> {
        let Decoded { ref key, value_end, kind, expiry } = self.entry;
        Value { kind, expiry, bytes: &self.data.bytes()[key.end..value_end] }
    }

    pub(super) fn into_stored(self) -> Stored<'a> {
        let Decoded { key, value_end, kind, expiry } = self.entry;
        Stored {
            kind,
            expiry,
            bytes: Pinned::Shared(self.data.into_bytes().slice(key.end..value_end)),
        }
    }

    #[inline(always)]
    pub(crate) fn step(&mut self, reverse: bool) -> Result<bool> {
        self.data_at = stepped(self.data_at, reverse);
        if self.data_at >= self.data.len() && !self.enter_next_block(reverse)? {
            return Ok(false);
        }
        self.entry = Decoded::of(&self.data, self.data_at)?;
        Ok(true)
    }

    /// Steps forwards over the entries below `end` until they have taken `quota` bytes, and hands
    /// them over as they are stored. `take` says whether they decode. False if the table ends first.
    #[inline]
    pub(crate) fn copy_out(
        &mut self,
        end: Option<&[u8]>,
        quota: &mut usize,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool> {
        loop {
            let (encoded, next) = self.data.stretch(self.data_at, end, *quota)?;
            if !take(encoded) {
                return Err(self.damaged("an entry is malformed"));
            }
            *quota = quota.saturating_sub(encoded.len());
            if next < self.data.len() {
                (self.data_at, self.entry) = (next, Decoded::of(&self.data, next)?);
                return Ok(true);
            }
            if !self.enter_next_block(false)? {
                return Ok(false);
            }
        }
    }

    #[cold]
    pub(crate) fn damaged(&self, problem: &str) -> Error {
        self.data.damaged(problem)
    }

    #[inline(never)]
    fn enter_next_block(&mut self, reverse: bool) -> Result<bool> {
        let entrance = |block: &Block<'_>| if reverse { block.len() - 1 } else { 0 };
        self.index_at = stepped(self.index_at, reverse);
        if self.index_at >= self.index.len() {
            self.top_at = stepped(self.top_at, reverse);
            if self.top_at >= self.table.top.len() {
                return Ok(false);
            }
            self.index =
                Block::read(&self.table.body, self.table.top.handle(self.top_at), self.reading)?;
            self.index.read_ahead(reverse);
            self.index_at = entrance(&self.index);
        }
        self.data = self.index.child(self.index_at, self.reading)?;
        self.data.read_ahead(reverse);
        self.data_at = entrance(&self.data);
        Ok(true)
    }
}

#[inline(always)]
fn stepped(index: usize, reverse: bool) -> usize {
    if reverse { index.wrapping_sub(1) } else { index + 1 }
}
