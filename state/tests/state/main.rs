//! The state layer as its users see it, mostly on a simulated disk.

#![cfg(not(loom))]
#![expect(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod allocations;
mod async_at_once;
mod async_checkpoints;
mod async_model;
mod async_timers;
mod async_turns;
mod checkpoints;
mod cliffs;
mod codecs;
mod equal_keys;
mod expiry;
mod keyed;
mod model;
mod offsets;
mod offsets_model;
mod operators;
mod pinned;
mod raw;
mod readers;
mod rescaling;
mod rig;
mod shapes;
mod sync_model;
mod timers;
mod torn;
