//! One module for each verb: it opens an operator, names the output columns, and runs the job.

mod aggregate;
mod dedup;
mod join;
mod over;
mod sort;
mod top;

use slackwater_windowing::Backend;

use crate::error::Result;
use crate::held::Lines;
use crate::options::Verb;

pub(crate) fn run(verb: &Verb) -> Result<()> {
    verb.check_inputs()?;
    match verb {
        Verb::Aggregate(options) => aggregate::run(options),
        Verb::Top(options) => top::run(options),
        Verb::Dedup(options) => dedup::run(options),
        Verb::Sort(options) => sort::run(options),
        Verb::Over(options) => over::run(options),
        Verb::Join(options) => join::run(options),
    }
}

/// Writes what the job's operator holds in `backend`.
pub(crate) fn dump(verb: &Verb, backend: &mut Backend, lines: &mut Lines) -> Result<()> {
    match verb {
        Verb::Aggregate(options) => aggregate::dump(options, backend, lines),
        Verb::Top(options) => top::dump(options, backend, lines),
        Verb::Dedup(options) => dedup::dump(options, backend, lines),
        Verb::Sort(_) => sort::dump(backend, lines),
        Verb::Over(options) => over::dump(options, backend, lines),
        Verb::Join(options) => join::dump(options, backend, lines),
    }
}
