use std::ops::AddAssign;

use super::Aggregate;
use super::picker::Picker;
use crate::{Codec, state, varint};

/// A number that can be added up: an integer of up to 64 bits, or a float.
pub trait Number: sealed::Sealed + Sized + 'static {
    /// The type of a sum: `i128` for integers, which 2<sup>63</sup> rows cannot overflow, and `f64`
    /// for floats.
    type Sum: Codec + Copy + Default + AddAssign + From<Self> + sealed::Sum + 'static;
}

mod sealed {
    pub trait Sealed {}

    pub trait Sum: Sized {
        const IS_EXACT: bool;

        fn to_f64(self) -> f64;

        fn put(self, out: &mut Vec<u8>);

        fn take(input: &mut &[u8]) -> crate::state::Result<Self>;
    }
}

impl sealed::Sum for i128 {
    const IS_EXACT: bool = true;

    fn to_f64(self) -> f64 {
        self as f64
    }

    #[inline(always)]
    fn put(self, out: &mut Vec<u8>) {
        varint::put_signed(self, out);
    }

    #[inline(always)]
    fn take(input: &mut &[u8]) -> state::Result<Self> {
        varint::take_signed(input)
    }
}

impl sealed::Sum for f64 {
    const IS_EXACT: bool = false;

    fn to_f64(self) -> f64 {
        self
    }

    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    #[inline]
    fn take(input: &mut &[u8]) -> state::Result<Self> {
        Self::decode_value(input)
    }
}

macro_rules! numbers {
    ($sum:ty: $($number:ty),*) => {$(
        impl sealed::Sealed for $number {}

        impl Number for $number {
            type Sum = $sum;
        }
    )*};
}

numbers!(i128: i8, i16, i32, i64, u8, u16, u32, u64);
numbers!(f64: f32, f64);

/// The sum, or `None` if there are no values. That of floats depends on the order of the rows, but
/// not on memory or restores.
pub fn sum<R: ?Sized, T: Number>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> Sum<R, T> {
    Sum(Picker::new(pick))
}

/// The mean, or `None` if there are no values.
pub fn average<R: ?Sized, T: Number>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> Average<R, T> {
    Average(Picker::new(pick))
}

/// The aggregate of [`sum`].
#[derive(Debug)]
pub struct Sum<R: ?Sized, T>(Picker<R, T>);

/// The aggregate of [`average`].
#[derive(Debug)]
pub struct Average<R: ?Sized, T>(Picker<R, T>);

/// A sum, and how many values are in it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Summed<S>(S, u64);

impl<S: Codec + Copy + sealed::Sum> Codec for Summed<S> {
    fn type_name() -> String {
        format!("Sum<{}>", S::type_name())
    }

    varint::same_value_form!();

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        self.0.put(out);
        varint::put(self.1, out);
        Ok(())
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        Ok(Self(S::take(input)?, varint::take(input)?))
    }
}

macro_rules! summing {
    ($aggregate:ident, $name:literal, $output:ty, $finish:expr) => {
        impl<R: ?Sized + 'static, T: Number> Aggregate<R> for $aggregate<R, T> {
            type Accumulator = Summed<T::Sum>;
            type Output = Option<$output>;

            fn describe(&self) -> String {
                $name.into()
            }

            fn create(&self) -> Self::Accumulator {
                Summed::default()
            }

            fn add(&self, total: &mut Self::Accumulator, _: i64, row: &R) {
                if let Some(value) = self.0.pick(row) {
                    self.merge(total, Summed(value.into(), 1));
                }
            }

            fn merge(&self, total: &mut Self::Accumulator, Summed(sum, count): Self::Accumulator) {
                total.0 += sum;
                total.1 += count;
            }

            fn finish(&self, total: Self::Accumulator) -> Self::Output {
                (total.1 > 0).then_some(total).map($finish)
            }

            fn merges_exactly(&self) -> bool {
                <T::Sum as sealed::Sum>::IS_EXACT
            }
        }
    };
}

summing!(Sum, "sum", T::Sum, |Summed(sum, _)| sum);
summing!(Average, "average", f64, |Summed(sum, count)| sealed::Sum::to_f64(sum) / count as f64);
