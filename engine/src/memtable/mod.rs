//! One keyspace's newest run: an arena that is updated in place and put in order lazily.

mod arena;
mod backlog;
mod cursor;
mod hash_index;
mod lazy_leaf;
mod leaf;
mod list;
mod order;
mod shortcuts;

pub(crate) use cursor::MemtableCursor;

use self::arena::{Arena, Record};
use self::hash_index::HashIndex;
use self::order::Order;
use crate::key::{self, KeyRange, RangeSet};
use crate::keyspace::Access;
use crate::value::{Kind, Merge, NEVER, Part, Value};

#[derive(Debug)]
pub(crate) struct Memtable {
    access: Access,
    arena: Arena,
    index: HashIndex,
    order: Order,
    /// They hide older runs only. What they covered here is gone.
    range_deletes: RangeSet,
    /// The point deletes in the order.
    deletes: usize,
    /// The latest expiry written, leaving out what never expires.
    last_expiry: Option<i64>,
    scratch: Vec<u8>,
}

/// An entry of the memtable, valid until the memtable is next changed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hit(Record);

impl Memtable {
    pub(crate) fn new(access: Access) -> Self {
        Self {
            access,
            arena: Arena::default(),
            index: HashIndex::default(),
            order: Order::new(access.prefix_rule()),
            range_deletes: RangeSet::default(),
            deletes: 0,
            last_expiry: None,
            scratch: Vec::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_entries() && self.range_deletes.is_empty()
    }

    /// Whether it has entries, as opposed to range deletes.
    pub(crate) fn has_entries(&self) -> bool {
        self.arena.records() > 0
    }

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.arena.memory()
            + self.index.memory()
            + self.order.memory()
            + self.range_deletes.memory()
            + self.scratch.capacity()
    }

    #[inline]
    pub(crate) fn range_deletes(&self) -> &RangeSet {
        &self.range_deletes
    }

    /// A memtable that hides the same, and has no entries.
    pub(crate) fn range_deletes_alone(&self) -> Self {
        Self { range_deletes: self.range_deletes.clone(), ..Self::new(self.access) }
    }

    pub(crate) fn last_expiry(&self) -> Option<i64> {
        self.last_expiry
    }

    #[inline(always)]
    pub(crate) fn find(&self, key: &[u8], hash: u64) -> Option<Hit> {
        let record = self.index.find(hash, |record| self.arena.has_key(record, key));
        record.filter(|&record| !self.arena.is_removed(record)).map(Hit)
    }

