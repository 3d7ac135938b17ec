use clap::ValueEnum;
use smallvec::SmallVec;

use super::decimal::{Decimal, MAX_DIGITS, NumberFault, split_sign};
use crate::error::{Cause, Quoted};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// How a file writes its numbers.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Notation {
    /// A decimal point and no thousands separators.
    Plain,
    /// Probably plain, but semicolons between cells are the habit of places where `1.234` is a
    /// whole number.
    Doubtful,
    Declared(DecimalMark),
}

impl Notation {
    pub(crate) fn new(mark: Option<DecimalMark>, separator: u8) -> Self {
        mark.map_or(if separator == b';' { Self::Doubtful } else { Self::Plain }, Self::Declared)
    }

    #[inline]
    pub(crate) fn read(self, cell: &[u8]) -> Result<Decimal, Cause> {
        let number = match self {
            Self::Doubtful if cell.contains(&b'.') && ungroup(cell, DecimalMark::Comma).is_ok() => {
                Err(NumberFault::Malformed)
            }
            Self::Plain | Self::Doubtful => Decimal::parse(cell),
            Self::Declared(mark) => ungroup(cell, mark),
        };
        number.or_else(|fault| {
            Self::under_either_mark(cell).ok_or_else(|| Self::explain(cell, fault))
        })
    }

    /// A number such as `1 400`, which the decimal mark has no say in.
    #[cold]
    fn under_either_mark(cell: &[u8]) -> Option<Decimal> {
        let number = ungroup(cell, DecimalMark::Point).ok()?;
        (ungroup(cell, DecimalMark::Comma) == Ok(number)).then_some(number)
    }

    pub(crate) fn could_be_number(cell: &[u8]) -> bool {
        let fits = |mark| ungroup(cell, mark).is_ok();
        Decimal::parse(cell).is_ok() || fits(DecimalMark::Point) || fits(DecimalMark::Comma)
    }

    #[cold]
    fn explain(cell: &[u8], fault: NumberFault) -> Cause {
        let fits = |mark| ungroup(cell, mark).is_ok();
        let cause = match (fault, fits(DecimalMark::Point), fits(DecimalMark::Comma)) {
            (NumberFault::TooManyDigits, ..) => {
                &format!("has more than {MAX_DIGITS} digits or decimal places")
            }
            (_, true, true) => "is ambiguous; say --decimal point or --decimal comma",
            (_, true, false) => "is a number only with --decimal point",
            (_, false, true) => "is a number only with --decimal comma",
            (_, false, false) => "is not a number",
        };
        format!("{} {cause}", Quoted(cell))
    }
}

/// Reads a number whose whole part may be in groups of three digits.
fn ungroup(cell: &[u8], mark: DecimalMark) -> Result<Decimal, NumberFault> {
    let (mark, other) = if mark == DecimalMark::Point { (b'.', ',') } else { (b',', '.') };
    let (negative, unsigned) = split_sign(cell);
    let (whole, fraction) =
        unsigned.split_at(unsigned.iter().position(|&b| b == mark).unwrap_or(unsigned.len()));
    let whole = str::from_utf8(whole).map_err(|_| NumberFault::Malformed)?;

    let mut plain = SmallVec::<[u8; 64]>::from_slice(if negative { b"-" } else { b"+" });
    for (index, group) in whole.split([other, ' ', '\'', '’', '\u{a0}', '\u{202f}']).enumerate() {
        let in_place = match index {
            0 if group.len() == whole.len() => true,
            0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            _ => group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if !in_place {
            return Err(NumberFault::Malformed);
        }
        plain.extend_from_slice(group.as_bytes());
    }
    if let [_, digits @ ..] = fraction {
        plain.push(b'.');
        plain.extend_from_slice(digits);
    }
    Decimal::parse(&plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINT: Notation = Notation::Declared(DecimalMark::Point);
    const COMMA: Notation = Notation::Declared(DecimalMark::Comma);

    #[test]
    fn a_declared_mark_allows_thousands_separators() {
        for (notation, cell, plain) in [
            (POINT, "-1,234,567.5", "-1234567.5"),
            (POINT, "1'234", "1234"),
            (POINT, "1.234", "1.234"),
            (COMMA, "1.234", "1234"),
            (COMMA, "1\u{a0}234,5", "1234.5"),
            (COMMA, ",5e1", "5"),
            (Notation::Plain, "1\u{a0}400", "1400"),
            (Notation::Doubtful, "0.125", "0.125"),
            (Notation::Doubtful, "12.5", "12.5"),
        ] {
            assert_eq!(notation.read(cell.as_bytes()).ok(), Decimal::parse(plain.as_bytes()).ok());
        }
    }

    #[test]
    fn a_doubtful_number_is_refused_with_the_option_that_settles_it() {
        for (notation, cell, cause) in [
            (Notation::Plain, "1,234", "is ambiguous"),
            (Notation::Doubtful, "1.234", "is ambiguous"),
            (Notation::Plain, "1,234.5", "only with --decimal point"),
            (POINT, "1,5", "only with --decimal comma"),
            (COMMA, "1.5", "only with --decimal point"),
            (POINT, "12,34,5", "is not a number"),
        ] {
            let message = notation.read(cell.as_bytes()).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
