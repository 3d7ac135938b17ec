//! Aggregates whose result is one of the values.

use super::Aggregate;
use crate::Codec;

/// The least value. The order must be total, except that values like NaN are skipped.
pub fn min<R: ?Sized, T: Codec + Clone + PartialOrd + 'static>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = Option<T>> {
    let pick = move |row: &R| pick(row).filter(is_ordered);
    Best { name: "min", pick, beats: |new: &(i64, T), old: &(i64, T)| new.1 < old.1 }
}

/// The greatest value. The order must be total, except that values like NaN are skipped.
pub fn max<R: ?Sized, T: Codec + Clone + PartialOrd + 'static>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = Option<T>> {
    let pick = move |row: &R| pick(row).filter(is_ordered);
    Best { name: "max", pick, beats: |new: &(i64, T), old: &(i64, T)| new.1 > old.1 }
}

/// The value with the least time, and among those the first to arrive.
pub fn first<R: ?Sized, T: Codec + Clone + 'static>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = Option<T>> {
    Best { name: "first", pick, beats: |new: &(i64, T), old: &(i64, T)| new.0 < old.0 }
}

/// The value with the greatest time, and among those the last to arrive.
pub fn last<R: ?Sized, T: Codec + Clone + 'static>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = Option<T>> {
    Best { name: "last", pick, beats: |new: &(i64, T), old: &(i64, T)| new.0 >= old.0 }
}

fn is_ordered<T: PartialOrd>(value: &T) -> bool {
    value.partial_cmp(value).is_some()
}

struct Best<F, B> {
    name: &'static str,
    pick: F,
    beats: B,
}

impl<R: ?Sized, T: Codec + Clone + 'static, F, B> Aggregate<R> for Best<F, B>
where
    F: Fn(&R) -> Option<T> + Send + Sync + 'static,
    B: Fn(&(i64, T), &(i64, T)) -> bool + Send + Sync + 'static,
{
    type Accumulator = Option<(i64, T)>;
    type Output = Option<T>;

    fn describe(&self) -> String {
        self.name.into()
    }

    fn create(&self) -> Self::Accumulator {
        None
    }

    fn add(&self, best: &mut Self::Accumulator, time: i64, row: &R) {
        Aggregate::<R>::merge(self, best, (self.pick)(row).map(|value| (time, value)));
    }

    fn merge(&self, best: &mut Self::Accumulator, other: Self::Accumulator) {
        if let Some(new) = other
            && best.as_ref().is_none_or(|old| (self.beats)(&new, old))
        {
            *best = Some(new);
        }
    }

    fn finish(&self, best: Self::Accumulator) -> Option<T> {
        best.map(|(_, value)| value)
    }

    fn merges_exactly(&self) -> bool {
        true
    }
}
