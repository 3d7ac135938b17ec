//! Writes that are held back to be applied all at once, and reads that see them meanwhile.

use slackwater_engine::{KeyRange, Keyspace};
use smallvec::SmallVec;

use super::small_map::SmallMap;
use crate::backend::DeclaredState;
use crate::backend::expiry::NEVER;
use crate::codec::Owned;
use crate::{Backend, Result};

/// One write, by stored key.
#[derive(Debug)]
pub(crate) enum Edit {
    Put(Owned, Owned),
    Append(Owned, Owned),
    Delete(Owned),
    DeleteRange(KeyRange),
}

/// When written bytes expire.
#[derive(Debug, Clone, Copy)]
enum Expiry {
    /// As for a write through this handle.
    Fresh(DeclaredState),
    Until(i64),
}

impl Expiry {
    fn end(self, backend: &mut Backend, key: &[u8]) -> Result<i64> {
        match self {
            Self::Until(time) => Ok(time),
            Self::Fresh(declared) => {
                key.clone_into(&mut backend.key);
                backend.expires_at(&declared)
            }
        }
    }
}

/// All that happens to one key. A put replaces and has one part, and a delete has none.
#[derive(Debug, Default)]
struct Change {
    replaces: bool,
    parts: SmallVec<[(Owned, Expiry); 1]>,
}

/// All that happens to one state. The changes are newer than the cleared ranges.
#[derive(Debug)]
struct KeyspaceWrites {
    keyspace: Keyspace,
    cleared: Vec<KeyRange>,
    changes: SmallMap<Change>,
}

impl KeyspaceWrites {
    fn hides(&self, key: &[u8]) -> bool {
        self.changes.get(key).is_some_and(|change| change.replaces)
            || self.cleared.iter().any(|range| range.contains(key))
    }

    /// `range` without what is cleared at one end.
    fn trimmed(&self, range: &KeyRange, end: End) -> KeyRange {
        let is_at_end = |cleared: &KeyRange, rest: &KeyRange| {
            let shared = cleared.intersection(rest);
            let is_at_end = if end == End::First {
                shared.start() == rest.start()
            } else {
                shared.end() == rest.end()
            };
            is_at_end && shared.contains(shared.start())
        };
        let mut rest = range.clone();
        while let Some(cleared) = self.cleared.iter().find(|cleared| is_at_end(cleared, &rest)) {
            rest = rest.intersection(&match (end, cleared.end()) {
                (End::First, Some(above)) => KeyRange::starting_at(above),
                (End::First, None) => KeyRange::new(&[], &[]),
                (End::Last, _) => KeyRange::new(&[], cleared.start()),
            });
        }
        rest
    }
}

#[derive(Debug, Default)]
pub(crate) struct WriteSet(SmallVec<[KeyspaceWrites; 1]>);

impl WriteSet {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn edit(&mut self, declared: &DeclaredState, edit: Edit) {
        self.record(declared.keyspace, edit, Expiry::Fresh(*declared));
    }

    /// For bytes that move, and keep the expiry they had.
    pub(crate) fn edit_until(&mut self, declared: &DeclaredState, edit: Edit, expires_at: i64) {
        self.record(declared.keyspace, edit, Expiry::Until(expires_at));
    }

    fn record(&mut self, keyspace: Keyspace, edit: Edit, expiry: Expiry) {
        let index =
            self.0.iter().position(|writes| writes.keyspace == keyspace).unwrap_or_else(|| {
                self.0.push(KeyspaceWrites {
                    keyspace,
                    cleared: Vec::new(),
                    changes: SmallMap::new(),
                });
                self.0.len() - 1
            });
        let writes = &mut self.0[index];
        match edit {
            Edit::Put(key, value) => {
                *writes.changes.get_or_default(key) =
                    Change { replaces: true, parts: [(value, expiry)].into() };
            }
            Edit::Append(_, value) if value.is_empty() => {}
            Edit::Append(key, value) => {
                writes.changes.get_or_default(key).parts.push((value, expiry))
            }
            Edit::Delete(key) => {
                *writes.changes.get_or_default(key) =
                    Change { replaces: true, parts: SmallVec::new() };
            }
            Edit::DeleteRange(range) => {
                let covered: Vec<_> =
                    writes.changes.within(&range).map(|it| it.0.clone()).collect();
                covered.iter().for_each(|key| writes.changes.remove(key));
                writes.cleared.retain(|older| older.intersection(&range) != *older);
                writes.cleared.push(range);
            }
        }
    }

