//! Reading one key.

use super::{Layer, View};
use crate::error::Result;
use crate::key;
use crate::table::{Held, Stored};
use crate::value::{Folder, Kind};

/// A key's value.
#[derive(Debug)]
pub(crate) struct Found<'a> {
    /// None if the value is in the folder.
    pub(crate) stored: Option<Held<'a>>,
    pub(crate) expiry: i64,
}

impl Found<'_> {
    #[inline]
    pub(crate) fn bytes<'f>(&'f self, folder: &'f Folder) -> &'f [u8] {
        self.stored.as_deref().unwrap_or(folder.folded())
    }

    /// When the value will first change by itself.
    pub(crate) fn first_expiry(&self, folder: &Folder) -> i64 {
        if self.stored.is_some() { self.expiry } else { folder.first_expiry() }
    }
}

impl<'a> View<'a> {
    /// Keys that are prefetched together: enough to fill the processor's queue of loads.
    pub(crate) const PREFETCHED_KEYS: usize = 32;

    #[inline]
    pub(crate) fn find(
        &self,
        key: &[u8],
        hash: u64,
        folder: &mut Folder,
    ) -> Result<Option<Found<'a>>> {
        let mut age = Some(0);
        let Some(newest) = self.next_stored(key, hash, &mut age)? else { return Ok(None) };
        match newest.kind {
            Kind::Put if !self.header.clock.has_expired(key, newest.expiry) => {
                Ok(Some(Found { stored: Some(newest.bytes), expiry: newest.expiry }))
            }
            Kind::Put | Kind::Delete => Ok(None),
            _ => self.fold(key, hash, newest, age, folder),
        }
    }

    #[inline(never)]
    fn fold(
        &self,
        key: &[u8],
        hash: u64,
        mut stored: Stored<'a>,
        mut age: Option<usize>,
        folder: &mut Folder,
    ) -> Result<Option<Found<'a>>> {
        let now = self.header.clock.at(key);
        folder.clear();
        while folder.push_older(stored.value(), now)
            && let Some(older) = self.next_stored(key, hash, &mut age)?
        {
            stored = older;
        }
        self.fold_gathered(folder)
    }

    /// The value that the parts in `folder` add up to.
    pub(crate) fn fold_gathered(&self, folder: &mut Folder) -> Result<Option<Found<'a>>> {
        let expiry = folder
            .fold_all(self.header.merge())
            .map_err(|_| self.header.definition.missing_fold())?;
        Ok(expiry.map(|expiry| Found { stored: None, expiry }))
    }

    /// What the newest layer from `age` on holds. `age` moves past it, and is none once a range
    /// delete hides the rest.
    #[inline(always)]
    fn next_stored(
        &self,
        key: &[u8],
        hash: u64,
        age: &mut Option<usize>,
    ) -> Result<Option<Stored<'a>>> {
        while let Some(current) = *age
            && let Some(layer) = self.layer(current)
        {
            *age = Some(current + 1);
            let (stored, range_deletes) = match layer {
                Layer::Memtable(memtable) => {
                    (memtable.get(key, hash).map(Stored::borrowed), memtable.range_deletes())
                }
                Layer::Calendar(calendar) => match calendar.get(key) {
                    Some(value) => return Ok(Some(Stored::borrowed(value))),
                    None => continue,
                },
                Layer::Run(run) => {
                    let Some(table) = run.table_for(key) else { continue };
                    (table.get(key, hash, self.reading)?, table.range_deletes())
                }
            };
            // A filter knows nothing of range deletes, so they are asked after a miss too.
            if !stored.as_ref().is_some_and(|stored| stored.kind.hides_older())
                && range_deletes.covers(key)
            {
                *age = None;
            }
            if stored.is_some() {
                return Ok(stored);
            }
        }
        Ok(None)
    }

    /// Hashes the keys and starts loading what finding them will touch, so the misses overlap.
    pub(crate) fn prefetch(&self, keys: &[impl AsRef<[u8]>]) -> [u64; View::PREFETCHED_KEYS] {
        let mut hashes = [0; View::PREFETCHED_KEYS];
        keys.iter().zip(&mut hashes).for_each(|(key, hash)| *hash = key::hash(key.as_ref()));
        let each_key = || keys.iter().map(AsRef::as_ref).zip(hashes);
        for layer in self.each_layer() {
            each_key().for_each(|(key, hash)| match layer {
                Layer::Memtable(memtable) => memtable.prefetch_index(hash),
                Layer::Calendar(_) => {}
                Layer::Run(run) => {
                    run.table_for(key).into_iter().for_each(|table| table.prefetch_filter(hash))
                }
            });
        }
        for (key, hash) in each_key() {
            self.each_layer().any(|layer| match layer {
                Layer::Memtable(memtable) => memtable.prefetch_record(hash),
                Layer::Calendar(_) => false,
                Layer::Run(run) => {
                    run.table_for(key).is_some_and(|table| table.prefetch_entry(hash))
                }
            });
        }
        hashes
    }
}
