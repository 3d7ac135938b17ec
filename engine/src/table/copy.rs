//! Copying a table to another directory.

use super::{Table, TableRef};
use crate::error::Result;
use crate::fs::Dir;

impl Table {
    /// Copies the file, checked on the way, so that it appears whole or not at all.
    pub(crate) fn copy(from: &Dir, to: &Dir, table: TableRef) -> Result<()> {
        let source = Self::open(from, table)?;
        to.write_shared(&table.file().name(), |file| {
            source.read_body(|chunk| file.append(chunk))?;
            file.append(&source.body.read_tail()?)
        })
    }
}
