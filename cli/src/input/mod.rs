//! Input records. They are lent straight from the read buffer, with no allocation for each.

mod cells;
mod csv;
mod format;
mod header;
mod json;
#[cfg(feature = "kafka")]
mod messages;
mod names;
mod opening;
mod reader;
mod record;
mod source;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use same_file::Handle;
use serde::{Deserialize, Serialize};

#[cfg(feature = "kafka")]
pub(crate) use self::messages::Messages;
use self::opening::{Opener, fill_within};
use self::reader::Stretch;
pub(crate) use self::reader::{Learnt, Reader};
pub(crate) use self::record::{Record, Value};
pub(crate) use self::source::{CHECKED_BYTES, Fill};
use self::source::{Position, SourceText};
use crate::error::Result;
use crate::options::JobOptions;

/// A column's place in each record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Column(usize);

#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub(crate) path: &'a Path,
    pub(crate) job: &'a JobOptions,
    /// The columns that the job needs.
    pub(crate) wanted: &'a [&'a str],
    /// Whether a file may be appended to, so that its end is not that of a record or of the input.
    pub(crate) is_growing: bool,
    pub(crate) bookmark: Option<&'a Bookmark>,
    /// On the way to a bookmark up to here, a plain file is checked throughout.
    pub(crate) checked_bytes: u64,
}

/// The place of the next unread record, and all that the text before it has decided.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    position: Position,
    line: u64,
    learnt: Learnt,
}

impl Bookmark {
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// How much text is before it, once that is decompressed and in UTF-8.
    pub(crate) fn bytes(&self) -> u64 {
        self.position.offset
    }
}

pub(crate) struct Input {
    source: SourceText,
    reader: Reader,
    max_record: usize,
    next_line: u64,
    /// Whether no whole record is left in the buffer.
    is_drained: bool,
}

impl Input {
    /// Opens the input and reads its header, or else returns to the bookmark.
    ///
    /// While that takes time, `keep_waiting` is told why, several times a second. If it says no,
    /// the outcome is `None`.
    pub(crate) fn open(
        Opening { path, job, wanted, is_growing, bookmark, checked_bytes }: Opening<'_>,
        mut keep_waiting: impl FnMut(Fill) -> bool,
    ) -> Result<Option<Self>> {
        let (dialect, keep_waiting) = (&job.dialect, &mut keep_waiting);
        let mut source = SourceText::open(path, dialect.encoding, is_growing)?;
        let found = if let Some(Bookmark { position, line, learnt }) = bookmark {
            source
                .return_to(position, checked_bytes, keep_waiting)?
                .then(|| (learnt.clone(), *line))
        } else {
            let mut opener = Opener { source: &mut source, dialect, keep_waiting, line: 1 };
            opener.layout(path, wanted)?.map(|layout| (Learnt::new(layout), opener.line))
        };
        let Some((learnt, next_line)) = found else { return Ok(None) };
        let reader = Reader::new(&source.name, learnt, wanted, job);
        let max_record = dialect.max_record;
        Ok(Some(Self { source, reader, max_record, next_line, is_drained: false }))
    }

    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark {
            position: self.source.position(),
            line: self.next_line,
            learnt: self.reader.learnt(),
        }
    }

    /// The bytes read as they are stored, and the present size if it is a file.
    pub(crate) fn progress(&self) -> (u64, Option<u64>) {
        self.source.progress()
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    pub(crate) fn identity(&self) -> Option<&Handle> {
        self.source.identity.as_ref()
    }

    /// The next record of those already read; it never waits. After `None`, call `fill`.
    #[inline]
    pub(crate) fn next_buffered(&mut self) -> Option<Record<'_>> {
        self.is_drained = true;
        while let (text @ [_, ..], at_end) = self.source.ahead(self.max_record) {
            let Stretch { len, lines, is_blank } = self.reader.split(text, at_end)?;
            let line = self.next_line;
            self.source.consume(len);
            self.next_line += lines;
            if !is_blank {
                self.is_drained = false;
                return Some(Record {
                    reader: &self.reader,
                    text: self.source.consumed(len),
                    line,
                });
            }
        }
        None
    }

    /// The line and length of a record whose end has not come.
    pub(crate) fn unfinished(&self) -> Option<(u64, usize)> {
        let unread = self.source.unread();
        (self.is_drained && !unread.trim_ascii().is_empty())
            .then_some((self.next_line, unread.len()))
    }

    /// Reads more input. It waits only for a pipe, and for no longer than `patience`.
    pub(crate) fn fill(&mut self, patience: Duration) -> Result<Fill> {
        if !self.is_drained {
            return Ok(Fill::More);
        }
        let fill = fill_within(&mut self.source, self.max_record, self.next_line, patience)?;
        self.is_drained = fill != Fill::More;
        Ok(fill)
    }
}
