//! The numbers in accumulators and sessions, as varints. Most are small, and the shorter a record is,
//! the more windows stay in memory.

pub(crate) use crate::state::varint::put;
use crate::state::{Error, Result, varint};

#[inline(always)]
pub(crate) fn take(input: &mut &[u8]) -> Result<u64> {
    varint::take(input).ok_or_else(malformed)
}

/// The lowest bit says whether the upper 65 bits follow, and the next is the sign.
#[inline(always)]
pub(crate) fn put_signed(number: i128, out: &mut Vec<u8>) {
    let zigzag = (number << 1 ^ number >> 127).cast_unsigned();
    let upper = zigzag >> 63;
    put((zigzag as u64) << 1 | u64::from(upper != 0), out);
    if upper != 0 {
        put(upper as u64, out);
        put((upper >> 64) as u64, out);
    }
}

#[inline(always)]
pub(crate) fn take_signed(input: &mut &[u8]) -> Result<i128> {
    let lower = take(input)?;
    let mut zigzag = u128::from(lower >> 1);
    if lower & 1 != 0 {
        zigzag |= u128::from(take(input)?) << 63 | u128::from(take(input)?) << 127;
    }
    Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// For a codec that holds no float as a key, so that its value form needs none of the default's care.
macro_rules! same_value_form {
    () => {
        #[inline(always)]
        fn encode_value(&self, out: &mut Vec<u8>) -> $crate::state::Result<()> {
            self.encode(out)
        }

        #[inline(always)]
        fn decode_value(input: &mut &[u8]) -> $crate::state::Result<Self> {
            Self::decode(input)
        }
    };
}

pub(crate) use same_value_form;

#[cold]
fn malformed() -> Error {
    Error::codec("a number is cut short or has too many digits")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back() {
        let edges = (0..127).flat_map(|bits| [1 << bits, (1 << bits) - 1, -1 << bits]);
        for number in edges.chain([i128::MIN, i128::MAX]) {
            let mut bytes = Vec::new();
            put_signed(number, &mut bytes);
            put(number as u64, &mut bytes);
            let mut input = &bytes[..];
            assert_eq!(take_signed(&mut input).unwrap(), number);
            assert_eq!((take(&mut input).unwrap(), input), (number as u64, &[][..]));
        }
    }

    #[test]
    fn a_cut_or_overlong_number_is_an_error() {
        for mut bytes in [&[][..], &[0x80], &[0xff; 10], &[0x80; 20]] {
            assert!(take(&mut bytes).is_err());
        }
    }
}
