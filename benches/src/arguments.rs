//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};

use crate::contestants::Contestant;
use crate::table::Table;
use crate::workloads::{self, Size};

/// Named like workloads, but run only on request.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Trial {
    Soak,
    Async,
    Command,
    Cliffs,
    Machine,
}

impl Trial {
    /// In the order of running. Memory that an earlier trial had freed could hide the soak's leaks.
    pub(crate) const ALL: [Self; 5] =
        [Self::Soak, Self::Async, Self::Command, Self::Cliffs, Self::Machine];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Soak => "soak",
            Self::Async => "async",
            Self::Command => "command",
            Self::Cliffs => "cliffs",
            Self::Machine => "machine",
        }
    }
}

/// Measures Slackwater beside other storage engines, and fails if their answers differ.
#[derive(Debug, Parser)]
#[command(name = "compare", bin_name = "benches/compare")]
pub(crate) struct Arguments {
    /// Workloads to run [default: all but async, cliffs, command, machine and soak]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(workloads::ALL.iter().map(|w| w.name).chain(Trial::ALL.map(Trial::name))))]
    pub(crate) workloads: Vec<String>,

    /// A tenth of the operations, for iterating
    #[arg(long)]
    quick: bool,

    /// A hundredth of the operations: checks answers in seconds, but its times mean little
    #[arg(long, conflicts_with = "quick")]
    tiny: bool,

    /// Ten times the operations and the data
    #[arg(long, conflicts_with_all = ["quick", "tiny"])]
    tenfold: bool,

    /// Print one JSON object a line for each workload and contestant
    #[arg(long)]
    pub(crate) json: bool,

    /// Print only the tables that sum up all workloads
    #[arg(long, conflicts_with = "json")]
    pub(crate) summary: bool,

    /// Draw the ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    pub(crate) chart: Option<PathBuf>,

    /// Run nothing, and report on rows that --json printed earlier
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workloads", "only", "foreground"])]
    pub(crate) replay: Option<PathBuf>,

    /// Instead of comparing, time Slackwater at this size and at ten times it
    #[arg(long, conflicts_with_all = ["tenfold", "replay", "chart", "foreground"])]
    pub(crate) growth: bool,

    /// Run only these contestants, as in slackwater,rocksdb/range-deletes
    #[arg(long, value_name = "ENGINE[/VARIANT]", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    /// Also run the peers' variants that are not expected to be their best
    #[arg(long)]
    all_variants: bool,

    /// How many runs each median is taken from [default: 3, and 1 with --tiny]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(3..))]
    runs: Option<u16>,

    /// Stop a peer's run after this long, and compare on the part that it finished
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    pub(crate) cap: u64,

    /// Where stores are made and removed again [default: beside the harness, under target/]
    #[arg(long)]
    dir: Option<PathBuf>,

    /// Also run Slackwater as it was in this revision, and give today's speed as a multiple of that
    #[arg(long, value_name = "REV", requires = "baseline", conflicts_with_all = ["growth", "replay", "foreground"])]
    against: Option<String>,

    /// The harness that `benches/compare` has built on that revision
    #[arg(long, hide = true)]
    pub(crate) baseline: Option<PathBuf>,

    /// Run one contestant on one workload once, in this process, for a profiler
    #[arg(long, conflicts_with = "runs")]
    pub(crate) foreground: bool,

    /// As --foreground, but print the raw measurement for the parent process
    #[arg(long, hide = true)]
    pub(crate) child: bool,
}

impl Arguments {
    pub(crate) fn size(&self) -> Size {
        match (self.quick, self.tiny, self.tenfold) {
            (true, _, _) => Size::Quick,
            (_, true, _) => Size::Tiny,
            (_, _, true) => Size::Tenfold,
            _ => Size::Full,
        }
    }

    pub(crate) fn runs(&self) -> u16 {
        self.runs.unwrap_or(if self.tiny { 1 } else { 3 })
    }

    /// By default not the system's temporary directory, which is often in memory.
    pub(crate) fn dir(&self) -> std::io::Result<PathBuf> {
        self.dir.clone().map_or_else(|| Ok(std::env::current_exe()?.with_file_name("")), Ok)
    }

    pub(crate) fn print(&self, table: &Table) -> anyhow::Result<()> {
        let out = &mut std::io::stdout();
        if self.json { table.json(out) } else { table.markdown(out) }
    }

    /// An outpaced variant needs `--all-variants` or its full name.
    pub(crate) fn selects(&self, contestant: &Contestant) -> bool {
        let engine_is_wanted =
            self.only.is_empty() || self.only.iter().any(|name| name == contestant.engine);
        self.only.contains(&contestant.to_string())
            || (engine_is_wanted && (self.all_variants || !contestant.is_outpaced))
    }

    /// The arguments of a child process that makes one run with these settings.
    pub(crate) fn for_child(
        &self,
        workload: &str,
        contestant: &str,
        size: Size,
    ) -> std::io::Result<Vec<OsString>> {
        self.passed_on(&["--child", workload, "--only", contestant], size)
    }

    /// `first`, and the settings that another process must share.
    pub(crate) fn passed_on(&self, first: &[&str], size: Size) -> std::io::Result<Vec<OsString>> {
        let size = match size {
            Size::Tiny => Some("--tiny"),
            Size::Quick => Some("--quick"),
            Size::Full => None,
            Size::Tenfold => Some("--tenfold"),
        };
        let cap = self.cap.to_string();
        let texts = first.iter().copied().chain(size).chain(["--cap", &cap, "--dir"]);
        Ok(texts.map(Into::into).chain([self.dir()?.into()]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outpaced_variant_runs_only_on_request() {
        let open = crate::contestants::all().next().unwrap().open;
        let slow =
            Contestant { engine: "peer", variant: "slow", open, only: &[], is_outpaced: true };
        for (line, selected) in [
            ("compare", false),
            ("compare --only peer", false),
            ("compare --only peer/slow", true),
            ("compare --all-variants", true),
            ("compare --all-variants --only peer", true),
            ("compare --all-variants --only memory", false),
        ] {
            assert_eq!(Arguments::parse_from(line.split(' ')).selects(&slow), selected, "{line}");
        }
    }
}
