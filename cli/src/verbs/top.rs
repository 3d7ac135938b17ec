use slackwater_windowing::{Arrival, Backend, Codec, EncodeAs, TopN};

use crate::error::Result;
use crate::held::Lines;
use crate::input::{Column, Record};
use crate::job::{self, Emitted, Feed, FeedOptions, Job, Key, Packed, Packer, Row, State};
use crate::options::{OrderTerm, TopOptions};
use crate::output::{BOUNDS, Output, passed_through};
use crate::time::TimeStyle;

struct Top {
    operator: TopN<Key, Vec<u8>, Packed>,
    packer: Packer,
    /// Each column to order by, and whether it descends.
    terms: Vec<(Column, bool)>,
    order: Vec<u8>,
}

fn open(options: &TopOptions, backend: &mut Backend) -> Result<TopN<Key, Vec<u8>, Packed>> {
    Ok(TopN::open(backend, "top", options.window.windows(&options.job.zone)?, options.n)?)
}

pub(super) fn run(options: &TopOptions) -> Result<()> {
    let TopOptions { input, order_by, job: common, .. } = options;
    let mut state = State::open(common)?;
    let operator = open(options, &mut state.backend)?;
    let columns = order_by.iter().map(|term| &term.column[..]);
    let feed = FeedOptions::new(input, common).windowed(options.window.length());
    let feed = Feed::open(feed, common, &state, columns)?;
    let bind = |term: &OrderTerm| Ok((feed.input().column(&term.column)?, term.is_descending));
    let terms = order_by.iter().map(bind).collect::<Result<_>>()?;
    let header = passed_through(feed.input(), &[BOUNDS[0], BOUNDS[1], "rank"]);
    let job = Top { operator, packer: Packer::of_all(feed.input()), terms, order: Vec::new() };
    job::run(job, state, &mut [feed], &header, common)
}

pub(super) fn dump(options: &TopOptions, backend: &mut Backend, lines: &mut Lines) -> Result<()> {
    lines.write_all(&open(options, backend)?, backend)
}

/// Appends bytes that put numbers first, by value, then text, then nulls. Descending reverses the
/// order within each of the three, so a stray word in a column of numbers never leads.
fn append_order(record: &Record<'_>, term: (Column, bool), order: &mut Vec<u8>) -> Result<()> {
    let (column, is_descending) = term;
    let start = order.len() + 1;
    if record.is_null(column) {
        order.push(2);
    } else if let Some(number) = record.number_if_any(column)? {
        order.push(0);
        number.encode(order)?;
    } else {
        order.push(1);
        EncodeAs::<String>::encode_as(record.text(column)?, order)?;
    }
    if is_descending {
        order[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    Ok(())
}

impl Job for Top {
    type Operator = TopN<Key, Vec<u8>, Packed>;

    fn operator(&mut self) -> &mut Self::Operator {
        &mut self.operator
    }

    fn push(&mut self, backend: &mut Backend, _: usize, row: &Row<'_>) -> Result<Arrival> {
        self.order.clear();
        self.terms.iter().try_for_each(|&term| append_order(row.record, term, &mut self.order))?;
        let cells = self.packer.pack(row.record)?;
        row.pushed(self.operator.push(backend, row.key, row.time, &self.order, cells))
    }

    fn write(&self, result: Emitted<Self>, style: &TimeStyle, out: &mut Output) -> Result<()> {
        self.packer.write(Some(&result.value.row), out);
        out.bounds(result.window, style)?;
        out.count(result.value.rank as u64);
        Ok(())
    }
}
