//! Input records. They are lent straight from the read buffer, with no allocation for each.

mod csv;
mod header;
mod record;
mod source;

use std::path::Path;

use same_file::Handle;

use self::csv::{Cells, Split};
use self::header::Header;
pub(crate) use self::record::Record;
use self::source::Source;
use crate::error::{Quoted, Result, Stop, tell};
use crate::number::Notation;
use crate::options::DialectOptions;

const MAX_RECORD_BYTES: usize = 16 << 20;

/// A column's place in each record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Column(usize);

pub(crate) struct Input {
    source: Source,
    header: Header,
    spellings: Vec<String>,
    notation: Notation,
    nulls: Vec<String>,
    cells: Cells,
    next_line: u64,
}

impl Input {
    /// Opens the input and reads its header, which must have the `wanted` columns.
    pub(crate) fn open(path: &Path, dialect: &DialectOptions, wanted: &[&str]) -> Result<Self> {
        let mut source = Source::open(path, dialect.encoding)?;
        // An empty input has no rows, so it may as well have every column.
        let header = Header::find(&mut source, dialect.separator, wanted)?.unwrap_or_else(|| {
            let mut names: Vec<_> = wanted.iter().map(|&name| name.to_owned()).collect();
            names.sort();
            names.dedup();
            Header { names, ..Header::default() }
        });
        if header.titles > 0 {
            tell(format_args!("{}: skipped to the header on line {}", source.name, header.line));
        }
        let mut spellings: Vec<_> =
            header.names.iter().map(|name| name.trim().to_owned()).collect();
        for name in wanted.iter().rev() {
            if let Ok(index) = header.column(name) {
                name.trim().clone_into(&mut spellings[index]);
            }
        }
        Ok(Self {
            spellings,
            notation: Notation::new(dialect.decimal, header.separator),
            nulls: dialect.nulls.clone(),
            cells: Cells::new(header.is_spaced()),
            next_line: header.line + header.lines,
            source,
            header,
        })
    }

    pub(crate) fn column(&self, name: &str) -> Result<Column> {
        let column = self.header.column(name).map(Column);
        column.map_err(|cause| Stop::at(self.place(self.header.line, None), cause))
    }

    /// Every column with its name, which is spelled as in the options if it is there.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (Column, &str)> {
        self.spellings.iter().enumerate().map(|(index, name)| (Column(index), &name[..]))
    }

    /// The header as it stands in the input.
    pub(crate) fn header_text(&self) -> &[u8] {
        &self.header.text
    }

    pub(crate) fn identity(&self) -> Option<&Handle> {
        self.source.identity.as_ref()
    }

    /// The next record of those already read; it never waits. After `None`, call `fill`.
    #[inline]
    pub(crate) fn next_buffered(&mut self) -> Option<Record<'_>> {
        while let text @ [_, ..] = self.source.unread() {
            let at_end = self.source.at_end();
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
                return Some(Record { input: self, text: self.source.consumed(len), line, defect });
            }
        }
        None
    }

    /// Waits for more input, and says whether there may be more records.
    pub(crate) fn fill(&mut self) -> Result<bool> {
        if self.source.at_end() {
            return Ok(false);
        }
        wait_for_rest(&mut self.source, self.next_line).map(|()| true)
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

/// Reads more of the record that starts on `line`, unless it is too long already.
fn wait_for_rest(source: &mut Source, line: u64) -> Result<()> {
    if source.unread().len() > MAX_RECORD_BYTES {
        let cause =
            format!("the record is over {} MiB; is a quote left open?", MAX_RECORD_BYTES >> 20);
        return Err(Stop::at(format_args!("{}, line {line}", source.name), cause));
    }
    source.fill()
}
