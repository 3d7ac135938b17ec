//! The files of one flush, or of one turn of compaction.
//!
//! Small tables share a file, so that files, maps and syncs grow with the data and not with the
//! number of keyspaces.

use std::sync::Arc;

use super::body::SYSTEM_PAGE_LEN;
use super::file::TableFile;
use super::{FilterRoom, Layout, Table, TableBuilder, TableStore};
use crate::error::Result;
use crate::fs::{FileName, FileWriter, UniqueId};
use crate::key::{KeyRange, RangeSet};
use crate::raw;
use crate::resources::Charge;

#[derive(Debug)]
pub(crate) struct TableWriter<'a> {
    store: &'a TableStore,
    sync: bool,
    shared: Option<OutputFile>,
    /// Every file that was begun, for the caller to install or discard.
    files: Vec<UniqueId>,
}

/// Written in large chunks.
#[derive(Debug)]
pub(super) struct OutputFile {
    pub(super) handle: Arc<TableFile>,
    file: FileWriter,
    is_shared: bool,
    chunk_len: usize,
    pending: Vec<u8>,
    charge: Charge,
}

impl<'a> TableWriter<'a> {
    pub(crate) fn new(store: &'a TableStore, sync: bool) -> Self {
        Self { store, sync, shared: None, files: Vec::new() }
    }

    pub(crate) fn into_files(self) -> Vec<UniqueId> {
        self.files
    }

    pub(crate) fn begin(&mut self, layout: Layout, is_small: bool) -> Result<TableBuilder> {
        let file = self.shared.take_if(|_| is_small).map_or_else(|| self.create(is_small), Ok)?;
        let TableStore { allowance, background, .. } = self.store;
        Ok(TableBuilder::new(file, layout, *allowance, background.charge(0)))
    }

    fn create(&mut self, is_shared: bool) -> Result<OutputFile> {
        let (store, id) = (self.store, self.store.new_id());
        self.files.push(id);
        // Linux can cache what is written in whole huge pages as such, and then maps it as such. That
        // spares lookups their TLB misses.
        let chunk_len = (store.allowance / 8).min(raw::HUGE_PAGE).next_multiple_of(SYSTEM_PAGE_LEN);
        Ok(OutputFile {
            file: store.dir().create(&FileName::Table(id).name())?,
            handle: store.add(id, None),
            is_shared,
            chunk_len,
            pending: Vec::new(),
            charge: store.background.charge(0),
        })
    }

    /// The table, all of which lies `within` a range. It cannot be read before [`Self::finish`].
    pub(crate) fn end(
        &mut self,
        builder: TableBuilder,
        range_deletes: RangeSet,
        within: &KeyRange,
        filter_room: Option<&mut FilterRoom>,
    ) -> Result<Arc<Table>> {
        let memory_filter = filter_room.and_then(|room| builder.filter.memory_filter(room));
        let (table, file) = builder.finish(range_deletes, within)?;
        if file.is_shared {
            self.shared = Some(file);
        } else {
            file.close(self.sync)?;
            // Its footer may be long, and the writer's first read should not wait for that.
            table.read_footer(memory_filter)?;
        }
        Ok(table)
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.shared.take().map_or(Ok(()), |file| file.close(self.sync))
    }
}

impl OutputFile {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.file.len() as usize + self.pending.len()
    }

    pub(super) fn has_huge_pages(&self) -> bool {
        self.chunk_len == raw::HUGE_PAGE
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fitting, rest)) =
            bytes.split_at_checked(self.chunk_len - self.pending.len())
        {
            self.pending.extend_from_slice(fitting);
            self.file.append(&self.pending)?;
            self.pending.clear();
            bytes = rest;
        }
        self.pending.extend_from_slice(bytes);
        self.charge.resize(self.pending.capacity());
        Ok(())
    }

    fn close(mut self, sync: bool) -> Result<()> {
        self.file.append(&self.pending)?;
        if sync {
            self.file.sync()?;
        }
        self.handle.len.get_or_init(|| self.file.len());
        Ok(())
    }
}
