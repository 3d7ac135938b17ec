//! Starting threads, and bounding their waits.

use std::thread;
use std::time::{Duration, Instant};

use crate::{Error, Result};

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name(name.into()).spawn(body);
    spawned.map(drop).map_err(|error| Error::closed(error).at("cannot start a thread"))
}

/// The end of a wait, for any duration up to `Duration::MAX`.
pub(crate) fn deadline_in(limit: Duration) -> Instant {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    Instant::now() + limit.min(CENTURY)
}
