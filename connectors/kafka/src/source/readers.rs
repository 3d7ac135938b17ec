//! A source's partitions: which to read next, and what their times add up to.

use std::time::{Duration, Instant};

use super::stored::Stored;
use super::survey::Survey;
use super::{AtEnd, PartitionStatus, SourceOptions};
use crate::client::{Client, Lane};
use crate::committer::Committer;
use crate::{Message, Offset, Partition, Position, Result};

pub(super) struct Readers {
    pub(super) options: SourceOptions,
    /// By partition number.
    all: Vec<Reader>,
    watermark: i64,
}

struct Reader {
    lane: Lane,
    /// Past the last record handed over, and any markers after it.
    position: Position,
    /// The partition's end at the last survey.
    end: Position,
    stop_at: Option<Position>,
    is_finished: bool,
    largest: Option<i64>,
    /// The first and the last survey that found it read to the same end.
    quiet: Option<(Instant, Instant)>,
    /// A record that was handed back, with its time.
    deferred: Option<(i64, Message)>,
    last_deferred: Option<Offset>,
}

impl Reader {
    /// Its place in the order of reading.
    fn time(&self) -> Option<i64> {
        self.deferred.as_ref().map(|(time, _)| *time).or(self.largest)
    }

    /// Compaction can leave a partition that is read to its end at a lower position.
    fn is_read_to(&self, end: Position) -> bool {
        let has_no_more = self.lane.is_at_end && self.lane.reported_end.is_none_or(|at| at >= end);
        self.deferred.is_none() && (self.position >= end || has_no_more)
    }

    fn quiet_for(&self) -> Option<Duration> {
        self.quiet.map(|(since, until)| until.saturating_duration_since(since))
    }

    fn is_idle(&self, options: &SourceOptions) -> bool {
        options.idle_after.is_some_and(|limit| self.quiet_for() >= Some(limit))
    }

    fn watermark(&self, options: &SourceOptions) -> i64 {
        self.largest.map_or(i64::MIN, |time| time.saturating_sub(options.delay).saturating_sub(1))
    }
}

impl Readers {
    pub(super) fn new(options: SourceOptions, watermark: i64) -> Self {
        Self { options, all: Vec::new(), watermark }
    }

    pub(super) fn add(
        &mut self,
        client: &Client,
        committer: &Committer,
        partition: Partition,
        position: Position,
        end: Position,
        largest: Option<i64>,
    ) -> Result<()> {
        let lane = Lane::new(client, partition.clone(), Some(position), committer.reader.clone())?;
        committer.lock().tracker.assign(partition.clone(), None);
        client.read_from(&[(partition, position)])?;
        let stop_at = (self.options.at_end != AtEnd::Follow).then_some(end);
        self.all.push(Reader {
            lane,
            position,
            end,
            stop_at,
            is_finished: false,
            largest,
            quiet: None,
            deferred: None,
            last_deferred: None,
        });
        Ok(())
    }

    /// The next record of the partition that is furthest behind in event time. Reading the others
    /// first would only pile up state that no watermark can release.
    ///
    /// With an end in sight it waits for that partition, so the order never depends on speed.
    pub(super) fn next(&mut self) -> Result<Option<Message>> {
        let follows = self.options.at_end == AtEnd::Follow;
        loop {
            let is_open = |it: &Reader| {
                !it.is_finished && (!follows || it.lane.may_have_more() || it.deferred.is_some())
            };
            let open = self.all.iter().enumerate().filter(|(_, it)| is_open(it));
            let Some((index, first)) = open.min_by_key(|(_, it)| (it.time(), it.position)) else {
                return Ok(None);
            };
            let may_come_before = |it: &Reader| it.time() < first.time() && !it.is_read_to(it.end);
            if follows && first.deferred.is_some() && self.all.iter().any(may_come_before) {
                return Ok(None);
            }
            let reader = &mut self.all[index];
            let stop_at = reader.stop_at.unwrap_or(Position(u64::MAX));
            if reader.position < stop_at {
                let deferred = reader.deferred.take().map(|(_, message)| Ok(message));
                match deferred.or_else(|| reader.lane.next().transpose()).transpose()? {
                    Some(message) if message.offset.0 < stop_at.0 => {
                        (reader.position, reader.quiet) = (Position(message.offset.0 + 1), None);
                        return Ok(Some(message));
                    }
                    None if follows => continue,
                    // The partition may have been truncated since.
                    None if !reader.is_read_to(stop_at.min(reader.end)) => return Ok(None),
                    _ => {}
                }
            }
            reader.is_finished = true;
            let before = self.watermark;
            if self.combine() > before {
                return Ok(None);
            }
        }
    }

