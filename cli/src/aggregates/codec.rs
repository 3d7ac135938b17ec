//! Accumulators and arguments as they are stored. The tags are part of the format.
//!
//! ```text
//! list      count: u32 | each item
//! part      its tag | its value, or else EMPTY | its tag
//! argument  NULL, PRESENT, NUMBER | decimal, or TEXT | text
//! text      is JSON: bool | length: LEB128 | UTF-8
//! ```

use slackwater_windowing::Codec;
use slackwater_windowing::state::{Error, Result};

use super::{Argument, Part, Parts, Text};

const EMPTY: u8 = 0;
const COUNT: u8 = 1;
const SUM: u8 = 2;
const AVG: u8 = 3;
const MIN: u8 = 4;
const MAX: u8 = 5;
const FIRST: u8 = 6;
const LAST: u8 = 7;
const DISTINCT: u8 = 8;
const MEDIAN: u8 = 9;
const LAG: u8 = 10;

const NULL: u8 = 0;
const PRESENT: u8 = 1;
const NUMBER: u8 = 2;
const TEXT: u8 = 3;

#[inline]
pub(crate) fn encode_list<T: Codec>(items: &[T], out: &mut Vec<u8>) -> Result<()> {
    (items.len() as u32).encode(out)?;
    items.iter().try_for_each(|item| item.encode(out))
}

#[inline]
pub(crate) fn decode_list<T: Codec>(input: &mut &[u8], mut push: impl FnMut(T)) -> Result<()> {
    for _ in 0..u32::decode(input)? {
        push(T::decode(input)?);
    }
    Ok(())
}

#[inline]
fn tagged(tag: u8, value: &impl Codec, out: &mut Vec<u8>) -> Result<()> {
    out.push(tag);
    value.encode(out)
}

#[inline]
fn tagged_or_empty(tag: u8, value: &Option<impl Codec>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Some(value) => tagged(tag, value, out),
        None => tagged(EMPTY, &tag, out),
    }
}

#[cold]
fn unknown(tag: u8) -> Error {
    Error::codec(format_args!("the tag {tag} is unknown"))
}

impl Codec for Parts {
    fn type_name() -> String {
        "Parts".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        encode_list(&self.0, out)
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let mut parts = Self(Default::default());
        decode_list(input, |part| parts.0.push(part))?;
        Ok(parts)
    }
}

impl Codec for Part {
    fn type_name() -> String {
        "Part".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Count(count) => tagged(COUNT, count, out),
            Self::Sum(total) => tagged_or_empty(SUM, total, out),
            Self::Avg(total) => tagged_or_empty(AVG, total, out),
            Self::Min(number) => tagged_or_empty(MIN, number, out),
            Self::Max(number) => tagged_or_empty(MAX, number, out),
            Self::First(timed) => tagged_or_empty(FIRST, timed, out),
            Self::Last(timed) => tagged_or_empty(LAST, timed, out),
            Self::Distinct(count) => tagged(DISTINCT, count, out),
            &Self::Median { count, passed, middle } => {
                tagged(MEDIAN, &(count, passed, middle), out)
            }
            Self::Nothing => LAG.encode(out),
        }
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(match u8::decode(input)? {
            COUNT => Self::Count(Codec::decode(input)?),
            SUM => Self::Sum(Some(Codec::decode(input)?)),
            AVG => Self::Avg(Some(Codec::decode(input)?)),
            MIN => Self::Min(Some(Codec::decode(input)?)),
            MAX => Self::Max(Some(Codec::decode(input)?)),
            FIRST => Self::First(Some(Codec::decode(input)?)),
            LAST => Self::Last(Some(Codec::decode(input)?)),
            DISTINCT => Self::Distinct(Codec::decode(input)?),
            MEDIAN => {
                let (count, passed, middle) = Codec::decode(input)?;
                Self::Median { count, passed, middle }
            }
            LAG => Self::Nothing,
            EMPTY => match u8::decode(input)? {
                SUM => Self::Sum(None),
                AVG => Self::Avg(None),
                MIN => Self::Min(None),
                MAX => Self::Max(None),
                FIRST => Self::First(None),
                LAST => Self::Last(None),
                tag => return Err(unknown(tag)),
            },
            tag => return Err(unknown(tag)),
        })
    }
}

