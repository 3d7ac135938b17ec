use std::path::PathBuf;
use std::{fs, io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use slackwater_windowing::{Backend, state};
use tempfile::TempDir;

use crate::error::{Result, Stop};
use crate::options::JobOptions;

/// A job's state, in a folder that is removed with it.
pub(crate) struct State {
    pub(crate) backend: Backend,
    /// After the backend, so that it is dropped after it.
    _folder: TempDir,
}

impl State {
    pub(crate) fn open(options: &JobOptions) -> Result<Self> {
        let folder = TempDir::with_prefix("slackwater-")
            .map_err(|error| Stop::at("cannot make a folder for state (set TMPDIR)", error))?;
        remove_on_signal(folder.path().into()).map_err(|error| Stop::at("signals", error))?;
        let backend = state::Options::new().memory(options.memory).open(&folder)?;
        Ok(Self { backend, _folder: folder })
    }
}

/// A thread of its own does it, because the job may be waiting for input.
fn remove_on_signal(folder: PathBuf) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let watch = move || {
        if let Some(signal) = signals.forever().next() {
            // The job would find its files gone and say so. This keeps it from speaking or exiting.
            let _silence = io::stderr().lock();
            // It may add a file while the folder is being emptied.
            let _ = (0..10).find(|_| fs::remove_dir_all(&folder).is_ok());
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
}
