//! Showing how a job is doing: a bar on a terminal, and metrics for Prometheus.

mod bar;
mod metrics;
mod server;

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, PoisonError};

use slackwater_windowing::Backend;

use self::bar::Bar;
use crate::error::Result;
use crate::options::JobOptions;
use crate::resume::Saved;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Status {
    pub(crate) inputs: Vec<InputStatus>,
    pub(crate) emitted: u64,
    pub(crate) watermark: i64,
    /// How many this run has completed.
    pub(crate) checkpoints: u64,
    /// Of this run or an earlier one.
    pub(crate) last_checkpoint: Option<LastCheckpoint>,
}

#[derive(Clone, Copy)]
pub(crate) struct LastCheckpoint {
    taken_at_ms: i64,
    rows_read: u64,
}

impl LastCheckpoint {
    pub(crate) fn of(saved: &Saved) -> Self {
        Self { taken_at_ms: saved.taken_at_ms, rows_read: saved.tally().read }
    }
}

pub(crate) struct InputStatus {
    pub(crate) name: String,
    pub(crate) tally: Tally,
    pub(crate) watermark: i64,
    pub(crate) is_idle: bool,
    pub(crate) bytes_read: u64,
    pub(crate) bytes_in_all: Option<u64>,
    pub(crate) partitions: Vec<PartitionStatus>,
}

pub(crate) struct PartitionStatus {
    pub(crate) number: i32,
    pub(crate) offset: u64,
    pub(crate) lag: u64,
    pub(crate) watermark: i64,
    pub(crate) is_idle: bool,
    pub(crate) holds_time_back: bool,
}

pub(crate) struct Watchers {
    bar: Option<Bar>,
    served: Option<Arc<Mutex<Status>>>,
}

impl Watchers {
    pub(crate) fn start(options: &JobOptions, backend: &Backend) -> Result<Self> {
        let served = options.run.metrics.map(|address| {
            let status = Arc::new(Mutex::new(Status { watermark: i64::MIN, ..Status::default() }));
            let (shared, monitor) = (status.clone(), backend.monitor());
            let page = move || {
                let stats = monitor.stats();
                metrics::page(&shared.lock().unwrap_or_else(PoisonError::into_inner), &stats)
            };
            server::serve(address, page).map(|()| status)
        });
        // Results on the terminal would tear the bar, and show progress anyway.
        let is_to_stdout = options.output.as_ref().is_none_or(|path| path == "-");
        let has_bar = io::stderr().is_terminal() && !(is_to_stdout && io::stdout().is_terminal());
        Ok(Self { served: served.transpose()?, bar: has_bar.then(Bar::new) })
    }

    pub(crate) fn are_any(&self) -> bool {
        self.bar.is_some() || self.served.is_some()
    }

    pub(crate) fn show(&self, status: Status) {
        if let Some(bar) = &self.bar {
            bar.show(&status);
        }
        if let Some(served) = &self.served {
            *served.lock().unwrap_or_else(PoisonError::into_inner) = status;
        }
    }
}
