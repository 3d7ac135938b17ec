//! Passes over a whole file of tables: to check it, or to copy it.

use std::sync::Arc;

use super::checksum::PAGE_LEN;
use super::file::{FileRef, Home, TableFile};
use super::filter::Filter;
use super::{Metadata, Reading, TableCursor, TableReader};
use crate::error::Result;
use crate::fs::Dir;
use crate::key::{self, Key};
use crate::options::ReadMode;
use crate::value::Value;

impl FileRef {
    /// Checks every page, and that the entries agree with the filters and the footers.
    pub(crate) fn verify(self, dir: &Dir) -> Result<()> {
        self.read_checked(dir, |_| Ok(()))?;
        // Each page has just been read without an error, and the filter is asked for every key.
        let file = self.afresh(dir, ReadMode::Mapped);
        tables_in(&file)?.into_iter().try_for_each(|end| {
            let (table, metadata) = TableReader::open(&file, end)?;
            table.verify(&metadata)
        })
    }

    /// Copies the file, checked on the way, so that it appears whole or not at all.
    pub(crate) fn copy(self, from: &Dir, to: &Dir) -> Result<()> {
        to.write_shared(&self.name(), |copy| self.read_checked(from, |bytes| copy.append(bytes)))
    }

    fn afresh(self, dir: &Dir, read_mode: ReadMode) -> Arc<TableFile> {
        TableFile::new(&Home::new(dir.clone(), read_mode, None), self.id, Some(self.len))
    }

    /// Shows all the file's bytes in order.
    fn read_checked(self, dir: &Dir, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let file = self.afresh(dir, ReadMode::Positional);
        // The store may remove the file meanwhile.
        file.pin(false)?;
        for end in tables_in(&file)? {
            let body = TableReader::open(&file, end)?.0.body;
            let range = body.range();
            for start in range.clone().step_by(PAGE_LEN) {
                visit(&body.read_by_pages(start..range.end.min(start + PAGE_LEN))?)?;
            }
            visit(&file.read(range.end, end as usize - range.end)?)?;
        }
        Ok(())
    }
}

/// Where each table ends, from the first on.
fn tables_in(file: &Arc<TableFile>) -> Result<Vec<u64>> {
    let mut ends = vec![file.reference().len];
    while let start @ 1.. = TableReader::open(file, ends[ends.len() - 1])?.1.start {
        ends.push(start);
    }
    ends.reverse();
    Ok(ends)
}

impl TableReader {
    fn verify(&self, metadata: &Metadata) -> Result<()> {
        let (mut entries, mut previous) = (0, None::<Key>);
        let mut next = TableCursor::at_or_after(self, &[], Reading::Quiet)?;
        while let Some(cursor) = &mut next {
            let key = cursor.key();
            if previous.as_deref().is_some_and(|previous| previous >= key)
                || !metadata.bounds.contains(key)
            {
                return Err(cursor.damaged("keys are out of order"));
            }
            if !self.is_in_filter(key, cursor.value())? {
                return Err(cursor.damaged("a key is missing from the filter"));
            }
            (entries, previous) = (entries + 1, Some(Key::from_slice(key)));
            if !cursor.step(false)? {
                break;
            }
        }
        let expected = metadata.properties.entries;
        if entries != expected {
            let problem = format!("the table has {entries} entries, and should have {expected}");
            return Err(self.body.damaged(self.body.range().end, &problem));
        }
        Ok(())
    }

    fn is_in_filter(&self, key: &[u8], value: Value<'_>) -> Result<bool> {
        match self.filter {
            Filter::None => Ok(true),
            Filter::Bloom(_) => self.filter.may_hold(&self.body, key::hash(key), Reading::Quiet),
            _ => {
                let is_copied = matches!(self.filter, Filter::Inline(_));
                let stored = self.get(key, key::hash(key), false, Reading::Quiet)?;
                Ok(stored.is_some_and(|stored| !is_copied || stored.value() == value))
            }
        }
    }
}
