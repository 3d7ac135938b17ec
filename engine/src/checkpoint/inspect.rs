//! Looking at a checkpoint's files, with no store and no lock.

use std::collections::BTreeSet;

use super::{Checkpoint, CheckpointFile};
use crate::error::Result;
use crate::table::Table;
use crate::tree::TreeRecord;

impl Checkpoint {
    /// The tables of one keyspace, among its [`files`](Self::files). An unknown name has none.
    pub fn files_of(&self, keyspace: &str) -> Vec<CheckpointFile> {
        let trees = self.trees().iter().filter(|tree| tree.header.definition.name == keyspace);
        let tables: BTreeSet<_> =
            trees.flat_map(|tree| TreeRecord::tables(std::slice::from_ref(tree))).collect();
        tables.iter().map(|it| CheckpointFile { name: it.file().name(), len: it.len }).collect()
    }

    /// Reads all its files afresh, and checks them as [`Store::verify`](crate::Store::verify)
    /// does. It changes nothing, and works on an export too. It maps tables under any
    /// [`ReadMode`](crate::ReadMode).
    pub fn verify(&self) -> Result<()> {
        Self::read(&self.dir, self.file_id())?;
        self.tables().into_iter().try_for_each(|table| Table::verify(&self.dir, table))
    }
}
