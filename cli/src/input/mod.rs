//! Input records. They are lent straight from the read buffer, with no allocation for each.

#![allow(dead_code, reason = "resuming is not wired in yet")]

mod csv;
mod header;
mod names;
mod opening;
mod record;
mod source;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use same_file::Handle;
use serde::{Deserialize, Serialize};

use self::csv::{Cells, Split};
use self::header::Header;
use self::opening::{Opener, fill_within};
pub(crate) use self::record::Record;
pub(crate) use self::source::Fill;
use self::source::{Position, Source};
use crate::error::{Quoted, Result, Stop};
use crate::number::Notation;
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
}

/// The place of the next unread record, and all that the text before it has decided.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    position: Position,
    line: u64,
    header: Header,
    notations: Vec<Notation>,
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
    source: Source,
    header: Header,
    spellings: Vec<String>,
    notations: Vec<Cell<Notation>>,
    nulls: Vec<String>,
    max_record: usize,
    cells: Cells,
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
        Opening { path, job, wanted, is_growing, bookmark }: Opening<'_>,
        mut keep_waiting: impl FnMut(Fill) -> bool,
    ) -> Result<Option<Self>> {
        let (dialect, keep_waiting) = (&job.dialect, &mut keep_waiting);
        let mut source = Source::open(path, dialect.encoding, is_growing)?;
        let (header, next_line, notations) = if let Some(bookmark) = bookmark.cloned() {
            if !source.return_to(&bookmark.position, keep_waiting)? {
                return Ok(None);
            }
            (bookmark.header, bookmark.line, bookmark.notations)
        } else {
            let mut opener = Opener { source: &mut source, dialect, keep_waiting, line: 1 };
            let Some(header) = opener.header(wanted)? else { return Ok(None) };
            let notations =
                vec![Notation::new(dialect.decimal, header.separator); header.names.len()];
            (header, opener.line, notations)
        };
        let mut spellings: Vec<_> =
            header.names.iter().map(|name| name.trim().to_owned()).collect();
        for name in wanted.iter().rev() {
            if let Ok(index) = names::find(&header.names, name) {
                name.trim().clone_into(&mut spellings[index]);
            }
        }
        Ok(Some(Self {
            spellings,
            notations: notations.into_iter().map(Cell::new).collect(),
            nulls: dialect.nulls.clone(),
            max_record: dialect.max_record,
            cells: Cells::new(header.is_spaced()),
            is_drained: false,
            next_line,
            source,
            header,
        }))
    }

    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark {
            position: self.source.position(),
            line: self.next_line,
            header: self.header.clone(),
            notations: self.notations.iter().map(Cell::get).collect(),
        }
    }

    /// The bytes read as they are stored, and the present size if it is a file.
    pub(crate) fn progress(&self) -> (u64, Option<u64>) {
        self.source.progress()
    }

    pub(crate) fn column(&self, name: &str) -> Result<Column> {
        let column = names::find(&self.header.names, name).map(Column);
        column.map_err(|cause| Stop::at(self.place(self.header.line, None), cause))
    }

    /// Every column with its name, which is spelled as in the options if it is there.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (Column, &str)> {
        self.spellings.iter().enumerate().map(|(index, name)| (Column(index), &name[..]))
    }

    /// What a file of rows that are set aside starts with, if anything.
    pub(crate) fn header_text(&self) -> &[u8] {
        &self.header.text
    }

    pub(crate) fn identity(&self) -> Option<&Handle> {
        self.source.identity.as_ref()
    }

    /// The next record of those already read; it never waits. After `None`, call `fill`.
    #[inline]
    pub(crate) fn next_buffered(&mut self) -> Option<Record<'_>> {
        self.is_drained = true;
        while let (text @ [_, ..], at_end) = self.source.ahead(self.max_record) {
            let (len, lines, defect) = match self.cells.split(text, self.header.separator, at_end) {
                Split::Incomplete => break,
                Split::Record { len, lines } => (len, lines, None),
                // Nothing says where such a record ends, so it is taken to be one line.
                Split::Malformed(cause) => (csv::line_len(text, at_end)?, 1, Some(cause)),
            };
            let is_blank = defect.is_none() && self.cells.are_blank(text);
            let line = self.next_line;
            self.source.consume(len);
            self.next_line += lines;
            if !is_blank {
                self.is_drained = false;
                return Some(Record { input: self, text: self.source.consumed(len), line, defect });
            }
        }
        None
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

    #[cold]
    fn place(&self, line: u64, column: Option<Column>) -> String {
        let mut place = format!("{}, line {line}", self.source.name);
        if let Some(name) = column.and_then(|Column(index)| self.header.names.get(index)) {
            place += &format!(", column {}", Quoted(name.as_bytes()));
        }
        place
    }
}
