//! One input of a job: its rows with their times and keys, its watermark, and the rows set aside.

use std::path::Path;
use std::time::{Duration, Instant};

use slackwater_windowing::{self as windowing, Arrival, Backend, BoundedDelay, ErrorKind};

use super::file::FileSource;
use super::pace::Pace;
use super::packed::{Key, read_key};
use super::source::Source;
use super::{State, topic};
use crate::console::tell;
use crate::error::{Result, Stop};
use crate::input::{CHECKED_BYTES, Column, Fill, Opening, Reader, Record};
use crate::options::{AtEnd, JobOptions, kafka_address};
use crate::output::Sink;
use crate::resume::{SavedFeed, Target};
use crate::tally::Tally;
use crate::time::TimeStyle;
use crate::watch::InputStatus;

const REJECTIONS_SHOWN: u64 = 10;

/// The options in which a join's two inputs may differ.
#[derive(Clone, Copy)]
pub(crate) struct FeedOptions<'a> {
    /// 0, or 1 for the right of a join.
    pub(crate) side: usize,
    pub(crate) path: &'a Path,
    pub(crate) time: &'a str,
    pub(crate) keys: &'a [String],
    pub(crate) late: Option<&'a Path>,
    pub(crate) rejects: Option<&'a Path>,
    /// That of the windows whose bounds are written, if any are.
    pub(crate) window_length: Option<i64>,
}

impl<'a> FeedOptions<'a> {
    pub(crate) fn new(path: &'a Path, job: &'a JobOptions) -> Self {
        let (late, rejects) = (job.late.as_deref(), job.rejects.as_deref());
        Self { side: 0, path, time: &job.time, keys: &job.keys, late, rejects, window_length: None }
    }

    pub(crate) fn windowed(self, length: impl Into<Option<i64>>) -> Self {
        Self { window_length: length.into(), ..self }
    }

    /// A pipe that is closed has no more to come.
    fn is_followed(&self, job: &JobOptions) -> bool {
        let is_pipe = self.path == "-" || self.path.metadata().is_ok_and(|about| !about.is_file());
        job.run.follow && !is_pipe
    }

    fn option(&self, name: &str) -> String {
        format!("--{}{name}", if self.side == 0 { "" } else { "right-" })
    }

    fn name(&self) -> String {
        if self.path == "-" { "standard input".into() } else { self.path.display().to_string() }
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
        outcome.map_err(|error| match (error.kind(), error.is_from_backend()) {
            (ErrorKind::Overflow | ErrorKind::Limit, false) => self.record.fault(None, error),
            _ => Stop::Failure(error.to_string()),
        })
    }
}

pub(crate) struct Feed<'a> {
    options: FeedOptions<'a>,
    pub(super) source: Box<dyn Source>,
    pub(crate) keys: Vec<Column>,
    pub(super) style: TimeStyle,
    pub(super) pace: Pace,
    pub(super) is_followed: bool,
    pub(super) tally: Tally,
    time: Column,
    key: Key,
    /// How many rejections this run has shown.
    shown: u64,
    pub(super) late: Option<Sink>,
    pub(super) rejects: Option<Sink>,
}

