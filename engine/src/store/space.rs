//! One keyspace as the writer holds it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::key::{self, KeyRange};
use crate::keyspace::{Definition, Header, Keyspace};
use crate::log::Op;
use crate::memtable::{Frozen, Memtable};
use crate::queue::ReadAhead;
use crate::read::{Layers, View};
use crate::resources::Charge;
use crate::table::Reading;
use crate::value::{Folder, Kind, NEVER, Value};

#[derive(Debug)]
pub(super) struct Space {
    pub(super) header: Header,
    pub(super) active: Memtable,
    /// Shared with snapshots.
    pub(super) layers: Arc<Layers>,
    /// How many of the newest memtables in the layers were frozen for snapshots, and not yet sealed.
    pub(super) unsealed: usize,
    pub(super) read_ahead: Option<Box<ReadAhead>>,
    /// Changes whenever an answer may have.
    pub(super) version: u64,
    /// The time from which compaction should hear of the clock, and the size of the tables it is about.
    pub(super) reclaim_at: (i64, u64),
    /// The size of what was consumed since the last seal, while there were tables to free.
    pub(super) consumed: usize,
}

impl Space {
    pub(super) fn new(header: Header, layers: Layers) -> Self {
        Self {
            active: Memtable::new(header.definition.access),
            header,
            layers: Arc::new(layers),
            unsealed: 0,
            read_ahead: None,
            version: 0,
            reclaim_at: (NEVER, 0),
            consumed: 0,
        }
    }

    #[inline]
    pub(super) fn view<'a>(&'a self, reading: Reading<'a>) -> View<'a> {
        View { header: &self.header, active: Some(&self.active), layers: &self.layers, reading }
    }

    pub(super) fn unsealed_memtables(&self) -> &[Arc<Frozen>] {
        &self.layers.memtables[..self.unsealed]
    }

    /// What sealing would hand to the flush.
    pub(super) fn unsealed_memory(&self) -> usize {
        self.active.memory()
            + self.unsealed_memtables().iter().map(|memtable| memtable.memory()).sum::<usize>()
    }

    /// Deletes from the memtable what polls have consumed. Must come before an ordered read.
    pub(super) fn settle(&mut self) {
        if let Some(read_ahead) = &mut self.read_ahead {
            read_ahead.settle(|range| self.active.delete_range(range, !self.layers.is_empty()));
        }
    }

    /// Must come before reading or writing `key`. Says whether the read-ahead must hear of a write.
    #[inline(always)]
    pub(super) fn settle_for(&mut self, key: &[u8]) -> bool {
        self.read_ahead.as_ref().is_some_and(|read_ahead| read_ahead.watches(key))
            && self.settle_for_watched(key)
    }

    #[inline(never)]
    fn settle_for_watched(&mut self, key: &[u8]) -> bool {
        if self.read_ahead.as_ref().is_some_and(|read_ahead| read_ahead.has_passed(key)) {
            self.settle();
        }
        self.read_ahead.as_ref().is_some_and(|read_ahead| read_ahead.covers(key))
    }

    #[inline(always)]
    pub(super) fn write(&mut self, key: &[u8], value: Value<'_>) {
        let is_read_ahead = self.settle_for(key);
        self.active.write(key, value, self.header.merge());
        self.note_write(key, value, is_read_ahead);
    }

    /// Must follow every write to the memtable.
    #[inline(always)]
    pub(super) fn note_write(&mut self, key: &[u8], value: Value<'_>, is_read_ahead: bool) {
        self.version += 1;
        if is_read_ahead {
            self.update_read_ahead(key, value.kind, value.expiry, value.bytes);
        }
    }

    #[inline(never)]
    fn update_read_ahead(&mut self, key: &[u8], kind: Kind, expiry: i64, bytes: &[u8]) {
        let value = Value { kind, expiry, bytes };
        let Self { header, active, layers, read_ahead: Some(read_ahead), .. } = self else {
            return;
        };
        match value.kind {
            Kind::Put if !header.clock.has_expired(key, value.expiry) => {
                read_ahead.note_put(key, value, value.expiry);
            }
            Kind::Put | Kind::Delete => read_ahead.note_delete(key),
            _ => {
                active.prepare_key(key);
                let (view, mut folder) = (
                    View { header, active: Some(active), layers, reading: Reading::Quiet },
                    Folder::default(),
                );
                match view.find(key, key::hash(key), &mut folder) {
                    Ok(Some(found)) => {
                        read_ahead.note_put(
                            key,
                            Value::put(found.bytes(&folder), found.expiry),
                            found.first_expiry(&folder),
                        );
                    }
                    Ok(None) => read_ahead.note_delete(key),
                    // The next poll will meet the error and report it.
                    Err(_) => read_ahead.forget(),
                }
            }
        }
    }

    /// Dropping is for [`Spaces::remove`].
    #[inline(always)]
    pub(super) fn apply(&mut self, op: Op<'_>) {
        match op {
            Op::Write(key, value) => self.write(key, value),
            Op::DeleteRange(range) => self.delete_range(&range),
            Op::Clock(now) => {
                self.version += 1;
                self.header.clock.advance(now);
                self.read_ahead.iter_mut().for_each(|read_ahead| read_ahead.note_clock(now));
            }
            Op::Counter(count) => self.header.counter = count,
            Op::Define(definition) => self.define(definition),
            Op::Drop => {}
        }
    }

