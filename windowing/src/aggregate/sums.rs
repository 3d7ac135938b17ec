use std::ops::AddAssign;

use super::Aggregate;
use crate::storage::varint;
use crate::{Codec, state};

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

    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        varint::put_signed(self, out);
    }

    #[inline]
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
) -> impl Aggregate<R, Output = Option<T::Sum>> {
    Total { name: "sum", pick, finish: |sum: T::Sum, _| sum }
}

/// The mean, or `None` if there are no values.
pub fn average<R: ?Sized, T: Number>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = Option<f64>> {
    let finish = |sum: T::Sum, count| sealed::Sum::to_f64(sum) / count as f64;
    Total { name: "average", pick, finish }
}

/// A sum, and how many values are in it.
#[derive(Debug, Clone, Copy, Default)]
struct Summed<S>(S, u64);

impl<S: Codec + Copy + sealed::Sum> Codec for Summed<S> {
    fn type_name() -> String {
        format!("Sum<{}>", S::type_name())
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        self.0.put(out);
        varint::put(self.1, out);
        Ok(())
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        Ok(Self(S::take(input)?, varint::take(input)?))
    }
}

struct Total<F, G> {
    name: &'static str,
    pick: F,
    finish: G,
}

impl<R: ?Sized, T: Number, O, F, G> Aggregate<R> for Total<F, G>
where
    F: Fn(&R) -> Option<T> + Send + Sync + 'static,
    G: Fn(T::Sum, u64) -> O + Send + Sync + 'static,
{
    type Accumulator = Summed<T::Sum>;
    type Output = Option<O>;

    fn describe(&self) -> String {
        self.name.into()
    }

    fn create(&self) -> Self::Accumulator {
        Default::default()
    }

    fn add(&self, total: &mut Self::Accumulator, _: i64, row: &R) {
        if let Some(value) = (self.pick)(row) {
            Aggregate::<R>::merge(self, total, Summed(value.into(), 1));
        }
    }

    fn merge(&self, total: &mut Self::Accumulator, Summed(sum, count): Self::Accumulator) {
        total.0 += sum;
        total.1 += count;
    }

    fn finish(&self, Summed(sum, count): Self::Accumulator) -> Option<O> {
        (count > 0).then(|| (self.finish)(sum, count))
    }

    fn merges_exactly(&self) -> bool {
        <T::Sum as sealed::Sum>::IS_EXACT
    }
}
