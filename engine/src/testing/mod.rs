//! Tools for Slackwater's own tests. Not a stable interface; see `docs/testing.md`.

mod disk;

pub use disk::{Call, CallKind, Calls, Fault, Hold, Loss, SimDisk};
