use std::cmp::Ordering;

use slackwater_windowing::{Codec, state};

/// The most digits in a number, and the most decimal places.
pub(super) const MAX_DIGITS: u8 = 38;
pub(super) const MANTISSA_LIMIT: u128 = 10u128.pow(MAX_DIGITS as u32);

/// `mantissa / 10^scale`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Decimal {
    pub(super) mantissa: i128,
    pub(super) scale: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NumberFault {
    Malformed,
    TooManyDigits,
}

impl Decimal {
    pub(crate) fn new(mantissa: i128, scale: u8) -> Self {
        debug_assert!(scale <= MAX_DIGITS);
        Self { mantissa, scale }
    }

    /// Reads `-12`, `+.5` or `1.25e-3`.
    #[inline]
    pub(crate) fn parse(text: &[u8]) -> Result<Self, NumberFault> {
        let (negative, digits) = split_sign(text);
        let magnitude = match short_integer(digits) {
            Some(integer) => Self::new(integer.into(), 0),
            None => Self::parse_unsigned(digits)?,
        };
        Ok(if negative { Self::new(-magnitude.mantissa, magnitude.scale) } else { magnitude })
    }

    fn parse_unsigned(text: &[u8]) -> Result<Self, NumberFault> {
        let (whole, rest) = split_digits(text);
        let (mut fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(NumberFault::Malformed);
        }
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => {
                let (negative, digits) = split_sign(exponent);
                let exponent = short_integer(digits).ok_or(NumberFault::Malformed)?;
                if negative { -exponent } else { exponent }
            }
            _ => return Err(NumberFault::Malformed),
        };
        // Zeros at the end would only use up the digits of a sum.
        while let [shorter @ .., b'0'] = fraction {
            fraction = shorter;
        }
        let mut digits = whole.iter().chain(fraction);
        let mantissa = digits.try_fold(0, |mantissa: u128, digit| {
            (mantissa < MANTISSA_LIMIT / 10).then(|| mantissa * 10 + u128::from(digit - b'0'))
        });
        mantissa
            .and_then(|mantissa| Self::shifted(mantissa, exponent - fraction.len() as i64))
            .ok_or(NumberFault::TooManyDigits)
    }

    /// `mantissa * 10^exponent`, if that is within the limits.
    fn shifted(mantissa: u128, exponent: i64) -> Option<Self> {
        let places = u8::try_from(exponent.unsigned_abs()).ok().filter(|&n| n <= MAX_DIGITS)?;
        if exponent <= 0 {
            return Some(Self::new(mantissa as i128, places));
        }
        let mantissa = mantissa.checked_mul(power_of_ten(places))?;
        (mantissa < MANTISSA_LIMIT).then(|| Self::new(mantissa as i128, 0))
    }

    pub(crate) fn times(self, factor: i64) -> Option<Self> {
        Some(Self::new(self.mantissa.checked_mul(factor.into())?, self.scale))
    }

    pub(crate) fn is_whole(self) -> bool {
        self.mantissa.unsigned_abs().is_multiple_of(power_of_ten(self.scale))
    }

    #[inline]
    pub(crate) fn floor(self) -> i128 {
        match self.scale {
            0 => self.mantissa,
            scale => self.mantissa.div_euclid(power_of_ten(scale) as i128),
        }
    }

    /// Appends the shortest plain spelling: no exponent, no zeros at the end of a fraction.
    pub(crate) fn print(self, out: &mut Vec<u8>) {
        print_digits(
            self.mantissa < 0,
            self.digits(&mut itoa::Buffer::new()),
            self.scale.into(),
            out,
        );
    }

    #[inline]
    fn digits(self, buffer: &mut itoa::Buffer) -> &[u8] {
        let magnitude = self.mantissa.unsigned_abs();
        match u64::try_from(magnitude) {
            Ok(short) => buffer.format(short).as_bytes(),
            Err(_) => buffer.format(magnitude).as_bytes(),
        }
    }
}

/// Appends `digits / 10^scale`, where `digits` has no zeros in front.
pub(super) fn print_digits(negative: bool, digits: &[u8], scale: usize, out: &mut Vec<u8>) {
    if negative {
        out.push(b'-');
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if let Some(last) = fraction.iter().rposition(|&digit| digit != b'0') {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(&fraction[..=last]);
    }
}

pub(super) fn power_of_ten(exponent: u8) -> u128 {
    10u128.pow(exponent.into())
}

pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Digits alone, and too few of them to overflow.
#[inline]
fn short_integer(digits: &[u8]) -> Option<i64> {
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |integer, digit| {
        digit.is_ascii_digit().then(|| integer * 10 + i64::from(digit - b'0'))
    })
}

const ZERO: u8 = 0x80;