    pub(super) fn defer(&mut self, message: &Message, time: i64) -> bool {
        let offset = message.offset;
        let reader = self.all.get_mut(message.partition.number as usize);
        let is_last = |it: &Reader| !it.is_finished && it.position == Position(offset.0 + 1);
        let Some(reader) = reader.filter(|it| is_last(it) && it.last_deferred != Some(offset))
        else {
            return false;
        };
        (reader.position, reader.last_deferred) = (Position(offset.0), Some(offset));
        reader.deferred = Some((time, message.clone()));
        true
    }

    pub(super) fn observe(&mut self, partition: &Partition, time: i64) {
        if let Some(reader) = self.all.get_mut(partition.number as usize)
            && reader.largest < Some(time)
        {
            let was_holding_back = reader.watermark(&self.options) <= self.watermark;
            reader.largest = Some(time);
            if was_holding_back {
                self.combine();
            }
        }
    }

    pub(super) fn pass_markers(&mut self, client: &Client) {
        client.catch_up(self.all.iter_mut().map(|reader| &mut reader.lane));
        for reader in self.all.iter_mut().filter(|reader| reader.deferred.is_none()) {
            let read = reader.lane.position.unwrap_or(reader.position);
            reader.position = reader.stop_at.map_or(read, |stop_at| read.min(stop_at));
        }
    }

    pub(super) fn take_in(
        &mut self,
        survey: Survey,
        client: &Client,
        committer: &Committer,
    ) -> Result<()> {
        self.pass_markers(client);
        for (index, (partition, end)) in survey.ends.into_iter().enumerate() {
            let Some(reader) = self.all.get_mut(index) else {
                if self.options.at_end == AtEnd::Follow {
                    self.add(client, committer, partition, Position(0), end, None)?;
                }
                continue;
            };
            reader.lane.is_at_end &= end <= reader.end.max(reader.position);
            let is_read = reader.is_read_to(end);
            let since = reader.quiet.map_or(survey.asked_at, |(since, _)| since);
            // Nobody could write during an outage, so that was no quiet time.
            reader.quiet = is_read.then_some((since.max(survey.unbroken_since), survey.asked_at));
            reader.end = end;
        }
        self.combine();
        Ok(())
    }

    /// The partition with the least watermark, among those that are waited for.
    fn slowest(&self) -> Option<&Reader> {
        let is_over = |it: &Reader| it.is_finished && self.options.at_end == AtEnd::Flush;
        let waited_for = self.all.iter().filter(|it| !is_over(it) && !it.is_idle(&self.options));
        waited_for.min_by_key(|reader| reader.largest)
    }

    fn combine(&mut self) -> i64 {
        // With none to wait for, the greatest gives one result in whatever order they fell quiet.
        let fastest = || self.all.iter().max_by_key(|reader| reader.largest);
        let combined = self.slowest().or_else(fastest).map(|it| it.watermark(&self.options));
        self.watermark = self.watermark.max(combined.unwrap_or(i64::MIN));
        self.watermark
    }

    pub(super) fn watermark(&self) -> i64 {
        if self.options.at_end == AtEnd::Flush && self.is_finished() {
            i64::MAX
        } else {
            self.watermark
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.all.iter().all(|reader| reader.is_finished)
    }

    pub(super) fn idle_for(&self) -> Option<Duration> {
        let each = self.all.iter().map(|it| it.quiet_for().filter(|_| it.is_idle(&self.options)));
        each.min().flatten()
    }

    pub(super) fn partition(&self, number: i32) -> Option<&Partition> {
        self.all.get(number as usize).map(|reader| &reader.lane.partition)
    }

    pub(super) fn stored(&self) -> Stored {
        let numbered = || (0..).zip(&self.all);
        Stored {
            offsets: numbered().map(|(number, it)| (number, it.position)).collect(),
            times: numbered().filter_map(|(number, it)| Some((number, it.largest?))).collect(),
            watermark: self.watermark,
        }
    }

    pub(super) fn status(&self) -> Vec<PartitionStatus> {
        let slowest = self.slowest().map(|reader| &reader.lane.partition);
        let status = |reader: &Reader| PartitionStatus {
            partition: reader.lane.partition.clone(),
            position: reader.position,
            end: reader.stop_at.unwrap_or(reader.end).max(reader.position),
            watermark: reader.watermark(&self.options),
            is_idle: reader.is_idle(&self.options),
            holds_time_back: slowest == Some(&reader.lane.partition),
        };
        self.all.iter().map(status).collect()
    }
}
