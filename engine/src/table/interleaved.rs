//! Writes a queue's table from entries in the queue's order, filling one block for each group at a
//! time. Nothing needs a table's data blocks to lie in key order, and this spares putting them so.

use super::block::{BLOCK_LEN, BlockBuilder, Handle};
use super::builder::TableBuilder;
use crate::error::Result;
use crate::key::Key;
use crate::value::Value;

pub(crate) struct InterleavedBuilder {
    table: TableBuilder,
    groups: Vec<Group>,
}

#[derive(Default)]
struct Group {
    first_key: Option<Key>,
    data: BlockBuilder,
    /// Each finished block, with its last key.
    blocks: Vec<(Key, Handle)>,
}

impl InterleavedBuilder {
    /// About what it takes beside the table's own builder.
    pub(crate) fn memory(groups: usize, table_len: usize) -> usize {
        groups * 2 * BLOCK_LEN + table_len / BLOCK_LEN * 2 * size_of::<(Key, Handle)>()
    }

    /// `table` is empty, and a queue's.
    pub(crate) fn new(table: TableBuilder, groups: usize) -> Self {
        Self { table, groups: std::iter::repeat_with(Group::default).take(groups).collect() }
    }

    /// The keys of one group must ascend, and be below those of all groups with a higher number.
    #[inline(always)]
    pub(crate) fn add(&mut self, group: usize, key: &[u8], value: Value<'_>) -> Result<()> {
        let group = &mut self.groups[group];
        group.first_key.get_or_insert_with(|| Key::from_slice(key));
        group.data.add(key, value);
        self.table.profile.add(key, value);
        if group.data.len() >= BLOCK_LEN {
            group.end_block(&mut self.table)?;
        }
        Ok(())
    }

    /// The table, with only its range deletes still to come.
    pub(crate) fn into_table(self) -> Result<TableBuilder> {
        let Self { mut table, groups } = self;
        let mut previous = None::<Key>;
        for mut group in groups {
            group.end_block(&mut table)?;
            let Some(first) = &group.first_key else { continue };
            table.profile.follow_spans(previous.as_deref(), first);
            for (last_key, handle) in group.blocks {
                table.index_block(&last_key, handle)?;
                previous = Some(last_key);
            }
        }
        Ok(table)
    }
}

impl Group {
    #[inline(never)]
    fn end_block(&mut self, table: &mut TableBuilder) -> Result<()> {
        let Some(last_key) = self.data.last_key().map(Key::from_slice) else { return Ok(()) };
        self.blocks.push((last_key, self.data.finish(|block| table.pages.write_data(block))?));
        Ok(())
    }
}
