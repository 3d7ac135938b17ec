//! Makes the checksums of an edited file right again, from the formats as they are documented.

use crc32fast::hash;

const ENVELOPE_HEADER_LEN: usize = 16;
const ID_LEN: usize = 16;

/// A manifest, a checkpoint file or a table's summary.
pub(super) fn repair_envelope(bytes: &mut [u8]) -> Option<()> {
    let (payload, checksum) = bytes.get_mut(ENVELOPE_HEADER_LEN..)?.split_last_chunk_mut()?;
    *checksum = hash(payload).to_le_bytes();
    Some(())
}

pub(super) fn repair_table(bytes: &mut [u8]) -> Option<()> {
    const PAGE_LEN: usize = 4096;
    let (rest, body_len) = bytes.split_last_chunk_mut()?;
    let (body, summary) = rest.split_at_mut_checked(u64::from_le_bytes(*body_len) as usize)?;
    let checksums = summary.get_mut(ENVELOPE_HEADER_LEN + ID_LEN..)?.as_chunks_mut().0;
    for (page, checksum) in body.chunks(PAGE_LEN).zip(checksums) {
        *checksum = hash(page).to_le_bytes();
    }
    repair_envelope(summary)
}

/// A frame that claims more than the log has is made to end with it.
pub(super) fn repair_log(bytes: &mut [u8], manifest: &[u8], number: u64) -> Option<()> {
    let store = &manifest[ENVELOPE_HEADER_LEN..][..ID_LEN];
    let mut offset = ENVELOPE_HEADER_LEN + 4;
    while offset < bytes.len() {
        let (header, rest) = bytes[offset..].split_first_chunk_mut::<20>()?;
        let len = rest.len().min(u32::from_le_bytes(*header[4..].first_chunk()?) as usize);
        header[4..8].copy_from_slice(&(len as u32).to_le_bytes());
        header[16..].copy_from_slice(&hash(&rest[..len]).to_le_bytes());
        let covered = [store, &number.to_le_bytes(), &(offset as u64).to_le_bytes(), &header[4..]];
        let checksum = hash(&covered.concat());
        header[..4].copy_from_slice(&checksum.to_le_bytes());
        offset += header.len() + len;
    }
    Some(())
}
