use slackwater_windowing::Codec;
use slackwater_windowing::state::{Error, Result};

use super::decimal::{Decimal, MANTISSA_LIMIT, MAX_DIGITS, power_of_ten, print_digits};

/// An average that does not end is rounded to this many significant digits.
const AVERAGE_DIGITS: u32 = 16;

/// An exact sum, and how many numbers are in it.
///
/// Positive and negative numbers are added up apart. Each side then only grows, so whether it
/// overflows depends on the numbers alone, not on how they were grouped when state spilled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Total {
    positive: u128,
    negative: u128,
    scale: u8,
    count: u64,
}

// Which sides are not zero, and whether one is past a `u64`. Most totals have one, of a few digits.
const POSITIVE: u8 = 1;
const NEGATIVE: u8 = 2;
const WIDE: u8 = 4;

/// `flags | scale | each side that is not zero | count`
impl Codec for Total {
    fn type_name() -> String {
        "Total".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let sides = [self.positive, self.negative];
        let is_wide = (self.positive | self.negative) > u64::MAX.into();
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags =
            flag(POSITIVE, sides[0] != 0) | flag(NEGATIVE, sides[1] != 0) | flag(WIDE, is_wide);
        out.extend_from_slice(&[flags, self.scale]);
        for side in sides.into_iter().filter(|&side| side != 0) {
            if is_wide { side.encode(out)? } else { (side as u64).encode(out)? }
        }
        self.count.encode(out)
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let (flags, scale) = (u8::decode(input)?, u8::decode(input)?);
        if flags > POSITIVE | NEGATIVE | WIDE || scale > MAX_DIGITS {
            return Err(Error::codec("the flags or scale of a sum are unknown"));
        }
        let mut side = |flag: u8| match (flags & flag != 0, flags & WIDE != 0) {
            (false, _) => Ok(0),
            (true, false) => u64::decode(input).map(u128::from),
            (true, true) => u128::decode(input),
        };
        Ok(Self {
            positive: side(POSITIVE)?,
            negative: side(NEGATIVE)?,
            scale,
            count: u64::decode(input)?,
        })
    }
}

impl Total {
    #[inline]
    pub(crate) fn of(number: Decimal) -> Self {
        let magnitude = number.mantissa.unsigned_abs();
        let (positive, negative) =
            if number.mantissa < 0 { (0, magnitude) } else { (magnitude, 0) };
        Self { positive, negative, scale: number.scale, count: 1 }
    }

    #[inline]
    pub(crate) fn plus(self, other: Self) -> Self {
        let (coarse, fine) = if self.scale <= other.scale { (self, other) } else { (other, self) };
        let scaled = |side: u128| match fine.scale - coarse.scale {
            0 => side,
            digits => side.saturating_mul(power_of_ten(digits)),
        };
        Self {
            positive: scaled(coarse.positive).saturating_add(fine.positive),
            negative: scaled(coarse.negative).saturating_add(fine.negative),
            scale: fine.scale,
            count: coarse.count + fine.count,
        }
    }

    /// `None` after an overflow.
    pub(crate) fn sum(self) -> Option<Decimal> {
        (self.positive.max(self.negative) < MANTISSA_LIMIT)
            .then(|| Decimal::new(self.positive as i128 - self.negative as i128, self.scale))
    }

    /// Appends the average, rounded half away from zero, or gives `None` after an overflow.
    pub(crate) fn print_average(self, out: &mut Vec<u8>) -> Option<()> {
        let sum = self.sum()?;
        let (magnitude, count) = (sum.mantissa.unsigned_abs(), u128::from(self.count));
        let (mut quotient, mut remainder) = (magnitude.checked_div(count)?, magnitude % count);
        let mut scale = usize::from(sum.scale);
        while remainder != 0 {
            let digits = quotient.checked_ilog10().map_or(0, |log| log + 1);
            if digits >= AVERAGE_DIGITS {
                break;
            }
            let factor = 10u128.pow(AVERAGE_DIGITS - digits);
            quotient = quotient * factor + remainder * factor / count;
            remainder = remainder * factor % count;
            scale += (AVERAGE_DIGITS - digits) as usize;
        }
        quotient += u128::from(remainder * 2 >= count);
        print_digits(sum.mantissa < 0, itoa::Buffer::new().format(quotient).as_bytes(), scale, out);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(numbers: &str) -> Total {
        let totals = numbers.split(' ').map(|n| Total::of(Decimal::parse(n.as_bytes()).unwrap()));
        totals.reduce(Total::plus).unwrap()
    }

    #[test]
    fn sums_are_exact() {
        assert_eq!(total("0.1 0.2").sum(), Some(Decimal::new(3, 1)));
        assert_eq!(total("1e20 0.001 -1e20").sum(), Some(Decimal::new(1, 3)));
        assert_eq!(total("9e37 1e37").sum(), None);
        assert_eq!(total("1e30 1e-8").sum(), None);
    }

    #[test]
    fn a_total_is_read_back_whatever_its_sides() {
        let widest_narrow = u64::MAX.to_string();
        for numbers in
            ["0", "1.5", "-2", "3 -0.25", &widest_narrow, "2e19", "1 -2e19", "9e37 9e37 9e37 9e37"]
        {
            let mut bytes = Vec::new();
            total(numbers).encode(&mut bytes).unwrap();
            let mut input = &bytes[..];
            assert_eq!(Total::decode(&mut input).unwrap(), total(numbers));
            assert!(input.is_empty(), "{numbers}");
            assert!(Total::decode(&mut &bytes[..bytes.len() - 1]).is_err(), "{numbers}");
        }
    }

    #[test]
    fn unknown_flags_and_scales_are_refused() {
        assert!(Total::decode(&mut &[0, 38, 0][..]).is_ok());
        assert!(Total::decode(&mut &[8, 0, 0][..]).is_err());
        assert!(Total::decode(&mut &[0, 39, 0][..]).is_err());
    }

    #[test]
    fn averages_keep_sixteen_digits() {
        for (numbers, average) in [
            ("1 2", "1.5"),
            ("1 -1", "0"),
            ("0.1 0.2 0.3", "0.2"),
            ("-1 -1 0", "-0.6666666666666667"),
            ("10 0 0", "3.333333333333333"),
            ("1 0 0 0 0 0 0 0 0 0 0", "0.09090909090909091"),
            ("1e20 0 0", "33333333333333333333"),
        ] {
            let mut out = Vec::new();
            total(numbers).print_average(&mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), average);
        }
    }

    #[test]
    fn grouping_changes_neither_a_sum_nor_its_overflow() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut overflows = 0;
        for _ in 0..5_000 {
            let [a, b, c] = [(); 3].map(|()| {
                let limit = power_of_ten(random.u8(30..=38)) as i128;
                Total::of(Decimal::new(random.i128(1 - limit..limit), random.u8(0..4)))
            });
            assert_eq!(a.plus(b).plus(c), a.plus(b.plus(c)));
            overflows += usize::from(a.plus(b).plus(c).sum().is_none());
        }
        assert!((500..4_500).contains(&overflows), "{overflows}");
    }
}
