//! A bloom filter in which each key sets 6 of the 480 bits of one line.

use super::{Line, Lines, PAYLOAD_LEN, line_of};
use crate::error::Result;
use crate::table::Reading;
use crate::table::body::Body;

const BITS_PER_KEY: usize = 10;
const LINE_BITS: usize = 8 * PAYLOAD_LEN;
const PROBES: u32 = 6;

#[derive(Debug, Clone, Copy)]
pub(in crate::table) struct Bloom(pub(super) Lines);

#[inline(always)]
fn bits(hash: u64) -> impl Iterator<Item = (usize, u8)> {
    // The high half chose the line, so the bits are mixed up from the low half.
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..PROBES)
        .map(move |probe| ((mixed << (9 * probe) >> 48) as usize * LINE_BITS) >> 16)
        .map(|bit| (bit / 8, 1 << (bit % 8)))
}

impl Bloom {
    pub(super) fn lines_for(keys: usize) -> usize {
        keys * BITS_PER_KEY / LINE_BITS + 1
    }

    #[inline(always)]
    pub(super) fn insert(lines: &mut [Line], hash: u64) {
        let line = &mut lines[line_of(hash, lines.len())];
        bits(hash).for_each(|(byte, bit)| line[byte] |= bit);
    }

    #[inline]
    pub(super) fn may_hold(self, body: &Body, hash: u64, reading: Reading<'_>) -> Result<bool> {
        let line = self.0.read::<PAYLOAD_LEN>(body, self.0.home(hash), reading)?;
        Ok(bits(hash).fold(true, |all, (byte, bit)| all & (line[byte] & bit != 0)))
    }
}
