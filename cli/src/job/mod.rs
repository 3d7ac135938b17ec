//! The loop that every verb runs: read a row, push it, advance the watermark, write what is complete.

mod cells;
mod feed;
mod state;

use std::fmt;

use slackwater_windowing::{Arrival, Backend, Operator};

pub(crate) use self::cells::{Key, Packed, Packer, is_null_key, write_key};
pub(crate) use self::feed::{Feed, FeedOptions, Row};
pub(crate) use self::state::State;
use crate::error::{Result, Stop};
use crate::options::JobOptions;
use crate::output::{Files, Output};
use crate::time::TimeStyle;

/// What a verb adds to the loop: how a row enters its operator, and how a result is written.
pub(crate) trait Job {
    type Operator: Operator;

    fn operator(&mut self) -> &mut Self::Operator;

    /// `side` is the row's input: 0, or 1 for the right of a join. A row that is refused as
    /// [`Stop::BadRow`] must have changed nothing.
    fn push(&mut self, backend: &mut Backend, side: usize, row: &Row<'_>) -> Result<Arrival>;

    fn write(&self, result: Emitted<Self>, style: &TimeStyle, out: &mut Output) -> Result<()>;
}

pub(crate) type Emitted<J> = <<J as Job>::Operator as Operator>::Output;

#[derive(Debug, Default)]
pub(crate) struct Tally {
    read: u64,
    emitted: u64,
    late: u64,
    rejected: u64,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { read, emitted, late, rejected } = self;
        write!(f, "{read} rows read, {emitted} emitted, {late} late, {rejected} rejected")?;
        if *late > 0 {
            f.write_str(" (a longer --delay waits for late rows)")?;
        }
        Ok(())
    }
}

pub(crate) fn run<J: Job>(
    mut job: J,
    mut state: State,
    feeds: &mut [Feed<'_>],
    header: &[String],
    options: &JobOptions,
) -> Result<Tally> {
    let mut out = create_files(feeds, header, options)?;
    let (backend, mut tally) = (&mut state.backend, Tally::default());
    let mut watermark = i64::MIN;
    while watermark != i64::MAX {
        // By watermark and not by what is ready, so that the output never depends on speed.
        let side = (0..feeds.len()).min_by_key(|&side| feeds[side].watermark()).unwrap_or(0);
        if !feeds[side].step(&mut tally, |row| job.push(backend, side, row))? {
            flush(feeds, &mut out)?;
            feeds[side].wait()?;
        }
        watermark = feeds.iter().map(Feed::watermark).min().unwrap_or(i64::MAX);
        job.operator().advance(backend, watermark).map_err(failure)?;
        while let Some(result) = job.operator().next(backend).map_err(failure)? {
            let feed = feeds.iter().find(|feed| feed.style.is_decided()).unwrap_or(&feeds[0]);
            job.write(result, &feed.style, &mut out)?;
            out.end_row()?;
            tally.emitted += 1;
        }
    }
    flush(feeds, &mut out)?;
    Ok(tally)
}

fn failure(error: slackwater_windowing::Error) -> Stop {
    Stop::Failure(error.to_string())
}

fn create_files(feeds: &mut [Feed<'_>], header: &[String], options: &JobOptions) -> Result<Output> {
    let format = options.results_format()?;
    let mut files = Files::default();
    feeds.iter().filter_map(|feed| feed.input.identity()).for_each(|input| files.note_input(input));
    let sink = files.create(options.output.as_deref(), "--output")?;
    feeds.iter_mut().try_for_each(|feed| feed.create_files(&mut files))?;
    files.empty_all()?;
    feeds.iter_mut().try_for_each(Feed::write_headers)?;
    let mut out = Output::new(sink, header, format);
    out.write_header()?;
    Ok(out)
}

fn flush(feeds: &mut [Feed<'_>], out: &mut Output) -> Result<()> {
    feeds.iter_mut().try_for_each(Feed::flush)?;
    out.sink().flush()
}
