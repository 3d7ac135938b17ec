//! Where a feed's records come from, how far their time has come, and the way back to them.

use std::collections::BTreeMap;
use std::time::Duration;

use same_file::Handle;
use serde::{Deserialize, Serialize};
use slackwater_windowing::state::Checkpoint;
use slackwater_windowing::{Backend, BoundedDelay};

use crate::error::{Result, Stop};
use crate::input::{Bookmark, Fill, Input, Opening, Reader, Record};
use crate::watch::PartitionStatus;

/// One or more sequences of records, each with a clock of its own.
pub(super) trait Source {
    fn input(&self) -> &Reader;

    /// The file that it reads, if it reads one.
    fn identity(&self) -> Option<&Handle> {
        None
    }

    /// The bytes read, and how many there are if that is known.
    fn progress(&self) -> (u64, Option<u64>);

    fn partitions(&self) -> Vec<PartitionStatus> {
        Vec::new()
    }

    /// The next record at hand, and the clock for `--max-jump`. It never waits.
    fn next(&mut self) -> Option<(Record<'_>, &BoundedDelay)>;

    /// Takes in the time of the record last given, and gives the watermark.
    fn observe(&mut self, time: i64) -> i64;

    /// The record last given is too far ahead, at `time`. `true` if it will be given again, after
    /// other sequences have had their chance to catch up.
    fn defer(&mut self, _time: i64) -> bool {
        false
    }

    /// Always below `i64::MAX`.
    fn watermark(&self) -> i64;

    /// Fetches more records, waiting for no longer than `patience`. It may move the watermark.
    fn fill(&mut self, patience: Duration) -> Result<Fill>;

    /// Time has moved on to `watermark` while the source was idle, so a jump counts from there.
    fn skip_to(&mut self, _watermark: i64) {}

    /// The line and length of a record whose end has not come.
    fn unfinished(&self) -> Option<(u64, usize)> {
        None
    }

    /// The place of the next record, for the checkpoint that `backend` is about to take.
    fn save(&mut self, backend: &mut Backend) -> Result<Place>;

    /// The checkpoint of the last `save` is durable, and its output is in place.
    fn commit(&mut self, _: &Checkpoint) -> Result<()> {
        Ok(())
    }

    /// The job is over for now, and has not failed.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    /// What `state info` shows, such as a line and a byte.
    pub(crate) position: BTreeMap<String, u64>,
    /// What the source needs to go on from there.
    pub(super) bookmark: serde_json::Value,
}

/// A file or standard input.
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

pub(super) fn unstorable(error: serde_json::Error) -> Stop {
    Stop::at("the stored position of an input", error)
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
            position: [("line".into(), bookmark.line()), ("byte".into(), bookmark.bytes())].into(),
            bookmark: serde_json::to_value((bookmark, self.clock.largest())).map_err(unstorable)?,
        })
    }
}
