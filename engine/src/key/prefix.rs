use crate::encoding::{Decoder, Encoder};

/// Where a key's prefix ends. The keys under one prefix are kept and filtered together.
///
/// A key that ends before its prefix does is stored all the same, outside any prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrefixRule {
    /// This many bytes.
    Fixed(usize),
    /// `skip` bytes, then all up to and including the first `delimiter`.
    Delimited {
        /// Bytes that come before the search starts.
        skip: usize,
        /// The prefix's last byte.
        delimiter: u8,
    },
    /// `skip` bytes, a LEB128 length, and that many bytes.
    LengthPrefixed {
        /// Bytes that come before the length.
        skip: usize,
    },
}

impl PrefixRule {
    /// Every key that starts with the returned prefix has that same prefix. Grouping and filters
    /// rest on this.
    #[inline(always)]
    pub(crate) fn prefix_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        match *self {
            Self::Fixed(len) => key.get(..len),
            Self::LengthPrefixed { skip } if let Some(&len @ ..0x80) = key.get(skip) => {
                key.get(..skip + 1 + usize::from(len))
            }
            _ => self.search_prefix(key),
        }
    }

    fn search_prefix<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let len = match *self {
            Self::Fixed(len) => len,
            Self::Delimited { skip, delimiter } => {
                skip + key.get(skip..)?.iter().position(|&byte| byte == delimiter)? + 1
            }
            Self::LengthPrefixed { skip } => {
                let mut rest = Decoder::new(key.get(skip..)?);
                rest.bytes()?;
                key.len() - rest.remaining()
            }
        };
        key.get(..len)
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let (kind, len, delimiter) = match self {
            Self::Fixed(len) => (0, len, 0),
            Self::Delimited { skip, delimiter } => (1, skip, delimiter),
            Self::LengthPrefixed { skip } => (2, skip, 0),
        };
        out.push(kind);
        out.put_len(len);
        out.push(delimiter);
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        match (input.u8()?, input.len()?, input.u8()?) {
            (0, len, 0) => Some(Self::Fixed(len)),
            (1, skip, delimiter) => Some(Self::Delimited { skip, delimiter }),
            (2, skip, 0) => Some(Self::LengthPrefixed { skip }),
            _ => None,
        }
    }
}
