use slackwater_windowing::{Arrival, Backend, Dedup};

use crate::error::Result;
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Key, Packed, Packer, Row, State, Tally};
use crate::options::DedupOptions;
use crate::output::{BOUNDS, Output, passed_through};
use crate::time::TimeStyle;

struct KeepOne {
    operator: Dedup<Key, Packed>,
    packer: Packer,
}

pub(super) fn run(
    DedupOptions { input, window, keep, job: common }: &DedupOptions,
) -> Result<Tally> {
    let mut state = State::open(common)?;
    let operator = Dedup::open(&mut state.backend, "dedup", window.windows(&common.zone)?, *keep)?;
    let feed = Feed::open(FeedOptions::new(input, common), common, [])?;
    let header = passed_through(&feed.input, &BOUNDS);
    let job = KeepOne { operator, packer: Packer::of_all(&feed.input) };
    job::run(job, state, &mut [feed], &header, common)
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
