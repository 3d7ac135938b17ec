//! Measurements that are no race between stores. Each runs only when it is named.

mod asynchronous;
mod command;
mod soak;

use anyhow::Result;

use crate::arguments::Arguments;

type Trial = fn(&Arguments) -> Result<()>;

pub(crate) const ALL: [(&str, Trial); 3] =
    [("async", asynchronous::run), ("command", command::run), ("soak", soak::run)];
