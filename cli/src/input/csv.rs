//! Splits one CSV record into cells, in place.
//!
//! This is stricter than the usual readers, which let an unclosed quote swallow the rest of a file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cells::{Cells, Span};

/// Keeps a long run of separators from taking many times its size in memory.
const MAX_CELLS: usize = 100_000;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    /// Whether a space after the separator is part of it.
    pub(super) is_spaced: bool,
    /// Whether a quote is a character like any other.
    pub(super) is_unquoted: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// A record of `len` bytes with its line end, over that many lines.
    Record { len: usize, lines: u64 },
    /// The record may go on in bytes that have not been read yet.
    Incomplete,
    /// The cell after those found so far is at fault.
    Malformed(&'static str),
}

impl Dialect {
    /// Splits the record at the start of `text`, after which the input ends if `at_end`.
    #[inline]
    pub(super) fn split(self, text: &[u8], at_end: bool, cells: &mut Cells) -> Split {
        let Self { separator, is_spaced, is_unquoted } = self;
        cells.clear();
        let (mut start, mut lines) = (0, 1);
        loop {
            let is_padding = |byte: &&u8| **byte == b' ' && separator != b' ';
            let after_padding = |at: usize| at + text[at..].iter().take_while(is_padding).count();
            let ends_cell = |byte: &u8| *byte == separator || matches!(byte, b'\n' | b'\r');

            let opening = after_padding(start);
            let end = if text.get(opening) == Some(&b'"') && !is_unquoted {
                let Some(closing) = closing_quote(text, opening + 1) else {
                    return if at_end {
                        Split::Malformed("its quote is never closed")
                    } else {
                        Split::Incomplete
                    };
                };
                let end = after_padding(closing + 1);
                if text.get(end).is_some_and(|byte| !ends_cell(byte)) {
                    return Split::Malformed(
                        "text follows its closing quote; write a quote inside quotes as \"\", \
                         or say --no-quotes",
                    );
                }
                lines += line_breaks(&text[opening..closing]);
                push_quoted(text, opening + 1..closing, cells);
                end
            } else {
                let end =
                    text[start..].iter().position(ends_cell).map_or(text.len(), |n| start + n);
                cells.spans.push(Span::Raw(start..end));
                end
            };
            if cells.spans.len() > MAX_CELLS {
                return Split::Malformed("the row has over 100000 cells");
            }
            match text[end..] {
                [byte, b' ', ..] if byte == separator && is_spaced => start = end + 2,
                [byte, ..] if byte == separator => start = end + 1,
                [] | [b'\r'] if !at_end => return Split::Incomplete,
                [] => return Split::Record { len: end, lines },
                [b'\r', b'\n', ..] => return Split::Record { len: end + 2, lines },
                _ => return Split::Record { len: end + 1, lines },
            }
        }
    }
}

fn push_quoted(text: &[u8], inside: Range<usize>, cells: &mut Cells) {
    let cell = &text[inside.clone()];
    if !cell.contains(&b'"') {
        return cells.spans.push(Span::Raw(inside));
    }
    let start = cells.unescaped.len();
    let mut bytes = cell.iter();
    while let Some(&byte) = bytes.next() {
        cells.unescaped.push(byte);
        if byte == b'"' {
            bytes.next();
        }
    }
    cells.spans.push(Span::Unescaped(start..cells.unescaped.len()));
}

/// The length of the first line with its end, or `None` if it may go on.
pub(super) fn line_len(text: &[u8], at_end: bool) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    match text[end..] {
        [] | [b'\r'] => at_end.then_some(text.len()),
        [b'\r', b'\n', ..] => Some(end + 2),
        _ => Some(end + 1),
    }
}

fn closing_quote(text: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr::memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

fn line_breaks(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count()
        as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAS: Dialect = Dialect { separator: b',', is_spaced: false, is_unquoted: false };

    #[test]
    fn reads_what_another_writer_wrote_and_waits_at_every_cut() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut cells = Cells::default();
        for _ in 0..2_000 {
            let mut record = vec![Vec::new(); random.usize(1..5)];
            for cell in &mut record {
                cell.resize_with(random.usize(..5), || *random.choice(b"ab ,\"\r\n").unwrap());
            }
            let mut writer = ::csv::WriterBuilder::new()
                .terminator(if random.bool() {
                    ::csv::Terminator::CRLF
                } else {
                    ::csv::Terminator::Any(b'\n')
                })
                .quote_style(if random.bool() {
                    ::csv::QuoteStyle::Always
                } else {
                    ::csv::QuoteStyle::Necessary
                })
                .from_writer(Vec::new());
            writer.write_record(&record).unwrap();
            let text = writer.into_inner().unwrap();

            for cut in 0..text.len() {
                assert_eq!(COMMAS.split(&text[..cut], false, &mut cells), Split::Incomplete);
            }
            let breaks = String::from_utf8_lossy(&text).replace("\r\n", "\n");
            let lines = breaks.matches(['\r', '\n']).count() as u64;
            assert_eq!(
                COMMAS.split(&text, false, &mut cells),
                Split::Record { len: text.len(), lines }
            );
            assert_eq!(cells.iter(&text).collect::<Vec<_>>(), record);
        }
    }

    #[test]
    fn a_quote_is_special_only_at_the_start_of_a_cell() {
        let (mut cells, text) = (Cells::default(), br#"5" nail, "a,b" ,"#);
        assert_eq!(
            COMMAS.split(text, true, &mut cells),
            Split::Record { len: text.len(), lines: 1 }
        );
        assert_eq!(cells.iter(text).collect::<Vec<_>>(), [&b"5\" nail"[..], b"a,b", b""]);
    }
}
