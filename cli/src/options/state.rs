//! The verbs that look into a state folder.

use std::path::PathBuf;

use clap::{Subcommand, ValueHint};

const FOLDER: &str = "The folder that a job was given as --state";

#[derive(Debug, Subcommand)]
pub(crate) enum StateVerb {
    /// Show the job, its watermark, its positions, its checkpoint and the size of its state
    #[command(after_help = "Example:\n  slackwater state info hourly.state --json")]
    Info {
        #[arg(help = FOLDER, value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,

        /// As one JSON object
        #[arg(long)]
        json: bool,
    },

    /// Write the open windows, waiting rows and timers as JSON Lines
    #[command(after_help = "Example:\n  slackwater state dump hourly.state --key JFK")]
    Dump {
        #[arg(help = FOLDER, value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,

        /// Only this key: a value for each key column, with commas between them
        #[arg(long, value_name = "A,B", allow_hyphen_values = true)]
        key: Option<String>,
    },

    /// Check every checksum; on damage, name the file and exit with 1
    #[command(after_help = "Example:\n  slackwater state verify hourly.state")]
    Verify {
        #[arg(help = FOLDER, value_name = "DIR", value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}
