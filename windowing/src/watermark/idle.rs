use crate::Result;
use crate::error::positive;

/// Tells when an input has been quiet for long enough to count as idle.
///
/// Each call takes the reading of a clock. Time during which the input was
/// [paused](Self::pause) is not quiet time: rows may be waiting that nobody has asked for.
///
/// ```
/// let mut timer = slackwater_windowing::IdleTimer::new(30, 1_000)?;
/// assert_eq!(timer.idle_for(1_029), None);
/// assert_eq!(timer.idle_for(1_100), Some(100));
/// # Ok::<(), slackwater_windowing::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct IdleTimer {
    timeout: i64,
    quiet_since: i64,
    paused_since: Option<i64>,
}

impl IdleTimer {
    /// Starts counting at `now`. Fails unless `timeout` is positive.
    pub fn new(timeout: i64, now: i64) -> Result<Self> {
        let timeout = positive("an idle timeout", timeout)?;
        Ok(Self { timeout, quiet_since: now, paused_since: None })
    }

    /// A row has arrived.
    pub fn saw_row(&mut self, now: i64) {
        self.quiet_since = now;
        self.paused_since = self.paused_since.map(|_| now);
    }

    /// The host stops reading the input, as under back-pressure.
    pub fn pause(&mut self, now: i64) {
        self.paused_since.get_or_insert(now);
    }

    /// The host reads the input again.
    pub fn resume(&mut self, now: i64) {
        if let Some(since) = self.paused_since.take() {
            self.quiet_since = self.quiet_since.saturating_add(now.saturating_sub(since).max(0));
        }
    }

    /// How long the input has been quiet, once that is at least the timeout.
    pub fn idle_for(&self, now: i64) -> Option<i64> {
        let quiet = self.paused_since.unwrap_or(now).saturating_sub(self.quiet_since);
        (quiet >= self.timeout).then_some(quiet)
    }
}
