//! The unit that a log is written and checked in. It holds whole batches.
//!
//! ```text
//! header checksum (4) | payload length (4) | synced length (8) | payload checksum (4) | payload
//! ```
//!
//! The header's checksum also covers the store's id, the log's number and the frame's offset, so
//! neither stale blocks nor a value that looks like a frame can pass for one. The synced length
//! says how much of the log was durable when the frame was written. That tells damage from a torn
//! write.

use crate::encoding::{Decoder, Envelope};
use crate::fs::UniqueId;

/// A log starts with this, round an empty payload.
pub(super) const ENVELOPE: Envelope = Envelope { magic: *b"SLKWwlog", name: "log" };
pub(super) const HEADER_LEN: usize = 20;

/// Makes and recognises the frames of one log.
#[derive(Debug, Clone, Copy)]
pub(super) struct Framing {
    pub(super) store: UniqueId,
    pub(super) number: u64,
}

#[derive(Debug)]
struct Header {
    len: usize,
    payload_checksum: u32,
}

impl Framing {
    fn header_checksum(self, offset: u64, fields: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for part in
            [&self.store.to_bytes()[..], &self.number.to_le_bytes(), &offset.to_le_bytes(), fields]
        {
            hasher.update(part);
        }
        hasher.finalize()
    }

    /// Fills in the header at the start of `frame`.
    pub(super) fn finish(self, frame: &mut [u8], offset: u64, synced_len: u64) {
        let (header, payload) = frame.split_at_mut(HEADER_LEN);
        header[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[8..16].copy_from_slice(&synced_len.to_le_bytes());
        header[16..].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = self.header_checksum(offset, &header[4..]);
        header[..4].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The sound header at `offset`, if it says that at least `least_synced` bytes were durable.
    fn header_at(self, log: &[u8], offset: usize, least_synced: u64) -> Option<Header> {
        let bytes = log.get(offset..)?.get(..HEADER_LEN)?;
        let mut input = Decoder::new(bytes);
        let (checksum, len, synced_len) =
            (input.u32()?, input.u32()? as usize, input.i64()? as u64);
        let is_sound = (least_synced..=offset as u64).contains(&synced_len)
            && checksum == self.header_checksum(offset as u64, &bytes[4..]);
        is_sound.then_some(Header { len, payload_checksum: input.u32()? })
    }

    /// The payload of the sound frame at `offset`.
    pub(super) fn payload_at(self, log: &[u8], offset: usize) -> Option<&[u8]> {
        let header = self.header_at(log, offset, 0)?;
        let payload = log[offset + HEADER_LEN..].get(..header.len)?;
        (crc32fast::hash(payload) == header.payload_checksum).then_some(payload)
    }

    /// Whether a later frame says that the byte at `offset` was durable.
    pub(super) fn was_synced(self, log: &[u8], offset: usize) -> bool {
        (offset..log.len()).any(|later| self.header_at(log, later, offset as u64 + 1).is_some())
    }
}
