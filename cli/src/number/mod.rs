//! Exact decimal numbers: reading, comparing, adding up and printing them.

mod decimal;
mod notation;
mod total;

pub(crate) use self::decimal::Decimal;
pub(crate) use self::notation::{DecimalMark, Notation};
pub(crate) use self::total::Total;
