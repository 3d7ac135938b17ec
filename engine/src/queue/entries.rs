//! A head batch's entries, in the form that tables and timer buffers have, so that whole stretches are copied
//! in one move.

use crate::encoding::Decoder;
use crate::raw;
use crate::value::{Kind, TAG_EXPIRES, Value};

/// Where an entry starts.
pub(super) type Record = u32;

/// Merges can grow a value beyond what one write may hold, and beyond what records can refer to.
pub(super) const MOST_POLLED_LEN: usize = 1 << 30;

#[derive(Debug, Default)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    /// Spares most polls a look at the next entry.
    has_removed: bool,
}

impl Entries {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity()
    }

    /// Keeps the memory, up to `most_kept`.
    pub(super) fn clear(&mut self, most_kept: usize) {
        self.bytes.clear();
        self.has_removed = false;
        self.bytes.shrink_to(most_kept);
    }

    #[inline(always)]
    pub(super) fn push(&mut self, key: &[u8], value: Value<'_>) -> Record {
        let record = self.len() as Record;
        value.encode_entry(key, &mut self.bytes);
        record
    }

    /// Appends encoded entries and shows each. False if they are malformed.
    #[inline(always)]
    pub(super) fn extend(
        &mut self,
        encoded: &[u8],
        mut visit: impl FnMut(Record, &[u8], Value<'_>),
    ) -> bool {
        self.bytes.extend_from_slice(encoded);
        let (mut rest, end) = (Decoder::new(encoded), self.len());
        while rest.remaining() > 0 {
            let record = (end - rest.remaining()) as Record;
            let Some((key, value)) = Value::decode_entry(&mut rest) else { return false };
            visit(record, key, value);
        }
        true
    }

    #[inline(always)]
    pub(super) fn get(&self, record: Record) -> (&[u8], Value<'_>) {
        let entry = Value::decode_entry(&mut Decoder::new(&self.bytes[record as usize..]));
        entry.unwrap_or_else(|| unreachable!("the entry was decoded when it was added"))
    }

    #[inline(always)]
    pub(super) fn key(&self, record: Record) -> &[u8] {
        self.get(record).0
    }

    /// The tag is in the first byte after the key's length.
    #[inline(always)]
    fn tag_at(&self, record: Record) -> usize {
        let mut at = record as usize;
        while self.bytes[at] >= 0x80 {
            at += 1;
        }
        at + 1
    }

    /// Whether it is a put, if it is a delete or a put that never expires.
    #[inline(always)]
    pub(super) fn is_put_if_plain(&self, record: Record) -> Option<bool> {
        let tag = self.bytes[self.tag_at(record)] & (TAG_EXPIRES | KIND);
        (tag <= Kind::Delete as u8).then_some(tag == Kind::Put as u8)
    }

    /// For what was a put.
    #[inline(always)]
    pub(super) fn is_removed(&self, record: Record) -> bool {
        self.has_removed && self.kind(record) != Kind::Put
    }

    #[inline(always)]
    pub(super) fn kind(&self, record: Record) -> Kind {
        let kind = Kind::from_tag(self.bytes[self.tag_at(record)]);
        kind.unwrap_or_else(|| unreachable!("the entry was decoded when it was added"))
    }

    #[inline(always)]
    pub(super) fn set_kind(&mut self, record: Record, kind: Kind) {
        let at = self.tag_at(record);
        self.bytes[at] = self.bytes[at] & !KIND | kind as u8;
    }

    pub(super) fn remove(&mut self, record: Record) {
        self.set_kind(record, Kind::Delete);
        self.has_removed = true;
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, record: Record) {
        // A short entry often crosses into the next cache line.
        raw::prefetch(&self.bytes, record as usize);
        raw::prefetch(&self.bytes, record as usize + 19);
    }
}

const KIND: u8 = 7;
