use std::time::Duration;

use crate::time::millis;
use crate::{Error, Result};

/// When a [`Tracker`](super::Tracker) commits, and how much it lets pile up.
#[derive(Debug, Clone)]
#[must_use]
pub struct Policy {
    pub(super) batch: usize,
    pub(super) timeout_ms: i64,
    pub(super) max_uncommitted: usize,
    pub(super) refresh_ms: Option<i64>,
    first_retry_ms: i64,
    longest_retry_ms: i64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            batch: 5_000,
            timeout_ms: 1_000,
            max_uncommitted: 10_000,
            refresh_ms: None,
            first_retry_ms: 100,
            longest_retry_ms: 10_000,
        }
    }
}

impl Policy {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Commits once this many records, over all partitions, can be. The default is 5,000.
    pub fn batch(self, records: usize) -> Self {
        Self { batch: records, ..self }
    }

    /// Commits what can be, this long after the first uncommitted record arrived. The default is 1 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: millis(timeout), ..self }
    }

    /// Pauses a partition that has this many uncommitted records, done or not. The default is
    /// 10,000. To keep it from pausing, a commit is due as soon as it would free half of them.
    pub fn max_uncommitted(self, records: usize) -> Self {
        Self { max_uncommitted: records, ..self }
    }

    /// Waits `first` after a failed commit, and twice as long after each further one, up to
    /// `longest`. The defaults are 100 ms and 10 s.
    pub fn retry(self, first: Duration, longest: Duration) -> Self {
        Self { first_retry_ms: millis(first), longest_retry_ms: millis(longest), ..self }
    }

    /// Also commits unchanged positions this often, for a broker that lets old commits expire.
    pub fn refresh(self, interval: Duration) -> Self {
        Self { refresh_ms: Some(millis(interval)), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let fault = if self.batch == 0 {
            "the commit batch must be at least 1 record"
        } else if self.max_uncommitted == 0 {
            "max_uncommitted must be at least 1 record"
        } else if self.refresh_ms == Some(0) {
            "the refresh interval must be at least 1 ms"
        } else if self.first_retry_ms == 0 || self.longest_retry_ms < self.first_retry_ms {
            "the first retry wait must be at least 1 ms, and no more than the longest"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }

    pub(super) fn retry_wait_ms(&self, earlier_failures: u32) -> i64 {
        self.first_retry_ms.saturating_mul(1 << earlier_failures.min(62)).min(self.longest_retry_ms)
    }
}
