//! Buffered lines on their way to a stream, a file or a stage.

use std::io::{self, BufWriter, Write};

use super::stage::{Segment, Stage};
use crate::error::{Result, Stop};

pub(super) const STDOUT: &str = "standard output";

pub(crate) struct Sink {
    writer: BufWriter<Outlet>,
    name: String,
    /// Whether it goes on from an earlier run, which has written the header.
    pub(crate) is_continued: bool,
}

enum Outlet {
    Direct(Box<dyn Write>),
    Staged(Stage),
}

impl Sink {
    pub(crate) fn stdout() -> Self {
        Self::direct(io::stdout().lock(), STDOUT.into())
    }

    /// Writes some lines to standard output.
    pub(crate) fn print(text: &[u8]) -> Result<()> {
        let mut sink = Self::stdout();
        sink.write_line(text).and_then(|()| sink.flush())
    }

    pub(crate) fn direct(writer: impl Write + 'static, name: String) -> Self {
        Self::new(Outlet::Direct(Box::new(writer)), name)
    }

    pub(crate) fn staged(stage: Stage, name: String) -> Self {
        Self::new(Outlet::Staged(stage), name)
    }

    fn new(outlet: Outlet, name: String) -> Self {
        Self { writer: BufWriter::with_capacity(64 << 10, outlet), name, is_continued: false }
    }

    /// Adds a line end if there is none.
    #[inline]
    pub(crate) fn write_line(&mut self, line: &[u8]) -> Result<()> {
        let end: &[u8] = if matches!(line.last(), Some(b'\n' | b'\r')) { b"" } else { b"\n" };
        let written = self.writer.write_all(line).and_then(|()| self.writer.write_all(end));
        written.map_err(|error| self.failure(error))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(|error| self.failure(error))
    }

    /// Flushes, and if it is staged, gives what it has gained since the last call.
    pub(crate) fn seal(&mut self) -> Result<Option<Segment>> {
        self.flush()?;
        let Outlet::Staged(stage) = self.writer.get_mut() else { return Ok(None) };
        stage.seal().map(Some).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Stop {
        match error.kind() {
            io::ErrorKind::BrokenPipe if self.name == STDOUT => Stop::ClosedPipe,
            _ => Stop::at(&self.name, error),
        }
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Direct(writer) => writer.write(bytes),
            Self::Staged(stage) => stage.append(bytes).map(|()| bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Direct(writer) => writer.flush(),
            Self::Staged(_) => Ok(()),
        }
    }
}
