//! Immutable sorted tables. A file holds one, or several small ones after each other.
//!
//! ```text
//! | data and index blocks | zeros, to align the filter | filter | footer | offset of the footer (8) |
//! \___________________________ body ____________________________/
//! ```
//!
//! The footer holds the top level of the index. Whatever points to a block or a record carries its
//! checksum, and each line of the filter has its own, so every read checks just what it takes.

mod block;
mod body;
mod builder;
mod checksum;
mod codec;
mod cursor;
mod file;
mod filter;
mod footer;
mod index;
mod lookup;
mod metadata;
mod pages;
mod pinned;
mod properties;
mod reading;
mod store;
mod verify;
mod warm_up;
mod writer;

use std::sync::{Arc, OnceLock};

pub(crate) use builder::{Layout, TableBuilder};
pub(crate) use codec::Codec;
pub(crate) use cursor::TableCursor;
pub(crate) use file::FileRef;
pub(crate) use filter::{Answer, Extent, FilterRoom, Fingerprint, MemoryFilter, Probe};
pub(crate) use lookup::{Stored, UnderPrefix};
pub(crate) use metadata::Metadata;
pub(crate) use pinned::{Copied, Pinned};
pub(crate) use properties::Properties;
pub(crate) use reading::Reading;
pub(crate) use store::TableStore;
pub(crate) use warm_up::WarmUp;
pub(crate) use writer::TableWriter;

use self::body::Body;
use self::file::TableFile;
use self::filter::Filter;
use self::index::TopIndex;
use crate::error::Result;
use crate::fs::FileName;
use crate::key::{KeyRange, RangeSet};
use crate::resources::Charge;

/// It opens when it is first read.
#[derive(Debug)]
pub(crate) struct Table {
    reader: OnceLock<Box<TableReader>>,
    file: Arc<TableFile>,
    metadata: Arc<Metadata>,
    charge: Option<Charge>,
}

/// An open table: its body, and what its footer says.
#[derive(Debug)]
pub(crate) struct TableReader {
    body: Body,
    top: TopIndex,
    filter: Filter,
    /// Of the keys or prefixes in its hash index. Only the store that has written it can have one.
    memory_filter: Option<MemoryFilter>,
    pub(crate) range_deletes: RangeSet,
    /// Ranges in key order that hold all entries: one for each group, or one in all. A queue's
    /// table is spent when each group has been consumed past its span.
    pub(crate) spans: Vec<KeyRange>,
    charge: Option<Charge>,
}

impl Table {
    pub(crate) fn new(file: Arc<TableFile>, metadata: Arc<Metadata>) -> Arc<Self> {
        let charge = file.charge(size_of::<Self>() + metadata.memory());
        Arc::new(Self { reader: OnceLock::new(), file, metadata, charge })
    }

    /// For a table whose metadata is only in its footer.
    pub(crate) fn of_whole_file(file: Arc<TableFile>) -> Result<Arc<Self>> {
        let (reader, metadata) = TableReader::open(&file, file.reference().len)?;
        let table = Self::new(file, Arc::new(metadata));
        table.reader.get_or_init(|| reader);
        Ok(table)
    }

    /// Unlike [`Self::file`], it is known while the file is being written.
    pub(crate) fn file_name(&self) -> FileName {
        FileName::Table(self.file.id)
    }

    pub(crate) fn file(&self) -> FileRef {
        self.file.reference()
    }

    #[inline(always)]
    pub(crate) fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.metadata.properties
    }

    pub(crate) fn has_range_deletes(&self) -> bool {
        self.metadata.range_deletes > 0
    }

    #[inline(always)]
    pub(crate) fn if_open(&self) -> Option<&TableReader> {
        self.reader.get().map(Box::as_ref)
    }

    #[inline(always)]
    pub(crate) fn open(&self) -> Result<&TableReader> {
        self.if_open().map_or_else(|| self.read_footer(None), Ok)
    }

    /// Threads that come at once each read it, so that none waits for another.
    #[cold]
    fn read_footer(&self, memory_filter: Option<MemoryFilter>) -> Result<&TableReader> {
        let (mut reader, found) = TableReader::open(&self.file, self.metadata.end)?;
        reader.memory_filter = memory_filter;
        let is_as_recorded = found.start == self.metadata.start
            && found.bounds.intersection(&metadata::widened(&self.metadata.bounds)) == found.bounds
            && (found.range_deletes > 0) == self.has_range_deletes();
        if !is_as_recorded {
            let problem = "the table is not the one that the store has recorded";
            return Err(self.file.damaged(reader.body.range().end, problem));
        }
        Ok(self.reader.get_or_init(|| reader))
    }

    pub(crate) fn memory_filter(&self) -> Option<&MemoryFilter> {
        self.if_open()?.memory_filter.as_ref()
    }

    pub(crate) fn memory(&self) -> usize {
        let charges = self.charge.iter().chain(self.if_open().and_then(|it| it.charge.as_ref()));
        charges.map(Charge::bytes).sum()
    }
}
