//! The stored form of a list.

use super::{Codec, EncodeAs, undecodable};
use crate::Result;

/// Elements lie end to end. One of no bytes, such as `()`, takes one, so that it can be counted.
#[inline]
pub(crate) fn encode_elements<'e, V, E: EncodeAs<V> + ?Sized + 'e>(
    out: &mut Vec<u8>,
    elements: impl IntoIterator<Item = &'e E>,
) -> Result<()> {
    for element in elements {
        let start = out.len();
        element.encode_value_as(out)?;
        if out.len() == start {
            out.push(0);
        }
    }
    Ok(())
}

pub(crate) fn decode_elements<V: Codec>(mut bytes: &[u8]) -> Result<Vec<V>> {
    let mut elements = Vec::new();
    while !bytes.is_empty() {
        elements.push(take_element::<V, _>(&mut bytes, V::decode_value)?);
    }
    Ok(elements)
}

#[inline]
pub(crate) fn take_element<V: Codec, R>(
    rest: &mut &[u8],
    decode: impl FnOnce(&mut &[u8]) -> Result<R>,
) -> Result<R> {
    let before = rest.len();
    let decoded = decode(rest).map_err(|error| undecodable::<V>(&error))?;
    if rest.len() == before {
        rest.split_off_first();
    }
    Ok(decoded)
}
