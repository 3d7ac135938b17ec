/// When a row happened, for operators over windows. An `i64` converts into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EventTime {
    pub(crate) time: i64,
    pub(crate) gap: Option<i64>,
}

impl EventTime {
    /// A row that keeps its session open for `gap` instead of the usual gap. Pushing it fails
    /// unless `gap` is positive and the windows merge.
    pub fn with_gap(time: i64, gap: i64) -> Self {
        Self { time, gap: Some(gap) }
    }
}

impl From<i64> for EventTime {
    #[inline]
    fn from(time: i64) -> Self {
        Self { time, gap: None }
    }
}
