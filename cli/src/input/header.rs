//! Finds the header: the first line that, with some separator, names every column the job needs.
//!
//! So neither the separator nor the number of title lines is ever a guess.

use super::csv::{Cells, Split};
use super::source::Source;
use super::wait_for_rest;
use crate::error::{Cause, Quoted, Result, Stop};

const SEPARATORS: &[u8] = b",;\t|";
/// How many lines that are not blank may stand above the header.
const MAX_TITLES: u64 = 30;

#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) names: Vec<String>,
    pub(super) separator: u8,
    /// As it stands in the input, with its line end.
    pub(super) text: Vec<u8>,
    pub(super) line: u64,
    pub(super) lines: u64,
    /// How many lines above it were not blank.
    pub(super) titles: u64,
}

impl Header {
    /// Consumes the input up to and including its header. `None` if it is blank throughout.
    pub(super) fn find(
        source: &mut Source,
        separator: Option<u8>,
        wanted: &[&str],
    ) -> Result<Option<Self>> {
        let separators = separator.as_ref().map_or(SEPARATORS, std::slice::from_ref);
        let likeness = |header: &Self| {
            let found = wanted.iter().filter(|name| header.matches(name).next().is_some()).count();
            (found, header.names.len())
        };
        let mut closest: Option<Self> = None;
        let (mut line, mut titles) = (1, 0);
        while titles <= MAX_TITLES && !(source.at_end() && source.unread().is_empty()) {
            let Some(readings) = Self::readings(source, separators) else {
                wait_for_rest(source, line)?;
                continue;
            };
            if let Some(cause) = other_format(source.unread()).filter(|_| titles == 0) {
                return Err(Stop::at(&source.name, cause));
            }
            let best = readings.into_iter().rev().max_by_key(likeness).ok_or_else(|| {
                Stop::at(format_args!("{}, line {line}", source.name), "its quotes do not pair up")
            })?;
            let header = Self { line, titles, ..best };
            source.consume(header.text.len());
            line += header.lines;
            if header.names.iter().all(|name| name.trim().is_empty()) {
                continue;
            }
            if likeness(&header).0 == wanted.len() {
                return Ok(Some(header));
            }
            titles += 1;
            if closest.as_ref().is_none_or(|closest| likeness(&header) > likeness(closest)) {
                closest = Some(header);
            }
        }
        let Some(closest) = closest else { return Ok(None) };
        let cause = wanted.iter().find_map(|name| closest.column(name).err()).unwrap_or_default();
        Err(Stop::at(format_args!("{}, line {}", source.name, closest.line), cause))
    }

    /// The next record under each separator that makes it well-formed, once all are complete.
    fn readings(source: &Source, separators: &[u8]) -> Option<Vec<Self>> {
        let (mut cells, text) = (Cells::default(), source.unread());
        let mut readings = Vec::new();
        for &separator in separators {
            match cells.split(text, separator, source.at_end()) {
                Split::Incomplete => return None,
                Split::Malformed(_) => {}
                Split::Record { len, lines } => readings.push(Self {
                    names: cells
                        .iter(text)
                        .map(|name| String::from_utf8_lossy(name).into())
                        .collect(),
                    separator,
                    text: text[..len].to_vec(),
                    lines,
                    ..Self::default()
                }),
            }
        }
        Some(readings)
    }

    /// Whether it is written as `a, b, c`, and so presumably are the rows.
    pub(super) fn is_spaced(&self) -> bool {
        let spaced = self.names.iter().map(|name| name.starts_with(' '));
        spaced.enumerate().all(|(index, is_spaced)| is_spaced == (index > 0))
    }

    /// The columns that have this name, whatever its case and the spaces round it.
    fn matches(&self, wanted: &str) -> impl Iterator<Item = usize> {
        let wanted = wanted.trim().to_lowercase();
        (0..self.names.len())
            .filter(move |&index| self.names[index].trim().to_lowercase() == wanted)
    }

    pub(super) fn column(&self, wanted: &str) -> Result<usize, Cause> {
        let loose: Vec<_> = self.matches(wanted).collect();
        let exact: Vec<_> = loose.iter().copied().filter(|&i| self.names[i] == wanted).collect();
        match *if exact.is_empty() { loose } else { exact } {
            [index] => Ok(index),
            [a, b, ..] => Err(format!("{wanted:?} could be column {} or column {}", a + 1, b + 1)),
            [] => Err(format!("no column {wanted:?}; the columns are {}", self.listed())),
        }
    }

    fn listed(&self) -> String {
        const SHOWN: usize = 100;
        let names = self.names.iter().take(SHOWN).map(|name| Quoted(name.as_bytes()).to_string());
        let mut list = names.collect::<Vec<_>>().join(", ");
        if self.names.len() > SHOWN {
            list += ", ...";
        }
        if self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            list += " (the text is not UTF-8; name its encoding with --encoding)";
        }
        list
    }
}

fn other_format(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x1f, 0x8b, ..] => Some("gzip is not supported yet; pipe the file through `gzip -dc`"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            Some("zstd is not supported yet; pipe the file through `zstd -dc`")
        }
        [b'P', b'K', 3, 4, ..] => Some("this is a zip archive or a workbook, not CSV"),
        [b'{', b'"', ..] | [b'[', b'{', ..] => {
            Some("JSON is not supported yet; only CSV and TSV are")
        }
        [0, ..] | [_, 0, ..] => {
            Some("this is not text; if it is UTF-16, say --encoding utf-16le or utf-16be")
        }
        _ => None,
    }
}
