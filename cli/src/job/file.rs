//! A file or standard input as an input.

use std::time::Duration;

use same_file::Handle;
use serde::Deserialize;
use slackwater_windowing::{Backend, BoundedDelay};

use super::source::{Source, unstorable};
use crate::error::Result;
use crate::input::{Bookmark, Fill, Input, Opening, Reader, Record};
use crate::resume::{Place, Reached};

pub(super) struct FileSource {
    input: Input,
    clock: BoundedDelay,
}

impl FileSource {
    /// `None` if it has no header yet, and `keep_waiting` says no.
    pub(super) fn open(
        opening: Opening<'_>,
        mut clock: BoundedDelay,
        place: Option<&Place>,
        keep_waiting: impl FnMut(Fill) -> bool,
    ) -> Result<Option<Self>> {
        let stored = place.map(|place| <(Bookmark, Option<i64>)>::deserialize(&place.bookmark));
        let (bookmark, largest) = stored.transpose().map_err(unstorable)?.unzip();
        if let Some(largest) = largest.flatten() {
            clock.observe(largest);
        }
        let opening = Opening { bookmark: bookmark.as_ref(), ..opening };
        Ok(Input::open(opening, keep_waiting)?.map(|input| Self { input, clock }))
    }
}

impl Source for FileSource {
    fn input(&self) -> &Reader {
        self.input.reader()
    }

    fn identity(&self) -> Option<&Handle> {
        self.input.identity()
    }

    fn progress(&self) -> (u64, Option<u64>) {
        self.input.progress()
    }

    fn next(&mut self) -> Option<(Record<'_>, &BoundedDelay)> {
        Some((self.input.next_buffered()?, &self.clock))
    }

    fn observe(&mut self, time: i64) -> i64 {
        self.clock.observe(time)
    }

    fn watermark(&self) -> i64 {
        self.clock.watermark()
    }

    fn fill(&mut self, patience: Duration) -> Result<Fill> {
        self.input.fill(patience)
    }

    fn skip_to(&mut self, watermark: i64) {
        self.clock.skip_to(watermark);
    }

    fn unfinished(&self) -> Option<(u64, usize)> {
        self.input.unfinished()
    }

    fn save(&mut self, _: &mut Backend) -> Result<Place> {
        let bookmark = self.input.bookmark();
        Ok(Place {
            reached: Reached::File { byte: bookmark.bytes(), line: bookmark.line() },
            bookmark: serde_json::to_value((bookmark, self.clock.largest())).map_err(unstorable)?,
        })
    }
}