impl Codec for Argument {
    fn type_name() -> String {
        "Argument".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Null => NULL.encode(out),
            Self::Present => PRESENT.encode(out),
            Self::Number(number) => tagged(NUMBER, number, out),
            Self::Text(text) => tagged(TEXT, text, out),
        }
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(match u8::decode(input)? {
            NULL => Self::Null,
            PRESENT => Self::Present,
            NUMBER => Self::Number(Codec::decode(input)?),
            TEXT => Self::Text(Codec::decode(input)?),
            tag => return Err(unknown(tag)),
        })
    }
}

impl Codec for Text {
    fn type_name() -> String {
        "Text".into()
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        self.is_json.encode(out)?;
        self.text.encode_value(out)
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        Codec::decode_value(input).map(|(is_json, text)| Self { text, is_json })
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::number::{Decimal, Total};

    #[track_caller]
    fn is_stored_as<T: Codec + Debug>(value: T, bytes: &[u8]) {
        let mut found = Vec::new();
        value.encode(&mut found).unwrap();
        assert_eq!(found, bytes);
        let mut input = bytes;
        assert_eq!(format!("{:?}", T::decode(&mut input).unwrap()), format!("{value:?}"));
        assert!(input.is_empty());
        assert!((0..bytes.len()).all(|len| T::decode(&mut &bytes[..len]).is_err()));
    }

    fn text(is_json: bool) -> Text {
        Text { text: "7".into(), is_json }
    }

    #[test]
    fn each_part_has_its_bytes() {
        let number = Decimal::new(125, 2);
        let total = Some(Total::of(number));
        is_stored_as(Part::Count(300), &[1, 2, 1, 44]);
        is_stored_as(Part::Sum(total), &[2, 1, 2, 1, 125, 1, 1]);
        is_stored_as(Part::Avg(total), &[3, 1, 2, 1, 125, 1, 1]);
        is_stored_as(Part::Min(Some(number)), &[4, 0xa7, 25, 100]);
        is_stored_as(Part::Max(Some(number)), &[5, 0xa7, 25, 100]);
        is_stored_as(Part::First(Some((9, text(false)))), &[6, 0x81, 9, 0, 1, b'7']);
        is_stored_as(Part::Last(Some((9, text(true)))), &[7, 0x81, 9, 1, 1, b'7']);
        is_stored_as(Part::Distinct(7), &[8, 1, 7]);
        is_stored_as(Part::Median { count: 3, passed: 0, middle: None }, &[9, 1, 3, 0, 0]);
        is_stored_as(Part::Nothing, &[10]);
        let empty = [
            Part::Sum(None),
            Part::Avg(None),
            Part::Min(None),
            Part::Max(None),
            Part::First(None),
            Part::Last(None),
        ];
        is_stored_as(
            Parts(empty.into_iter().collect()),
            &[1, 6, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7],
        );
    }

    #[test]
    fn each_argument_has_its_bytes() {
        is_stored_as(Argument::Null, &[0]);
        is_stored_as(Argument::Present, &[1]);
        is_stored_as(Argument::Number(Decimal::new(125, 2)), &[2, 0xa7, 25, 100]);
        is_stored_as(Argument::Text(text(false)), &[3, 0, 1, b'7']);
    }

    #[test]
    fn unknown_tags_are_refused() {
        for bytes in [[11, 0, 0], [255, 0, 0], [EMPTY, COUNT, 0], [EMPTY, 11, 0]] {
            let error = Part::decode(&mut &bytes[..]).unwrap_err();
            assert!(error.to_string().contains("is unknown"), "{error}");
        }
        assert!(Argument::decode(&mut &[4, 0, 0][..]).is_err());
        assert!(Argument::decode(&mut &[TEXT, 2, 0][..]).is_err());
    }
}
