use slackwater_windowing::{Arrival, Backend, WindowAggregate};

use crate::aggregates::{ArgumentReader, Arguments, Calls};
use crate::error::{Result, Stop};
use crate::held::Lines;
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Key, Row, State, write_key};
use crate::options::AggregateOptions;
use crate::output::{BOUNDS, Output, check_distinct};
use crate::time::TimeStyle;

struct Aggregate {
    operator: WindowAggregate<Key, Arguments, Calls>,
    calls: Calls,
    reader: ArgumentReader,
    arguments: Arguments,
    shows_firing: bool,
}

fn open(
    options: &AggregateOptions,
    backend: &mut Backend,
) -> Result<WindowAggregate<Key, Arguments, Calls>> {
    let windows = options.window.windows(&options.job.zone)?;
    let windows = windows.allow_lateness(options.allow_late.unwrap_or(0))?;
    Ok(WindowAggregate::open(backend, "aggregate", windows, Calls::new(&options.calls))?)
}

pub(super) fn run(options: &AggregateOptions) -> Result<()> {
    let AggregateOptions { input, calls, allow_late, job: common, .. } = options;
    let calls = Calls::new(calls);
    if calls.has_lag() {
        return Err(Stop::Usage("lag looks at the row before, so only `over` has it".into()));
    }
    let shows_firing = allow_late.is_some();
    let keys = common.keys.iter().map(|key| key.trim());
    let header: Vec<_> =
        keys.chain(BOUNDS).chain(shows_firing.then_some("firing")).chain(calls.names()).collect();
    check_distinct(&header)?;
    let header: Vec<_> = header.into_iter().map(String::from).collect();

    let mut state = State::open(common)?;
    let operator = open(options, &mut state.backend)?;
    let feed = FeedOptions::new(input, common).windowed(options.window.length());
    let feed = Feed::open(feed, common, &state, calls.columns())?;
    let reader = calls.reader(feed.input())?;
    let job = Aggregate { operator, calls, reader, arguments: Arguments::new(), shows_firing };
    job::run(job, state, &mut [feed], &header, common)
}

pub(super) fn dump(
    options: &AggregateOptions,
    backend: &mut Backend,
    lines: &mut Lines,
) -> Result<()> {
    lines.write_all(&open(options, backend)?, backend)
}

impl Job for Aggregate {
    type Operator = WindowAggregate<Key, Arguments, Calls>;

    fn operator(&mut self) -> &mut Self::Operator {
        &mut self.operator
    }

    fn push(&mut self, backend: &mut Backend, _: usize, row: &Row<'_>) -> Result<Arrival> {
        self.reader.read(row.record, &mut self.arguments)?;
        row.pushed(self.operator.push(backend, row.key, row.time, &self.arguments))
    }

    fn write(&self, result: Emitted<Self>, style: &TimeStyle, out: &mut Output) -> Result<()> {
        write_key(result.key, out);
        out.bounds(result.window, style)?;
        if self.shows_firing {
            out.count(result.firing);
        }
        self.calls.write(&result.value, None, out)
    }
}
