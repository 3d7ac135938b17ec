use super::picker::Picker;
use super::{Aggregate, Member, Members};
use crate::{Codec, Result, state, varint};

/// The number of rows.
pub fn count() -> Count {
    Count(())
}

/// The number of rows that have a value.
pub fn count_values<R: ?Sized, T>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> CountValues<R> {
    CountValues(Picker::new(move |row: &R| pick(row).map(drop)))
}

/// The exact number of different values. They are stored one by one, so they need not fit in memory.
pub fn count_distinct<R: ?Sized, T: Codec>(
    pick: impl Fn(&R) -> Option<T> + Send + Sync + 'static,
) -> CountDistinct<R, T> {
    CountDistinct(Picker::new(pick))
}

/// The aggregate of [`count`].
#[derive(Debug, Clone)]
pub struct Count(());

/// The aggregate of [`count_values`].
#[derive(Debug)]
pub struct CountValues<R: ?Sized>(Picker<R, ()>);

/// The aggregate of [`count_distinct`].
#[derive(Debug)]
pub struct CountDistinct<R: ?Sized, T>(Picker<R, T>);

#[derive(Debug, Clone, Copy)]
pub struct Tally(u64);

impl Codec for Tally {
    fn type_name() -> String {
        "Count".into()
    }

    varint::same_value_form!();

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        varint::put(self.0, out);
        Ok(())
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        varint::take(input).map(Self)
    }
}

/// What all counts have in common.
macro_rules! tallying {
    () => {
        type Accumulator = Tally;
        type Output = u64;

        fn create(&self) -> Tally {
            Tally(0)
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
    };
}

impl<R: ?Sized> Aggregate<R> for Count {
    tallying!();

    fn describe(&self) -> String {
        "count".into()
    }

    fn add(&self, Tally(count): &mut Tally, _: i64, _: &R) {
        *count += 1;
    }
}

impl<R: ?Sized + 'static> Aggregate<R> for CountValues<R> {
    tallying!();

    fn describe(&self) -> String {
        "count values".into()
    }

    fn add(&self, Tally(count): &mut Tally, _: i64, row: &R) {
        *count += u64::from(self.0.pick(row).is_some());
    }
}

impl<R: ?Sized + 'static, T: Codec + 'static> Aggregate<R> for CountDistinct<R, T> {
    tallying!();

    fn describe(&self) -> String {
        format!("count distinct {}", T::key_type_name())
    }

    /// The count stays 0 until the members are absorbed.
    fn add(&self, _: &mut Tally, _: i64, _: &R) {}

    fn has_members(&self) -> bool {
        true
    }

    fn members(&self, row: &R, members: &mut Members) -> Result<()> {
        self.0.pick(row).map_or(Ok(()), |value| members.insert::<T>(&value))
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
