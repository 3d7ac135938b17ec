//! The `slackwater` command: event-time jobs over files, with state that spills to disk.

#![forbid(unsafe_code)]

mod aggregates;
mod console;
mod error;
mod held;
mod input;
mod inspect;
mod interrupts;
mod job;
mod number;
mod options;
mod output;
mod resume;
mod tally;
mod time;
mod verbs;
mod watch;

use std::process::ExitCode;

use crate::options::{Action, Command};
use crate::output::Sink;

fn main() -> ExitCode {
    let outcome = match Command::read() {
        Action::Job(verb) => verbs::run(&verb),
        Action::State(verb) => inspect::run(&verb),
        Action::Completions { shell } => Sink::print(&Command::completions(shell)),
    };
    outcome.map_or_else(error::Stop::report, |()| ExitCode::SUCCESS)
}
