//! The calls of `--agg` as one aggregate.

mod argument;
mod codec;
mod part;

use slackwater_windowing as windowing;
use slackwater_windowing::aggregate::{Aggregate, Member, Members};
use smallvec::SmallVec;

pub(crate) use self::argument::Argument;
use self::argument::Text;
pub(crate) use self::codec::{decode_list, encode_list};
use self::part::Part;
use crate::error::{Result, Stop};
use crate::input::{Column, Reader, Record};
use crate::number::Decimal;
use crate::options::{Call, CallList, Function};
use crate::output::Output;

/// An argument for each call.
pub(crate) type Arguments = Vec<Argument>;

/// A part for each call. One is made for each row, so a single one takes no allocation.
#[derive(Debug, Clone)]
pub(crate) struct Parts(SmallVec<[Part; 1]>);

#[derive(Debug, Clone)]
pub(crate) struct Calls(Vec<Call>);

impl Calls {
    pub(crate) fn new(lists: &[CallList]) -> Self {
        Self(lists.iter().flat_map(|CallList(calls)| calls).cloned().collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|call| &call.name[..])
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|call| call.column.as_deref())
    }

    pub(crate) fn has_lag(&self) -> bool {
        self.0.iter().any(|call| call.function == Function::Lag)
    }

    pub(crate) fn reader(&self, input: &Reader) -> Result<ArgumentReader> {
        let bind = |call: &Call| {
            Ok((call.function, call.column.as_ref().map(|name| input.column(name)).transpose()?))
        };
        self.0.iter().map(bind).collect::<Result<_>>().map(ArgumentReader)
    }

    /// Writes a cell for each call. `previous` is for `lag`.
    pub(crate) fn write(
        &self,
        Parts(parts): &Parts,
        previous: Option<&Arguments>,
        out: &mut Output,
    ) -> Result<()> {
        for (index, (call, part)) in self.0.iter().zip(parts).enumerate() {
            match (call.function, previous.map(|arguments| &arguments[index])) {
                (Function::Lag, Some(Argument::Text(text))) => text.write(out),
                _ => part.write(out).ok_or_else(|| {
                    let row = out.row_so_far();
                    Stop::at(
                        &call.name,
                        format_args!(
                            "the sum has over 38 digits with its decimals, in the result {row}"
                        ),
                    )
                })?,
            }
        }
        Ok(())
    }
}

pub(crate) struct ArgumentReader(Vec<(Function, Option<Column>)>);

impl ArgumentReader {
    #[inline]
    pub(crate) fn read(&self, record: &Record<'_>, arguments: &mut Arguments) -> Result<()> {
        use Function::{Avg, Count, CountDistinct, First, Lag, Last, Max, Median, Min, Sum};
        arguments.clear();
        for &call in &self.0 {
            arguments.push(match call {
                (_, Some(column)) if record.is_null(column) => Argument::Null,
                (Count, _) | (_, None) => Argument::Present,
                (Sum | Avg | Min | Max | Median, Some(column)) => {
                    Argument::Number(record.number(column)?)
                }
                (CountDistinct | First | Last | Lag, Some(column)) => {
                    Argument::Text(Text::read(record, column)?)
                }
            });
        }
        Ok(())
    }
}

impl<R: AsRef<[Argument]>> Aggregate<R> for Calls {
    type Accumulator = Parts;
    type Output = Parts;

    fn describe(&self) -> String {
        let describe = |Call { function, column, .. }: &Call| {
            format!("{}({})", function.name(), column.as_deref().unwrap_or("*"))
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    #[inline]
    fn create(&self) -> Parts {
        match &self.0[..] {
            [only] => Parts([Part::new(only.function)].into()),
            calls => Parts(calls.iter().map(|call| Part::new(call.function)).collect()),
        }
    }

    fn add(&self, parts: &mut Parts, time: i64, row: &R) {
        parts.0.iter_mut().zip(row.as_ref()).for_each(|(part, argument)| part.add(time, argument));
    }

    fn merge(&self, parts: &mut Parts, other: Parts) {
        parts.0.iter_mut().zip(other.0).for_each(|(part, other)| part.merge(other));
    }

    fn finish(&self, parts: Parts) -> Parts {
        parts
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn has_members(&self) -> bool {
        self.0
            .iter()
            .any(|call| matches!(call.function, Function::CountDistinct | Function::Median))
    }

    fn members(&self, row: &R, members: &mut Members) -> windowing::Result<()> {
        for (index, (call, argument)) in (0..=u16::MAX).zip(self.0.iter().zip(row.as_ref())) {
            members.part(index, |members| match (call.function, argument) {
                (Function::CountDistinct, Argument::Text(text)) => {
                    members.insert::<String>(&text.text)
                }
                (Function::Median, Argument::Number(number)) => members.push::<Decimal>(number),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn absorb(&self, parts: &mut Parts, member: Member<'_>) -> windowing::Result<()> {
        let (index, member) = member.split_part()?;
        parts.0[usize::from(index)].absorb(member)
    }

    fn can_forget(&self) -> bool {
        self.0.iter().all(|call| call.function != Function::Median)
    }

    fn forget(&self, parts: &mut Parts, member: Member<'_>) -> windowing::Result<()> {
        parts.0[usize::from(member.split_part()?.0)].forget();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_stored_under_the_names_that_are_typed() {
        let calls = Calls::new(&["n=COUNT(*),count_distinct(v)".parse().unwrap()]);
        assert_eq!(Aggregate::<Arguments>::describe(&calls), "count(*), count_distinct(v)");
    }
}
