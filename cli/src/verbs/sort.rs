use slackwater_windowing::{Arrival, Backend, SortBuffer};

use crate::error::Result;
use crate::held::Lines;
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Packed, Packer, Row, State};
use crate::options::SortOptions;
use crate::output::{Output, passed_through};
use crate::time::TimeStyle;

struct Sort {
    operator: SortBuffer<(), Packed>,
    packer: Packer,
}

fn open(backend: &mut Backend) -> Result<SortBuffer<(), Packed>> {
    Ok(SortBuffer::open(backend, "sort")?)
}

pub(super) fn run(SortOptions { input, job: common }: &SortOptions) -> Result<()> {
    let mut state = State::open(common)?;
    let operator = open(&mut state.backend)?;
    let feed = Feed::open(FeedOptions::new(input, common), common, &state, [])?;
    let header = passed_through(feed.input(), &[]);
    let job = Sort { operator, packer: Packer::of_all(feed.input()) };
    job::run(job, state, &mut [feed], &header, common)
}

pub(super) fn dump(backend: &mut Backend, lines: &mut Lines) -> Result<()> {
    lines.write_all(&open(backend)?, backend)
}

impl Job for Sort {
    type Operator = SortBuffer<(), Packed>;

    fn operator(&mut self) -> &mut Self::Operator {
        &mut self.operator
    }

    fn push(&mut self, backend: &mut Backend, _: usize, row: &Row<'_>) -> Result<Arrival> {
        row.pushed(self.operator.push(backend, &(), row.time, self.packer.pack(row.record)?))
    }

    fn write(&self, result: Emitted<Self>, _: &TimeStyle, out: &mut Output) -> Result<()> {
        self.packer.write(Some(&result.row), out);
        Ok(())
    }
}
