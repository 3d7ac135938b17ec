//! Merges layers into tables, leaving out what no read could see.

use std::sync::atomic::Ordering;

use super::older::OlderKeys;
use super::range_deletes::RangeDeletes;
use super::{Lookups, Policy};
use crate::error::{Error, ErrorKind, Result};
use crate::key::{Key, KeyRange};
use crate::read::{Layers, Merger, View};
use crate::sync::AtomicBool;
use crate::table::{Codec, FilterRoom, Layout, TableBuilder, TableWriter};
use crate::tree::VirtualTable;
use crate::value::{Kind, MergeBuffer, Value};

#[derive(Debug)]
pub(crate) struct Output<'a, 'w> {
    pub(crate) writer: &'a mut TableWriter<'w>,
    /// For the tables' filters in memory, if they need any.
    pub(crate) filter_room: Option<&'a mut FilterRoom>,
    pub(crate) policy: Policy,
    pub(crate) input: View<'a>,
    /// An estimate of the input.
    pub(crate) bytes: u64,
    /// The runs that are older than the input. Deletes are kept only to hide these.
    pub(crate) older: &'a Layers,
    pub(crate) table_len: u64,
    pub(crate) codec: Codec,
    pub(crate) is_cancelled: &'a AtomicBool,
}

impl Output<'_, '_> {
    pub(crate) fn write_all(mut self) -> Result<Vec<VirtualTable>> {
        let (mut tables, mut rest) = (Vec::new(), KeyRange::all());
        while !rest.is_empty() {
            let (done, table) = self.write_table(rest.start())?;
            tables.extend(table);
            rest = rest.beyond(&done, false);
        }
        Ok(tables)
    }

    /// Writes at most one table from `start` on, and says which keys that has dealt with.
    pub(crate) fn write_table(&mut self, start: &[u8]) -> Result<(KeyRange, Option<VirtualTable>)> {
        let views = (self.input, View { layers: self.older, ..self.input });
        let mut deletes =
            RangeDeletes::new(views, start, self.policy.most_deleted_keys(self.input))?;
        let mut merger = Merger::new(self.input, KeyRange::starting_at(start), false)?;
        let (mut builder, mut merge_buffer) = (None::<TableBuilder>, MergeBuffer::default());
        let older = &mut OlderKeys::new(&self.older.runs);
        let end = loop {
            self.check_not_cancelled()?;
            let deleted = if deletes.has_keys() { deletes.take_key(merger.key())? } else { None };
            let Some(key) = deleted.as_deref().or(merger.key()) else { break None };
            if let Some(full) = builder.as_ref().filter(|builder| builder.is_full(self.table_len))
                && let Some(end) = full.end_before(key)
                && end > start
            {
                break Some(Key::from_slice(end));
            }
            let is_in_input = deleted.is_none() || merger.key() == Some(key);
            let kept = match is_in_input {
                true => self.merged(&merger, key, deleted.is_some(), older, &mut merge_buffer),
                false => Some(Value::DELETE),
            };
            if let Some(value) = kept
                && !self.begun(&mut builder)?.add(key, value)?
            {
                return Err(merger.out_of_order());
            }
            if is_in_input {
                merger.step()?;
            }
            if let Some(builder) = builder.as_mut().filter(|_| !deletes.has_keys()) {
                self.copy_while_alone(&mut merger, older, builder)?;
            }
        };

        let done = KeyRange::between(start, end.as_deref());
        let range_deletes = deletes.finish(&done)?;
        if !range_deletes.is_empty() {
            self.begun(&mut builder)?;
        }
        let is_small = self.is_small();
        let room = self.filter_room.as_deref_mut().filter(|_| !is_small);
        let table =
            builder.map(|it| self.writer.end(it, range_deletes, &done, room)).transpose()?;
        let table = table.and_then(|table| VirtualTable::new(table, &done));
        Ok((done, table))
    }

    /// What stands for all the input's values of `key`. `is_deleted` says that it must hide older ones.
    #[inline(always)]
    fn merged<'v>(
        &self,
        merger: &'v Merger<'_>,
        key: &[u8],
        is_deleted: bool,
        older: &mut OlderKeys<'_>,
        merge_buffer: &'v mut MergeBuffer,
    ) -> Option<Value<'v>> {
        let (header, newest) = (self.input.header, merger.newest());
        if newest.kind == Kind::Put && self.is_live(key, newest) {
            return Some(newest);
        }
        if newest.kind == Kind::Delete {
            return older.may_hold(key).then_some(newest);
        }
        let values = merger.values().chain(is_deleted.then_some(Value::DELETE));
        merge_buffer.gather(values, header.clock.at(key));
        merge_buffer.stored(header.merge(), !older.may_hold(key))
    }

    #[inline(always)]
    fn check_not_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Closed, "the store is closing"));
        }
        Ok(())
    }

    #[inline(always)]
    fn is_live(&self, key: &[u8], value: Value<'_>) -> bool {
        !self.input.header.clock.has_expired(key, value.expiry)
    }

    /// The usual flush has one layer, whose entries need no more than copying.
    #[inline(always)]
    fn copy_while_alone(
        &self,
        merger: &mut Merger<'_>,
        older: &mut OlderKeys<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let mut outcome = Ok(());
        merger.take_while_alone(
            #[inline(always)]
            |key, mut value| {
                match value.kind {
                    Kind::Put => {}
                    Kind::Delete | Kind::Operand if older.may_hold(key) => {}
                    Kind::Delete => return !self.is_cancelled.load(Ordering::Relaxed),
                    // Merging into an absent value gives the operand.
                    Kind::Operand => value.kind = Kind::Put,
                    Kind::Operands | Kind::Parts => return false,
                }
                self.is_live(key, value)
                    && !builder.is_at_end_of_block()
                    && builder.add(key, value).map_err(|error| outcome = Err(error)) == Ok(true)
            },
        )?;
        outcome
    }

    #[inline(always)]
    fn begun<'b>(&mut self, builder: &'b mut Option<TableBuilder>) -> Result<&'b mut TableBuilder> {
        match builder {
            Some(builder) => Ok(builder),
            None => Ok(builder.insert(self.begin_table()?)),
        }
    }

    fn is_small(&self) -> bool {
        self.bytes <= self.policy.most_shared_len()
    }

    #[cold]
    fn begin_table(&mut self) -> Result<TableBuilder> {
        let layout = Layout {
            access: self.input.header.definition.access,
            codec: self.codec,
            // The lookups of a batch overlap their waits, and gain nothing from a larger table.
            may_inline: self.policy.lookups != Lookups::InBatches,
            least_sample_stride: self.policy.least_sample_stride(),
        };
        self.writer.begin(layout, self.is_small())
    }
}
