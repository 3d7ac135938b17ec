//! A step that may convert bytes, in a way that their first few decide.

use std::io;
use std::time::Duration;

use super::{Bytes, Fill, Got, READ_BYTES};

/// How many bytes decide.
const MAGIC_BYTES: usize = 4;

pub(super) trait Converter {
    /// Says how many bytes it took and how many it gave. Nothing follows `input` if `is_last`.
    fn convert(
        &mut self,
        input: &[u8],
        out: &mut [u8],
        is_last: bool,
    ) -> io::Result<(usize, usize)>;
}

pub(super) type Choice = io::Result<Option<Box<dyn Converter>>>;
type Chooser = Box<dyn Fn(&[u8]) -> Choice>;

enum Mode {
    Undecided(Chooser),
    Plain,
    Converting(Box<dyn Converter>),
}

pub(super) struct Conversion<B> {
    pub(super) inner: B,
    mode: Mode,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has come from `inner` and not yet gone on.
    start: usize,
    end: usize,
    at_end: bool,
}

impl<B: Bytes> Conversion<B> {
    pub(super) fn new(inner: B, choose: impl Fn(&[u8]) -> Choice + 'static) -> Self {
        let mode = Mode::Undecided(Box::new(choose));
        Self { inner, mode, buffer: vec![0; READ_BYTES], start: 0, end: 0, at_end: false }
    }

    pub(super) fn converts(&self) -> bool {
        matches!(self.mode, Mode::Converting(_))
    }
}

impl<B: Bytes> Bytes for Conversion<B> {
    fn read(&mut self, out: &mut [u8], patience: Duration) -> io::Result<Got> {
        loop {
            let mut pending = &self.buffer[self.start..self.end];
            match &mut self.mode {
                Mode::Undecided(choose) if pending.len() >= MAGIC_BYTES || self.at_end => {
                    self.mode = choose(pending)?.map_or(Mode::Plain, Mode::Converting);
                    continue;
                }
                Mode::Undecided(_) => {}
                Mode::Plain if !pending.is_empty() => {
                    let count = io::Read::read(&mut pending, out)?;
                    self.start += count;
                    return Ok(Got::Bytes(count));
                }
                Mode::Plain if !self.at_end => return self.inner.read(out, patience),
                Mode::Plain => {}
                Mode::Converting(converter) => {
                    let (taken, given) = converter.convert(pending, out, self.at_end)?;
                    self.start += taken;
                    match (taken, given) {
                        (0, 0) => {}
                        (_, 0) => continue,
                        _ => return Ok(Got::Bytes(given)),
                    }
                }
            }
            if self.at_end {
                return Ok(Got::Nothing(Fill::Ended));
            }
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            match self.inner.read(&mut self.buffer[self.end..], patience)? {
                Got::Bytes(count) => self.end += count,
                Got::Nothing(Fill::Ended) => self.at_end = true,
                nothing_yet => return Ok(nothing_yet),
            }
        }
    }

    fn seek(&mut self, position: u64) -> io::Result<bool> {
        let has_moved = matches!(self.mode, Mode::Plain) && self.inner.seek(position)?;
        if has_moved {
            (self.start, self.end, self.at_end) = (0, 0, false);
        }
        Ok(has_moved)
    }
}
