//! A file of tables, opened when it is first read, and removed only after its last reader.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::encoding::{Decoder, Encoder};
use crate::error::{Error, Result};
use crate::fs::{Dir, FileName, FileReader, UniqueId};
use crate::options::ReadMode;
use crate::resources::{Account, Charge};

/// How manifests and checkpoints name a file of tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileRef {
    pub(crate) id: UniqueId,
    pub(crate) len: u64,
}

impl FileRef {
    pub(crate) fn file_name(self) -> FileName {
        FileName::Table(self.id)
    }

    pub(crate) fn name(self) -> String {
        self.file_name().name()
    }

    /// Fails unless the file is there and has its length. It does not open it.
    pub(crate) fn check(self, dir: &Dir) -> Result<()> {
        self.check_len(dir, dir.len(&self.name())?)
    }

    fn open(self, dir: &Dir) -> Result<FileReader> {
        let file = dir.open(&self.name())?;
        self.check_len(dir, file.len()).map(|()| file)
    }

    fn check_len(self, dir: &Dir, len: u64) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        let problem = format_args!("the file has {len} bytes, and should have {}", self.len);
        Err(Error::corruption(&dir.join(&self.name()), len.min(self.len), problem))
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.id.to_bytes());
        out.put_varint(self.len);
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        Some(Self { id: UniqueId::decode(input)?, len: input.count()? })
    }
}

/// What the files of one directory have in common.
#[derive(Debug)]
pub(super) struct Home {
    pub(super) dir: Dir,
    read_mode: ReadMode,
    /// For footers and cached blocks. None for a single pass, which neither counts nor caches.
    pub(super) account: Option<Arc<Account>>,
    pub(super) may_remove: AtomicBool,
}

impl Home {
    pub(super) fn new(dir: Dir, read_mode: ReadMode, account: Option<Arc<Account>>) -> Arc<Self> {
        Arc::new(Self { dir, read_mode, account, may_remove: AtomicBool::new(true) })
    }
}

#[derive(Debug)]
pub(crate) struct TableFile {
    pub(super) home: Arc<Home>,
    pub(super) id: UniqueId,
    /// Set once it is written.
    pub(super) len: OnceLock<u64>,
    /// None if it is read by system calls.
    map: OnceLock<Option<Bytes>>,
    /// Its descriptor is under this key among the open files, unless it is pinned here.
    key: u64,
    pinned: OnceLock<Arc<FileReader>>,
    /// It stands in for a pinned descriptor where those are short.
    pinned_map: OnceLock<Bytes>,
    pub(super) is_obsolete: AtomicBool,
}

impl TableFile {
    pub(super) fn new(home: &Arc<Home>, id: UniqueId, len: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            home: home.clone(),
            id,
            len: len.map_or_else(OnceLock::new, OnceLock::from),
            map: OnceLock::new(),
            key: home.dir.open_files().new_key(),
            pinned: OnceLock::new(),
            pinned_map: OnceLock::new(),
            is_obsolete: AtomicBool::new(false),
        })
    }

    pub(crate) fn reference(&self) -> FileRef {
        let Some(&len) = self.len.get() else { unreachable!("a file is finished before its use") };
        FileRef { id: self.id, len }
    }

    pub(super) fn charge(&self, bytes: usize) -> Option<Charge> {
        self.home.account.as_ref().map(|account| account.charge(bytes))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.home.dir.join(&FileName::Table(self.id).name())
    }

    #[cold]
    pub(super) fn damaged(&self, offset: usize, problem: &str) -> Error {
        Error::corruption(&self.path(), offset as u64, problem)
    }

    /// The whole file, if it is to be mapped and the process can afford another map.
    pub(super) fn map(&self) -> Result<Option<&Bytes>> {
        let Home { dir, read_mode, .. } = &*self.home;
        if self.map.get().is_none() {
            let is_mapped = *read_mode == ReadMode::Mapped && dir.open_files().take_map();
            let map = is_mapped.then(|| self.reference().open(dir)?.map()).transpose();
            // Another thread may have been quicker, and may even have removed the file since.
            let is_kept = map.clone().is_ok_and(|map| self.map.set(map).is_ok());
            if is_mapped && !is_kept {
                dir.open_files().return_map();
            }
            if self.map.get().is_none() {
                map?;
            }
        }
        Ok(self.map.get().and_then(Option::as_ref))
    }

    pub(super) fn if_mapped(&self) -> Option<Bytes> {
        self.map.get()?.clone()
    }

    fn descriptor(&self) -> Result<Arc<FileReader>> {
        let dir = &self.home.dir;
        if let Some(pinned) = self.pinned.get() {
            return Ok(pinned.clone());
        }
        let opened = dir.open_files().descriptor(self.key, || self.reference().open(dir));
        // The store may have closed meanwhile, and pinned the file before its removal.
        opened.or_else(|error| self.pinned.get().cloned().ok_or(error))
    }

    /// The bytes lie within the file. Nothing is checked.
    pub(super) fn read(&self, offset: usize, len: usize) -> Result<Vec<u8>> {
        /// Up to here, reading page by page costs about as much as asking for all at once.
        const MOST_FAULTED: usize = 16 << 10;
        let map = match self.map()?.or(self.pinned_map.get()) {
            Some(map) => map,
            None => match self.descriptor() {
                Ok(descriptor) => return descriptor.read(offset as u64, len),
                // As in `descriptor`, the store may have closed meanwhile.
                Err(error) => self.pinned_map.get().ok_or(error)?,
            },
        };
        let bytes = map.get(offset..offset + len);
        let bytes = bytes.ok_or_else(|| self.damaged(map.len(), "the file is cut short"))?;
        if len > MOST_FAULTED {
            crate::raw::will_need(bytes);
        }
        Ok(bytes.to_vec())
    }

    /// Keeps it readable without its name.
    pub(super) fn pin(&self, spares_descriptor: bool) -> Result<()> {
        let open_files = self.home.dir.open_files();
        if self.map()?.is_some() {
            return Ok(());
        }
        let descriptor = self.descriptor()?;
        if spares_descriptor && open_files.take_map() {
            let map = descriptor.map().inspect_err(|_| open_files.return_map())?;
            let _ = self.pinned_map.set(map);
        } else {
            let _ = self.pinned.set(descriptor);
        }
        Ok(())
    }

    pub(super) fn remove_if_obsolete(&self) {
        if self.home.may_remove.load(Ordering::Relaxed)
            && self.is_obsolete.swap(false, Ordering::Relaxed)
        {
            self.home.dir.remove_unneeded(&FileName::Table(self.id).name());
        }
    }
}

impl Drop for TableFile {
    fn drop(&mut self) {
        let open_files = self.home.dir.open_files();
        open_files.close(self.key);
        if self.map.take().flatten().or(self.pinned_map.take()).is_some() {
            open_files.return_map();
        }
        self.remove_if_obsolete();
    }
}
