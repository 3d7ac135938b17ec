//! Reading one key.

use smallvec::SmallVec;

use super::{Cleanup, Cleanups, Hint, Layer, View};
use crate::error::{Error, Result};
use crate::key::{self, Key};
use crate::memtable::KeyHash;
use crate::raw::Medium;
use crate::table::{Pinned, Stored, Table};
use crate::value::{FoldError, Kind, MergeBuffer, Value};

/// A key's value.
#[derive(Debug)]
pub(crate) struct Found<'a> {
    /// None if the value is in the merge buffer.
    pub(crate) stored: Option<Pinned<'a>>,
    pub(crate) expiry: i64,
    /// Whether the active memtable had all of it.
    pub(crate) is_hot: bool,
}

impl Found<'_> {
    #[inline]
    pub(crate) fn bytes<'f>(&'f self, merge_buffer: &'f MergeBuffer) -> &'f [u8] {
        self.stored.as_deref().unwrap_or(merge_buffer.folded())
    }

    /// When the value will first change by itself.
    pub(crate) fn first_expiry(&self, merge_buffer: &MergeBuffer) -> i64 {
        if self.stored.is_some() { self.expiry } else { merge_buffer.first_expiry() }
    }
}

/// A key to look up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sought<'k> {
    pub(crate) key: &'k [u8],
    pub(crate) hash: KeyHash,
    /// If it is one of a batch.
    pub(crate) hint: Option<Hint<'k>>,
}

impl<'k> Sought<'k> {
    #[inline(always)]
    pub(crate) fn new(key: &'k [u8], hint: Option<Hint<'k>>) -> Self {
        match hint {
            Some(known) => Self { key, hash: known.hash(), hint },
            None => Self { key, hash: KeyHash::of(key), hint },
        }
    }
}

/// A search for one key, from layer to layer.
struct Search<'a, 'k> {
    key: &'k [u8],
    hash: KeyHash,
    /// Tables have another hash.
    table_hash: u64,
    /// The tables that may have the key and have not been asked, oldest first.
    tables: SmallVec<[&'a Table; 16]>,
    /// How many of the layers in memory have been asked.
    asked_in_memory: usize,
    /// Whether a layer has hidden the rest.
    is_over: bool,
    /// Otherwise the bytes of a long value may be left out.
    wants_value: bool,
}

impl<'k> Search<'_, 'k> {
    #[inline(always)]
    fn new(key: &'k [u8], hash: KeyHash, wants_value: bool) -> Self {
        Self {
            key,
            hash,
            table_hash: 0,
            tables: SmallVec::new(),
            asked_in_memory: 0,
            is_over: false,
            wants_value,
        }
    }
}

