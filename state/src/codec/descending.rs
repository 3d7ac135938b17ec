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
        // Inverting all that follows would make a list of these quadratic.
        let mut inverted = Vec::new();
        loop {
            let len = input.len().min(64.max(inverted.len() * 4));
            inverted.extend(input[inverted.len()..len].iter().map(|byte| !byte));
            let mut rest = &inverted[..];
            let value = T::decode(&mut rest);
            if len == input.len() || value.is_ok() && !rest.is_empty() {
                *input = &input[len - rest.len()..];
                return value.map(Self);
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_of_every_length_are_read_back_and_a_cut_one_is_refused() {
        let list: Vec<_> =
            (0..300).map(|len| Descending("\0a".repeat(len)[len..].to_owned())).collect();
        let mut bytes = Vec::new();
        list.iter().for_each(|element| element.encode(&mut bytes).unwrap());
        let mut input = &bytes[..bytes.len() - 1];
        for element in &list[..299] {
            assert_eq!(&Descending::decode(&mut input).unwrap(), element);
        }
        assert!(Descending::<String>::decode(&mut input).is_err());
    }
}
