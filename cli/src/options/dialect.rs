//! The options that say how the input is written.

use clap::Args;
use encoding_rs::Encoding;

use crate::error::Cause;
use crate::number::DecimalMark;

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
