use slackwater_windowing::Result;
use slackwater_windowing::aggregate::Member;

use super::{Argument, Text};
use crate::number::{Decimal, Total};
use crate::options::Function;
use crate::output::Output;

/// The accumulator of one call. Every merge is exact, so no result depends on when state spilled.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    Count(u64),
    /// Counts members.
    Distinct(u64),
    Sum(Option<Total>),
    Avg(Option<Total>),
    Min(Option<Decimal>),
    Max(Option<Decimal>),
    First(Option<(i64, Text)>),
    Last(Option<(i64, Text)>),
    /// Picks the middle one or two from the members, which pass in order.
    Median {
        count: u64,
        passed: u64,
        middle: Option<Total>,
    },
    /// For `lag`, which is no aggregate.
    Nothing,
}

fn combine<T>(old: &mut Option<T>, new: Option<T>, both: impl FnOnce(T, T) -> T) {
    *old = match (old.take(), new) {
        (Some(old), Some(new)) => Some(both(old, new)),
        (old, new) => old.or(new),
    };
}

impl Part {
    pub(super) fn new(function: Function) -> Self {
        match function {
            Function::Count => Self::Count(0),
            Function::CountDistinct => Self::Distinct(0),
            Function::Sum => Self::Sum(None),
            Function::Avg => Self::Avg(None),
            Function::Min => Self::Min(None),
            Function::Max => Self::Max(None),
            Function::First => Self::First(None),
            Function::Last => Self::Last(None),
            Function::Median => Self::Median { count: 0, passed: 0, middle: None },
            Function::Lag => Self::Nothing,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, time: i64, argument: &Argument) {
        let one = match (&*self, argument) {
            (_, Argument::Null) => return,
            (Self::Count(_), _) => Self::Count(1),
            (Self::Sum(_), &Argument::Number(number)) => Self::Sum(Some(Total::of(number))),
            (Self::Avg(_), &Argument::Number(number)) => Self::Avg(Some(Total::of(number))),
            (Self::Min(_), &Argument::Number(number)) => Self::Min(Some(number)),
            (Self::Max(_), &Argument::Number(number)) => Self::Max(Some(number)),
            (Self::First(_), Argument::Text(text)) => Self::First(Some((time, text.clone()))),
            (Self::Last(_), Argument::Text(text)) => Self::Last(Some((time, text.clone()))),
            (Self::Median { .. }, _) => Self::Median { count: 1, passed: 0, middle: None },
            _ => return,
        };
        self.merge(one);
    }

    #[inline]
    pub(super) fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Count(count), Self::Count(more))
            | (Self::Distinct(count), Self::Distinct(more))
            | (Self::Median { count, .. }, Self::Median { count: more, .. }) => *count += more,
            (Self::Sum(old), Self::Sum(new)) | (Self::Avg(old), Self::Avg(new)) => {
                combine(old, new, Total::plus);
            }
            (Self::Min(old), Self::Min(new)) => combine(old, new, Decimal::min),
            (Self::Max(old), Self::Max(new)) => combine(old, new, Decimal::max),
            (Self::First(old), Self::First(new)) => {
                combine(old, new, |old, new| if new.0 < old.0 { new } else { old });
            }
            (Self::Last(old), Self::Last(new)) => {
                combine(old, new, |old, new| if new.0 < old.0 { old } else { new });
            }
            _ => {}
        }
    }

    pub(super) fn absorb(&mut self, member: Member<'_>) -> Result<()> {
        match self {
            Self::Distinct(count) => *count += 1,
            Self::Median { count, passed, middle } => {
                *passed += 1;
                if (count.div_ceil(2)..=*count / 2 + 1).contains(passed) {
                    combine(middle, Some(Total::of(member.decode()?)), Total::plus);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn forget(&mut self) {
        if let Self::Distinct(count) = self {
            *count -= 1;
        }
    }

    /// `None` if a sum has overflowed.
    pub(super) fn write(&self, out: &mut Output) -> Option<()> {
        match self {
            Self::Count(count) | Self::Distinct(count) => out.count(*count),
            Self::Sum(Some(total)) => total.sum()?.print(out.bare()),
            Self::Avg(Some(total)) | Self::Median { middle: Some(total), .. } => {
                total.print_average(out.bare())?;
            }
            Self::Min(Some(number)) | Self::Max(Some(number)) => number.print(out.bare()),
            Self::First(Some((_, text))) | Self::Last(Some((_, text))) => text.write(out),
            _ => out.null(),
        }
        Some(())
    }
}
