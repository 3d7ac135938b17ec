use crate::Backend;

/// Event time taken from the backend's [clock](crate::state::Options::clock).
///
/// Stamp each row with [`now`](Self::now) and advance to [`watermark`](Self::watermark), also when
/// no row comes. No row is then late, even if the clock steps back.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_windowing::{ProcessingTime, state};
///
/// let clock = state::ManualClock::new(100);
/// let backend = state::Options::new().clock(clock.clone()).open(&dir)?;
/// let mut time = ProcessingTime::after(i64::MIN);
/// assert_eq!(time.watermark(&backend), 99);
/// clock.set(50);
/// assert_eq!(time.now(&backend), 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct ProcessingTime {
    latest: i64,
}

impl ProcessingTime {
    /// Gives only times above `watermark`: pass the [operator's](crate::Operator::watermark).
    pub fn after(watermark: i64) -> Self {
        Self { latest: watermark.saturating_add(1) }
    }

    /// The clock's highest reading so far.
    pub fn now(&mut self, backend: &Backend) -> i64 {
        self.latest = self.latest.max(backend.now());
        self.latest
    }

    /// The instant before [`now`](Self::now).
    pub fn watermark(&mut self, backend: &Backend) -> i64 {
        self.now(backend) - 1
    }
}
