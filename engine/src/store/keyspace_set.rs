//! A store's keyspaces, and what they take together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::KeyspaceData;
use crate::buffer::{Base, BufferMemory};
use crate::error::{Error, ErrorKind, Result};
use crate::keyspace::{Header, Keyspace};
use crate::read::Layers;
use crate::resources::Account;

/// An id is not used again until the store is reopened.
#[derive(Debug)]
pub(super) struct KeyspaceSet {
    /// Tells this opening's handles from all others in the process.
    pub(super) store: u32,
    by_id: Vec<Option<Box<Member>>>,
    ids_by_name: BTreeMap<String, u32>,
    /// The ids of keyspaces that the replayed log has dropped. They do not count against the limit.
    dropped_before_opening: usize,
    /// The store's limit for all write buffers, and what they are charged to.
    buffer_limit: usize,
    account: Arc<Account>,
    /// The sum of what the members have `counted`. Only those that were used since are counted again,
    /// so idle keyspaces cost a write nothing.
    total: Usage,
    used: Vec<u32>,
}

#[derive(Debug)]
struct Member {
    data: KeyspaceData,
    /// None while it is among the `used`.
    counted: Option<Usage>,
}

/// What decides when to seal.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    /// The bytes that sealing would hand to the flush, and those of them that are only set aside.
    pub(super) unsealed: usize,
    pub(super) reserved: usize,
    /// The part of the latter that has gone to values from before the last checkpoint.
    pub(super) carried: usize,
    /// The part of the rest that is in [hot](crate::buffer::WriteBuffer::is_hot) memtables.
    pub(super) hot: usize,
    /// The number of writes that have added to that, as opposed to changing what was there.
    pub(super) additions: usize,
    /// The bytes that polls have consumed in keyspaces with tables.
    pub(super) consumed: usize,
    /// The keyspaces that snapshots have left with so many memtables that reads get slow.
    pub(super) fragmented: usize,
}

impl Usage {
    fn of(data: &KeyspaceData) -> Self {
        const MOST_UNSEALED_MEMTABLES: usize = 12;
        let BufferMemory { reserved, carried, additions, .. } = data.buffer.memory();
        let frozen = data.base().unsealed_memtables().iter();
        let unsealed = data.unsealed_memory();
        Self {
            unsealed,
            reserved,
            carried,
            hot: if data.buffer.is_hot() { unsealed - reserved } else { 0 },
            additions: additions + frozen.map(|it| it.additions()).sum::<usize>(),
            consumed: if data.base().layers.runs.is_empty() { 0 } else { data.consumed },
            fragmented: usize::from(data.base().unsealed > MOST_UNSEALED_MEMTABLES),
        }
    }

    fn combine(&mut self, other: Self, combine: fn(usize, usize) -> usize) {
        *self = Self {
            unsealed: combine(self.unsealed, other.unsealed),
            reserved: combine(self.reserved, other.reserved),
            carried: combine(self.carried, other.carried),
            hot: combine(self.hot, other.hot),
            additions: combine(self.additions, other.additions),
            consumed: combine(self.consumed, other.consumed),
            fragmented: combine(self.fragmented, other.fragmented),
        };
    }
}

impl Member {
    #[inline(always)]
    fn using(&mut self, id: u32, total: &mut Usage, used: &mut Vec<u32>) -> &mut KeyspaceData {
        if self.counted.is_some() {
            self.uncount(id, total, used);
        }
        &mut self.data
    }

    #[cold]
    fn uncount(&mut self, id: u32, total: &mut Usage, used: &mut Vec<u32>) {
        total.combine(self.counted.take().unwrap_or_default(), |sum, part| sum - part);
        used.push(id);
    }
}

impl KeyspaceSet {
    pub(super) fn new(buffer_limit: usize, account: &Arc<Account>) -> Self {
        static OPENINGS: AtomicU32 = AtomicU32::new(0);
        Self {
            store: OPENINGS.fetch_add(1, Ordering::Relaxed),
            by_id: Vec::new(),
            ids_by_name: BTreeMap::new(),
            dropped_before_opening: 0,
            buffer_limit,
            account: account.clone(),
            total: Usage::default(),
            used: Vec::new(),
        }
    }

