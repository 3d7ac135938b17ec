use slackwater_engine::Keyspace;

use super::Backend;
use crate::time::Marks;
use crate::{Error, Result};

/// A named watermark for each key group, stored with every checkpoint.
///
/// The backend has [one of its own](Backend::advance_watermark). These are for several operators
/// that share a backend and stand at different times. Each starts at `i64::MIN` and never moves
/// back. Groups differ only after a restore from instances that did, until the slower catch up.
///
/// Every call fails if the handle is from another backend, and for no other reason.
#[derive(Debug, Clone, Copy)]
pub struct Watermarks {
    backend: Keyspace,
    index: usize,
}

impl Watermarks {
    /// Raises every group to at least `time`, and says whether the [least](Self::least) moved.
    #[inline]
    pub fn advance(&self, backend: &mut Backend, time: i64) -> Result<bool> {
        self.marks(backend)?;
        Ok(backend.progress.watermarks[self.index].advance(time))
    }

    /// The least over the owned groups.
    #[inline]
    pub fn least(&self, backend: &Backend) -> Result<i64> {
        Ok(self.marks(backend)?.least)
    }

    /// The greatest over the owned groups. A time above it is late for no key.
    #[inline]
    pub fn greatest(&self, backend: &Backend) -> Result<i64> {
        let marks = self.marks(backend)?;
        Ok(marks.ahead.iter().fold(marks.least, |greatest, &(_, time)| greatest.max(time)))
    }

    /// That of one owned group.
    #[inline]
    pub fn of_group(&self, backend: &Backend, group: u16) -> Result<i64> {
        Ok(self.marks(backend)?.of_group(group))
    }

    #[inline]
    fn marks<'a>(&self, backend: &'a Backend) -> Result<&'a Marks> {
        match backend.progress.watermarks.get(self.index) {
            Some(marks) if self.backend == backend.system => Ok(marks),
            _ => Err(Error::invalid("these watermarks belong to another backend")),
        }
    }
}

impl Backend {
    /// Raises the watermark of every group to at least `time`, and says whether the least moved.
    ///
    /// It makes a [timer service](crate::TimerService)'s event-time timers due, and expires state
    /// that has an event-time TTL.
    #[inline]
    pub fn advance_watermark(&mut self, time: i64) -> Result<bool> {
        let moved = self.progress.watermarks[0].advance(time);
        self.expire_on_event_time()?;
        Ok(moved)
    }

    /// The least watermark over the owned groups: `i64::MIN` at first.
    #[inline]
    pub fn watermark(&self) -> i64 {
        self.progress.watermarks[0].least
    }

    /// The watermark of one owned group, by which its records are late. It is ahead of
    /// [`watermark`](Self::watermark) only after a restore from instances that differed.
    #[inline]
    pub fn group_watermark(&self, group: u16) -> i64 {
        self.progress.watermarks[0].of_group(group)
    }

    /// Opens or creates named watermarks. Fails if the name is empty.
    pub fn watermarks(&mut self, name: &str) -> Result<Watermarks> {
        if name.is_empty() {
            return Err(Error::invalid("watermarks need a name"));
        }
        let all = &mut self.progress.watermarks;
        let index = all.iter().position(|marks| marks.name == name).unwrap_or_else(|| {
            all.push(Marks::new(name));
            all.len() - 1
        });
        Ok(Watermarks { backend: self.system, index })
    }
}
