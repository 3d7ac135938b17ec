//! The rules of time, each as a small scenario with its right result.

#![expect(clippy::unwrap_used, reason = "a test's helpers")]

mod assigners;
mod batches;
mod counting;
mod inspecting;
mod joins;
mod lateness;
mod refusals;
mod restores;
mod size;
mod watermarks;
mod wholeness;
