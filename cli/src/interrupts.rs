//! What draws a job away from its rows: signals, and the passing of time.
//!
//! Both raise one flag, so all that a row costs is a plain load of that.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use crate::console::tell;
use crate::error::{Result, Stop};

/// How long a job may take to stop before it is taken to be stuck, as on a full pipe.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(crate) struct Interrupts {
    is_raised: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
    is_heeded: Arc<AtomicBool>,
}

impl Interrupts {
    /// Until `heed`, a signal ends the process at once. `scratch` is removed before that.
    pub(crate) fn watch(scratch: Option<PathBuf>) -> Result<Self> {
        let interrupts = Self::default();
        interrupts.register(scratch).map_err(|error| Stop::at("cannot watch signals", error))?;
        Ok(interrupts)
    }

    /// From now on the caller looks out for the flag, which is also raised at every `tick`.
    pub(crate) fn heed(&self, tick: Duration) -> Result<()> {
        self.is_heeded.store(true, SeqCst);
        let is_raised = self.is_raised.clone();
        let raise = move || loop {
            thread::sleep(tick);
            is_raised.store(true, Relaxed);
        };
        let thread = thread::Builder::new().name("ticks".into()).spawn(raise);
        thread.map(drop).map_err(|error| Stop::at("cannot start a thread", error))
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.is_raised.load(Relaxed)
    }

    pub(crate) fn lower(&self) {
        self.is_raised.store(false, SeqCst);
    }

    /// The signal that has asked the job to stop.
    pub(crate) fn signal(&self) -> Option<i32> {
        i32::try_from(self.signal.load(SeqCst)).ok().filter(|&signal| signal != 0)
    }

    fn register(&self, scratch: Option<PathBuf>) -> io::Result<()> {
        let mut stopping = vec![SIGINT, SIGTERM];
        stopping.extend((is_ignored(SIGHUP) == Some(false)).then_some(SIGHUP));
        let signals = Signals::new(&stopping)?;
        for signal in stopping {
            flag::register_usize(signal, self.signal.clone(), signal as usize)?;
            flag::register(signal, self.is_raised.clone())?;
        }
        // With a handler, passing a limit on the size of files is an error like a full disk.
        flag::register(SIGXFSZ, self.is_raised.clone())?;
        let is_heeded = self.is_heeded.clone();
        let watch = move || end_by_force(signals, &is_heeded, scratch);
        thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
    }
}

/// As `nohup` arranges it. `None` where the system does not say.
fn is_ignored(signal: i32) -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.split_once("SigIgn:")?.1.split_whitespace().next()?;
    Some(u128::from_str_radix(mask, 16).ok()? >> (signal - 1) & 1 == 1)
}

fn end_by_force(mut signals: Signals, is_heeded: &AtomicBool, scratch: Option<PathBuf>) {
    let Some(signal) = signals.forever().next() else { return };
    if is_heeded.load(SeqCst) {
        thread::sleep(PATIENCE);
        if scratch.is_none() {
            // `timeout` and the like send their signal twice.
            signals.pending().for_each(drop);
            tell("taking a checkpoint; another signal stops at once, at the one before");
            signals.forever().next();
        }
    }
    // The job would find its files gone and say so. This keeps it from speaking or exiting.
    let _silence = io::stderr().lock();
    if let Some(folder) = scratch {
        // It may add a file while the folder is being emptied.
        let _ = (0..10).find(|_| fs::remove_dir_all(&folder).is_ok());
    }
    let _ = low_level::emulate_default_handler(signal);
}