    fn writes(&self, declared: &DeclaredState) -> Option<&KeyspaceWrites> {
        self.0.iter().find(|writes| writes.keyspace == declared.keyspace)
    }

    fn only_change(&self) -> Option<(Keyspace, &Owned, &Change)> {
        match &self.0[..] {
            [
                KeyspaceWrites {
                    keyspace,
                    cleared,
                    changes: SmallMap::Inline(Some((key, change))),
                },
            ] => cleared.is_empty().then_some((*keyspace, key, change)),
            _ => None,
        }
    }

    /// Whether applying it cannot wait for anything.
    pub(crate) fn can_apply_at_once(&self, backend: &Backend) -> bool {
        let (mut writes, mut bytes) = (0, 0);
        for (key, change) in self.0.iter().flat_map(|writes| writes.changes.iter()) {
            let parts = change.parts.len().max(1);
            writes += parts;
            bytes += parts * key.len() + change.parts.iter().map(|it| it.0.len()).sum::<usize>();
        }
        self.0.iter().all(|writes| writes.cleared.is_empty())
            && backend.store.can_write_at_once(writes, bytes)
    }

    /// Writes all of it or none.
    pub(crate) fn apply(&self, backend: &mut Backend) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        if let Some((keyspace, key, Change { replaces: true, parts })) = self.only_change()
            && let [(value, expiry)] = &parts[..]
        {
            let expires_at = expiry.end(backend, key)?;
            return Ok(backend.store.put_until(keyspace, key, value, expires_at)?);
        }
        let mut batch = std::mem::take(&mut backend.batch);
        let mut bytes = 0;
        for &KeyspaceWrites { keyspace, ref cleared, ref changes } in &self.0 {
            for range in cleared {
                batch.delete_range(keyspace, range);
            }
            for (key, change) in changes.iter() {
                if change.parts.is_empty() {
                    batch.delete(keyspace, key);
                }
                for (index, (value, expiry)) in change.parts.iter().enumerate() {
                    let expires_at = expiry.end(backend, key)?;
                    bytes += value.len();
                    if change.replaces && index == 0 {
                        batch.put_until(keyspace, key, value, expires_at);
                    } else {
                        batch.merge_until(keyspace, key, value, expires_at);
                    }
                }
            }
        }
        backend.store.write(&batch)?;
        // A large one would pin its memory outside the budget.
        if batch.len() <= 64 && bytes <= 64 << 10 {
            batch.clear();
            backend.batch = batch;
        }
        Ok(())
    }
}

/// A copy of a stored value.
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) value: Owned,
    /// For a list, that of the element that lives longest.
    pub(crate) expires_at: i64,
}

impl Found {
    fn new(entry: slackwater_engine::Entry<'_>) -> Self {
        Self {
            value: Owned::from_slice(entry.value),
            expires_at: entry.expires_at.unwrap_or(NEVER),
        }
    }
}

/// Which end of a range to read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    First,
    Last,
}

/// A backend as it would be with a write set applied.
#[derive(Debug)]
pub(crate) struct View<'a> {
    pub(crate) backend: &'a mut Backend,
    pub(crate) write_set: &'a mut WriteSet,
}