impl<'a> Feed<'a> {
    /// `columns` are those that the job needs besides time and keys.
    pub(crate) fn open<'c>(
        options: FeedOptions<'a>,
        job: &JobOptions,
        state: &State,
        columns: impl IntoIterator<Item = &'c str>,
    ) -> Result<Self> {
        let mut wanted = vec![options.time];
        wanted.extend(options.keys.iter().map(String::as_str));
        for column in columns {
            wanted.push(column);
        }
        let saved = state.saved().and_then(|saved| saved.feeds.get(options.side));
        let source = open_source(&options, job, &wanted, &state.backend, saved)?;
        let input = source.input();
        let watermark = source.watermark().max(saved.map_or(i64::MIN, |saved| saved.watermark));
        let mut feed = Self {
            keys: options.keys.iter().map(|name| input.column(name)).collect::<Result<_>>()?,
            style: TimeStyle::new(job.time_format.clone(), &job.zone).map_err(Stop::Usage)?,
            pace: Pace::new(watermark, job.run.idle),
            tally: saved.map(|saved| saved.tally).unwrap_or_default(),
            time: input.column(options.time)?,
            key: Key::new(),
            is_followed: options.is_followed(job),
            shown: 0,
            late: None,
            rejects: None,
            options,
            source,
        };
        if let Some(length) = options.window_length {
            feed.style.leave_room(length);
        }
        if let Some(saved) = saved {
            feed.style.recall(saved.time_memory);
            if saved.has_ended {
                feed.check_still_ends()?;
            }
        }
        Ok(feed)
    }

    fn check_still_ends(&mut self) -> Result<()> {
        while self.source.next().is_none() {
            if matches!(self.source.fill(Duration::from_secs(1))?, Fill::Ended | Fill::CaughtUp) {
                self.pace.end();
                return Ok(());
            }
        }
        Err(Stop::Mismatch(format!(
            "{} has grown since the job reached its end and closed its windows. A job over an \
             input that grows needs --at-end keep or --follow from its first run",
            self.options.name()
        )))
    }

    pub(super) fn name(&self) -> String {
        self.options.name()
    }

    pub(crate) fn input(&self) -> &Reader {
        self.source.input()
    }

    /// For late and for rejected rows.
    pub(super) fn targets(&self) -> [Target<'a>; 2] {
        let FeedOptions { late, rejects, .. } = self.options;
        [("late", late, self.tally.late), ("rejects", rejects, self.tally.rejected)]
            .map(|(name, path, rows)| Target { option: self.options.option(name), path, rows })
    }

    pub(super) fn write_headers(&mut self) -> Result<()> {
        let header = self.source.input().header_text();
        let sinks = self.late.iter_mut().chain(&mut self.rejects);
        sinks
            .filter(|sink| !sink.is_continued && !header.is_empty())
            .try_for_each(|sink| sink.write_line(header))
    }

    /// Hands the next row to `push`, or says that none is at hand. It never waits.
    #[inline]
    pub(super) fn step(&mut self, push: impl FnOnce(&Row<'_>) -> Result<Arrival>) -> Result<bool> {
        let Some((record, clock)) = self.source.next() else { return Ok(false) };
        self.tally.read += 1;
        let mut outlier = None;
        let outcome = record.check().and_then(|()| {
            let time = record.read(self.time, |cell| self.style.read(cell))?;
            if clock.is_too_far_ahead(time) {
                outlier = Some(time);
                return Err(record.fault(Some(self.time), "the time is more than --max-jump ahead"));
            }
            read_key(&record, &self.keys, &mut self.key)?;
            Ok((time, push(&Row { record: &record, key: &self.key, time })?))
        });
        let set_aside = |sink: &mut Option<Sink>, raw: &[u8]| {
            sink.as_mut().map_or(Ok(()), |sink| sink.write_line(raw))
        };
        match outcome {
            Ok((time, arrival)) => {
                if arrival.is_late() {
                    self.tally.late += 1;
                    set_aside(&mut self.late, record.raw())?;
                }
                self.pace.advance(self.source.observe(time));
            }
            Err(Stop::BadRow(message)) if outlier.is_some() || self.rejects.is_some() => {
                let raw = record.raw().to_vec();
                if outlier.is_some_and(|time| self.source.defer(time)) {
                    self.tally.read -= 1;
                    return Ok(true);
                }
                self.tally.rejected += 1;
                self.shown += 1;
                if self.shown <= REJECTIONS_SHOWN {
                    tell(format_args!("rejected: {message}"));
                } else if self.shown == REJECTIONS_SHOWN + 1 {
                    tell("further rejections are only counted");
                }
                set_aside(&mut self.rejects, &raw)?;
            }
            Err(Stop::BadRow(message)) => {
                let option = self.options.option("rejects");
                return Err(Stop::BadRow(format!("{message}\n{option} FILE sets such rows aside")));
            }
            Err(stop) => return Err(stop),
        }
        Ok(true)
    }

    /// Fetches more rows. What the end of the input means is for the caller to say.
    pub(super) fn fill(&mut self, patience: Duration) -> Result<Fill> {
        let (asked, was_idle) = (Instant::now(), self.pace.is_idle());
        let fill = self.source.fill(patience)?;
        match fill {
            Fill::More | Fill::Ended => self.pace.found_more(self.source.watermark()),
            Fill::Quiet | Fill::CaughtUp => self.pace.found_nothing(self.source.watermark(), asked),
        }
        if self.pace.is_idle() {
            self.source.skip_to(self.pace.watermark());
            if !was_idle {
                self.tell_of_unfinished();
            }
        }
        Ok(fill)
    }

    /// One stray quote holds back all the rows after it.
    pub(super) fn tell_of_unfinished(&self) {
        if let Some((line, bytes)) = self.source.unfinished() {
            tell(format_args!(
                "{}, line {line}: {bytes} bytes wait for a line end or a closing quote",
                self.name()
            ));
        }
    }

    pub(super) fn save(&mut self, backend: &mut Backend) -> Result<SavedFeed> {
        let is_key = |(column, name): (_, &str)| (name.to_owned(), self.keys.contains(&column));
        Ok(SavedFeed {
            columns: self.input().columns().map(is_key).collect(),
            name: self.options.name(),
            place: self.source.save(backend)?,
            watermark: self.pace.watermark(),
            has_ended: self.pace.has_ended(),
            tally: self.tally,
            time_memory: self.style.memory(),
        })
    }

    pub(super) fn status(&self) -> InputStatus {
        let (bytes_read, bytes_in_all) = self.source.progress();
        InputStatus {
            name: self.options.name(),
            tally: self.tally,
            watermark: self.pace.watermark(),
            is_idle: self.pace.is_idle(),
            bytes_read,
            bytes_in_all,
            partitions: self.source.partitions(),
        }
    }
}

