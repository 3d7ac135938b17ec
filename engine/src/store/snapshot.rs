//! A fixed view for other threads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::key::KeyRange;
use crate::keyspace::{Header, Keyspace};
use crate::memtable::KeyHash;
use crate::read::{Cleanups, Layers, Scan, SharedCleanups, View};
use crate::table::{Pinned, Reading};
use crate::value::MergeBuffer;

/// All keyspaces as they were at one instant, with their clocks. It can be cloned, read from any
/// thread without a lock, and kept after its store is closed.
///
/// The memtables that it holds count against the memory budget, and its tables stay on disk, until it
/// is dropped.
///
/// ```
/// use slackwater_engine::{Access, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let totals = store.keyspace("totals", Access::Point)?;
/// store.put(totals, b"ada", b"1")?;
/// let snapshot = store.snapshot()?;
/// let reader = std::thread::spawn(move || snapshot.get(totals, b"ada"));
/// store.put(totals, b"ada", b"2")?;
/// assert_eq!(reader.join().unwrap()?.as_deref(), Some(&b"1"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<Cut>);

#[derive(Debug, Clone)]
pub(super) struct Cut {
    store: u32,
    pub(super) keyspaces: BTreeMap<u32, KeyspaceCut>,
}

#[derive(Debug, Clone)]
pub(super) struct KeyspaceCut {
    header: Header,
    pub(super) layers: Arc<Layers>,
    cleanups: Weak<SharedCleanups>,
}

impl Store {
    /// Takes a snapshot, with no I/O and in a time that does not grow with the data.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.refresh();
        Ok(Snapshot(self.cut()))
    }

    pub(super) fn cut(&mut self) -> Arc<Cut> {
        let keyspaces = self.keyspaces.iter_mut().map(|(id, data)| {
            data.buffer.freeze();
            let base = data.buffer.base_mut();
            base.merge_small_memtables();
            let (header, layers) = (base.header.clone(), base.layers.clone());
            (id, KeyspaceCut { header, layers, cleanups: base.share_cleanups() })
        });
        let keyspaces = keyspaces.collect();
        self.headroom = 0;
        Arc::new(Cut { store: self.keyspaces.store, keyspaces })
    }
}

impl Snapshot {
    fn view(&self, keyspace: Keyspace) -> Result<(View<'_>, Cleanups<'_>)> {
        let found = self.0.keyspaces.get(&keyspace.id).filter(|_| keyspace.store == self.0.store);
        let KeyspaceCut { header, layers, cleanups } = found.ok_or_else(|| {
            let message =
                "the keyspace is from another store, or did not exist when the snapshot was taken";
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        let view = View { header, active: None, layers, reading: Reading::Quiet };
        Ok((view, Cleanups::Snapshot(cleanups)))
    }

    /// The key's value, which stays valid after the snapshot is gone.
    pub fn get(&self, keyspace: Keyspace, key: &[u8]) -> Result<Option<Bytes>> {
        let ((view, cleanups), mut merge_buffer) = (self.view(keyspace)?, MergeBuffer::default());
        let found = view.find(key, KeyHash::of(key), &mut merge_buffer, cleanups)?;
        Ok(found.map(|found| match found.stored {
            Some(Pinned::Borrowed(value)) => Bytes::copy_from_slice(value),
            Some(Pinned::Shared(value)) => value,
            None => merge_buffer.into_folded().into(),
        }))
    }

    /// As [`Store::scan`].
    pub fn scan(&self, keyspace: Keyspace, range: KeyRange) -> Result<Scan<'_>> {
        let (view, cleanups) = self.view(keyspace)?;
        Scan::new(view, range, false, cleanups)
    }

    /// As [`Store::scan_reverse`].
    pub fn scan_reverse(&self, keyspace: Keyspace, range: KeyRange) -> Result<Scan<'_>> {
        let (view, cleanups) = self.view(keyspace)?;
        Scan::new(view, range, true, cleanups)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("keyspaces", &self.0.keyspaces.len())
            .finish_non_exhaustive()
    }
}
