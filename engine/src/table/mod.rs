//! Immutable sorted files.
//!
//! ```text
//! | data and index blocks | filter | summary | length of the body (8) |
//! \______________ body ____________/
//! ```
//!
//! The summary holds a checksum for every page of the body, and the top level of the index.

mod block;
mod body;
mod bookmarks;
mod builder;
mod cursor;
mod filter;
mod profile;
mod shelf;
mod summary;
mod verify;

pub(crate) use body::{Held, Reading};
pub(crate) use builder::TableBuilder;
pub(crate) use cursor::TableCursor;
pub(crate) use profile::Profile;
pub(crate) use shelf::Shelf;

use self::body::Body;
use self::bookmarks::Bookmarks;
use self::filter::{Filter, FilterKind};
use self::summary::{Summary, TopIndex};
use crate::encoding::{Decoder, Encoder};
use crate::error::Result;
use crate::fs::{FileName, UniqueId};
use crate::key::{self, KeyRange, RangeSet};
use crate::resources::Charge;
use crate::value::{Kind, Value};

/// How manifests and checkpoints name a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableRef {
    pub(crate) id: UniqueId,
    pub(crate) len: u64,
}

impl TableRef {
    pub(crate) fn file(self) -> FileName {
        FileName::Table(self.id)
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.id.to_bytes());
        out.put_varint(self.len);
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        Some(Self { id: UniqueId::decode(input)?, len: input.count()? })
    }
}

#[derive(Debug)]
pub(crate) struct Table {
    body: Body,
    top: TopIndex,
    filter: Filter,
    range_deletes: RangeSet,
    profile: Profile,
    /// The hull of the entries and the range deletes.
    bounds: KeyRange,
    bookmarks: Bookmarks,
    charge: Option<Charge>,
}

/// A value whose bytes may belong to a cached block.
#[derive(Debug)]
pub(crate) struct Stored<'a> {
    pub(crate) kind: Kind,
    pub(crate) expiry: i64,
    pub(crate) bytes: Held<'a>,
}

impl<'a> Stored<'a> {
    #[inline]
    pub(crate) fn borrowed(Value { kind, expiry, bytes }: Value<'a>) -> Self {
        Self { kind, expiry, bytes: Held::Borrowed(bytes) }
    }

    #[inline]
    pub(crate) fn value(&self) -> Value<'_> {
        Value { kind: self.kind, expiry: self.expiry, bytes: &self.bytes }
    }
}

impl Table {
    pub(crate) fn reference(&self) -> TableRef {
        self.body.reference()
    }

    pub(crate) fn bounds(&self) -> &KeyRange {
        &self.bounds
    }

    #[inline]
    pub(crate) fn range_deletes(&self) -> &RangeSet {
        &self.range_deletes
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(crate) fn memory(&self) -> usize {
        self.charge.as_ref().map_or(0, Charge::bytes)
    }

    /// The table's own entry for `key`. Its range deletes are for the caller to apply.
    #[inline]
    pub(crate) fn get<'a>(
        &'a self,
        key: &[u8],
        hash: u64,
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        if self.filter.kind == FilterKind::HashIndex && self.body.is_mapped() {
            return self.get_by_hash(key, hash, reading);
        }
        if !self.filter.may_hold(&self.body, hash, reading)? {
            return Ok(None);
        }
        let cursor = TableCursor::at_or_after(self, key, reading)?;
        Ok(cursor.filter(|cursor| key::equal(cursor.key(), key)).map(TableCursor::into_stored))
    }

    #[inline]
    fn get_by_hash<'a>(
        &'a self,
        key: &[u8],
        hash: u64,
        reading: Reading<'a>,
    ) -> Result<Option<Stored<'a>>> {
        let mut found = None;
        self.filter.any_offset(&self.body, hash, reading, |offset| {
            let (stored_key, value) = self.body.mapped_entry(offset)?;
            found = key::equal(stored_key, key).then_some(value);
            Ok(found.is_some())
        })?;
        reading.count_filter(found.is_some());
        Ok(found.map(Stored::borrowed))
    }

    /// False only if no entry is in `range`. A filter made under a rule that does not pin the
    /// range to one prefix is not asked.
    pub(crate) fn may_overlap(&self, range: &KeyRange, reading: Reading<'_>) -> Result<bool> {
        let FilterKind::Bloom(Some(rule)) = self.filter.kind else { return Ok(true) };
        let Some(prefix) = range.sole_prefix(rule) else { return Ok(true) };
        self.filter.may_hold(&self.body, key::hash(prefix), reading)
    }

    /// Starts loading what the filter has for `hash`.
    #[inline]
    pub(crate) fn prefetch_filter(&self, hash: u64) {
        self.filter.prefetch_line(&self.body, hash);
    }

    /// Starts loading the entry that `hash` probably belongs to, and says whether there is one.
    #[inline]
    pub(crate) fn prefetch_entry(&self, hash: u64) -> bool {
        self.filter.prefetch_entry(&self.body, hash)
    }

    fn new(body: Body, summary: Summary) -> Self {
        let Summary { top, filter, range_deletes, profile, .. } = summary;
        let ranges = profile.spans.iter().cloned().chain(range_deletes.iter());
        let bounds =
            ranges.reduce(|hull, range| hull.hull(&range)).unwrap_or(KeyRange::new(&[], &[]));
        let bookmarks = Bookmarks::new(profile.spans.len());
        Self { body, top, filter, range_deletes, profile, bounds, bookmarks, charge: None }
    }

    fn heap_len(&self) -> usize {
        size_of::<Self>()
            + self.body.memory()
            + self.top.memory()
            + self.range_deletes.memory()
            + self.profile.memory()
            + self.bookmarks.memory()
    }
}
