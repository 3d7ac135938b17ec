//! Runs the real binary.

#![expect(clippy::unwrap_used, reason = "a test's helpers")]

mod folder;
mod forms;
mod memory;
mod refusals;
#[cfg(target_os = "linux")]
mod scale;
mod verbs;
