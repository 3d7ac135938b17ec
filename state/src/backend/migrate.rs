//! Changing the type of a state's values. The converted entries go to a draft keyspace, which takes
//! the old one's name once it is whole.

use slackwater_engine::{Cursor, KeyRange, Keyspace, KeyspaceInfo, KeyspaceOptions, Merge};

use super::declare::check_name;
use super::expiry::NEVER;
use super::{Backend, StateSpec};
use crate::codec::elements::{decode_elements, encode_elements};
use crate::codec::value_from;
use crate::{Codec, Error, Result};

const DRAFT: &str = "$migrating ";

impl Backend {
    /// Converts every value of a keyed state from `Old` to `New`, if it is stored as `Old` with the
    /// spec's schema, and says whether it was. So it can run at every start, before the state is
    /// declared. Earlier handles of a converted state stop working.
    ///
    /// It covers values, list elements, map values, reductions and accumulators. They keep their
    /// expiry, a list's elements that of the last. After an error or a crash the state is wholly
    /// old or wholly new.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let mut backend = slackwater_state::Backend::open(&dir)?;
    /// backend.value::<String, u32>("clicks")?.put(&mut backend, "ada", &7)?;
    ///
    /// backend.migrate("clicks", |old: u32| Ok(u64::from(old)))?;
    /// assert_eq!(backend.value::<String, u64>("clicks")?.get(&mut backend, "ada")?, Some(7));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn migrate<Old: Codec, New: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
        convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<bool> {
        let spec = spec.into();
        self.migrate_schema(spec.clone(), &spec.schema, convert)
    }

    /// As [`migrate`](Self::migrate), also changing the state's [schema](StateSpec::schema).
    /// Fails if neither type nor schema changes, since the next start would convert again.
    pub fn migrate_schema<Old: Codec, New: Codec>(
        &mut self,
        from: impl Into<StateSpec>,
        new_schema: &str,
        convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<bool> {
        let from = from.into();
        let name = &from.name;
        check_name(name)?;
        let to = from.clone().schema(new_schema);
        let old_ending = from.tag("", &Old::type_name());
        if old_ending == to.tag("", &New::type_name()) {
            return Err(Error::invalid(format!(
                "a migration of {name:?} must change its type or its schema"
            )));
        }
        self.recover_migrations()?;
        let Some(old) = self.find(name) else { return Ok(false) };
        let Some(shape) = old.tag.strip_suffix(&old_ending) else { return Ok(false) };
        if shape.starts_with("time") {
            return Err(Error::invalid(format!(
                "{name:?} is ordered by time and cannot be migrated"
            )));
        }
        let mut options = KeyspaceOptions::new(old.access).tag(&to.tag(shape, &New::type_name()));
        let is_list = shape.starts_with("list");
        if is_list {
            options = options.merge(Merge::append());
        }
        let draft = self.store.keyspace(&format!("{DRAFT}{name}"), options)?;
        if let Err(error) = self.copy_converted(&old, draft, is_list, convert) {
            // Failing that, the next opening drops it.
            self.store.drop_keyspace(draft).ok();
            return Err(error);
        }
        self.store.drop_keyspace(old.keyspace)?;
        self.expiry.forget(old.keyspace);
        self.store.rename_keyspace(draft, name)?;
        Ok(true)
    }

    fn copy_converted<Old: Codec, New: Codec>(
        &mut self,
        old: &KeyspaceInfo,
        draft: Keyspace,
        is_list: bool,
        mut convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<()> {
        // The key is beyond every group, so this is the time that all groups have reached.
        let clock = self.store.clock(old.keyspace, &[0xff])?;
        self.store.advance_clock(draft, clock)?;
        let mut cursor = Cursor::new(old.keyspace, KeyRange::all());
        while let Some(entry) = cursor.next(&mut self.store)? {
            self.value.clear();
            if is_list {
                for element in decode_elements(entry.value)? {
                    encode_elements::<New, _>(&mut self.value, [&convert(element)?])?;
                }
            } else {
                convert(value_from(entry.value)?)?.encode_value(&mut self.value)?;
            }
            entry.key.clone_into(&mut self.key);
            let expires_at = entry.expires_at.unwrap_or(NEVER);
            self.store.put_until(draft, &self.key, &self.value, expires_at)?;
        }
        Ok(())
    }

    /// A draft is whole exactly if the state that it replaces is gone.
    pub(super) fn recover_migrations(&mut self) -> Result<()> {
        for draft in self.store.keyspaces() {
            match draft.name.strip_prefix(DRAFT) {
                Some(name) if self.find(name).is_some() => {
                    self.store.drop_keyspace(draft.keyspace)?
                }
                Some(name) => self.store.rename_keyspace(draft.keyspace, name)?,
                None => {}
            }
        }
        Ok(())
    }
}
