//! A job from start to end: its files are opened, its loop runs, and it says how that went.

mod driver;
mod feed;
mod file;
mod pace;
mod packed;
mod source;
mod state;
#[cfg_attr(not(feature = "kafka"), path = "topic/absent.rs")]
mod topic;

use slackwater_windowing::{Arrival, Backend, Operator};

use self::driver::{Driver, Ending};
pub(crate) use self::feed::{Feed, FeedOptions, Row};
pub(crate) use self::packed::{Key, Packed, Packer, is_null_key, write_key};
pub(crate) use self::state::State;
use crate::console::tell;
use crate::error::{Result, Stop};
use crate::options::JobOptions;
use crate::output::{Files, Output, Sink};
use crate::resume::Target;
use crate::tally::Tally;
use crate::time::TimeStyle;
use crate::watch::Watchers;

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

pub(crate) fn run<J: Job>(
    job: J,
    mut state: State,
    feeds: &mut [Feed<'_>],
    header: &[String],
    options: &JobOptions,
) -> Result<()> {
    let watchers = Watchers::start(options, &state.backend)?;
    let out = open_files(&state, feeds, header, options)?;
    tell_of_resuming(&state);
    let mut driver = Driver::new(job, &mut state, feeds, (out, watchers), options);
    let (outcome, emitted) = (driver.run(), driver.emitted);
    drop(driver);
    conclude(outcome.map_err(|stop| state.advise(stop))?, feeds, emitted, options)
}

fn open_files(
    state: &State,
    feeds: &mut [Feed<'_>],
    header: &[String],
    options: &JobOptions,
) -> Result<Output> {
    let path = options.output.as_deref();
    let format = options.results_format()?;
    let mut files = Files::default();
    feeds.iter().filter_map(|feed| feed.source.identity()).for_each(|it| files.note_input(it));
    let rows = state.saved().map_or(0, |saved| saved.emitted);
    let mut targets = vec![Target { option: "--output".into(), path, rows }];
    targets.extend(feeds.iter().flat_map(Feed::targets));

    let mut sinks = state.open_sinks(files, &targets)?.into_iter();
    let results = sinks.next().flatten().unwrap_or_else(Sink::stdout);
    for feed in feeds {
        (feed.late, feed.rejects) = (sinks.next().flatten(), sinks.next().flatten());
        feed.write_headers()?;
    }
    let mut out = Output::new(results, header, format);
    if !out.sink().is_continued {
        out.write_header()?;
    }
    Ok(out)
}

fn tell_of_resuming(state: &State) {
    let Some(saved) = state.saved() else { return };
    if saved.is_finished {
        return tell("the job has finished already");
    }
    let read = saved.tally().read;
    let caveat = match saved.files.iter().any(|file| file.option == "--output") {
        true => "",
        false => "; any results after that are written again",
    };
    tell(format_args!("resuming after {read} rows read and {} emitted{caveat}", saved.emitted));
}

fn conclude(ending: Ending, feeds: &[Feed<'_>], emitted: u64, options: &JobOptions) -> Result<()> {
    if let Ending::Kept | Ending::Signal(_) = ending {
        feeds.iter().for_each(Feed::tell_of_unfinished);
    }
    if let (Ending::Kept | Ending::Signal(_), Some(folder)) = (&ending, &options.run.state) {
        tell(format_args!("the job is kept in {}; the same command goes on", folder.display()));
    }
    let tally: Tally = feeds.iter().map(|feed| feed.tally).sum();
    let hint = if tally.late > 0 { " (a longer --delay waits for late rows)" } else { "" };
    tell(format_args!("{}{hint}", tally.line(emitted)));
    let verdicts: Vec<_> = feeds.iter().map(|feed| feed.tally.judge(&feed.name())).collect();
    match ending {
        Ending::Finished | Ending::Kept => verdicts.into_iter().collect(),
        Ending::Signal(signal) => Err(Stop::Signal(signal)),
        Ending::InputFailed(stop) => Err(stop),
    }
}
