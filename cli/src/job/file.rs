//! A file or standard input as an input.

use std::time::Duration;

use same_file::Handle;
use serde::{Deserialize, Serialize};
use slackwater_windowing::{Backend, BoundedDelay};

use super::source::{Source, unstorable};
use crate::error::Result;
use crate::input::{Bookmark, Fill, Input, Opening, Reader, Record};
use crate::resume::{Place, Reached};

/// What a checkpoint keeps of it.
#[derive(Serialize, Deserialize)]
struct SavedFile {
    input: Bookmark,
    largest: Option<i64>,
}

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
        let saved = place.map(|place| SavedFile::deserialize(&place.bookmark));
        let saved = saved.transpose().map_err(unstorable)?;
        if let Some(largest) = saved.as_ref().and_then(|saved| saved.largest) {
            clock.observe(largest);
        }
        let opening = Opening { bookmark: saved.as_ref().map(|saved| &saved.input), ..opening };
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
        let saved = SavedFile { input: self.input.bookmark(), largest: self.clock.largest() };
        Ok(Place {
            reached: Reached::File { byte: saved.input.bytes(), line: saved.input.line() },
            bookmark: serde_json::to_value(saved).map_err(unstorable)?,
        })
    }
}
