//! Opens the files that a job writes, without ever overwriting one that it reads.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use same_file::Handle;

use crate::error::{Result, Stop};

/// The regular files that a job has open, and what each is for.
#[derive(Default)]
pub(crate) struct Files {
    claimed: Vec<(Handle, String)>,
    to_empty: Vec<(File, String)>,
}

impl Files {
    pub(crate) fn note_input(&mut self, handle: &Handle) {
        let copy = handle.as_file().try_clone().and_then(Handle::from_file);
        self.claimed.extend(copy.ok().map(|handle| (handle, "an input".into())));
    }

    /// Opens `path`, or else standard output. The file keeps its contents until `empty_all`.
    pub(crate) fn create(&mut self, path: Option<&Path>, option: &str) -> Result<Sink> {
        let Some(path) = path.filter(|&path| path != "-") else {
            let name = "standard output";
            if option != "--output" {
                return Err(Stop::Usage(format!("{option} needs a file, not {name}")));
            }
            if let Ok(handle) = Handle::stdout() {
                self.claim(handle, name, name)?;
            }
            return Ok(Sink::new(Box::new(io::stdout().lock()), name.into()));
        };
        let name = path.display().to_string();
        let failed = |error| Stop::at(&name, error);
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path);
        let file = file.map_err(failed)?;
        let handle = file.try_clone().and_then(Handle::from_file).map_err(failed)?;
        if self.claim(handle, &name, option)? {
            self.to_empty.push((file.try_clone().map_err(failed)?, name.clone()));
        }
        Ok(Sink::new(Box::new(file), name))
    }

    /// Says whether it is a regular file. Others, such as `/dev/null`, may serve twice.
    fn claim(&mut self, handle: Handle, name: &str, role: &str) -> Result<bool> {
        if !handle.as_file().metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Ok(false);
        }
        if let Some((_, other)) = self.claimed.iter().find(|(claimed, _)| *claimed == handle) {
            return Err(Stop::Usage(format!("{name} cannot be both {other} and {role}")));
        }
        self.claimed.push((handle, role.into()));
        Ok(true)
    }

    /// Call it once all are open, so that a refusal has destroyed nothing.
    pub(crate) fn empty_all(self) -> Result<()> {
        self.to_empty
            .iter()
            .try_for_each(|(file, name)| file.set_len(0).map_err(|e| Stop::at(name, e)))
    }
}

pub(crate) struct Sink {
    writer: BufWriter<Box<dyn Write>>,
    name: String,
}

impl Sink {
    fn new(writer: Box<dyn Write>, name: String) -> Self {
        Self { writer: BufWriter::with_capacity(64 << 10, writer), name }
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

    fn failure(&self, error: io::Error) -> Stop {
        match error.kind() {
            io::ErrorKind::BrokenPipe if self.name == "standard output" => Stop::ClosedPipe,
            _ => Stop::at(&self.name, error),
        }
    }
}