    fn delete_range(&mut self, range: &KeyRange) {
        if range.is_empty() {
            return;
        }
        self.version += 1;
        self.active.delete_range(range, !self.layers.is_empty());
        self.read_ahead.iter_mut().for_each(|read_ahead| read_ahead.note_range_delete(range));
    }

    fn define(&mut self, definition: Definition) {
        if self.active.is_empty() {
            self.active = Memtable::new(definition.access);
        }
        self.header.definition = Arc::new(definition);
    }

    /// Moves the active memtable to the layers.
    pub(super) fn freeze(&mut self, charge: &mut Charge) {
        self.settle();
        if !self.active.is_empty() {
            let memtable =
                std::mem::replace(&mut self.active, Memtable::new(self.header.definition.access));
            Arc::make_mut(&mut self.layers).memtables.insert(0, Frozen::new(memtable, charge));
            self.unsealed += 1;
        }
    }

    /// Merges the small memtables that snapshots leave, so that their number stays logarithmic.
    pub(super) fn merge_small_memtables(&mut self, charge: &mut Charge) {
        const MOST_MERGED: usize = 512 << 10;
        while let [newer, older, ..] = self.unsealed_memtables()
            && older.memory() <= 2 * newer.memory()
            && older.memory() + newer.memory() <= MOST_MERGED
        {
            let both = Frozen::new(Memtable::combined(older, newer, self.header.merge()), charge);
            Arc::make_mut(&mut self.layers).memtables.splice(..2, [both]);
            self.unsealed -= 1;
        }
    }
}

/// A store's keyspaces by id. An id is not used again until the store is reopened.
#[derive(Debug)]
pub(super) struct Spaces {
    /// Tells this opening's handles from all others in the process.
    pub(super) store: u32,
    by_id: Vec<Option<Box<Space>>>,
    ids_by_name: BTreeMap<String, u32>,
    /// The ids of keyspaces that the replayed log has dropped. They do not count against the limit.
    dropped_before_opening: usize,
}

impl Spaces {
    pub(super) fn new() -> Self {
        static OPENINGS: AtomicU32 = AtomicU32::new(0);
        Self {
            store: OPENINGS.fetch_add(1, Ordering::Relaxed),
            by_id: Vec::new(),
            ids_by_name: BTreeMap::new(),
            dropped_before_opening: 0,
        }
    }

    /// Must follow the replay of a log, which may have renamed and dropped keyspaces.
    pub(super) fn finish_replay(&mut self) {
        self.ids_by_name =
            self.iter().map(|(id, space)| (space.header.definition.name.clone(), id)).collect();
        self.dropped_before_opening = self.by_id.len() - self.iter().count();
    }

    #[inline(always)]
    pub(super) fn get(&self, keyspace: Keyspace) -> Result<&Space> {
        let space = self.by_id.get(keyspace.id as usize).filter(|_| keyspace.store == self.store);
        space.and_then(Option::as_deref).ok_or_else(Keyspace::unknown)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, keyspace: Keyspace) -> Result<&mut Space> {
        let space =
            self.by_id.get_mut(keyspace.id as usize).filter(|_| keyspace.store == self.store);
        space.and_then(Option::as_deref_mut).ok_or_else(Keyspace::unknown)
    }

    #[inline]
    pub(super) fn handle(&self, id: u32) -> Keyspace {
        Keyspace { store: self.store, id }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &Space)> {
        (0..).zip(&self.by_id).filter_map(|(id, space)| Some((id, space.as_deref()?)))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut Space)> {
        (0..).zip(&mut self.by_id).filter_map(|(id, space)| Some((id, space.as_deref_mut()?)))
    }

    pub(super) fn named(&self, name: &str) -> Option<(Keyspace, &Space)> {
        let keyspace = self.handle(*self.ids_by_name.get(name)?);
        Some((keyspace, self.get(keyspace).ok()?))
    }

    pub(super) fn note_rename(&mut self, keyspace: Keyspace, old: &str, new: &str) {
        self.ids_by_name.remove(old);
        self.ids_by_name.insert(new.to_owned(), keyspace.id);
    }

    pub(super) fn check_room(&self) -> Result<()> {
        const MOST: usize = 1 << 16;
        if self.by_id.len() - self.dropped_before_opening < MOST {
            return Ok(());
        }
        let message = format!(
            "a store has at most {MOST} keyspaces, counting those dropped since it was opened"
        );
        Err(Error::new(ErrorKind::Limit, message))
    }

    pub(super) fn add(&mut self, space: Space) -> Keyspace {
        let id = self.by_id.len() as u32;
        self.ids_by_name.insert(space.header.definition.name.clone(), id);
        self.by_id.push(Some(Box::new(space)));
        self.handle(id)
    }

    pub(super) fn remove(&mut self, keyspace: Keyspace) {
        if let Some(space) = self.by_id[keyspace.id as usize].take() {
            self.ids_by_name.remove(&space.header.definition.name);
        }
    }

    pub(super) fn clear(&mut self) {
        self.by_id.clear();
        self.ids_by_name.clear();
    }
}
