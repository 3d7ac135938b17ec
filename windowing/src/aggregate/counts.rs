use super::{Aggregate, Member, Members};
use crate::{Codec, Result};

/// The number of rows.
pub fn count<R: ?Sized + 'static>() -> impl Aggregate<R, Output = u64> {
    Count { name: "count", counts: |_: &R| true }
}

/// The number of rows that have a value.
pub fn count_values<R: ?Sized, T>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = u64> {
    Count { name: "count values", counts: move |row: &R| pick(row).is_some() }
}

/// The exact number of different values. They are stored one by one, so they need not fit in memory.
pub fn count_distinct<R: ?Sized, T: Codec>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> impl Aggregate<R, Output = u64> {
    CountDistinct(pick)
}

struct Count<F> {
    name: &'static str,
    counts: F,
}

impl<R: ?Sized, F: Fn(&R) -> bool + Send + Sync + 'static> Aggregate<R> for Count<F> {
    type Accumulator = u64;
    type Output = u64;

    fn describe(&self) -> String {
        self.name.into()
    }

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: i64, row: &R) {
        *count += u64::from((self.counts)(row));
    }

    fn merge(&self, count: &mut u64, other: u64) {
        *count += other;
    }

    fn finish(&self, count: u64) -> u64 {
        count
    }

    fn merges_exactly(&self) -> bool {
        true
    }
}

struct CountDistinct<F>(F);

impl<R: ?Sized, T: Codec, F> Aggregate<R> for CountDistinct<F>
where
    F: Fn(&R) -> Option<T> + Send + Sync + 'static,
{
    /// Stays 0 until the members are absorbed.
    type Accumulator = u64;
    type Output = u64;

    fn describe(&self) -> String {
        format!("count distinct {}", T::type_name())
    }

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, _: &mut u64, _: i64, _: &R) {}

    fn merge(&self, count: &mut u64, other: u64) {
        *count += other;
    }

    fn finish(&self, count: u64) -> u64 {
        count
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn has_members(&self) -> bool {
        true
    }

    fn members(&self, row: &R, members: &mut Members) -> Result<()> {
        (self.0)(row).map_or(Ok(()), |value| members.insert::<T>(&value))
    }

    fn absorb(&self, count: &mut u64, _: Member<'_>) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn can_forget(&self) -> bool {
        true
    }

    fn forget(&self, count: &mut u64, _: Member<'_>) -> Result<()> {
        *count -= 1;
        Ok(())
    }
}
