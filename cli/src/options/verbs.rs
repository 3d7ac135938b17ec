//! The options of each verb.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use slackwater_windowing::{JoinKind, Keep};

use super::window::{Shape, WindowOptions};
use super::{CallList, JobOptions, OrderTerm, quantity};

const INPUT: &str =
    "A CSV, TSV or JSON Lines file, - for standard input, or kafka://HOST:PORT/TOPIC";

#[derive(Debug, Args)]
pub(crate) struct AggregateOptions {
    #[arg(help = INPUT)]
    pub(crate) input: PathBuf,

    #[command(flatten)]
    pub(crate) window: WindowOptions,

    /// Comma-separated [name=]function(column): count(*), count, count_distinct, sum, min, max,
    /// avg, first, last, median
    #[arg(long = "agg", value_name = "LIST", required = true)]
    pub(crate) calls: Vec<CallList>,

    /// Keep each window this long after it closes, and emit it again for each row that comes
    #[arg(long, value_name = "DUR", allow_hyphen_values = true)]
    #[arg(value_parser = quantity::duration_ms)]
    pub(crate) allow_late: Option<i64>,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

#[derive(Debug, Args)]
pub(crate) struct TopOptions {
    #[arg(help = INPUT)]
    pub(crate) input: PathBuf,

    #[command(flatten)]
    pub(crate) window: WindowOptions,

    /// How many rows to emit for each key and window
    #[arg(short)]
    pub(crate) n: usize,

    /// Comma-separated `column [asc|desc]`; nulls come last
    #[arg(long, value_name = "LIST", required = true, value_delimiter = ',')]
    pub(crate) order_by: Vec<OrderTerm>,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

#[derive(Debug, Args)]
pub(crate) struct DedupOptions {
    #[arg(help = INPUT)]
    pub(crate) input: PathBuf,

    #[command(flatten)]
    pub(crate) window: WindowOptions,

    /// Which row to keep, by time and then by arrival
    #[arg(long, value_name = "WHICH", default_value = "first")]
    #[arg(value_parser = one_of(&[("first", Keep::First), ("last", Keep::Last)]))]
    pub(crate) keep: Keep,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

#[derive(Debug, Args)]
pub(crate) struct SortOptions {
    #[arg(help = INPUT)]
    pub(crate) input: PathBuf,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("frame").required(true))]
pub(crate) struct OverOptions {
    #[arg(help = INPUT)]
    pub(crate) input: PathBuf,

    /// Aggregate each row and up to N rows of its key before it
    #[arg(long, value_name = "N", group = "frame")]
    pub(crate) rows: Option<u32>,

    /// Aggregate the rows of its key from this long before each row up to its time
    #[arg(long, value_name = "DUR", group = "frame", allow_hyphen_values = true)]
    #[arg(value_parser = quantity::duration_ms)]
    pub(crate) range: Option<i64>,

    /// Comma-separated [name=]function(column): count(*), count, count_distinct, sum, min, max,
    /// avg, first, last, median, lag
    #[arg(long = "agg", value_name = "LIST", required = true)]
    pub(crate) calls: Vec<CallList>,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("pairing").required(true))]
pub(crate) struct JoinOptions {
    #[arg(help = INPUT)]
    pub(crate) left: PathBuf,

    /// The other input
    pub(crate) right: PathBuf,

    /// Pair rows in one window: tumble:SIZE, slide:SIZE/SLIDE, cumulate:SIZE/STEP or session:GAP
    #[arg(long, value_name = "KIND:LENGTHS", group = "pairing")]
    pub(crate) window: Option<Shape>,

    /// Shifts the windows; may be negative
    #[arg(long, value_name = "DUR", conflicts_with_all = ["between", "as_of"])]
    #[arg(allow_hyphen_values = true, value_parser = quantity::signed_duration_ms)]
    pub(crate) offset: Option<i64>,

    /// Pair rows if right time minus left time is within these bounds, such as -1h..30m
    #[arg(long, value_name = "DUR..DUR", group = "pairing", allow_hyphen_values = true)]
    #[arg(value_parser = quantity::bounds_ms)]
    pub(crate) between: Option<RangeInclusive<i64>>,

    /// Pair each left row with the newest right row that is not after it
    #[arg(long, group = "pairing")]
    pub(crate) as_of: bool,

    /// Whose rows to emit alone if they have no partner
    #[arg(long, default_value = "inner", value_parser = one_of(KINDS))]
    pub(crate) kind: JoinKind,

    /// The right input's time column [default: as --time]
    #[arg(long, value_name = "COL")]
    pub(crate) right_time: Option<String>,

    /// The right input's key columns [default: as --key]
    #[arg(long = "right-key", value_name = "A,B", value_delimiter = ',')]
    pub(crate) right_keys: Option<Vec<String>>,

    /// Save the right input's late rows in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) right_late: Option<PathBuf>,

    /// Save the right input's malformed rows in this file and go on
    #[arg(long, value_name = "FILE")]
    pub(crate) right_rejects: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) job: JobOptions,
}

const KINDS: &[(&str, JoinKind)] = &[
    ("inner", JoinKind::Inner),
    ("left", JoinKind::Left),
    ("right", JoinKind::Right),
    ("full", JoinKind::Full),
];

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(|chosen| {
        let choice = choices.iter().find(|(name, _)| *name == chosen);
        choice.map(|&(_, value)| value).ok_or("no such choice")
    })
}
