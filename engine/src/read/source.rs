//! One layer's entries in key order, either way.

use super::Layer;
use crate::error::Result;
use crate::key::KeyRange;
use crate::memtable::MemtableCursor;
use crate::table::{Reading, TableCursor};
use crate::tree::{Run, Slice};
use crate::value::Value;

/// It stands nowhere until it seeks, and may run past the end of its range.
#[derive(Debug)]
pub(super) enum Source<'a> {
    Memtable(MemtableCursor<'a>),
    Run(RunCursor<'a>),
    Exhausted,
}

impl<'a> Source<'a> {
    pub(super) fn new(
        layer: Layer<'a>,
        range: &KeyRange,
        reverse: bool,
        reading: Reading<'a>,
    ) -> Self {
        match layer {
            Layer::Memtable(memtable) => Self::Memtable(MemtableCursor::new(
                memtable,
                range,
                reverse,
                matches!(reading, Reading::Thorough),
            )),
            Layer::Run(run) => {
                Self::Run(RunCursor { run, reading, reverse, ahead: &[], current: None })
            }
        }
    }

    #[inline(always)]
    pub(super) fn key(&self) -> Option<&[u8]> {
        match self {
            Self::Memtable(cursor) => cursor.key(),
            Self::Run(cursor) => cursor.current.as_ref().map(|(_, cursor)| cursor.key()),
            Self::Exhausted => None,
        }
    }

    #[inline(always)]
    pub(super) fn value(&self) -> Value<'_> {
        match self {
            Self::Memtable(cursor) => cursor.value(),
            Self::Run(RunCursor { current: Some((_, cursor)), .. }) => cursor.value(),
            _ => Value::DELETE,
        }
    }

    /// Goes to the first key of `rest`, or in reverse to its last.
    pub(super) fn seek(&mut self, rest: &KeyRange) -> Result<()> {
        match self {
            _ if rest.is_empty() => *self = Self::Exhausted,
            Self::Memtable(cursor) => cursor.seek(rest),
            Self::Run(cursor) => {
                cursor.ahead = cursor.run.overlapping(rest);
                cursor.enter_next_slice(rest)?;
            }
            Self::Exhausted => {}
        }
        Ok(())
    }

    /// As `seek`, for a source that has been started: it stays where it is if that is far enough.
    pub(super) fn skip_to(&mut self, rest: &KeyRange) -> Result<()> {
        if self.key().is_some_and(|key| !rest.contains(key)) { self.seek(rest) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, range: &KeyRange) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.step(),
            Self::Run(cursor) => cursor.step(range)?,
            Self::Exhausted => {}
        }
        Ok(())
    }

    /// Steps on for as long as `take` accepts the entry.
    #[inline(always)]
    pub(super) fn take_while(
        &mut self,
        range: &KeyRange,
        mut take: impl FnMut(&[u8], Value<'_>) -> bool,
    ) -> Result<()> {
        match self {
            Self::Memtable(cursor) => {
                while cursor.key().is_some_and(|key| take(key, cursor.value())) {
                    cursor.step();
                }
            }
            Self::Run(run) => {
                while run
                    .current
                    .as_ref()
                    .is_some_and(|(_, cursor)| take(cursor.key(), cursor.value()))
                {
                    run.step(range)?;
                }
                run.current.iter().for_each(|(_, cursor)| cursor.leave_bookmark());
            }
            Self::Exhausted => {}
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct RunCursor<'a> {
    run: &'a Run,
    reading: Reading<'a>,
    reverse: bool,
    /// The slices that are still to come.
    ahead: &'a [Slice],
    current: Option<(&'a Slice, TableCursor<'a>)>,
}

impl RunCursor<'_> {
    #[inline(always)]
    fn step(&mut self, range: &KeyRange) -> Result<()> {
        if let Some((slice, cursor)) = &mut self.current
            && cursor.step(self.reverse)?
            && (!slice.is_clipped || slice.range.contains(cursor.key()))
        {
            return Ok(());
        }
        self.enter_next_slice(range)
    }

    #[inline(never)]
    fn enter_next_slice(&mut self, rest: &KeyRange) -> Result<()> {
        self.current = None;
        while let Some(slice) =
            if self.reverse { self.ahead.split_off_last() } else { self.ahead.split_off_first() }
        {
            if !slice.table.may_overlap(rest, self.reading)? {
                continue;
            }
            let visible = slice.range.intersection(rest);
            let cursor = if self.reverse {
                TableCursor::before(&slice.table, visible.end(), self.reading)?
            } else {
                TableCursor::at_or_after(&slice.table, visible.start(), self.reading)?
            };
            if let Some(cursor) = cursor.filter(|cursor| visible.contains(cursor.key())) {
                self.current = Some((slice, cursor));
                break;
            }
        }
        Ok(())
    }
}
