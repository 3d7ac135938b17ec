//! Writes, made to the store and then to the model.

use std::fmt::Debug;

use bytes::Bytes;

use super::Subject;
use super::setup::name_of;
use crate::history::{Change, KeyspaceId, Write};
use crate::model::{Combine, NEVER, Space};
use slackwater_engine::{Batch, ErrorKind, Result, Update};

impl Subject {
    fn is_refused(&self, id: KeyspaceId, write: &Write) -> bool {
        matches!(write, Write::Merge(..)) && self.model[&id].combine == Combine::Refuse
    }

    pub(super) fn write(&mut self, id: KeyspaceId, write: &Write) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let store = self.store();
        let result = match write {
            Write::Put(key, value, NEVER) => store.put(keyspace, key, value),
            Write::Put(key, value, until) => store.put_until(keyspace, key, value, *until),
            Write::Merge(key, value, NEVER) => store.merge(keyspace, key, value),
            Write::Merge(key, value, until) => store.merge_until(keyspace, key, value, *until),
            Write::Delete(key) => store.delete(keyspace, key),
            Write::DeleteRange(range) => store.delete_range(keyspace, range),
        };
        if self.is_refused(id, write) {
            return expect_refusal(result);
        }
        result?;
        self.mirror(id, |space| space.write(write));
        Ok(())
    }

    pub(super) fn write_batch(&mut self, writes: &[(KeyspaceId, Write)]) -> Result<()> {
        let mut batch = Batch::new();
        for (id, write) in writes {
            let keyspace = self.keyspace(*id)?;
            match write {
                Write::Put(key, value, NEVER) => batch.put(keyspace, key, value),
                Write::Put(key, value, until) => batch.put_until(keyspace, key, value, *until),
                Write::Merge(key, value, NEVER) => batch.merge(keyspace, key, value),
                Write::Merge(key, value, until) => batch.merge_until(keyspace, key, value, *until),
                Write::Delete(key) => batch.delete(keyspace, key),
                Write::DeleteRange(range) => batch.delete_range(keyspace, range),
            };
        }
        let result = self.store().write(&batch);
        if writes.iter().any(|(id, write)| self.is_refused(*id, write)) {
            return expect_refusal(result);
        }
        result?;
        for (id, write) in writes {
            self.space_mut(*id).write(write);
        }
        self.note_write();
        Ok(())
    }

    pub(super) fn update(&mut self, id: KeyspaceId, change: &Change) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let mut seen = None;
        self.store().update(keyspace, &change.key, |old, new| {
            seen = Some(old.map(Bytes::copy_from_slice));
            change.decide(old, new)
        })?;
        self.mirror(id, |space| change.repeat_on(space, seen.expect("a call of the closure")));
        Ok(())
    }

    pub(super) fn update_many(&mut self, id: KeyspaceId, changes: &[Change]) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let keys: Vec<_> = changes.iter().map(|change| &change.key).collect();
        let mut seen = Vec::new();
        let outcome = self.store().update_many(keyspace, &keys, |index, old, new| {
            assert_eq!(index, seen.len());
            seen.push(old.map(Bytes::copy_from_slice));
            changes[index].decide(old, new)
        });
        assert!(outcome.is_err() || seen.len() == changes.len());
        for (change, seen) in changes.iter().zip(seen) {
            self.mirror(id, |space| change.repeat_on(space, seen));
        }
        outcome
    }

    pub(super) fn merge_many(&mut self, id: KeyspaceId, operands: &[(Bytes, Bytes)]) -> Result<()> {
        let (keyspace, mut folded) = (self.keyspace(id)?, 0);
        let keys: Vec<_> = operands.iter().map(|(key, _)| key).collect();
        let combine = self.model[&id].combine;
        let outcome = self.store().merge_many(keyspace, &keys, |index, part, new| {
            assert_eq!(index, folded);
            let operand = &operands[index].1;
            new.extend_from_slice(part.unwrap_or(operand));
            part.inspect(|_| combine.fold(new, operand));
            folded += 1;
            true
        });
        if combine == Combine::Refuse {
            return expect_refusal(outcome);
        }
        assert!(outcome.is_err() || folded == operands.len());
        for (key, operand) in operands[..folded].iter().cloned() {
            self.mirror(id, |space| space.write(&Write::Merge(key, operand, NEVER)));
        }
        outcome
    }

    pub(super) fn advance_clock(&mut self, id: KeyspaceId, now: i64) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        self.store().advance_clock(keyspace, now)?;
        self.mirror(id, |space| space.advance_clock(now));
        Ok(())
    }

    pub(super) fn next_count(&mut self, id: KeyspaceId) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        assert_eq!(self.store().next_count(keyspace)?, self.model[&id].count);
        self.mirror(id, |space| space.count += 1);
        Ok(())
    }

    pub(super) fn drop_keyspace(&mut self, id: KeyspaceId) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        self.store().drop_keyspace(keyspace)?;
        self.handles.remove(&id);
        self.model.remove(&id);
        self.cursors.retain(|cursor| cursor.walk.id != id);
        self.note_write();
        expect_refusal(self.store().get(keyspace, b""))
    }

    pub(super) fn rename_keyspace(&mut self, from: KeyspaceId, to: KeyspaceId) -> Result<()> {
        let keyspace = self.keyspace(from)?;
        let result = self.store().rename_keyspace(keyspace, &name_of(to));
        if self.model.contains_key(&to) {
            return expect_refusal(result);
        }
        result?;
        self.handles.remove(&from);
        self.handles.insert(to, keyspace);
        let space = self.model.remove(&from).unwrap();
        self.model.insert(to, space);
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.walk.id == from) {
            cursor.walk.id = to;
        }
        self.note_write();
        Ok(())
    }
}

impl Change {
    fn decide(&self, old: Option<&[u8]>, new: &mut Vec<u8>) -> Update {
        assert!(new.is_empty(), "the buffer for the new value must start empty");
        let old = old.unwrap_or_default();
        new.extend_from_slice(&old[old.len().saturating_sub(self.keep)..]);
        new.extend_from_slice(&self.suffix);
        self.verdict
    }

    fn repeat_on(&self, space: &mut Space, seen: Option<Bytes>) {
        let key = self.key.clone();
        assert_eq!(seen, space.get(&key).map(|row| row.value), "the old value of {key:?}");
        let mut new = Vec::new();
        match self.decide(seen.as_deref(), &mut new) {
            Update::Put => space.write(&Write::Put(key, new.into(), NEVER)),
            Update::PutUntil(until) => space.write(&Write::Put(key, new.into(), until)),
            Update::Delete => space.write(&Write::Delete(key)),
            other => assert_eq!(other, Update::Keep),
        }
    }
}

/// The call must fail as invalid, unless a fault made it fail first.
#[track_caller]
pub(super) fn expect_refusal<T: Debug>(result: Result<T>) -> Result<()> {
    let error = result.expect_err("an invalid call must be refused");
    if error.kind() == ErrorKind::InvalidInput { Ok(()) } else { Err(error) }
}