    #[inline(always)]
    pub(crate) fn value(&self, hit: Hit) -> Value<'_> {
        self.arena.value(hit.0)
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8], hash: u64) -> Option<Value<'_>> {
        self.find(key, hash).map(|hit| self.value(hit))
    }

    /// Starts loading the index word of `hash`.
    #[inline]
    pub(crate) fn prefetch_index(&self, hash: u64) {
        self.index.prefetch(hash);
    }

    /// Starts loading the record that `hash` probably belongs to, and says whether there is one.
    #[inline]
    pub(crate) fn prefetch_record(&self, hash: u64) -> bool {
        let record = self.index.find(hash, |_| true);
        record.inspect(|&record| self.arena.prefetch(record)).is_some()
    }

    /// Applies a value that is newer than all here. An operand is folded in if `merge` can do that.
    #[inline(always)]
    pub(crate) fn write(&mut self, key: &[u8], value: Value<'_>, merge: Option<&Merge>) {
        if value.kind.hides_older() {
            self.set(key, value)
        } else {
            self.merge(key, value.kind, value.expiry, value.bytes, merge)
        }
    }

    #[inline(always)]
    fn set(&mut self, key: &[u8], value: Value<'_>) {
        self.set_parts(key, value.kind, value.expiry, value.bytes);
    }

    /// A value that is passed whole would go through memory, also for the callers that never get here.
    fn set_parts(&mut self, key: &[u8], kind: Kind, expiry: i64, bytes: &[u8]) {
        let (value, hash) = (Value { kind, expiry, bytes }, key::hash(key));
        let record = match self.index.find(hash, |record| self.arena.has_key(record, key)) {
            Some(record) if !self.arena.is_removed(record) => {
                return self.overwrite(Hit(record), value);
            }
            Some(removed) => {
                self.arena.set_removed(removed, false);
                self.arena.set_value(removed, value);
                removed
            }
            None => {
                let record = self.arena.push(key, value);
                self.index.insert(hash, record);
                record
            }
        };
        self.deletes += usize::from(value.kind == Kind::Delete);
        self.note_expiry(value.expiry);
        self.order.insert(&mut self.arena, key, record);
    }

    #[inline(always)]
    pub(crate) fn overwrite(&mut self, Hit(record): Hit, value: Value<'_>) {
        self.deletes += usize::from(value.kind == Kind::Delete);
        self.deletes -= usize::from(self.arena.kind(record) == Kind::Delete);
        self.note_expiry(value.expiry);
        self.arena.set_value(record, value);
    }

    #[inline]
    fn note_expiry(&mut self, expiry: i64) {
        if expiry != NEVER {
            self.last_expiry = self.last_expiry.max(Some(expiry));
        }
    }

    fn merge(&mut self, key: &[u8], kind: Kind, expiry: i64, bytes: &[u8], merge: Option<&Merge>) {
        let operands = Value { kind, expiry, bytes };
        match self.find(key, key::hash(key)) {
            Some(hit) => operands.parts().for_each(|part| self.add_part(hit, part, merge)),
            None => self.set(key, operands),
        }
    }

    fn add_part(&mut self, hit: Hit, part: Part<'_>, merge: Option<&Merge>) {
        let old = self.arena.value(hit.0);
        if old.kind == Kind::Delete {
            return self.overwrite(hit, Value::put(part.bytes, part.expiry));
        }
        let can_fold = !old.kind.has_many_parts() && old.expiry == part.expiry;
        if can_fold && merge.is_some_and(Merge::is_append) {
            return self.arena.extend_value(hit.0, part.bytes, part.expiry);
        }

        self.scratch.clear();
        let (mut kind, expiry) = (old.kind, old.expiry.max(part.expiry));
        if let Some(fold) = merge.and_then(Merge::function).filter(|_| can_fold) {
            self.scratch.extend_from_slice(old.bytes);
            fold(&mut self.scratch, part.bytes);
        } else if kind.has_many_parts() && (expiry == NEVER) == (old.expiry == NEVER) {
            part.encode(&mut self.scratch);
            self.arena.extend_value(hit.0, &self.scratch, expiry);
            return self.note_expiry(expiry);
        } else {
            old.parts().chain([part]).for_each(|part| part.encode(&mut self.scratch));
            kind = Kind::of_parts(true, kind.hides_older());
        }
        self.arena.set_value(hit.0, Value { kind, expiry, bytes: &self.scratch });
        self.note_expiry(expiry);
    }

    /// With no older run to hide, nothing is remembered of the range.
    pub(crate) fn delete_range(&mut self, range: &KeyRange, has_older: bool) {
        if range.is_empty() {
            return;
        }
        self.deletes -= self.order.remove(&mut self.arena, range);
        if has_older {
            self.range_deletes.insert(range);
        }
    }

    /// Should come before a cursor over `range`, which is not empty, as long as writes go on.
    /// Without it, the cursor sorts copies.
    pub(crate) fn prepare(&mut self, range: &KeyRange) {
        self.order.prepare(&self.arena, range);
    }

    fn for_each(&self, mut visit: impl FnMut(&[u8], Value<'_>)) {
        let all = KeyRange::all();
        let mut cursor = MemtableCursor::new(self, &all, false);
        cursor.seek(&all);
        while let Some(key) = cursor.key() {
            visit(key, cursor.value());
            cursor.step();
        }
    }

    /// One memtable that reads as `newer` over `older`, which are sealed.
    pub(crate) fn combined(older: &Self, newer: &Self, merge: Option<&Merge>) -> Self {
        let mut both = Self::new(newer.access);
        for memtable in [older, newer] {
            memtable.range_deletes.iter().for_each(|range| both.delete_range(&range, true));
            memtable.for_each(|key, value| both.write(key, value, merge));
        }
        both
    }

    /// Gives back the space of closed windows and drained queues by copying what is left, if that
    /// is little enough to be a short pause. More than that is for a flush to sort out.
    pub(crate) fn reclaim(&mut self, has_older: bool) {
        const MOST_COPIED: usize = 1 << 16;
        let left = self.order.len() - if has_older { 0 } else { self.deletes };
        if left > MOST_COPIED || left * 4 >= self.arena.records() {
            return;
        }
        self.prepare(&KeyRange::all());
        let mut fresh = Self::new(self.access);
        self.for_each(|key, value| {
            if has_older || value.kind != Kind::Delete {
                fresh.set(key, value);
            }
        });
        if has_older {
            fresh.range_deletes = std::mem::take(&mut self.range_deletes);
        }
        *self = fresh;
    }
}
