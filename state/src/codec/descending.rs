use std::cmp::Ordering;

use super::Codec;
use crate::Result;

/// A value whose stored order is the reverse of `T`'s: a map key or a rank, greatest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Descending<T>(pub T);

impl<T: Codec> Codec for Descending<T> {
    fn type_name() -> String {
        format!("Descending<{}>", T::type_name())
    }

    // No key form is a prefix of another, so inverting the bytes reverses the order.
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.0.encode(out)?;
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        Ok(())
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let inverted: Vec<u8> = input.iter().map(|byte| !byte).collect();
        let mut rest = &inverted[..];
        let value = T::decode(&mut rest)?;
        *input = &input[input.len() - rest.len()..];
        Ok(Self(value))
    }
}

impl<T: Ord> Ord for Descending<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<T: Ord> PartialOrd for Descending<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
