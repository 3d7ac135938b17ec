//! Merging runs: when it pays, and how. Flushes write their tables here too.

mod job;
mod older;
mod output;
mod policy;
mod range_deletes;
mod sizes;

pub(crate) use job::{Job, Jobs};
pub(crate) use output::Output;
pub(crate) use policy::{Lookups, Policy, TARGET_RUNS};
pub(crate) use sizes::MOST_TABLE_LEN;
