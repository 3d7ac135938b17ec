//! Timers in RocksDB, behind the per-group cache.

use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rocksdb::{IngestExternalFileOptions, ReadOptions, SstFileWriter, WriteBatch};

use super::database::{Database, Memtable};
use crate::contestants::peer::{Change, GROUP_LEN, TimerCache, TimerKey, TimerTable, Tuning};
use crate::roles::{Store, Timers};

/// A long sorted batch goes in pieces that stay in the processor's cache.
const CHANGES_PER_WRITE: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compaction {
    Automatic,
    /// Timers fire before merging their tables would pay, but their disk is never freed.
    Off,
}

/// How a sorted batch gets into the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Writes {
    Through(Memtable),
    /// As a finished table, past the memtable.
    Ingested,
}

struct Table {
    database: Database,
    writes: Writes,
    memtable_has_keys: bool,
}

pub(super) fn open(
    dir: &Path,
    writes: Writes,
    compaction: Compaction,
    tuning: Tuning,
) -> Result<Box<dyn Timers>> {
    let memtable = match writes {
        Writes::Through(memtable) => memtable,
        Writes::Ingested => Memtable::SkipList,
    };
    let database = Database::open(dir, memtable, GROUP_LEN, |options, tables| {
        options.set_disable_auto_compactions(compaction == Compaction::Off);
        // Tables are only ever scanned, and each block about once.
        tables.set_block_size(32 << 10);
    })?;
    let table = Table { database, writes, memtable_has_keys: false };
    Ok(Box::new(TimerCache::new(table, tuning)))
}

impl Table {
    fn insert(&mut self, mut changes: Peekable<impl Iterator<Item = Change>>) -> Result<()> {
        while changes.peek().is_some() {
            let mut batch =
                WriteBatch::with_capacity_bytes(CHANGES_PER_WRITE * (size_of::<TimerKey>() + 4));
            for change in changes.by_ref().take(CHANGES_PER_WRITE) {
                self.memtable_has_keys |= !matches!(change, Change::DeleteRange(_));
                match change {
                    Change::Put(key) => batch.put(key, []),
                    Change::Delete(key) => batch.delete(key),
                    Change::DeleteRange(range) => batch.delete_range(range.start, range.end),
                }
            }
            self.database.db.write_opt(batch, &self.database.unlogged)?;
        }
        Ok(())
    }

    fn ingest(&self, changes: impl Iterator<Item = Change>) -> Result<()> {
        let Database { db, options, .. } = &self.database;
        let path = db.path().join("batch");
        let mut table = SstFileWriter::create(options);
        table.open(&path)?;
        for change in changes {
            match change {
                Change::Put(key) => table.put(key, []),
                Change::Delete(key) => table.delete(key),
                Change::DeleteRange(range) => table.delete_range(range.start, range.end),
            }?;
        }
        table.finish()?;
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        Ok(db.ingest_external_file_opts(&moving, vec![path])?)
    }
}

impl Store for Table {
    fn settle(&mut self) -> Result<()> {
        self.database.wait_for_flushes()
    }
}

impl TimerTable for Table {
    fn write(&mut self, changes: impl Iterator<Item = Change>) -> Result<()> {
        let mut changes = changes.peekable();
        match (self.writes, changes.peek()) {
            (Writes::Ingested, Some(Change::Put(_) | Change::Delete(_))) => self.ingest(changes),
            // One range delete a group is too little for a table of its own.
            _ => self.insert(changes),
        }
    }

    fn read(
        &mut self,
        range: Range<TimerKey>,
        limit: usize,
        mut visit: impl FnMut(&TimerKey),
    ) -> Result<()> {
        // Each iterator would sort its own copy of a vector memtable. A flush sorts it once.
        if self.writes == Writes::Through(Memtable::Vector)
            && std::mem::take(&mut self.memtable_has_keys)
        {
            self.database.db.flush()?;
        }
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(range.end);
        options.fill_cache(false);
        options.set_prefix_same_as_start(true);
        let mut keys = self.database.db.raw_iterator_opt(options);
        keys.seek(range.start);
        for _ in 0..limit {
            let Some(key) = keys.key() else { break };
            visit(key.try_into()?);
            keys.next();
        }
        Ok(keys.status()?)
    }
}
