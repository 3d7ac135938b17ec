//! The engine, tested through its public interface. `docs/testing.md` is the guide.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic here is a failed test")]

mod batches;
mod budget;
mod carrying;
mod checkpoints;
mod closing;
mod cold;
mod compaction;
mod crashes;
mod damage;
mod expiry;
mod exports;
mod failed_calls;
mod files;
mod folds;
mod full_disk;
mod fuzzing;
mod hot;
mod indexes;
mod log;
mod model;
mod observing;
mod pacing;
mod pinned;
mod processes;
mod queues;
mod reads;
mod refusals;
mod restoring;
mod rig;
mod rot;
mod writes;