/// One form serves as key and as value: its bytes are in order of value, and most numbers have few.
///
/// ```text
/// zero      ZERO
/// positive  ZERO + 38 + the place of the first digit | the digits, less the zeros at their end
/// negative  the same, with every bit flipped
/// ```
///
/// Two digits make a byte: twice their value, plus 1 if more follow. So 1.25 is `a7 19 64`.
impl Codec for Decimal {
    fn type_name() -> String {
        "Decimal".into()
    }

    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        let mut buffer = itoa::Buffer::new();
        let digits = self.digits(&mut buffer);
        if digits.len() > MAX_DIGITS.into() {
            return Err(state::Error::codec("too many digits"));
        }
        let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
            return ZERO.encode(out);
        };
        let flip = if self.mantissa < 0 { u8::MAX } else { 0 };
        out.push((ZERO + MAX_DIGITS + digits.len() as u8 - self.scale) ^ flip);
        for at in (0..=last).step_by(2) {
            let pair = 10 * (digits[at] - b'0') + digits.get(at + 1).map_or(0, |low| low - b'0');
            out.push((2 * pair + u8::from(at + 2 <= last)) ^ flip);
        }
        Ok(())
    }

    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let head = u8::decode(input)?;
        if head == ZERO {
            return Ok(Self::new(0, 0));
        }
        let malformed = || state::Error::codec("a number is out of range or padded");
        let flip = if head < ZERO { u8::MAX } else { 0 };
        let (mut magnitude, mut exponent) =
            (0, i64::from(head ^ flip) - i64::from(ZERO + MAX_DIGITS));
        for index in 0..MAX_DIGITS / 2 {
            let byte = u8::decode(input)? ^ flip;
            let (pair, is_last) = (byte / 2, byte % 2 == 0);
            if pair > 99 || index == 0 && pair < 10 || is_last && pair == 0 {
                break;
            }
            (magnitude, exponent) = match is_last && pair % 10 == 0 {
                true => (magnitude * 10 + u128::from(pair / 10), exponent - 1),
                false => (magnitude * 100 + u128::from(pair), exponent - 2),
            };
            if is_last {
                let Self { mantissa, scale } =
                    Self::shifted(magnitude, exponent).ok_or_else(malformed)?;
                return Ok(Self::new(if head < ZERO { -mantissa } else { mantissa }, scale));
            }
        }
        Err(malformed())
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.scale.cmp(&other.scale) {
            Ordering::Equal => self.mantissa.cmp(&other.mantissa),
            Ordering::Greater => other.cmp(self).reverse(),
            // Saturation keeps the order, because `other` is short of either end.
            Ordering::Less => {
                let factor = power_of_ten(other.scale - self.scale) as i128;
                self.mantissa.saturating_mul(factor).cmp(&other.mantissa)
            }
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Decimal {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn spellings_of_a_number_print_alike() {
        let nines = "9".repeat(38);
        for (text, printed) in [
            ("007", "7"),
            ("-0", "0"),
            ("-0.000", "0"),
            ("+.50", "0.5"),
            ("5.", "5"),
            ("100", "100"),
            ("-1.25e-3", "-0.00125"),
            ("1.5E+3", "1500"),
            ("100e-2", "1"),
            ("9007199254740993", "9007199254740993"),
            (&nines, &nines),
        ] {
            let mut out = Vec::new();
            number(text).print(&mut out);
            assert_eq!(String::from_utf8(out).unwrap(), printed);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "-", ".", "e5", "1e", "1.2.3", "1,5", "0x10", "NaN", "inf", "--1", "1 2"] {
            assert_eq!(Decimal::parse(text.as_bytes()), Err(NumberFault::Malformed), "{text}");
        }
        for text in ["1e38", "1e-39", "1e999999999999", &"1".repeat(39)] {
            assert_eq!(Decimal::parse(text.as_bytes()), Err(NumberFault::TooManyDigits), "{text}");
        }
    }

    #[test]
    fn order_is_by_value_at_any_scale() {
        let key = |text| {
            let mut bytes = Vec::new();
            number(text).encode(&mut bytes).unwrap();
            bytes
        };
        assert_eq!(key("1.5"), key("150e-2"));
        let rising = ["-9e37", "-10", "-9.5", "-1e-38", "0", "1e-38", "0.25", "0.3", "9e37"];
        for (i, a) in rising.iter().enumerate() {
            for (j, b) in rising.iter().enumerate() {
                assert_eq!(number(a).cmp(&number(b)), i.cmp(&j), "{a} and {b}");
                assert_eq!(key(a).cmp(&key(b)), i.cmp(&j), "the keys of {a} and {b}");
            }
            assert_eq!(Decimal::decode(&mut &key(a)[..]).unwrap(), number(a));
        }
    }

    #[test]
    fn any_two_numbers_are_stored_in_order_and_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            // Few kinds of digits, so that one number often starts as the other does.
            let [(a, a_bytes), (b, b_bytes)] = [(); 2].map(|()| {
                let most = if random.bool() { 4 } else { MAX_DIGITS };
                let digits = 0..random.u8(..=most);
                let magnitude = digits.fold(0, |n, _| n * 10 + [0, 0, 1, 9][random.usize(..4)]);
                let number = Decimal::new(
                    if random.bool() { -magnitude } else { magnitude },
                    random.u8(..=most),
                );
                let mut bytes = Vec::new();
                number.encode(&mut bytes).unwrap();
                (number, bytes)
            });
            assert_eq!(a_bytes.cmp(&b_bytes), a.cmp(&b), "{a:?} and {b:?}");
            let both = [a_bytes, b_bytes].concat();
            assert_eq!(<(Decimal, Decimal)>::decode(&mut &both[..]).unwrap(), (a, b));
        }
    }

    #[test]
    fn bytes_that_no_number_has_are_refused() {
        let endless = [&[0xa7][..], &[23; 19], &[22]].concat();
        for bytes in
            [&[0xa7, 200][..], &[0xa7, 2], &[0xa7, 21, 0], &[0xcd, 20], &[0x7f, !20], &endless]
        {
            assert!(Decimal::decode(&mut &bytes[..]).is_err(), "{bytes:?}");
        }
    }
}
