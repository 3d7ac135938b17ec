//! Measurements that are no race between stores. Each runs only when it is named.

mod asynchronous;
mod cliffs;
mod command;
mod machine;
mod soak;

use anyhow::{Context, Result};

use crate::arguments::{Arguments, Trial};

pub(crate) fn run_named(arguments: &Arguments) -> Result<()> {
    let is_named = |trial: &Trial| arguments.workloads.iter().any(|named| named == trial.name());
    for trial in Trial::ALL.into_iter().filter(is_named) {
        let outcome = match trial {
            Trial::Soak => soak::run(arguments),
            Trial::Async => asynchronous::run(arguments),
            Trial::Cliffs => cliffs::run(arguments),
            Trial::Machine => machine::run(arguments),
            Trial::Command => command::run(arguments),
        };
        outcome.with_context(|| format!("{} failed", trial.name()))?;
    }
    Ok(())
}
