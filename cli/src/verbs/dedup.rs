use slackwater_windowing::{Arrival, Backend, Dedup};

use crate::error::Result;
use crate::held::Lines;
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Key, Packed, Packer, Row, State};
use crate::options::DedupOptions;
use crate::output::{BOUNDS, Output, passed_through};
use crate::time::TimeStyle;

struct KeepOne {
    operator: Dedup<Key, Packed>,
    packer: Packer,
}

fn open(options: &DedupOptions, backend: &mut Backend) -> Result<Dedup<Key, Packed>> {
    Ok(Dedup::open(backend, "dedup", options.window.windows(&options.job.zone)?, options.keep)?)
}

pub(super) fn run(options: &DedupOptions) -> Result<()> {
    let DedupOptions { input, job: common, .. } = options;
    let mut state = State::open(common)?;
    let operator = open(options, &mut state.backend)?;
    let feed = FeedOptions::new(input, common).windowed(options.window.length());
    let feed = Feed::open(feed, common, &state, [])?;
    let header = passed_through(feed.input(), &BOUNDS);
    let job = KeepOne { operator, packer: Packer::of_all(feed.input()) };
    job::run(job, state, &mut [feed], &header, common)
}

pub(super) fn dump(options: &DedupOptions, backend: &mut Backend, lines: &mut Lines) -> Result<()> {
    lines.write_all(&open(options, backend)?, backend)
}

impl Job for KeepOne {
    type Operator = Dedup<Key, Packed>;

    fn operator(&mut self) -> &mut Self::Operator {
        &mut self.operator
    }

    fn push(&mut self, backend: &mut Backend, _: usize, row: &Row<'_>) -> Result<Arrival> {
        row.pushed(self.operator.push(backend, row.key, row.time, self.packer.pack(row.record)?))
    }

    fn write(&self, result: Emitted<Self>, style: &TimeStyle, out: &mut Output) -> Result<()> {
        self.packer.write(Some(&result.value), out);
        out.bounds(result.window, style)
    }
}
