//! One layer's entries in key order, either way.

use super::Layer;
use crate::error::{Error, ErrorKind, Result};
use crate::key::{self, KeyRange};
use crate::memtable::MemtableCursor;
use crate::queue::TimerCursor;
use crate::table::{Reading, TableCursor};
use crate::tree::{Run, VirtualTable};
use crate::value::Value;

/// Takes copies of entries.
pub(crate) trait Sink {
    /// Gives the bytes that the entry has taken.
    fn add(&mut self, key: &[u8], value: Value<'_>) -> usize;

    /// Takes entries as tables store them. False if they are malformed.
    fn add_encoded(&mut self, encoded: &[u8]) -> bool;

    /// Whether it should be given as little as can be.
    fn is_full(&self) -> bool;
}

/// It stands nowhere until it seeks, and may run past the end of its range.
#[derive(Debug)]
pub(super) enum Source<'a> {
    Memtable(MemtableCursor<'a>),
    TimerBuffer(TimerCursor<'a>),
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
            Layer::Memtable(memtable) => {
                Self::Memtable(MemtableCursor::new(memtable, range, reverse))
            }
            Layer::TimerBuffer(timers) => Self::TimerBuffer(TimerCursor::new(timers, reverse)),
            Layer::Run(run) => Self::Run(RunCursor {
                run,
                reading,
                reverse,
                ahead: &[],
                current: None,
                is_cut_short: false,
            }),
        }
    }

    #[inline(always)]
    fn entry(&self) -> Option<(&[u8], Value<'_>)> {
        match self {
            Self::Memtable(cursor) => cursor.current,
            Self::TimerBuffer(cursor) => cursor.current,
            Self::Run(run) => {
                run.current.as_ref().map(|(_, cursor)| (cursor.key(), cursor.value()))
            }
            Self::Exhausted => None,
        }
    }

    #[inline(always)]
    pub(super) fn key(&self) -> Option<&[u8]> {
        if let Self::Run(run) = self {
            return run.current.as_ref().map(|(_, cursor)| cursor.key());
        }
        self.entry().map(|(key, _)| key)
    }

    #[inline(always)]
    pub(super) fn value(&self) -> Value<'_> {
        self.entry().map_or_else(|| unreachable!("a source at its end has no value"), |it| it.1)
    }

    /// Goes to the first key of `rest`, or in reverse to its last.
    pub(super) fn seek(&mut self, rest: &KeyRange) -> Result<()> {
        match self {
            _ if rest.is_empty() => *self = Self::Exhausted,
            Self::Memtable(cursor) => cursor.seek(rest),
            Self::TimerBuffer(cursor) => cursor.seek(rest),
            Self::Run(cursor) => {
                cursor.ahead = cursor.run.overlapping(rest);
                cursor.enter_next_table(rest)?;
            }
            Self::Exhausted => {}
        }
        Ok(())
    }

    /// As `seek`, for a source that has been started. It never goes back, not even from beyond
    /// `rest`: it may have got there by skipping a hidden stretch.
    pub(super) fn skip_to(&mut self, rest: &KeyRange, reverse: bool) -> Result<()> {
        let is_behind = |key: &[u8]| {
            if reverse {
                !key::is_before(key, rest.end())
            } else {
                key::compare(key, rest.start()).is_lt()
            }
        };
        if self.key().is_some_and(|key| rest.is_empty() || is_behind(key)) {
            self.seek(rest)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, range: &KeyRange) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.step(),
            Self::TimerBuffer(cursor) => cursor.step(),
            Self::Run(cursor) => cursor.step(range)?,
            Self::Exhausted => {}
        }
        Ok(())
    }

    /// Only a forged table can pass its checksums and be like this.
    #[cold]
    pub(super) fn out_of_order(&self) -> Error {
        const PROBLEM: &str = "keys are out of order";
        match self {
            Self::Run(RunCursor { current: Some((_, cursor)), .. }) => cursor.damaged(PROBLEM),
            _ => Error::new(ErrorKind::Corruption, PROBLEM),
        }
    }

    /// Steps forwards over the entries below `end`, and gives them to `sink` until they have taken
    /// `quota` bytes, which is not zero.
    pub(super) fn copy_out(
        &mut self,
        range: &KeyRange,
        end: Option<&[u8]>,
        mut quota: usize,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let Self::Run(run) = self else {
            let surely_before = end.map_or(u128::MAX, key::abbreviate);
            return self.take_while(
                range,
                #[inline(always)]
                |key, value| {
                    let is_taken = quota > 0
                        && (key::abbreviate(key) < surely_before || key::is_before(key, end));
                    if is_taken {
                        quota = quota.saturating_sub(sink.add(key, value));
                    }
                    is_taken
                },
            );
        };
        while let Some((table, cursor)) = &mut run.current {
            let end = end.into_iter().chain(table.range.end().filter(|_| run.is_cut_short)).min();
            if cursor.copy_out(end, &mut quota, |encoded| sink.add_encoded(encoded))?
                && (!run.is_cut_short || table.range.contains(cursor.key()))
            {
                break;
            }
            run.enter_next_table(range)?;
        }
        Ok(())
    }

    /// Steps on, forwards, for as long as `take` accepts the entry.
    #[inline(always)]
    pub(super) fn take_while(
        &mut self,
        range: &KeyRange,
        mut take: impl FnMut(&[u8], Value<'_>) -> bool,
    ) -> Result<()> {
        // A flush of timers spends its time here.
        if let Self::TimerBuffer(cursor) = self {
            while cursor.current.is_some_and(|(key, value)| take(key, value)) {
                cursor.step();
            }
            return Ok(());
        }
        while self.entry().is_some_and(|(key, value)| take(key, value)) {
            self.step(range)?;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct RunCursor<'a> {
    run: &'a Run,
    reading: Reading<'a>,
    reverse: bool,
    /// The tables that are still to come.
    ahead: &'a [VirtualTable],
    current: Option<(&'a VirtualTable, TableCursor<'a>)>,
    /// Whether the current table has keys beyond its range, in the direction of the walk.
    is_cut_short: bool,
}

impl RunCursor<'_> {
    #[inline(always)]
    fn step(&mut self, range: &KeyRange) -> Result<()> {
        if let Some((table, cursor)) = &mut self.current
            && cursor.step(self.reverse)?
            && (!self.is_cut_short || table.range.contains(cursor.key()))
        {
            return Ok(());
        }
        self.enter_next_table(range)
    }

    #[inline(never)]
    fn enter_next_table(&mut self, rest: &KeyRange) -> Result<()> {
        self.current = None;
        while let Some(table) =
            if self.reverse { self.ahead.split_off_last() } else { self.ahead.split_off_first() }
        {
            let reader = table.physical.open()?;
            if !reader.may_overlap(rest, self.reading)? {
                continue;
            }
            let visible = table.range.intersection(rest);
            let cursor = if self.reverse {
                TableCursor::before(reader, visible.end(), self.reading)?
            } else {
                TableCursor::at_or_after(reader, visible.start(), self.reading)?
            };
            if let Some(cursor) = cursor.filter(|cursor| visible.contains(cursor.key())) {
                let bounds = &table.physical.metadata().bounds;
                self.is_cut_short = match self.reverse {
                    true => table.range.start() != bounds.start(),
                    false => table.range.end() != bounds.end(),
                };
                self.current = Some((table, cursor));
                break;
            }
        }
        Ok(())
    }
}
