//! Tools for Slackwater's own tests. Not a stable interface; see `docs/testing.md`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic here is a failed test")]

mod cases;
mod disk;
mod folder;
pub mod fuzz;
mod history;
mod model;
mod trial;

pub use cases::{Case, DEADLINE, must_finish, seeds, setting};
pub use disk::{Call, CallKind, Calls, Fault, Hold, Loss, SimDisk};
pub use folder::copy_folder;
pub use history::{Choices, History, Op, Profile};
pub use trial::{ACCESSES, Activity, Setup, Specimen, Subject, Trial};
