//! Changing the type of a state's values. The converted entries go to a temporary state keyspace, which takes
//! the old one's name once it is whole.

use slackwater_engine::{Cursor, KeyRange, Keyspace, KeyspaceInfo, KeyspaceOptions, Merge};

use super::declare::check_name;
use super::expiry::NEVER;
use super::{Backend, StateSpec};
use crate::codec::elements::{decode_elements, encode_elements};
use crate::codec::tag::{Mismatch, Tag};
use crate::codec::value_from;
use crate::{Codec, Error, Result};

const TEMPORARY: &str = "$migrating ";

/// How a stored state relates to a type of values and a schema.
enum Fit {
    Same,
    /// The type has changed since, in a way that needs no migration.
    Readable,
    Other(Mismatch),
}

impl Fit {
    fn of(stored: &Tag, ending: &Tag) -> Self {
        match stored.with_ending(ending, ending) {
            None => Self::Other(Mismatch::Description),
            Some(tag) if tag.is_same_as(stored) => Self::Same,
            Some(tag) => tag.following(stored).map_or_else(Self::Other, |_| Self::Readable),
        }
    }
}

/// Whether the state is still old. Version 1 stored no shapes, so its states may fit both types
/// alike. They are old then, since it refused a migration between two types of one name.
fn is_due(name: &str, stored: &Tag, old: &Tag, new: &Tag) -> Result<bool> {
    let problem = match (Fit::of(stored, old), Fit::of(stored, new)) {
        (Fit::Same, _) | (Fit::Readable, Fit::Other(_)) => return Ok(true),
        (_, Fit::Same) | (Fit::Other(_), Fit::Readable) => return Ok(false),
        (Fit::Readable, Fit::Readable) => "which may be an earlier form of the old type or of the \
            new: declare it as the one that it is before migrating"
            .to_owned(),
        (Fit::Other(from_old), Fit::Other(from_new)) => {
            let show = |ending: &Tag, mismatch| {
                let ending = ending.description.trim_start_matches(" -> ");
                match mismatch {
                    Mismatch::Description => format!("`{ending}`"),
                    Mismatch::Shape(change) => format!("`{ending}` ({change})"),
                }
            };
            format!(
                "so its values are neither the old {} nor the new {}: migrate from the stored type, \
                 and in a chain of migrations guard the earlier steps with `is_stored_as`",
                show(old, from_old),
                show(new, from_new)
            )
        }
    };
    let stored = &stored.description;
    Err(Error::incompatible(format!("the state {name:?} is stored as `{stored}`, {problem}")))
}

impl Backend {
    /// Converts every value of a keyed state from `Old` to `New`, if it is stored as `Old` with the
    /// spec's schema, and says whether it was. So it can run at every start, before the state is
    /// declared. Earlier handles of a converted state stop working.
    ///
    /// It fails if the state is stored as neither `Old` nor `New`. For a chain of migrations, see
    /// [`is_stored_as`](Self::is_stored_as).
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
        let old_ending = from.tag("", &Old::type_name());
        let new_ending = from.clone().schema(new_schema).tag("", &New::type_name());
        if new_ending.is_same_as(&old_ending) || old_ending.is_same_as(&new_ending) {
            return Err(Error::invalid(format!(
                "a migration of {name:?} must change its type or its schema"
            )));
        }
        self.recover_migrations()?;
        let Some(old) = self.find(name) else { return Ok(false) };
        let stored = Tag::parse(&old.tag);
        let is_due = is_due(name, &stored, &old_ending, &new_ending)?;
        let Some(tag) = stored.with_ending(&old_ending, &new_ending).filter(|_| is_due) else {
            return Ok(false);
        };
        if tag.description.starts_with("time") {
            return Err(Error::invalid(format!(
                "{name:?} is ordered by time and cannot be migrated"
            )));
        }
        let mut options = KeyspaceOptions::new(old.access).tag(&tag.to_string());
        let is_list = tag.description.starts_with("list");
        if is_list {
            options = options.merge(Merge::append());
        }
        let temporary = self.store.keyspace(&format!("{TEMPORARY}{name}"), options)?;
        if let Err(error) = self.copy_converted(&old, temporary, is_list, convert) {
            // Failing that, the next opening drops it.
            self.store.drop_keyspace(temporary).ok();
            return Err(error);
        }
        self.drop_keyspace(old.keyspace)?;
        self.store.rename_keyspace(temporary, name)?;
        Ok(true)
    }

    /// Whether the state exists and its values are stored as `V`, with the spec's schema.
    ///
    /// In a chain of migrations that runs at every start, it guards each step but the last.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let mut backend = slackwater_state::Backend::open(&dir)?;
    /// # backend.value::<String, u64>("clicks")?;
    /// if backend.is_stored_as::<u16>("clicks") {
    ///     backend.migrate("clicks", |old: u16| Ok(u32::from(old)))?;
    /// }
    /// backend.migrate("clicks", |old: u32| Ok(u64::from(old)))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_stored_as<V: Codec>(&self, spec: impl Into<StateSpec>) -> bool {
        let spec = spec.into();
        self.find(&spec.name).is_some_and(|info| {
            let fit = Fit::of(&Tag::parse(&info.tag), &spec.tag("", &V::type_name()));
            matches!(fit, Fit::Same)
        })
    }

    fn copy_converted<Old: Codec, New: Codec>(
        &mut self,
        old: &KeyspaceInfo,
        temporary: Keyspace,
        is_list: bool,
        mut convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<()> {
        // The key is beyond every group, so this is the time that all groups have reached.
        let clock = self.store.clock(old.keyspace, &[0xff])?;
        self.store.advance_clock(temporary, clock)?;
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
            self.store.put_until(temporary, &self.key, &self.value, expires_at)?;
        }
        Ok(())
    }

    /// A temporary state is whole exactly if the state that it replaces is gone.
    pub(super) fn recover_migrations(&mut self) -> Result<()> {
        for temporary in self.store.keyspaces_under(TEMPORARY) {
            match temporary.name.strip_prefix(TEMPORARY) {
                Some(name) if self.find(name).is_some() => {
                    self.store.drop_keyspace(temporary.keyspace)?
                }
                Some(name) => self.store.rename_keyspace(temporary.keyspace, name)?,
                None => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_finishes_a_migration_that_failed_at_its_last_step() -> Result<()> {
        let dir = tempfile::tempdir().unwrap();
        let backend = &mut Backend::open(&dir)?;
        let values = backend.value::<u8, u8>("values")?;
        values.put(backend, &1, &7)?;
        backend.store.rename_keyspace(values.declared.keyspace, &format!("{TEMPORARY}values"))?;
        assert_eq!(backend.value::<u8, u8>("values")?.get(backend, &1)?, Some(7));
        Ok(())
    }
}
