//! The command line.

mod aggregates;
mod dialect;
mod job;
mod order;
mod quantity;
mod results;
mod verbs;
mod window;

use clap::{Parser, Subcommand};

pub(crate) use self::aggregates::{Call, CallList, Function};
pub(crate) use self::dialect::{DialectOptions, InputFormat};
pub(crate) use self::job::JobOptions;
pub(crate) use self::order::OrderTerm;
pub(crate) use self::results::OutputFormat;
pub(crate) use self::verbs::{
    AggregateOptions, DedupOptions, JoinOptions, OverOptions, SortOptions, TopOptions,
};

/// Event-time windows, sorts and joins over files of any size.
#[derive(Debug, Parser)]
#[command(name = "slackwater", version)]
pub(crate) struct Command {
    #[command(subcommand)]
    pub(crate) verb: Verb,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Verb {
    /// Aggregate rows by key and window, and emit each result when its window closes
    #[command(after_help = "Example:\n  slackwater aggregate flights.csv --time ts --key origin \
        --window tumble:1h --delay 30m \\\n      --agg 'flights=count(*),avg(dep_delay)'")]
    Aggregate(AggregateOptions),

    /// Emit the leading rows of each key and window
    #[command(after_help = "Example:\n  slackwater top flights.csv --time ts --key origin \
        --window tumble:1d --delay 1d \\\n      -n 3 --order-by 'dep_delay desc,id'")]
    Top(TopOptions),

    /// Emit the first or last row of each key and window
    #[command(after_help = "Example:\n  slackwater dedup flights.csv --time ts --key tailnum \
        --window tumble:1d --delay 1d --keep last")]
    Dedup(DedupOptions),

    /// Emit rows in order of time
    #[command(after_help = "Example:\n  slackwater sort flights.csv --time ts --delay 1d")]
    Sort(SortOptions),

    /// Emit each row with aggregates of the rows before it
    #[command(after_help = "Example:\n  slackwater over flights.csv --time ts --key origin \
        --delay 1d \\\n      --range 1h --agg 'avg(dep_delay),lag(dest)'")]
    Over(OverOptions),

    /// Pair the rows of two inputs by key and time
    #[command(after_help = "Example:\n  slackwater join flights.csv weather.csv --time ts \
        --key origin --delay 1d --as-of --kind left")]
    Join(JoinOptions),
}
