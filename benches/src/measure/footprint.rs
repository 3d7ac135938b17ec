//! The memory and disk that a run takes.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

/// Samples this process's memory. Unlike resident memory, anonymous memory leaves out mapped tables,
/// which are page cache.
#[derive(Debug)]
pub(crate) struct MemoryWatch {
    stop: Sender<()>,
    sampler: JoinHandle<Result<(u64, u64)>>,
}

impl MemoryWatch {
    pub(crate) fn start() -> Self {
        let (stop, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let mut peaks = (0, 0);
            loop {
                let wake = stopped.recv_timeout(SAMPLE_INTERVAL);
                let (anonymous, resident) = memory_bytes()?;
                peaks = (anonymous.max(peaks.0), resident.max(peaks.1));
                if wake != Err(RecvTimeoutError::Timeout) {
                    return Ok(peaks);
                }
            }
        });
        Self { stop, sampler }
    }

    /// The peaks of anonymous and of resident memory, in bytes.
    pub(crate) fn peaks(self) -> Result<(u64, u64)> {
        drop(self.stop);
        self.sampler.join().map_err(|_| anyhow!("the memory sampler panicked"))?
    }
}

/// This process's anonymous and resident memory.
pub(crate) fn memory_bytes() -> Result<(u64, u64)> {
    let [anonymous_kib, resident_kib] = figures("/proc/self/status", ["RssAnon:", "VmRSS:"])?;
    Ok((anonymous_kib << 10, resident_kib << 10))
}

/// What this process has had fetched from the disk.
pub(crate) fn read_bytes() -> Result<u64> {
    figures("/proc/self/io", ["read_bytes:"]).map(|[bytes]| bytes)
}

pub(super) fn figures<const N: usize>(path: &str, fields: [&str; N]) -> Result<[u64; N]> {
    let text =
        fs::read_to_string(path).with_context(|| format!("measuring needs Linux's {path}"))?;
    let mut figures = [0; N];
    for (figure, field) in figures.iter_mut().zip(fields) {
        *figure = text
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
            .with_context(|| format!("{path} has no {field} line"))?;
    }
    Ok(figures)
}

/// All files under `path` and their lengths, where a live store may still be removing some.
pub(crate) fn files(path: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let listed = fs::symlink_metadata(path).and_then(|metadata| {
        if !metadata.is_dir() {
            // A file that was made long in advance takes only the blocks that were written.
            return Ok(vec![(path.to_owned(), metadata.len().min(metadata.blocks() * 512))]);
        }
        let lists: io::Result<Vec<_>> =
            fs::read_dir(path)?.map(|entry| files(&entry?.path())).collect();
        Ok(lists?.concat())
    });
    match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    }
}

pub(crate) fn disk_bytes(path: &Path) -> io::Result<u64> {
    Ok(files(path)?.iter().map(|(_, len)| len).sum())
}

/// Brings a store's files into the page cache, whatever its way of writing them left there.
pub(crate) fn warm(dir: &Path) -> io::Result<()> {
    for (path, _) in files(dir)? {
        match fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => drop(io::copy(&mut file?, &mut io::sink())?),
        }
    }
    Ok(())
}

/// Uses some memory and frees it again. The host of a virtual machine may take back what has been free
/// for seconds, and whoever runs after a pause or a thrifty peer would pay for getting it again.
pub(crate) fn warm_memory() -> Result<()> {
    const LEN: usize = 1 << 30;
    let mut memory = memmap2::MmapMut::map_anon(LEN)?;
    // A hint, which a kernel without huge pages refuses.
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.chunks_mut(4096).for_each(|page| page[0] = 1);
    Ok(())
}

/// Drops a closed store's files from the page cache, which lets go only of pages that are synced.
pub(crate) fn evict(dir: &Path) -> io::Result<()> {
    for (path, _) in files(dir)? {
        let file = fs::File::open(path)?;
        file.sync_all()?;
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    }
    Ok(())
}
