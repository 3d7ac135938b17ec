//! One input of a job: its rows with their times and keys, its watermark, and the rows set aside.

use std::path::Path;
use std::time::Duration;

use slackwater_windowing::{self as windowing, Arrival, BoundedDelay, ErrorKind};

use super::Tally;
use super::cells::{Key, read_key};
use crate::error::{Result, Stop, tell};
use crate::input::{Column, Fill, Input, Opening, Record};
use crate::options::JobOptions;
use crate::output::{Files, Sink};
use crate::time::TimeStyle;

/// The options in which a join's two inputs may differ.
#[derive(Clone, Copy)]
pub(crate) struct FeedOptions<'a> {
    pub(crate) path: &'a Path,
    pub(crate) time: &'a str,
    pub(crate) keys: &'a [String],
    pub(crate) late: Option<&'a Path>,
    pub(crate) rejects: Option<&'a Path>,
    /// What the names of these options start with.
    pub(crate) prefix: &'static str,
}

impl<'a> FeedOptions<'a> {
    pub(crate) fn new(path: &'a Path, job: &'a JobOptions) -> Self {
        let (late, rejects) = (job.late.as_deref(), job.rejects.as_deref());
        Self { path, time: &job.time, keys: &job.keys, late, rejects, prefix: "--" }
    }
}

/// A row whose time and key have been read.
pub(crate) struct Row<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(crate) key: &'a Key,
    pub(crate) time: i64,
}

impl Row<'_> {
    /// Blames the row for an operator's refusal of it.
    #[inline]
    pub(crate) fn pushed(&self, outcome: windowing::Result<Arrival>) -> Result<Arrival> {
        outcome.map_err(|error| match (error.kind(), error.state_kind()) {
            (ErrorKind::Overflow | ErrorKind::Limit, None) => self.record.fault(None, error),
            _ => Stop::Failure(error.to_string()),
        })
    }
}

pub(crate) struct Feed<'a> {
    options: FeedOptions<'a>,
    pub(crate) input: Input,
    pub(crate) keys: Vec<Column>,
    pub(super) style: TimeStyle,
    time: Column,
    key: Key,
    progress: BoundedDelay,
    has_ended: bool,
    late: Option<Sink>,
    rejects: Option<Sink>,
}

impl<'a> Feed<'a> {
    /// `columns` are those that the job needs besides time and keys.
    pub(crate) fn open<'c>(
        options: FeedOptions<'a>,
        job: &JobOptions,
        columns: impl IntoIterator<Item = &'c str>,
    ) -> Result<Self> {
        let mut progress = BoundedDelay::new(job.delay)?;
        if let Some(max_jump) = job.max_jump {
            progress = progress.with_max_jump(max_jump)?;
        }
        let mut wanted = vec![options.time];
        wanted.extend(options.keys.iter().map(String::as_str));
        for column in columns {
            wanted.push(column);
        }
        let opening =
            Opening { path: options.path, job, wanted: &wanted, is_growing: false, bookmark: None };
        let input = Input::open(opening, |_| true)?
            .ok_or_else(|| Stop::at(options.path.display(), "it has no header yet"))?;
        Ok(Self {
            keys: options.keys.iter().map(|name| input.column(name)).collect::<Result<_>>()?,
            style: TimeStyle::new(job.time_format.clone(), &job.zone).map_err(Stop::Usage)?,
            time: input.column(options.time)?,
            key: Key::new(),
            has_ended: false,
            late: None,
            rejects: None,
            options,
            input,
            progress,
        })
    }

    pub(super) fn create_files(&mut self, files: &mut Files) -> Result<()> {
        let FeedOptions { late, rejects, prefix, .. } = self.options;
        let mut create = |path, option| files.create(Some(path), &format!("{prefix}{option}"));
        self.late = late.map(|path| create(path, "late")).transpose()?;
        self.rejects = rejects.map(|path| create(path, "rejects")).transpose()?;
        Ok(())
    }

    pub(super) fn write_headers(&mut self) -> Result<()> {
        let header = self.input.header_text();
        let sinks = self.late.iter_mut().chain(&mut self.rejects);
        sinks.filter(|_| !header.is_empty()).try_for_each(|sink| sink.write_line(header))
    }

    #[inline]
    pub(super) fn watermark(&self) -> i64 {
        if self.has_ended { i64::MAX } else { self.progress.watermark() }
    }

    /// Hands the next row to `push`, or says that none has been read yet. It never waits.
    #[inline]
    pub(super) fn step(
        &mut self,
        tally: &mut Tally,
        push: impl FnOnce(&Row<'_>) -> Result<Arrival>,
    ) -> Result<bool> {
        let Some(record) = self.input.next_buffered() else { return Ok(false) };
        tally.read += 1;
        let mut is_outlier = false;
        let outcome = record.check().and_then(|()| {
            let time = record.read(self.time, |cell| self.style.read(cell))?;
            is_outlier = self.progress.is_too_far_ahead(time);
            if is_outlier {
                return Err(record.fault(Some(self.time), "the time is more than --max-jump ahead"));
            }
            read_key(&record, &self.keys, &mut self.key)?;
            let arrival = push(&Row { record: &record, key: &self.key, time })?;
            self.progress.observe(time);
            Ok(arrival)
        });
        let sink = match outcome {
            Ok(Arrival::Late) => {
                tally.late += 1;
                &mut self.late
            }
            Ok(_) => return Ok(true),
            Err(Stop::BadRow(message)) if is_outlier || self.rejects.is_some() => {
                tally.rejected += 1;
                match tally.rejected {
                    ..=REJECTIONS_SHOWN => tell(format_args!("rejected: {message}")),
                    count if count == REJECTIONS_SHOWN + 1 => {
                        tell("further rejections are only counted")
                    }
                    _ => {}
                }
                &mut self.rejects
            }
            Err(stop) => return Err(stop),
        };
        sink.as_mut().map_or(Ok(()), |sink| sink.write_line(record.raw()))?;
        Ok(true)
    }

    /// Waits for more rows, or for the end.
    pub(super) fn wait(&mut self) -> Result<()> {
        self.has_ended = self.input.fill(Duration::MAX)? == Fill::Ended;
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.late.iter_mut().chain(&mut self.rejects).try_for_each(Sink::flush)
    }
}

const REJECTIONS_SHOWN: u64 = 10;
