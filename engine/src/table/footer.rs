//! The end of a table: all that stays in memory while it is open.

use std::sync::Arc;

use super::body::Body;
use super::checksum::page_len;
use super::file::TableFile;
use super::filter::Filter;
use super::index::TopIndex;
use super::properties::span_memory;
use super::{Metadata, Properties, TableReader, metadata};
use crate::encoding::{Decoder, Encoder, Envelope};
use crate::error::Result;
use crate::fs::UniqueId;
use crate::key::{KeyRange, RangeSet};

const ENVELOPE: Envelope = Envelope { magic: *b"SLKWtabl", name: "table footer" };
const TRAILER_LEN: usize = 8;

#[derive(Debug)]
pub(super) struct Footer {
    /// Of the file.
    pub(super) id: UniqueId,
    /// Where the body starts in it.
    pub(super) start: usize,
    pub(super) checksums: Vec<u32>,
    pub(super) top: TopIndex,
    pub(super) filter: Filter,
    pub(super) range_deletes: RangeSet,
    pub(super) properties: Properties,
    pub(super) spans: Vec<KeyRange>,
}

impl Footer {
    /// All that follows a body that ends at `body_end`.
    pub(super) fn encode(&self, body_end: usize) -> Vec<u8> {
        let mut tail = ENVELOPE.wrap(|out| {
            out.extend_from_slice(&self.id.to_bytes());
            out.put_len(self.start);
            self.checksums.iter().for_each(|&checksum| out.put_u32(checksum));
            self.top.encode(out);
            self.filter.encode(out);
            out.put_len(self.range_deletes.len());
            self.range_deletes.iter().for_each(|range| range.encode(out));
            self.properties.encode(&self.spans, out);
        });
        tail.put_i64(body_end as i64);
        tail
    }

    fn decode(input: &mut Decoder<'_>, body_end: usize, version: u32) -> Option<Self> {
        let id = UniqueId::decode(input)?;
        let start = if version > 1 { input.len()? } else { 0 };
        let checksums = (0..body_end.checked_sub(start)?.div_ceil(page_len(version)))
            .map(|_| input.u32())
            .collect::<Option<_>>()?;
        let top = TopIndex::decode(input, version)?;
        let filter = Filter::decode(input, body_end)?;
        let mut range_deletes = RangeSet::default();
        input.list(|input| KeyRange::decode(input).map(|range| range_deletes.insert(&range)))?;
        let (properties, spans) = Properties::decode(input)?;
        Some(Self { id, start, checksums, top, filter, range_deletes, properties, spans })
    }

    /// For a table that ends at `end`.
    pub(super) fn metadata(&mut self, end: u64, version: u32) -> Metadata {
        Metadata {
            start: self.start as u64,
            end,
            bounds: metadata::hull(&self.spans, &self.range_deletes),
            range_deletes: self.range_deletes.memory() as u64,
            is_outdated: version == 1 && !matches!(self.filter, Filter::None),
            properties: std::mem::take(&mut self.properties),
        }
    }
}

impl TableReader {
    /// Reads the footer of the table that ends at `end`.
    pub(super) fn open(file: &Arc<TableFile>, end: u64) -> Result<(Box<Self>, Metadata)> {
        let Some(trailer_at) = (end as usize).checked_sub(TRAILER_LEN) else {
            return Err(file.damaged(0, "a table is cut short"));
        };
        let body_end = Decoder::new(&file.read(trailer_at, TRAILER_LEN)?).i64();
        let body_end =
            body_end.and_then(|at| usize::try_from(at).ok()).filter(|&at| at < trailer_at);
        let Some(body_end) = body_end else {
            return Err(file.damaged(trailer_at, "the trailer points outside the file"));
        };
        let bytes = file.read(body_end, trailer_at - body_end)?;
        let (mut footer, version) =
            ENVELOPE.unwrap(&bytes, (&file.path(), body_end as u64), |input, version| {
                Some((Footer::decode(input, body_end, version)?, version))
            })?;
        if footer.id != file.id {
            let problem = format!("the file holds another table, {:?}", footer.id);
            return Err(file.damaged(body_end, &problem));
        }

        let metadata = footer.metadata(end, version);
        let Footer { start, checksums, top, filter, range_deletes, spans, .. } = footer;
        let memory = size_of::<Self>()
            + size_of_val(&checksums[..])
            + top.memory()
            + range_deletes.memory()
            + spans.iter().map(span_memory).sum::<usize>();
        let reader = Self {
            body: Body::new(file, start..body_end, version, checksums, metadata.properties.codec)?,
            top,
            // The lines of such a filter have no checksums.
            filter: if metadata.is_outdated { Filter::None } else { filter },
            memory_filter: None,
            range_deletes,
            spans,
            charge: file.charge(memory),
        };
        Ok((Box::new(reader), metadata))
    }
}