impl<'a> View<'a> {
    /// Starts loading what each layer's index has for the key, so that the lookup waits for memory once
    /// and not once for each layer.
    #[inline(always)]
    fn start(&self, search: &mut Search<'a, '_>) {
        let Search { key, hash, .. } = *search;
        self.active.inspect(|active| active.prefetch_lookup(hash));
        self.layers.prefetch(hash);
        if self.layers.runs.is_empty() {
            return;
        }
        let (table_hash, abbreviation) = (key::hash(key), key::abbreviate(key));
        search.table_hash = table_hash;
        let fingerprint = hash.fingerprint();
        // The oldest first, since they have no filter of their own to wait for.
        for run in &self.layers.runs {
            if run.filter.as_ref().is_some_and(|filter| !filter.may_hold(fingerprint)) {
                self.reading.count_filter(false);
            } else if let Some(at) = run.position_of(key, abbreviation) {
                let table = &*run.tables[at].physical;
                table.if_open().inspect(|open| open.prefetch_filter(table_hash, Medium::Memory));
                search.tables.push(table);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn find(
        &self,
        key: &[u8],
        hash: KeyHash,
        merge_buffer: &mut MergeBuffer,
        cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let mut search = Search::new(key, hash, true);
        self.start(&mut search);
        let tables = search.tables.len();
        let Some(newest) = self.next_stored(&mut search)? else { return Ok(None) };
        let is_hot = search.asked_in_memory == 1 && search.tables.len() == tables;
        match newest.kind {
            Kind::Put | Kind::Delete => Ok(self.found_if_live(key, newest, is_hot)),
            _ => self.fold(&mut search, newest, merge_buffer, cleanups),
        }
    }

    /// For a put or a delete.
    #[inline(always)]
    pub(super) fn found_if_live(
        &self,
        key: &[u8],
        Stored { kind, expiry, bytes }: Stored<'a>,
        is_hot: bool,
    ) -> Option<Found<'a>> {
        (kind == Kind::Put && !self.header.clock.has_expired(key, expiry)).then_some(Found {
            stored: Some(bytes),
            expiry,
            is_hot,
        })
    }

    /// It folds nothing, and reads no long value.
    pub(crate) fn contains(&self, key: &[u8]) -> Result<bool> {
        let mut search = Search::new(key, KeyHash::of(key), false);
        self.start(&mut search);
        while let Some(Stored { kind, expiry, .. }) = self.next_stored(&mut search)? {
            let is_live = kind != Kind::Delete && !self.header.clock.has_expired(key, expiry);
            if is_live || kind.hides_older() {
                return Ok(is_live);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn fold(
        &self,
        search: &mut Search<'a, '_>,
        mut stored: Stored<'a>,
        merge_buffer: &mut MergeBuffer,
        mut cleanups: Cleanups<'_>,
    ) -> Result<Option<Found<'a>>> {
        let now = self.header.clock.at(search.key);
        merge_buffer.clear();
        while merge_buffer.push_older(stored.value(), now)
            && let Some(older) = self.next_stored(search)?
        {
            stored = older;
        }
        self.reading.count(|gauges| gauges.entries_visited.add(merge_buffer.passed() as u64));
        if merge_buffer.is_mostly_expired() {
            cleanups.add(|| {
                let Value { kind, expiry, bytes } =
                    merge_buffer.stored(self.header.merge(), true).unwrap_or(Value::DELETE);
                let (key, bytes) = (Key::from_slice(search.key), bytes.to_vec());
                Cleanup::LiveParts { key, kind, expiry, bytes }
            });
        }
        self.fold_gathered(search.key, merge_buffer)
    }

    /// The value that the parts of `key` in `merge_buffer` add up to.
    pub(crate) fn fold_gathered(
        &self,
        key: &[u8],
        merge_buffer: &mut MergeBuffer,
    ) -> Result<Option<Found<'a>>> {
        let definition = &self.header.definition;
        let expiry = merge_buffer.fold_all(self.header.merge()).map_err(|error| match error {
            FoldError::Missing => definition.missing_fold(),
            FoldError::Failed(cause) => Error::failed_fold(&definition.name, key, &cause),
        })?;
        Ok(expiry.map(|expiry| Found { stored: None, expiry, is_hot: false }))
    }

    /// What the next layer holds that has the key.
    #[inline(always)]
    fn next_stored(&self, search: &mut Search<'a, '_>) -> Result<Option<Stored<'a>>> {
        let (key, hash, table_hash) = (search.key, search.hash, search.table_hash);
        while !search.is_over {
            let stored;
            (search.is_over, stored) = match self.layer(search.asked_in_memory) {
                Some(Layer::Memtable(memtable)) => {
                    let stored = memtable.get(key, hash);
                    (stored.is_some_and(|it| it.kind.hides_older()) || memtable.hides(key), stored)
                }
                Some(Layer::TimerBuffer(timers)) => (false, timers.get(key)),
                Some(Layer::Run(_)) | None => break,
            };
            search.asked_in_memory += 1;
            if stored.is_some() {
                return Ok(stored.map(Stored::borrowed));
            }
        }
        if search.is_over {
            return Ok(None);
        }
        while let Some(table) = search.tables.pop() {
            let table = table.open()?;
            let stored = table.get(key, table_hash, search.wants_value, self.reading)?;
            // A filter knows nothing of range deletes, so they are asked after a miss too.
            search.is_over = stored.as_ref().is_some_and(|it| it.kind.hides_older())
                || table.range_deletes.covers(key);
            if stored.is_some() || search.is_over {
                return Ok(stored);
            }
        }
        Ok(None)
    }
}
