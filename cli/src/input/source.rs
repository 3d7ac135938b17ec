//! The bytes of an input: opened, decoded to UTF-8 and buffered.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use same_file::Handle;

use crate::error::{Result, Stop};

const READ_BYTES: usize = 256 << 10;

pub(super) struct Source {
    pub(super) name: String,
    /// Tells whether another path leads to the same file.
    pub(super) identity: Option<Handle>,
    reader: Box<dyn Read>,
    buffer: Vec<u8>,
    /// `buffer[start..end]` has been read and not yet consumed.
    start: usize,
    end: usize,
    at_end: bool,
}

impl Source {
    pub(super) fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (name, identity, reader): (_, _, Box<dyn Read>) = if path == "-" {
            ("standard input".to_owned(), Handle::stdin(), Box::new(io::stdin()))
        } else {
            let name = path.display().to_string();
            let file = File::open(path).map_err(|error| Stop::at(&name, error))?;
            (name, file.try_clone().and_then(Handle::from_file), Box::new(file))
        };
        // UTF-8 passes untouched: decoding would hide bad bytes behind replacement characters.
        let reader = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .bom_override(encoding.is_some_and(|encoding| encoding != UTF_8))
            .utf8_passthru(encoding.is_none_or(|encoding| encoding == UTF_8))
            .strip_bom(true)
            .build(reader);
        Ok(Self {
            name,
            identity: identity.ok(),
            reader: Box::new(reader),
            buffer: vec![0; READ_BYTES],
            start: 0,
            end: 0,
            at_end: false,
        })
    }

    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Whether nothing will follow the unread bytes.
    pub(super) fn at_end(&self) -> bool {
        self.at_end
    }

    /// The bytes stay in place until the next `fill`.
    #[inline]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// The `len` bytes that were consumed last.
    #[inline]
    pub(super) fn consumed(&self, len: usize) -> &[u8] {
        &self.buffer[self.start - len..self.start]
    }

    /// Waits for more bytes, or for the end.
    pub(super) fn fill(&mut self) -> Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() - self.end < READ_BYTES / 2 {
            self.buffer.resize(self.end + READ_BYTES, 0);
        }
        let count = loop {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome.map_err(|error| Stop::at(&self.name, error))?,
            }
        };
        self.end += count;
        self.at_end = count == 0;
        Ok(())
    }
}
