//! The `slackwater` command: event-time jobs over files, with state that spills to disk.

#![forbid(unsafe_code)]

mod aggregates;
mod error;
mod input;
mod job;
mod number;
mod options;
mod output;
mod time;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

use crate::options::Command;

fn main() -> ExitCode {
    match verbs::run(&Command::parse().verb) {
        Ok(tally) => {
            error::tell(tally);
            ExitCode::SUCCESS
        }
        Err(stop) => stop.report(),
    }
}
