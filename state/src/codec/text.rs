//! Strings and bytes. A value is a LEB128 length and the bytes. A key is the bytes and a closing
//! `00`, with `00` written as `01 01` and `01` as `01 02`, so that no key is a prefix of another.

use bytes::Bytes;
use memchr::memchr2;

use super::wire::{ends_early, put_sized, take_array, take_byte, take_sized};
use super::{Codec, EncodeAs};
use crate::{Error, Result};

const END: u8 = 0;
const ESCAPE: u8 = 1;

/// It copies before it searches, so that the copy has reached the cache when the key is hashed.
#[inline]
fn put_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.extend_from_slice(bytes);
    out.push(END);
    if memchr2(END, ESCAPE, bytes).is_some() {
        out.truncate(start);
        put_with_escapes(out, bytes);
    }
}

#[inline(never)]
fn put_with_escapes(out: &mut Vec<u8>, mut bytes: &[u8]) {
    while let Some(special) = memchr2(END, ESCAPE, bytes) {
        out.extend_from_slice(&bytes[..special]);
        out.extend_from_slice(&[ESCAPE, bytes[special] + 1]);
        bytes = &bytes[special + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

#[inline]
fn take_escaped(input: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    loop {
        let special = memchr2(END, ESCAPE, input).ok_or_else(ends_early)?;
        out.extend_from_slice(&input[..special]);
        *input = &input[special..];
        if take_byte(input)? == END {
            return Ok(());
        }
        match take_byte(input)? {
            escaped @ (1 | 2) => out.push(escaped - 1),
            _ => return Err(Error::codec("an escape is unknown")),
        }
    }
}

macro_rules! views {
    ($([$($generics:tt)*] $view:ty => $owned:ty;)*) => {$(
        impl<$($generics)*> EncodeAs<$owned> for $view {
            #[inline]
            fn encode_as(&self, out: &mut Vec<u8>) -> Result<()> {
                put_escaped(out, self.as_ref());
                Ok(())
            }

            #[inline]
            fn encode_value_as(&self, out: &mut Vec<u8>) -> Result<()> {
                put_sized(out, self.as_ref());
                Ok(())
            }
        }
    )*};
}

views! {
    [] str => String;
    [] &str => String;
    [] [u8] => Vec<u8>;
    [] &[u8] => Vec<u8>;
    [const N: usize] [u8; N] => Vec<u8>;
    [] [u8] => Bytes;
}

macro_rules! encode_through {
    ($view:ty, $name:literal) => {
        fn type_name() -> String {
            $name.into()
        }

        #[inline]
        fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
            <$view as EncodeAs<Self>>::encode_as(self, out)
        }

        #[inline]
        fn encode_value(&self, out: &mut Vec<u8>) -> Result<()> {
            <$view as EncodeAs<Self>>::encode_value_as(self, out)
        }
    };
}

impl Codec for Vec<u8> {
    encode_through!([u8], "bytes");

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let mut bytes = Vec::new();
        take_escaped(input, &mut bytes)?;
        Ok(bytes)
    }

    #[inline]
    fn decode_into(&mut self, input: &mut &[u8]) -> Result<()> {
        take_escaped(input, self)
    }

    #[inline]
    fn decode_value(input: &mut &[u8]) -> Result<Self> {
        take_sized(input).map(<[u8]>::to_vec)
    }

    #[inline]
    fn decode_value_into(&mut self, input: &mut &[u8]) -> Result<()> {
        take_sized(input).map(|bytes| bytes.clone_into(self))
    }
}

/// Stored exactly as `Vec<u8>` is, so a state may be reopened as either.
impl Codec for Bytes {
    encode_through!([u8], "bytes");

    fn decode(input: &mut &[u8]) -> Result<Self> {
        Vec::decode(input).map(Self::from)
    }

    fn decode_value(input: &mut &[u8]) -> Result<Self> {
        take_sized(input).map(Self::copy_from_slice)
    }
}

impl Codec for String {
    encode_through!(str, "String");

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        Self::from_utf8(Vec::decode(input)?).map_err(Error::codec)
    }

    #[inline]
    fn decode_into(&mut self, input: &mut &[u8]) -> Result<()> {
        let mut bytes = std::mem::take(self).into_bytes();
        take_escaped(input, &mut bytes)?;
        *self = Self::from_utf8(bytes).map_err(Error::codec)?;
        Ok(())
    }

    #[inline]
    fn decode_value(input: &mut &[u8]) -> Result<Self> {
        Self::from_utf8(Vec::decode_value(input)?).map_err(Error::codec)
    }

    #[inline]
    fn decode_value_into(&mut self, input: &mut &[u8]) -> Result<()> {
        str::from_utf8(take_sized(input)?).map_err(Error::codec)?.clone_into(self);
        Ok(())
    }
}

/// Stored as it is.
impl<const N: usize> Codec for [u8; N] {
    fn type_name() -> String {
        format!("[u8; {N}]")
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(self);
        Ok(())
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        take_array(input)
    }
}
