//! Reads the start of an input, to learn its format and its columns.

use std::thread;
use std::time::Duration;

use super::header::Header;
use super::source::{Fill, POLL, Source};
use crate::error::{Result, Stop, tell};
use crate::options::DialectOptions;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Opener<'a> {
    pub(super) source: &'a mut Source,
    pub(super) dialect: &'a DialectOptions,
    pub(super) keep_waiting: &'a mut dyn FnMut(Fill) -> bool,
    /// That of the first unread byte.
    pub(super) line: u64,
}

impl Opener<'_> {
    /// `None` if the wait is given up.
    pub(super) fn header(&mut self, wanted: &[&str]) -> Result<Option<Header>> {
        while matches!(self.ahead(), (text, false) if text.len() < 4) {
            if !self.wait_for_rest()? {
                return Ok(None);
            }
        }
        if self.ahead().0.starts_with(BYTE_ORDER_MARK) {
            self.consume(BYTE_ORDER_MARK.len(), 0);
        }
        if let Some(cause) = other_format(self.ahead().0) {
            return Err(Stop::at(&self.source.name, cause));
        }
        let Some(mut header) = Header::find(self, self.dialect.separator, wanted)? else {
            return Ok(None);
        };
        if header.titles > 0 {
            let name = &self.source.name;
            tell(format_args!("{name}: skipped to the header on line {}", header.line));
        }
        // Rows are set aside in UTF-8, and with a mark they can be read under the same --encoding.
        if self.source.is_transcoded() && !header.text.is_empty() {
            header.text = [BYTE_ORDER_MARK, &header.text].concat();
        }
        Ok(Some(header))
    }

    pub(super) fn ahead(&self) -> (&[u8], bool) {
        self.source.ahead(self.dialect.max_record)
    }

    pub(super) fn consume(&mut self, len: usize, lines: u64) {
        self.source.consume(len);
        self.line += lines;
    }

    /// Waits for more of the next record, and says `false` if that is given up.
    pub(super) fn wait_for_rest(&mut self) -> Result<bool> {
        loop {
            match fill_within(self.source, self.dialect.max_record, self.line, POLL)? {
                Fill::More | Fill::Ended => return Ok(true),
                fill if !(self.keep_waiting)(fill) => return Ok(false),
                Fill::CaughtUp => thread::sleep(POLL),
                Fill::Quiet => {}
            }
        }
    }
}

/// Reads more of the record that starts on `line`, unless it is too long already.
pub(super) fn fill_within(
    source: &mut Source,
    max_record: usize,
    line: u64,
    patience: Duration,
) -> Result<Fill> {
    if source.unread().len() <= max_record {
        return source.fill(patience);
    }
    let limit = match max_record.trailing_zeros() {
        20.. => format!("{} MiB", max_record >> 20),
        10.. => format!("{} KiB", max_record >> 10),
        _ => format!("{max_record} bytes"),
    };
    Err(Stop::at(
        format_args!("{}, line {line}", source.name),
        format_args!("the record is over {limit}; unless a quote is left open, raise --max-record"),
    ))
}

fn other_format(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Some("this is a zip archive or a workbook; unpack it, or save it as CSV")
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some("this is Parquet; export it as CSV"),
        [b'{', b'"', ..] | [b'[', b'{', ..] => {
            Some("JSON is not supported yet; only CSV and TSV are")
        }
        [0, ..] | [_, 0, ..] => {
            Some("this is not text; if it is UTF-16, say --encoding utf-16le or utf-16be")
        }
        _ => None,
    }
}