    /// Must follow the replay of a log, which may have renamed and dropped keyspaces.
    pub(super) fn finish_replay(&mut self) {
        self.ids_by_name =
            self.iter().map(|(id, data)| (data.definition().name.clone(), id)).collect();
        self.dropped_before_opening = self.by_id.len() - self.iter().count();
    }

    #[inline(always)]
    pub(super) fn get(&self, keyspace: Keyspace) -> Result<&KeyspaceData> {
        match self.by_id.get(keyspace.id as usize) {
            Some(Some(member)) if keyspace.store == self.store => Ok(&member.data),
            _ => Err(Keyspace::unknown()),
        }
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, keyspace: Keyspace) -> Result<&mut KeyspaceData> {
        match self.by_id.get_mut(keyspace.id as usize) {
            Some(Some(member)) if keyspace.store == self.store => {
                Ok(member.using(keyspace.id, &mut self.total, &mut self.used))
            }
            _ => Err(Keyspace::unknown()),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ids_by_name.len()
    }

    #[inline]
    pub(super) fn handle(&self, id: u32) -> Keyspace {
        Keyspace { store: self.store, id }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &KeyspaceData)> {
        (0..).zip(&self.by_id).filter_map(|(id, member)| Some((id, &member.as_ref()?.data)))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut KeyspaceData)> {
        let Self { by_id, total, used, .. } = self;
        let members = (0..).zip(by_id);
        members.filter_map(|(id, member)| Some((id, member.as_mut()?.using(id, total, used))))
    }

    /// Counting also charges the budget with the write buffers.
    pub(super) fn usage(&mut self) -> Usage {
        self.usage_after(|_| {})
    }

    /// `prepare` sees each keyspace that was used since the last count.
    pub(super) fn usage_after(&mut self, mut prepare: impl FnMut(&mut KeyspaceData)) -> Usage {
        for id in self.used.drain(..) {
            let Some(member) = &mut self.by_id[id as usize] else { continue };
            prepare(&mut member.data);
            member.data.buffer.recount();
            self.total
                .combine(*member.counted.insert(Usage::of(&member.data)), |sum, part| sum + part);
        }
        self.total
    }

    pub(super) fn named(&self, name: &str) -> Option<(Keyspace, &KeyspaceData)> {
        let keyspace = self.handle(*self.ids_by_name.get(name)?);
        Some((keyspace, self.get(keyspace).ok()?))
    }

    /// Those whose names start with `prefix`, by name.
    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = u32> {
        let from = self.ids_by_name.range(prefix.to_owned()..);
        from.take_while(move |(name, _)| name.starts_with(prefix)).map(|(_, &id)| id)
    }

    pub(super) fn note_rename(&mut self, keyspace: Keyspace, old: &str, new: &str) {
        self.ids_by_name.remove(old);
        self.ids_by_name.insert(new.to_owned(), keyspace.id);
    }

    /// The id that [`Self::add`] will give, if there is room for another keyspace.
    pub(super) fn next_id(&self) -> Result<u32> {
        const MOST: usize = 1 << 16;
        if self.by_id.len() - self.dropped_before_opening < MOST {
            return Ok(self.by_id.len() as u32);
        }
        let message = format!(
            "a store has at most {MOST} keyspaces, counting those dropped since it was opened"
        );
        Err(Error::new(ErrorKind::Limit, message))
    }

    pub(super) fn add(&mut self, header: Header, layers: Layers) -> Keyspace {
        let data =
            KeyspaceData::new(Base::new(header, layers, self.buffer_limit, self.account.charge(0)));
        let id = self.by_id.len() as u32;
        self.ids_by_name.insert(data.definition().name.clone(), id);
        self.by_id.push(Some(Box::new(Member { data, counted: None })));
        self.used.push(id);
        self.handle(id)
    }

    pub(super) fn remove(&mut self, keyspace: Keyspace) {
        if let Some(mut member) = self.by_id[keyspace.id as usize].take() {
            let data = member.using(keyspace.id, &mut self.total, &mut self.used);
            self.ids_by_name.remove(&data.definition().name);
        }
    }
}
