//! What every peer offers. A peer overrides a provided method if it has a faster way.

use std::ops::Range;

use anyhow::Result;

use crate::roles::Store;

pub(crate) enum Change<K, V = [u8; 0]> {
    Put(K, V),
    Delete(K),
    DeleteRange(Range<K>),
}

/// Byte keys in order. An empty value means the same as none, except to a scan.
pub(crate) trait OrderedStore: Store {
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<T>;

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, key: &[u8]) -> Result<()>;

    /// Applies one batch. Its keys ascend strictly, and it holds either range deletes or none.
    fn write<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        changes: impl Iterator<Item = Change<K, V>>,
    ) -> Result<()>;

    /// Fills an empty store from keys that ascend strictly.
    fn load(
        &mut self,
        entries: impl Iterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Result<()>;

    /// Visits the first `limit` entries in `range`, whose keys share their prefix.
    fn scan(
        &mut self,
        range: Range<&[u8]>,
        limit: usize,
        visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()>;

    /// Visits all entries of one prefix, which `range` spans.
    fn scan_prefix(
        &mut self,
        range: Range<&[u8]>,
        visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.scan(range, usize::MAX, visit)
    }

    /// Reads keys that ascend strictly.
    fn get_many(
        &mut self,
        keys: &[impl AsRef<[u8]>],
        mut read: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        keys.iter().try_for_each(|key| self.get(key.as_ref(), &mut read)?)
    }

    /// Changes a copy of the key's value in `value`, and writes that back.
    fn update<T>(
        &mut self,
        key: &[u8],
        value: &mut Vec<u8>,
        change: impl FnOnce(&mut Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        self.get(key, |stored| stored.clone_into(value))?;
        let answer = change(value)?;
        if value.is_empty() { self.delete(key) } else { self.put(key, value) }?;
        Ok(answer)
    }
}