fn open_source(
    options: &FeedOptions<'_>,
    job: &JobOptions,
    wanted: &[&str],
    backend: &Backend,
    saved: Option<&SavedFeed>,
) -> Result<Box<dyn Source>> {
    let mut clock = BoundedDelay::new(job.delay)?;
    if let Some(max_jump) = job.max_jump {
        clock = clock.with_max_jump(max_jump)?;
    }
    if let Some(address) = kafka_address(options.path) {
        return topic::open((address, options.side), job, wanted, clock, (backend, saved));
    }
    let is_followed = options.is_followed(job);
    let may_grow = is_followed || job.run.at_end == AtEnd::Keep;
    let is_growing = may_grow && !saved.is_some_and(|saved| saved.has_ended);
    let opening = Opening {
        path: options.path,
        job,
        wanted,
        is_growing,
        bookmark: None,
        checked_bytes: CHECKED_BYTES,
    };
    let mut should_tell = saved.is_none() && (is_followed || job.run.idle.is_some());
    let keep_waiting = |fill| {
        let goes_on = is_followed || fill != Fill::CaughtUp;
        if goes_on && std::mem::take(&mut should_tell) {
            tell(format_args!("waiting for the header or first record of {}", options.name()));
        }
        goes_on
    };
    match FileSource::open(opening, clock, saved.map(|saved| &saved.place), keep_waiting) {
        Ok(Some(source)) => Ok(Box::new(source)),
        Ok(None) => Err(Stop::TooEarly(format!("{} has no whole header yet", options.name()))),
        Err(Stop::Failure(cause)) if saved.is_some() => Err(Stop::Mismatch(format!(
            "{cause}. Give the job the input that it was reading, from its start; that may have \
             grown or moved"
        ))),
        Err(stop) => Err(stop),
    }
}
