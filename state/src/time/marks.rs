use std::ops::Range;

/// One watermark for each key group.
///
/// Groups differ only after instances were merged, so this is one number, and the ranges that are
/// still ahead of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Marks {
    pub(crate) name: String,
    pub(crate) least: i64,
    /// Ascending and disjoint.
    pub(crate) ahead: Vec<(Range<u16>, i64)>,
}

impl Marks {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), least: i64::MIN, ahead: Vec::new() }
    }

    /// From the watermark of every owned group, ascending.
    pub(crate) fn from_groups(name: &str, groups: impl Iterator<Item = (u16, i64)>) -> Self {
        let mut marks = Self::new(name);
        for (group, time) in groups {
            match marks.ahead.last_mut() {
                Some((range, last)) if *last == time => range.end = group + 1,
                _ => marks.ahead.push((group..group + 1, time)),
            }
        }
        marks.advance(marks.ahead.iter().map(|&(_, time)| time).min().unwrap_or(i64::MIN));
        marks
    }

    #[inline]
    pub(crate) fn advance(&mut self, time: i64) -> bool {
        let moved = time > self.least;
        self.least = self.least.max(time);
        self.ahead.retain(|&(_, ahead)| ahead > time);
        moved
    }

    #[inline]
    pub(crate) fn of_group(&self, group: u16) -> i64 {
        match self.ahead.get(self.ahead.partition_point(|(range, _)| range.end <= group)) {
            Some((range, time)) if range.contains(&group) => *time,
            _ => self.least,
        }
    }
}
