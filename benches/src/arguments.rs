//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};

use crate::contestants::Contestant;
use crate::workloads::{self, Size};

/// Measures Slackwater beside other storage engines, and fails if their answers differ.
#[derive(Debug, Parser)]
#[command(name = "compare", bin_name = "benches/compare")]
pub(crate) struct Arguments {
    /// Workloads to run [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(workloads::ALL.iter().map(|w| w.name)))]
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

    /// Run only these contestants, as in slackwater,rocksdb/range-deletes
    #[arg(long, value_name = "ENGINE[/VARIANT]", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    /// Also run the peers' variants that are known to be slower than their best
    #[arg(long)]
    all_variants: bool,

    /// How many runs each median is taken from
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(3..))]
    pub(crate) runs: u16,

    /// Stop a peer's run after this long, and compare on the part that it finished
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub(crate) cap: u64,

    /// Where stores are made and removed again [default: beside the harness, under target/]
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,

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

    /// An outpaced variant needs `--all-variants` or its full name.
    pub(crate) fn selects(&self, contestant: &Contestant) -> bool {
        let engine_is_wanted =
            self.only.is_empty() || self.only.iter().any(|name| name == contestant.engine);
        self.only.contains(&contestant.to_string())
            || (engine_is_wanted && (self.all_variants || !contestant.is_outpaced))
    }

    /// The arguments of a child process that makes one run with these settings.
    pub(crate) fn for_child(&self, workload: &str, contestant: &str) -> Vec<std::ffi::OsString> {
        let cap = self.cap.to_string();
        let fixed = ["--child", workload, "--only", contestant, "--cap", &cap];
        let size = [
            self.quick.then_some("--quick"),
            self.tiny.then_some("--tiny"),
            self.tenfold.then_some("--tenfold"),
        ];
        let dir = self.dir.iter().flat_map(|dir| ["--dir".into(), dir.into()]);
        fixed.into_iter().chain(size.into_iter().flatten()).map(Into::into).chain(dir).collect()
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
