//! Encoded bytes that outlive their call, as those bound for another thread do. Most are short, and
//! memory that one thread allocates and another frees is dear.

use std::cell::Cell;

use smallvec::SmallVec;

use crate::{EncodeAs, Result};

pub(crate) type Owned = SmallVec<[u8; 24]>;

/// What `encode` writes to an empty buffer, and what it returns.
#[inline]
pub(crate) fn owned_with<T>(encode: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<(Owned, T)> {
    const MOST_COPIED: usize = 1 << 10;
    thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    scratch.clear();
    let outcome = encode(&mut scratch)?;
    if scratch.len() > MOST_COPIED {
        return Ok((Owned::from_vec(scratch), outcome));
    }
    let bytes = Owned::from_slice(&scratch);
    SCRATCH.try_with(|kept| kept.set(scratch)).ok();
    Ok((bytes, outcome))
}

pub(crate) fn owned<T>(encode: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<Owned> {
    Ok(owned_with(encode)?.0)
}

pub(crate) fn value_bytes<T>(value: &(impl EncodeAs<T> + ?Sized)) -> Result<Owned> {
    owned(|out| value.encode_value_as(out))
}
