//! The options of every job.

use std::path::PathBuf;

use clap::Args;
use encoding_rs::Encoding;
use slackwater_windowing::Zone;

use super::quantity;
use crate::error::Cause;
use crate::number::DecimalMark;
use crate::time::TimeFormat;

#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every job")]
pub(crate) struct JobOptions {
    /// The column that holds each row's event time
    #[arg(long, value_name = "COL")]
    pub(crate) time: String,

    /// s, ms, us, ns, or a strptime pattern [default: any unambiguous spelling]
    #[arg(long, value_name = "FORMAT")]
    pub(crate) time_format: Option<TimeFormat>,

    /// Key columns [default: one global key]
    #[arg(long = "key", value_name = "A,B", value_delimiter = ',')]
    pub(crate) keys: Vec<String>,

    /// How far out of order rows may come
    #[arg(long, value_name = "DUR", default_value = "0", allow_hyphen_values = true)]
    #[arg(value_parser = quantity::duration_ms)]
    pub(crate) delay: i64,

    /// Reject a row that is further than this ahead of the largest time so far
    #[arg(long, value_name = "DUR", allow_hyphen_values = true)]
    #[arg(value_parser = quantity::duration_ms)]
    pub(crate) max_jump: Option<i64>,

    /// Aligns windows to local time, and is the zone of times written without one
    #[arg(long, value_name = "NAME", default_value = "UTC", value_parser = Zone::named)]
    pub(crate) zone: Zone,

    /// Save late rows in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) late: Option<PathBuf>,

    /// Save malformed rows in this file and go on [default: stop at the first]
    #[arg(long, value_name = "FILE")]
    pub(crate) rejects: Option<PathBuf>,

    /// Write the results to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,

    /// The memory budget for state; more state goes to disk
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = quantity::memory_bytes)]
    pub(crate) memory: usize,

    #[command(flatten)]
    pub(crate) dialect: DialectOptions,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "How the input is written")]
pub(crate) struct DialectOptions {
    /// The character between cells [default: the comma, semicolon, tab or bar in the header]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    pub(crate) separator: Option<u8>,

    /// The decimal mark; once it is given, numbers may also have thousands separators
    #[arg(long, value_name = "MARK")]
    pub(crate) decimal: Option<DecimalMark>,

    /// A cell that counts as null, besides the empty one; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(default_values = ["NA", "N/A", "n/a", "NULL", "null", "\\N"])]
    pub(crate) nulls: Vec<String>,

    /// The encoding of a file without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
}

fn separator(text: &str) -> Result<u8, Cause> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected `tab` or one ASCII character other than a quote or line break".into()),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, Cause> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| "expected an encoding such as windows-1252, utf-16le or shift_jis".into())
}
