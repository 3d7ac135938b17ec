//! What a job writes: its results as CSV, and the rows it sets aside.

mod files;
mod names;

use slackwater_windowing::Window;

pub(crate) use self::files::{Files, Sink};
pub(crate) use self::names::{BOUNDS, check_distinct, joined, passed_through};
use crate::error::{Quoted, Result, Stop};
use crate::time::TimeStyle;

/// The results. A row reaches the sink only when it is whole.
pub(crate) struct Output {
    sink: Sink,
    row: Vec<u8>,
    has_cell: bool,
}

impl Output {
    pub(crate) fn new(sink: Sink, header: &[String]) -> Result<Self> {
        let mut output = Self { sink, row: Vec::new(), has_cell: false };
        header.iter().for_each(|name| output.text(name.as_bytes()));
        output.end_row()?;
        Ok(output)
    }

    /// Starts a cell for text that never needs quotes, such as a number.
    #[inline]
    pub(crate) fn bare(&mut self) -> &mut Vec<u8> {
        if std::mem::replace(&mut self.has_cell, true) {
            self.row.push(b',');
        }
        &mut self.row
    }

    pub(crate) fn null(&mut self) {
        self.bare();
    }

    pub(crate) fn count(&mut self, count: u64) {
        self.bare().extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &[u8]) {
        let row = self.bare();
        if !text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
            return row.extend_from_slice(text);
        }
        row.push(b'"');
        for &byte in text {
            row.push(byte);
            row.extend((byte == b'"').then_some(byte));
        }
        row.push(b'"');
    }

    /// Two cells.
    pub(crate) fn bounds(&mut self, window: Window, style: &TimeStyle) -> Result<()> {
        for time in [window.start(), window.end()] {
            style.print(time, self.bare()).map_err(|cause| Stop::at("a window's bound", cause))?;
        }
        Ok(())
    }

    pub(crate) fn row_so_far(&self) -> Quoted<'_> {
        Quoted(&self.row)
    }

    #[inline]
    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.sink.write_line(&self.row)?;
        self.row.clear();
        self.has_cell = false;
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }
}
