//! Records that wait outside their list until a read needs them in order.

use std::sync::OnceLock;

use super::arena::Record;
use super::leaf::Keys;
use super::list::{Footprint, List};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    records: Vec<Record>,
    /// The list with the records in it, made once by a reader that cannot change the memtable.
    joined: OnceLock<List>,
}

impl Backlog {
    #[inline(always)]
    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }

    #[inline(always)]
    pub(super) fn push(&mut self, record: Record, footprint: &mut Footprint) {
        if self.is_joined() {
            self.joined = OnceLock::new();
        }
        if self.records.len() == self.records.capacity() {
            self.grow(footprint);
        }
        self.records.push(record);
        footprint.waiting += 1;
    }

    #[inline(always)]
    pub(super) fn is_joined(&self) -> bool {
        self.joined.get().is_some()
    }

    /// `list` as it would be with the records. While writes go on, that is slow: move them to the list first.
    pub(super) fn joined<'a>(&'a self, list: &'a List, keys: Keys<'_>) -> &'a List {
        if self.records.is_empty() {
            return list;
        }
        self.joined.get_or_init(|| List::Short(list.sorted_with(keys, &self.records)))
    }

    #[cold]
    fn grow(&mut self, footprint: &mut Footprint) {
        footprint.memory -= self.memory();
        self.records.reserve(1);
        footprint.memory += self.memory();
    }

    fn memory(&self) -> usize {
        self.records.capacity() * size_of::<Record>()
    }

    /// Keeps room for as many as gather between two polls of a busy queue.
    pub(super) fn clear(&mut self, footprint: &mut Footprint) {
        const MOST_KEPT: usize = 1024;
        footprint.waiting -= self.records.len();
        footprint.memory -= self.memory();
        self.records.clear();
        self.records.shrink_to(MOST_KEPT);
        footprint.memory += self.memory();
        self.joined = OnceLock::new();
    }
}
