//! Tallies in RocksDB, under `group | key`.

use std::path::Path;

use anyhow::{Context, Result};
use rocksdb::{DataBlockIndexType, MergeOperands, ReadOptions};

use super::database::{Database, Memtable};
use crate::contestants::peer::GROUP_LEN;
use crate::roles::{Store, Tallies, Tally, group_of};

const KEY_LEN: usize = GROUP_LEN + 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    /// Get, then put a new version.
    Put,
    /// Get, then overwrite the version in the memtable.
    InPlace,
    /// Merge, then get, since the caller needs the result.
    Merge,
}

struct Table {
    database: Database,
    update: Update,
    reading: ReadOptions,
}

pub(super) fn open(dir: &Path, memtable: Memtable, update: Update) -> Result<Box<dyn Tallies>> {
    let database = Database::open(dir, memtable, KEY_LEN, |options, tables| {
        tables.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
        options.set_inplace_update_support(update == Update::InPlace);
        // One writer needs one lock, which then stays in the processor's cache.
        options.set_inplace_update_locks(1);
        if update == Update::Merge {
            options.set_merge_operator_associative("tally", merge);
            // Otherwise a get folds every operand since the last flush.
            options.set_max_successive_merges(2);
        }
    })?;
    Ok(Box::new(Table { database, update, reading: ReadOptions::default() }))
}

impl Table {
    fn get(&self, key: &[u8]) -> Result<Tally> {
        let Some(value) = self.database.db.get_pinned_opt(key, &self.reading)? else {
            return Ok(Tally::default());
        };
        decode(&value).context("a stored tally is not 16 bytes long")
    }
}

impl Store for Table {
    fn settle(&mut self) -> Result<()> {
        self.database.wait_for_flushes()
    }
}

impl Tallies for Table {
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        let mut stored = [0; KEY_LEN];
        stored[..GROUP_LEN].copy_from_slice(&group_of(key).to_be_bytes());
        stored[GROUP_LEN..].copy_from_slice(&key.to_be_bytes());
        let Database { db, unlogged, .. } = &self.database;
        if self.update == Update::Merge {
            db.merge_opt(stored, encode(Tally::of(amount)), unlogged)?;
            return self.get(&stored);
        }
        let tally = self.get(&stored)?.plus(Tally::of(amount));
        db.put_opt(stored, encode(tally), unlogged)?;
        Ok(tally)
    }
}

fn merge(_key: &[u8], base: Option<&[u8]>, operands: &MergeOperands) -> Option<Vec<u8>> {
    let total = base
        .into_iter()
        .chain(operands)
        .try_fold(Tally::default(), |total, part| Some(total.plus(decode(part)?)))?;
    Some(encode(total).to_vec())
}

fn encode(tally: Tally) -> [u8; 16] {
    (u128::from(tally.count) << 64 | u128::from(tally.sum)).to_le_bytes()
}

fn decode(bytes: &[u8]) -> Option<Tally> {
    let both = u128::from_le_bytes(bytes.try_into().ok()?);
    Some(Tally { count: (both >> 64) as u64, sum: both as u64 })
}