impl View<'_> {
    /// Applies what `work` writes, unless it fails.
    pub(crate) fn atomically<T>(
        backend: &mut Backend,
        work: impl FnOnce(&mut View<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut write_set = WriteSet::default();
        let outcome = work(&mut View { backend, write_set: &mut write_set })?;
        write_set.apply(backend)?;
        Ok(outcome)
    }

    pub(crate) fn get(&mut self, declared: &DeclaredState, key: &[u8]) -> Result<Option<Found>> {
        self.backend.before_read(declared)?;
        let writes = self.write_set.writes(declared);
        let mut found = None;
        if !writes.is_some_and(|writes| writes.hides(key)) {
            found = self.backend.store.get_entry(declared.keyspace, key)?.map(Found::new);
        }
        let change = writes.and_then(|writes| writes.changes.get(key));
        for (value, expiry) in change.into_iter().flat_map(|change| &change.parts) {
            let found = found.get_or_insert(Found { value: Owned::new(), expires_at: i64::MIN });
            found.value.extend_from_slice(value);
            found.expires_at = found.expires_at.max(expiry.end(self.backend, key)?);
        }
        Ok(found)
    }

    pub(crate) fn contains(&mut self, declared: &DeclaredState, key: &[u8]) -> Result<bool> {
        self.backend.before_read(declared)?;
        match self.write_set.writes(declared) {
            Some(writes) if writes.changes.get(key).is_some_and(|it| !it.parts.is_empty()) => {
                Ok(true)
            }
            Some(writes) if writes.hides(key) => Ok(false),
            _ => Ok(self.backend.store.contains(declared.keyspace, key)?),
        }
    }

    /// At most `limit` entries of a map, from one end of `range` inwards.
    pub(crate) fn scan(
        &mut self,
        declared: &DeclaredState,
        range: &KeyRange,
        from: End,
        limit: usize,
    ) -> Result<Vec<(Owned, Found)>> {
        self.backend.before_read(declared)?;
        let (writes, store) = (self.write_set.writes(declared), &mut self.backend.store);
        let rest = writes.map_or_else(|| range.clone(), |writes| writes.trimmed(range, from));
        let mut scan = match from {
            End::First => store.scan(declared.keyspace, rest)?,
            End::Last => store.scan_reverse(declared.keyspace, rest)?,
        };
        let mut entries = Vec::new();
        while entries.len() < limit
            && let Some(entry) = scan.next()?
        {
            if !writes.is_some_and(|writes| writes.hides(entry.key)) {
                entries.push((Owned::from_slice(entry.key), Found::new(entry)));
            }
        }
        drop(scan);
        let Some(writes) = writes.filter(|_| limit > 0) else { return Ok(entries) };
        let mut changes = writes.changes.within(range);
        let inwards = std::iter::from_fn(|| {
            if from == End::First { changes.next() } else { changes.next_back() }
        });
        let last = entries.get(limit - 1).map(|(key, _)| key);
        let is_near = |key: &Owned| last.is_none_or(|last| (key < last) == (from == End::First));
        let written =
            inwards.take_while(|(key, _)| is_near(key)).filter(|(_, it)| !it.parts.is_empty());
        let written: Vec<_> = written.take(limit).map(|(key, _)| key.clone()).collect();
        drop(changes);
        for key in written {
            entries.extend(self.get(declared, &key)?.map(|found| (key, found)));
        }
        entries.sort_by(|(a, _), (b, _)| if from == End::First { a.cmp(b) } else { b.cmp(a) });
        self.clear_passed(declared, range, from, entries.first().map(|(key, _)| key));
        entries.truncate(limit);
        Ok(entries)
    }

    /// Turns many deletes before the `first` live entry into one range, which later scans skip.
    fn clear_passed(
        &mut self,
        declared: &DeclaredState,
        range: &KeyRange,
        from: End,
        first: Option<&Owned>,
    ) {
        const MOST_PASSED: usize = 16;
        let passed = range.intersection(&match (from, first) {
            (_, None) => KeyRange::all(),
            (End::First, Some(first)) => KeyRange::new(&[], first),
            (End::Last, Some(first)) => KeyRange::starting_at(&[first, &[0][..]].concat()),
        });
        if self
            .write_set
            .writes(declared)
            .is_some_and(|it| it.changes.within(&passed).nth(MOST_PASSED).is_some())
        {
            self.write_set.edit(declared, Edit::DeleteRange(passed));
        }
    }
}
