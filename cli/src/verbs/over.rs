use slackwater_windowing::{Arrival, Backend, Codec, Frame, Over, state};

use crate::aggregates::{Argument, ArgumentReader, Arguments, Calls, decode_list, encode_list};
use crate::error::Result;
use crate::held::{Lines, Objects, Shown};
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Key, Packed, Packer, Row, State};
use crate::options::OverOptions;
use crate::output::{Output, check_distinct, passed_through};
use crate::time::TimeStyle;

/// A row while it waits for its turn.
#[derive(Default)]
struct Waiting {
    cells: Packed,
    arguments: Arguments,
}

impl AsRef<[Argument]> for Waiting {
    fn as_ref(&self) -> &[Argument] {
        &self.arguments
    }
}

impl Shown for Waiting {
    fn json(&self, objects: &mut Objects) -> Result<Option<Vec<u8>>> {
        self.cells.json(objects)
    }
}

impl Codec for Waiting {
    fn type_name() -> String {
        "cells and arguments".into()
    }

    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        self.cells.encode_value(out)?;
        encode_list(&self.arguments, out)
    }

    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let (cells, mut arguments) = (Codec::decode_value(input)?, Arguments::new());
        decode_list(input, |argument| arguments.push(argument))?;
        Ok(Self { cells, arguments })
    }
}

struct Running {
    operator: Over<Key, Waiting, Calls>,
    calls: Calls,
    reader: ArgumentReader,
    packer: Packer,
    row: Waiting,
}

fn open(options: &OverOptions, backend: &mut Backend) -> Result<Over<Key, Waiting, Calls>> {
    let calls = Calls::new(&options.calls);
    let frame = options.range.map_or(Ok(Frame::rows(options.rows.unwrap_or(0))), Frame::range)?;
    Ok(Over::open(backend, "over", frame.with_lag(calls.has_lag().into())?, calls)?)
}

pub(super) fn run(options: &OverOptions) -> Result<()> {
    let OverOptions { input, calls, job: common, .. } = options;
    let calls = Calls::new(calls);
    let names: Vec<_> = calls.names().collect();
    check_distinct(&names)?;

    let mut state = State::open(common)?;
    let operator = open(options, &mut state.backend)?;
    let feed = Feed::open(FeedOptions::new(input, common), common, &state, calls.columns())?;
    let header = passed_through(feed.input(), &names);
    let (reader, packer) = (calls.reader(feed.input())?, Packer::of_all(feed.input()));
    let job = Running { operator, calls, reader, packer, row: Waiting::default() };
    job::run(job, state, &mut [feed], &header, common)
}

pub(super) fn dump(options: &OverOptions, backend: &mut Backend, lines: &mut Lines) -> Result<()> {
    lines.write_all(&open(options, backend)?, backend)
}

impl Job for Running {
    type Operator = Over<Key, Waiting, Calls>;

    fn operator(&mut self) -> &mut Self::Operator {
        &mut self.operator
    }

    fn push(&mut self, backend: &mut Backend, _: usize, row: &Row<'_>) -> Result<Arrival> {
        self.reader.read(row.record, &mut self.row.arguments)?;
        self.row.cells.clone_from(self.packer.pack(row.record)?);
        row.pushed(self.operator.push(backend, row.key, row.time, &self.row))
    }

    fn write(&self, result: Emitted<Self>, _: &TimeStyle, out: &mut Output) -> Result<()> {
        self.packer.write(Some(&result.row.cells), out);
        self.calls.write(&result.value, result.previous.first().map(|row| &row.arguments), out)
    }
}
