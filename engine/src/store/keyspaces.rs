//! Creating, listing, renaming and dropping keyspaces.

use super::writes::record;
use super::{KeyspaceData, Store};
use crate::error::{Error, ErrorKind, Result};
use crate::keyspace::{Access, Definition, Header, Keyspace, KeyspaceOptions};
use crate::log::Op;
use crate::read::Layers;

/// One keyspace, from [`Store::keyspaces`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KeyspaceInfo {
    /// Its handle. Reading operands of a fold needs [`Store::keyspace`] to register the function.
    pub keyspace: Keyspace,
    /// Its name.
    pub name: String,
    /// Its tag, or an empty text.
    pub tag: String,
    /// The pattern that it was last opened with.
    pub access: Access,
    /// Its live tables.
    pub tables: usize,
    /// Their size.
    pub table_bytes: u64,
    /// Memory in its memtables.
    pub memtable_bytes: usize,
}

impl Store {
    /// Opens the keyspace of this name, or creates it. A tag or merge other than the stored one is
    /// [`ErrorKind::Incompatible`].
    pub fn keyspace(
        &mut self,
        name: &str,
        options: impl Into<KeyspaceOptions>,
    ) -> Result<Keyspace> {
        let wanted = Definition::new(name, options.into())?;
        let Some((keyspace, data)) = self.keyspaces.named(name) else {
            let id = self.keyspaces.next_id()?;
            self.admit(name.len() + wanted.tag.len())?;
            record(&mut self.log, &self.shared, |out| Op::Define(wanted.clone()).encode(id, out))?;
            return Ok(self.keyspaces.add(Header::new(wanted), Layers::default()));
        };
        let definition = data.definition().reopened(wanted)?;
        if definition.is_stored_as(data.definition()) {
            self.keyspaces.get_mut(keyspace)?.apply(Op::Define(definition));
        } else {
            self.commit(keyspace, name.len() + definition.tag.len(), Op::Define(definition))?;
        }
        Ok(keyspace)
    }

    /// All keyspaces, by name.
    pub fn keyspaces(&self) -> Vec<KeyspaceInfo> {
        self.keyspaces_under("")
    }

    /// The keyspaces whose names start with `prefix`, by name. Others cost it no time.
    pub fn keyspaces_under(&self, prefix: &str) -> Vec<KeyspaceInfo> {
        let keyspaces = self.keyspaces.under(prefix).map(|id| self.keyspaces.handle(id));
        keyspaces
            .filter_map(|keyspace| Some(self.info(keyspace, self.keyspaces.get(keyspace).ok()?)))
            .collect()
    }

    /// The keyspace of this name, if there is one.
    pub fn find_keyspace(&self, name: &str) -> Option<KeyspaceInfo> {
        self.keyspaces.named(name).map(|(keyspace, data)| self.info(keyspace, data))
    }

    fn info(&self, keyspace: Keyspace, data: &KeyspaceData) -> KeyspaceInfo {
        let Definition { name, tag, access, .. } = data.definition().clone();
        let state = self.shared.state();
        let (tables, table_bytes) =
            state.version.get(&keyspace.id).map_or((0, 0), |tree| tree.table_totals());
        let sealed = state.sealed.iter().filter_map(|it| it.keyspaces.get(&keyspace.id));
        let sealed = sealed.flat_map(|sealed| &sealed.memtables).map(|memtable| memtable.memory());
        let memtable_bytes = data.unsealed_memory() + sealed.sum::<usize>();
        KeyspaceInfo { keyspace, name, tag, access, tables, table_bytes, memtable_bytes }
    }

    /// Gives the keyspace a name that none has. Its handle stays valid.
    pub fn rename_keyspace(&mut self, keyspace: Keyspace, name: &str) -> Result<()> {
        Error::check_limit("a keyspace name", name.len(), crate::MAX_NAME_LEN)?;
        let old = self.keyspaces.get(keyspace)?.definition().clone();
        if self.keyspaces.named(name).is_some() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a keyspace named {name:?} exists already"),
            ));
        }
        let renamed = Definition { name: name.to_owned(), ..old.clone() };
        self.commit(keyspace, name.len() + renamed.tag.len(), Op::Define(renamed))?;
        self.keyspaces.note_rename(keyspace, &old.name, name);
        Ok(())
    }

    /// Replaces the keyspace's tag. Its handle stays valid.
    pub fn retag_keyspace(&mut self, keyspace: Keyspace, tag: &str) -> Result<()> {
        Error::check_limit("a keyspace tag", tag.len(), crate::MAX_NAME_LEN)?;
        let old = self.keyspaces.get(keyspace)?.definition();
        let retagged = Definition { tag: tag.to_owned(), ..old.clone() };
        self.commit(keyspace, retagged.name.len() + tag.len(), Op::Define(retagged))
    }

    /// Removes the keyspace with all its entries, without reading them. Its tables go with the next
    /// flush, which this starts unless they are small and there are many other keyspaces. Snapshots
    /// and checkpoints keep what they have.
    pub fn drop_keyspace(&mut self, keyspace: Keyspace) -> Result<()> {
        /// A seal visits every keyspace, so it must free this much for each.
        const WORTH_A_VISIT: u64 = 1 << 10;
        const LEAST_WEIGHT: u64 = 64 * WORTH_A_VISIT;
        let layers = &self.keyspaces.get(keyspace)?.base().layers;
        let weight = (!layers.is_empty()).then(|| layers.bytes().max(LEAST_WEIGHT));
        self.commit(keyspace, 0, Op::Drop)?;
        self.keyspaces.remove(keyspace);
        if let Some(weight) = weight {
            self.dropped_bytes += weight;
            if self.dropped_bytes >= self.keyspaces.len() as u64 * WORTH_A_VISIT {
                self.seal_if_easy();
            }
        }
        Ok(())
    }
}
