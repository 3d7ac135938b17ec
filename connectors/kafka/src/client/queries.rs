//! Questions to the brokers. Each blocks until a deadline at most.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset as Native, TopicPartitionList};

use super::{Client, Rebalance, faults, native, position_of};
use crate::config::Start;
use crate::{Error, ErrorKind, Partition, Position, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Edge {
    First,
    /// Past the last record, or at the first of a transaction that is still open.
    End,
}

fn left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
}

impl Client {
    /// Asks again until the deadline for as long as the brokers cannot be reached.
    pub(crate) fn insist<T>(&self, deadline: Instant, ask: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            let error = match ask() {
                Err(error) if error.kind() == ErrorKind::Unreachable => error,
                other => return other,
            };
            // The errors that have queued up meanwhile say why.
            self.serve_backlog()?;
            if Instant::now() >= deadline {
                return Err(self.unreachable(self.config().timeout, &error));
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// A question skips nothing, so it is worth asking again unless the answer was a clear no.
    fn unanswered(&self, error: &KafkaError) -> Error {
        match self.context().explain(error) {
            error if error.kind() == ErrorKind::Closed => Error::new(ErrorKind::Unreachable, error),
            error => error,
        }
    }

    pub(crate) fn unreachable(&self, waited: Duration, error: &Error) -> Error {
        let reason = self.context().last_reason().unwrap_or_else(|| error.to_string());
        let brokers = &self.config().brokers;
        let message = format!("no answer from Kafka at {brokers} within {waited:?}: {reason}");
        Error::new(ErrorKind::Unreachable, message)
    }

    pub(crate) fn partitions(&self, topic: &str, deadline: Instant) -> Result<Vec<Partition>> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&topic.len()) || !topic.bytes().all(is_legal) {
            return Err(Error::invalid("a topic's name is 1 to 249 letters, digits, dots, _ or -"));
        }
        let metadata = self.0.fetch_metadata(Some(topic), left(deadline));
        let metadata = metadata.map_err(|error| self.unanswered(&error))?;
        let found = metadata.topics().iter().find(|found| found.name() == topic);
        let brokers = &self.config().brokers;
        let missing =
            || Error::new(ErrorKind::UnknownTopic, format!("{brokers} has no topic {topic}"));
        let found = found.ok_or_else(missing)?;
        match found.error().map(|code| faults::of_code(code.into(), None)) {
            Some(error) if error.kind() == ErrorKind::UnknownTopic => return Err(missing()),
            Some(error) => return Err(error.at(format_args!("topic {topic}"))),
            None => {}
        }
        let (topic, count) = (Arc::<str>::from(topic), found.partitions().len());
        Ok((0..).take(count).map(|number| Partition { topic: topic.clone(), number }).collect())
    }

    pub(crate) fn edges(
        &self,
        partitions: &[Partition],
        edge: Edge,
        deadline: Instant,
    ) -> Result<Vec<Position>> {
        let explain = |error: KafkaError| match error.rdkafka_error_code() {
            // That is librdkafka's word for having found no leader to ask.
            Some(Code::UnknownPartition) => {
                Error::new(ErrorKind::Unreachable, "no partition has a leader")
            }
            _ => self.unanswered(&error),
        };
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            // To the broker these are two special times.
            let time = if matches!(edge, Edge::First) { Native::Beginning } else { Native::End };
            list.add_partition_offset(partition.topic(), partition.number, time)
                .map_err(explain)?;
        }
        let list = self.0.offsets_for_times(list, left(deadline)).map_err(explain)?;
        let answers = list.elements().into_iter().zip(partitions).map(|(entry, partition)| {
            entry.error().map_err(|error| explain(error).at(partition))?;
            let unanswered =
                || Error::new(ErrorKind::Unreachable, "it has no leader").at(partition);
            position_of(entry.offset()).ok_or_else(unanswered)
        });
        answers.collect()
    }

    /// Settles where each newly assigned partition starts. Gives its committed position, and the
    /// position to read from unless that is the partition's first.
    ///
    /// librdkafka has one setting for a missing position and for one that is out of range. That is
    /// set to fail, so the missing ones are filled in here.
    pub(crate) fn find_starts(
        &self,
        assignment: &mut Rebalance,
        deadline: Instant,
    ) -> Result<Vec<(Option<Position>, Option<Position>)>> {
        let explain = |error: KafkaError| self.unanswered(&error);
        if assignment.list.count() == 0 {
            return Ok(Vec::new());
        }
        // The list that comes back also has the leader epochs, by which truncation is noticed.
        let asked = self.0.committed_offsets(assignment.list.clone(), left(deadline));
        let (list, mut starts) = (asked.map_err(explain)?, Vec::new());
        for mut entry in list.elements() {
            let partition = Partition { topic: entry.topic().into(), number: entry.partition() };
            entry.error().map_err(|error| explain(error).at(&partition))?;
            let committed = position_of(entry.offset());
            let start = match (committed, self.config().start()?) {
                (Some(_), _) | (None, Start::Earliest) => committed,
                (None, Start::Latest) => self.edges(&[partition], Edge::End, deadline)?.pop(),
                (None, Start::Refuse) => return Err(no_position(&partition)),
            };
            entry.set_offset(start.map_or(Native::Beginning, native)).map_err(explain)?;
            starts.push((committed, start));
        }
        assignment.list = list;
        Ok(starts)
    }
}

pub(crate) fn no_position(partition: &Partition) -> Error {
    let message = format!("{partition} has no position, and auto.offset.reset is error");
    Error::new(ErrorKind::OutOfRange, message)
}
