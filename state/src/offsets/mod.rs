//! Which offsets are safe to commit when records finish out of order, and when to commit them.
//!
//! A [`Tracker`] knows no broker, thread or clock. Its owner tells it what was delivered and what
//! time it is, in milliseconds, and sends the commits that it asks for.
//!
//! ```
//! use slackwater_state::offsets::{Offset, Policy, Position, Tracker};
//!
//! let mut tracker = Tracker::new(Policy::new().batch(1))?;
//! tracker.assign("orders/0", None);
//! let first = tracker.track(&"orders/0", Offset(7), 0)?;
//! let second = tracker.track(&"orders/0", Offset(8), 0)?;
//!
//! second.done();
//! assert_eq!(tracker.next_commit(1), None);
//! first.done();
//! assert_eq!(tracker.next_commit(2), Some(vec![("orders/0", Position(9))]));
//! tracker.commit_succeeded();
//! # Ok::<(), slackwater_state::Error>(())
//! ```

mod flush;
#[cfg(test)]
#[cfg(loom)]
mod loom_checks;
mod partition;
mod policy;
mod ticket;
mod tracker;

use std::fmt;

pub use flush::Flush;
pub use partition::{Blocker, Progress};
pub use policy::Policy;
pub use ticket::Ticket;
pub use tracker::Tracker;

/// The place of a record in its partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub u64);

/// Where reading goes on: every record with a lower offset has been dealt with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
