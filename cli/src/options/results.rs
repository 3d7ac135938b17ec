//! `--output-format`, and what the name of `--output` says about it.

use std::path::Path;

use clap::ValueEnum;

use super::JobOptions;
use crate::error::{Result, Stop};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum OutputFormat {
    /// Commas between cells
    Csv,
    /// Tabs between cells
    Tsv,
    /// A JSON object on each line
    Jsonl,
    /// CSV in which a spreadsheet takes no text for a formula
    Excel,
}

impl JobOptions {
    pub(crate) fn results_format(&self) -> Result<OutputFormat> {
        let extension = self.output.as_deref().and_then(Path::extension).unwrap_or_default();
        let refuse = |extension, cause| {
            Err(Stop::Usage(format!("--output cannot end in .{extension}: {cause}")))
        };
        match (&extension.to_string_lossy().to_lowercase()[..], self.output_format) {
            (end @ ("gz" | "zst" | "zip" | "xz" | "bz2"), _) => {
                refuse(end, "results are not compressed; pipe them through a compressor")
            }
            (end @ ("xlsx" | "xls" | "ods" | "parquet"), _) => refuse(
                end,
                "results are text; for a spreadsheet, name a .csv and say --output-format excel",
            ),
            (_, Some(format)) => Ok(format),
            ("jsonl" | "ndjson" | "json", _) => Ok(OutputFormat::Jsonl),
            ("tsv" | "tab", _) => Ok(OutputFormat::Tsv),
            _ => Ok(OutputFormat::Csv),
        }
    }
}
