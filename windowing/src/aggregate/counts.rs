use super::{Aggregate, Member, Members};
use crate::storage::varint;
use crate::{Codec, Result, state};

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

#[derive(Debug, Clone, Copy)]
struct Tally(u64);

impl Codec for Tally {
    fn type_name() -> String {
        "Count".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        varint::put(self.0, out);
        Ok(())
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        varint::take(input).map(Self)
    }
}

struct Count<F> {
    name: &'static str,
    counts: F,
}

impl<R: ?Sized, F: Fn(&R) -> bool + Send + Sync + 'static> Aggregate<R> for Count<F> {
    type Accumulator = Tally;
    type Output = u64;

    fn describe(&self) -> String {
        self.name.into()
    }

    fn create(&self) -> Tally {
        Tally(0)
    }

    fn add(&self, Tally(count): &mut Tally, _: i64, row: &R) {
        *count += u64::from((self.counts)(row));
    }

    fn merge(&self, Tally(count): &mut Tally, Tally(other): Tally) {
        *count += other;
    }

    fn finish(&self, Tally(count): Tally) -> u64 {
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
    type Accumulator = Tally;
    type Output = u64;

    fn describe(&self) -> String {
        format!("count distinct {}", T::type_name())
    }

    fn create(&self) -> Tally {
        Tally(0)
    }

    fn add(&self, _: &mut Tally, _: i64, _: &R) {}

    fn merge(&self, Tally(count): &mut Tally, Tally(other): Tally) {
        *count += other;
    }

    fn finish(&self, Tally(count): Tally) -> u64 {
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

    fn absorb(&self, Tally(count): &mut Tally, _: Member<'_>) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn can_forget(&self) -> bool {
        true
    }

    fn forget(&self, Tally(count): &mut Tally, _: Member<'_>) -> Result<()> {
        *count -= 1;
        Ok(())
    }
}
