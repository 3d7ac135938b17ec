//! Measurements that are no race between stores. Each runs only when it is named.

mod asynchronous;
mod command;
mod soak;

use anyhow::{Context, Result};

use crate::arguments::{Arguments, TRIALS};

pub(crate) fn run_named(arguments: &Arguments) -> Result<()> {
    let trials: [_; TRIALS.len()] = [asynchronous::run, command::run, soak::run];
    for (name, trial) in TRIALS.into_iter().zip(trials) {
        if arguments.workloads.iter().any(|named| named == name) {
            trial(arguments).with_context(|| format!("{name} failed"))?;
        }
    }
    Ok(())
}
