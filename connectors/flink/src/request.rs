//! What Java sends: requests end to end, of which only the last may be a read. `Op.java` and
//! `Store.java` write them. Numbers are big-endian.
//!
//! ```text
//! op u8 | state u24 | key length u32 | value length u32 | key | value | expiry i64, if op >= 128
//! ```

use slackwater_state::raw::NEVER;

use crate::fault::{Fault, Result};

const HAS_EXPIRY: u8 = 0x80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Put,
    Append,
    Delete,
    DeletePrefix,
    /// The value is a `u32` count.
    Consume,
    /// The value is an `i64` time.
    AdvanceClock,
    Get,
    /// The key is a prefix. The value is a `u32` limit, and the key to start from.
    Scan,
    /// As `Scan`, leaving out the values.
    ScanKeys,
    /// The value is a `u32` limit.
    Peek,
}

#[derive(Debug)]
pub(crate) struct Request<'a> {
    pub(crate) op: Op,
    pub(crate) state: usize,
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
    pub(crate) expires_at: i64,
}

impl<'a> Request<'a> {
    /// Takes one off the front of `input`.
    #[inline(always)]
    pub(crate) fn take(input: &mut &'a [u8]) -> Result<Self> {
        use Op::*;
        const OPS: [Op; 10] =
            [Put, Append, Delete, DeletePrefix, Consume, AdvanceClock, Get, Scan, ScanKeys, Peek];
        let (head, key_len, value_len) = (take_u32(input)?, take_u32(input)?, take_u32(input)?);
        let code = (head >> 24) as u8;
        Ok(Self {
            op: *OPS.get(usize::from(code & !HAS_EXPIRY)).ok_or_else(malformed)?,
            state: head & 0xff_ffff,
            key: input.split_off(..key_len).ok_or_else(malformed)?,
            value: input.split_off(..value_len).ok_or_else(malformed)?,
            expires_at: if code & HAS_EXPIRY == 0 { NEVER } else { take_i64(input)? },
        })
    }
}

#[inline(always)]
pub(crate) fn take_u32(input: &mut &[u8]) -> Result<usize> {
    Ok(u32::from_be_bytes(take_array(input)?) as usize)
}

#[inline(always)]
pub(crate) fn take_i64(input: &mut &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(take_array(input)?))
}

#[inline(always)]
fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (head, rest) = input.split_first_chunk().ok_or_else(malformed)?;
    *input = rest;
    Ok(*head)
}

#[cold]
pub(crate) fn malformed() -> Fault {
    Fault::new("InvalidInput: a request to the native library is malformed")
}

/// The length of an answer, as Java counts it.
#[inline(always)]
pub(crate) fn array_len(bytes: &[u8]) -> Result<i32> {
    i32::try_from(bytes.len()).map_err(|_| {
        Fault::new(format_args!("Limit: a value of {} bytes fits no Java array", bytes.len()))
    })
}
