//! Runs the real binary.

#![expect(clippy::unwrap_used, reason = "a test's helpers")]

mod folder;
mod forms;
mod json;
mod memory;
mod refusals;
mod results;
#[cfg(target_os = "linux")]
mod scale;
mod streams;
mod verbs;
