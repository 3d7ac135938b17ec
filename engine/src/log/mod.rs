//! The write-ahead log: one file for each generation of memtables.

mod frame;
mod op;
mod replay;

pub(crate) use op::Op;
pub(crate) use replay::Replay;

use self::frame::{ENVELOPE, Framing, HEADER_LEN};
use crate::error::{ErrorKind, Result};
use crate::fs::{Dir, FileName, FileWriter, UniqueId};
use crate::value::Value;

/// A place in the sequence of logs. The default is before all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogPlace {
    pub(crate) number: u64,
    pub(crate) offset: u64,
}

/// Appending only fills a buffer and cannot fail. The store writes the buffer out before it
/// accepts more, so a write that gets an error has had no effect.
#[derive(Debug)]
pub(crate) struct Log {
    dir: Dir,
    framing: Framing,
    file: FileWriter,
    /// Room for a frame's header, then the ops.
    buffer: Vec<u8>,
    synced_len: u64,
    has_written_ops: bool,
    has_unsynced_ops: bool,
    /// Earlier logs that a sync must cover too, with their numbers.
    unsynced_earlier: Vec<(u64, FileWriter)>,
}

impl Log {
    /// The buffer is written once it holds this much.
    pub(crate) const BUFFER_LEN: usize = 64 << 10;

    pub(crate) fn create(dir: &Dir, store: UniqueId, number: u64) -> Result<Self> {
        let name = FileName::Log(number).name();
        let mut file = dir.create(&name)?;
        file.append(&ENVELOPE.wrap(|_| {})).inspect_err(|error| dir.discard(&name, error))?;
        Ok(Self {
            dir: dir.clone(),
            framing: Framing { store, number },
            file,
            buffer: vec![0; HEADER_LEN],
            synced_len: 0,
            has_written_ops: false,
            has_unsynced_ops: false,
            unsynced_earlier: Vec::new(),
        })
    }

    pub(crate) fn number(&self) -> u64 {
        self.framing.number
    }

    pub(crate) fn buffered(&self) -> usize {
        self.buffer.len() - HEADER_LEN
    }

    pub(crate) fn len(&self) -> u64 {
        self.file.len() + self.buffered() as u64
    }

    pub(crate) fn memory(&self) -> usize {
        self.buffer.capacity()
    }

    pub(crate) fn has_ops(&self) -> bool {
        self.has_written_ops || self.buffered() > 0
    }

    #[inline(always)]
    pub(crate) fn append(&mut self, keyspace: u32, op: &Op<'_>) {
        op.encode(keyspace, &mut self.buffer);
    }

    #[inline(always)]
    pub(crate) fn append_write(&mut self, keyspace: u32, key: &[u8], value: Value<'_>) {
        Op::encode_write(keyspace, key, value, &mut self.buffer);
    }

    pub(crate) fn append_encoded(&mut self, ops: &[u8]) {
        self.buffer.extend_from_slice(ops);
    }

    /// After a failure the ops are still in the buffer.
    pub(crate) fn write_buffer(&mut self) -> Result<()> {
        if self.buffered() > 0 {
            self.write_frame()?;
            (self.has_written_ops, self.has_unsynced_ops) = (true, true);
        }
        Ok(())
    }

    fn write_frame(&mut self) -> Result<()> {
        self.framing.finish(&mut self.buffer, self.file.len(), self.synced_len);
        self.file.append(&self.buffer)?;
        self.buffer.truncate(HEADER_LEN);
        self.buffer.shrink_to(2 * Self::BUFFER_LEN);
        Ok(())
    }

    /// Lets go of the logs that recovery no longer needs.
    pub(crate) fn forget_before(&mut self, number: u64) {
        self.unsynced_earlier.retain(|(earlier, _)| *earlier >= number);
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        self.write_buffer()?;
        if !self.has_unsynced_ops && self.unsynced_earlier.is_empty() {
            return Ok(());
        }
        self.unsynced_earlier.iter_mut().try_for_each(|(_, file)| file.sync())?;
        self.unsynced_earlier.clear();
        self.file.sync()?;
        if self.synced_len == 0 {
            self.dir.sync()?;
        }
        (self.synced_len, self.has_unsynced_ops) = (self.file.len(), false);
        // An empty frame vouches for the last ops. They are safe without it.
        self.write_frame()
            .or_else(|error| if error.kind() == ErrorKind::NoSpace { Ok(()) } else { Err(error) })
    }

    /// Syncs, and then makes the frame that vouches for it durable as well. Gives the log's end,
    /// unless it was never used.
    pub(crate) fn close(mut self) -> Result<Option<LogPlace>> {
        self.sync()?;
        let end = LogPlace { number: self.number(), offset: self.file.len() };
        (self.synced_len > 0).then(|| self.file.sync().map(|()| end)).transpose()
    }

    /// Goes on in the next file, and gives the length of this one. After a failure nothing has changed.
    pub(crate) fn rotate(&mut self) -> Result<u64> {
        let next = Self::create(&self.dir, self.framing.store, self.number() + 1)?;
        self.buffer.push(op::END_OF_LOG);
        if let Err(error) = self.write_frame() {
            self.buffer.pop();
            self.dir.discard(&FileName::Log(next.number()).name(), &error);
            return Err(error);
        }
        let Self { framing, file, unsynced_earlier, .. } = std::mem::replace(self, next);
        let len = file.len();
        self.unsynced_earlier = unsynced_earlier;
        self.unsynced_earlier.push((framing.number, file));
        Ok(len)
    }
}
