//! The memory and disk that a run takes.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

/// Samples this process's anonymous memory, for which Linux keeps no high-water mark.
/// Unlike resident memory it leaves out mapped tables, which are page cache.
#[derive(Debug)]
pub(super) struct MemoryWatch {
    stop: Sender<()>,
    sampler: JoinHandle<Result<u64>>,
}

impl MemoryWatch {
    pub(super) fn start() -> Self {
        let (stop, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let mut peak = 0;
            loop {
                let wake = stopped.recv_timeout(SAMPLE_INTERVAL);
                peak = peak.max(status_bytes("RssAnon:")?);
                if wake != Err(RecvTimeoutError::Timeout) {
                    return Ok(peak);
                }
            }
        });
        Self { stop, sampler }
    }

    /// The peaks of anonymous and of resident memory, in bytes.
    pub(super) fn peaks(self) -> Result<(u64, u64)> {
        drop(self.stop);
        let anonymous =
            self.sampler.join().map_err(|_| anyhow!("the memory sampler panicked"))??;
        Ok((anonymous, status_bytes("VmHWM:")?))
    }
}

fn status_bytes(field: &str) -> Result<u64> {
    let status =
        fs::read_to_string("/proc/self/status").context("measuring memory needs Linux's /proc")?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse::<u64>().ok());
    Ok(kib.with_context(|| format!("/proc/self/status has no {field} line"))? << 10)
}

/// The length of all files under `path`, where a live store may still be removing some.
pub(super) fn disk_bytes(path: &Path) -> io::Result<u64> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => {
            fs::read_dir(path)?.map(|entry| disk_bytes(&entry?.path())).sum()
        }
        Ok(metadata) => Ok(metadata.len()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error),
    }
}
