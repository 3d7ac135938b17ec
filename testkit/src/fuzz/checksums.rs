//! Makes the checksums of an edited file right again, from the formats as they are documented.

use crc32fast::hash;
use slackwater_engine::varint;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const ENVELOPE_HEADER_LEN: usize = 16;
const ID_LEN: usize = 16;

/// A manifest, a checkpoint file or a table's footer.
pub(super) fn repair_envelope(bytes: &mut [u8]) -> Option<()> {
    let (payload, checksum) = bytes.get_mut(ENVELOPE_HEADER_LEN..)?.split_last_chunk_mut()?;
    *checksum = hash(payload).to_le_bytes();
    Some(())
}

/// Each table of the file, from the last on.
pub(super) fn repair_tables(mut bytes: &mut [u8]) -> Option<()> {
    while !bytes.is_empty() {
        let start = repair_last_table(bytes)?;
        bytes = &mut bytes[..start];
    }
    Some(())
}

/// Gives where it starts. Offsets are from the start of the file, so `body` has earlier tables too.
fn repair_last_table(bytes: &mut [u8]) -> Option<usize> {
    const PAGE_LEN: usize = 256 << 10;
    let (rest, body_end) = bytes.split_last_chunk_mut()?;
    let (body, footer) = rest.split_at_mut_checked(u64::from_le_bytes(*body_end) as usize)?;
    let (id, rest) = footer.get_mut(ENVELOPE_HEADER_LEN..)?.split_first_chunk_mut::<ID_LEN>()?;
    let mut after_start = &*rest;
    let start = take_len(&mut after_start)?;
    let (pages_at, pages) =
        (rest.len() - after_start.len(), body.get(start..)?.len().div_ceil(PAGE_LEN));
    let (pages, rest) = rest[pages_at..].split_at_mut_checked(4 * pages)?;
    if let Some(filter) = repair_index(body, rest) {
        repair_filter(body, u64::from_le_bytes(*id.first_chunk()?), &rest[filter..]);
    }
    for (page, checksum) in body[start..].chunks(PAGE_LEN).zip(pages.as_chunks_mut().0) {
        *checksum = hash(page).to_le_bytes();
    }
    repair_envelope(footer).map(|()| start)
}

fn entries_checksum(body: &[u8], offset: usize, len: usize) -> [u8; 4] {
    let entries = body.get(offset..).and_then(|rest| rest.get(..len)).unwrap_or_default();
    (if len <= 240 { xxh3_64(entries) as u32 } else { hash(entries) }).to_le_bytes()
}

fn take_len(input: &mut &[u8]) -> Option<usize> {
    varint::take(input)?.try_into().ok()
}

/// The offset and length in a handle, and where its checksum is. The `input` ends at `end`.
fn take_handle(input: &mut &[u8], end: usize) -> Option<[usize; 3]> {
    let (offset, len, _) = (take_len(input)?, take_len(input)?, take_len(input)?);
    let checksum_at = end - input.len();
    input.split_off(..4).map(|_| [offset, len, checksum_at])
}

/// The value of an entry.
fn take_value<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (key_len, len_and_tag) = (take_len(input)?, take_len(input)?);
    let expiry_len = len_and_tag & 8;
    input.split_off(..key_len.checked_add(expiry_len)?)?;
    input.split_off(..len_and_tag >> 4)
}

/// `top` starts with the footer's handles. It gives their length.
fn repair_index(body: &mut [u8], top: &mut [u8]) -> Option<usize> {
    let mut input = &*top;
    let handles = (0..take_len(&mut input)?).map(|_| {
        let key_len = take_len(&mut input)?;
        input.split_off(..key_len).and_then(|_| take_handle(&mut input, top.len()))
    });
    let handles: Vec<_> = handles.collect::<Option<_>>()?;
    let top_len = top.len() - input.len();
    for [offset, len, checksum_at] in handles {
        repair_index_block(body, offset, len);
        top[checksum_at..][..4].copy_from_slice(&entries_checksum(body, offset, len));
    }
    Some(top_len)
}

fn repair_index_block(body: &mut [u8], start: usize, len: usize) -> Option<()> {
    let block = body.get(start..)?.get(..len)?.to_vec();
    let mut entries = &block[..];
    for _ in 0..u16::from_le_bytes(*block.last_chunk()?) {
        let mut handle = take_value(&mut entries)?;
        let end = start + len - entries.len();
        let [offset, len, checksum_at] = take_handle(&mut handle, end)?;
        let checksum = entries_checksum(body, offset, len);
        body[checksum_at..][..4].copy_from_slice(&checksum);
    }
    Some(())
}

/// `described` starts with the footer's description of the filter.
fn repair_filter(body: &mut [u8], id: u64, mut described: &[u8]) -> Option<()> {
    let input = &mut described;
    let (index_lines, bloom_lines) = match input.split_off_first()? {
        1 => (take_len(input)?, 0),
        2 => (0, take_len(input)?),
        3 => {
            let _rule = (input.split_off_first()?, take_len(input)?, input.split_off_first()?);
            (take_len(input)?, take_len(input)?)
        }
        4 => {
            return (1..=take_len(input)?).try_for_each(|from_end| {
                let start = body.len().checked_sub(128 * from_end)?;
                repair_line(&mut body[start..][..128], 124, id, start);
                Some(())
            });
        }
        _ => return None,
    };
    for from_end in 1..=index_lines.checked_add(bloom_lines)? {
        let start = body.len().checked_sub(64 * from_end)?;
        let mut line: [u8; 64] = *body[start..].first_chunk()?;
        for id in (0..5).filter(|_| from_end <= index_lines) {
            let len = u16::from_le_bytes(line[10..].as_chunks().0[id]);
            let len = len % if len & 1 << 14 == 0 { 1 << 14 } else { 1 << 13 };
            let offset = u32::from_le_bytes(line[20..].as_chunks().0[id]);
            line[40..].as_chunks_mut().0[id] = entries_checksum(body, offset as usize, len.into());
        }
        repair_line(&mut line, if from_end <= index_lines { 20 } else { 60 }, id, start);
        body[start..][..64].copy_from_slice(&line);
    }
    Some(())
}

/// The checksum at its end is of its first `summed` bytes.
fn repair_line(line: &mut [u8], summed: usize, id: u64, start: usize) {
    let checksum = xxh3_64_with_seed(&line[..summed], id.rotate_left(32) ^ start as u64) as u32;
    line.last_chunk_mut().into_iter().for_each(|end| *end = checksum.to_le_bytes());
}

/// A frame that claims more than the log has is made to end with it.
pub(super) fn repair_log(bytes: &mut [u8], manifest: &[u8], number: u64) -> Option<()> {
    let store = &manifest[ENVELOPE_HEADER_LEN..][..ID_LEN];
    let seed = xxh3_64(&[store, &number.to_le_bytes()].concat());
    let mut offset = ENVELOPE_HEADER_LEN + 4;
    while offset < bytes.len() {
        let (header, rest) = bytes[offset..].split_first_chunk_mut::<8>()?;
        let (length, payload) = match u32::from_le_bytes(*header.last_chunk()?) {
            u32::MAX => (u32::MAX, rest.get(..8)?),
            length => {
                let payload = rest.get(..length as usize).unwrap_or(rest);
                (payload.len() as u32, payload)
            }
        };
        let checksum = xxh3_64_with_seed(payload, seed ^ offset as u64) as u32 ^ length;
        header.copy_from_slice([checksum, length].map(u32::to_le_bytes).as_flattened());
        offset += header.len() + payload.len();
    }
    Some(())
}
