//! One module for each verb: it opens an operator, names the output columns, and runs the job.

mod aggregate;
mod dedup;
mod join;
mod over;
mod sort;
mod top;

use crate::error::Result;
use crate::job::Tally;
use crate::options::Verb;

pub(crate) fn run(verb: &Verb) -> Result<Tally> {
    match verb {
        Verb::Aggregate(options) => aggregate::run(options),
        Verb::Top(options) => top::run(options),
        Verb::Dedup(options) => dedup::run(options),
        Verb::Sort(options) => sort::run(options),
        Verb::Over(options) => over::run(options),
        Verb::Join(options) => join::run(options),
    }
}
