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
        self.records.push(record);
        footprint.waiting += 1;
    }

    #[inline(always)]
    pub(super) fn is_joined(&self) -> bool {
        self.joined.get().is_some()
    }

    /// `list` as it would be with the records. While writes go on, that is slow: `take` them first.
    pub(super) fn joined<'a>(&'a self, list: &'a List, keys: Keys<'_>) -> &'a List {
        if self.records.is_empty() {
            return list;
        }
        self.joined.get_or_init(|| List::Short(list.sorted_with(keys, &self.records)))
    }

    pub(super) fn take(&mut self, footprint: &mut Footprint) -> Vec<Record> {
        footprint.waiting -= self.records.len();
        std::mem::take(self).records
    }
}
