//! All that touches librdkafka, but for its settings.

mod admin;
mod context;
mod faults;
mod fetch_queue;
mod headers;
#[cfg(feature = "tls")]
mod openssl;
mod queries;

use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset as Native, TopicPartitionList};

use self::context::Context;
pub(crate) use self::context::{Change, Rebalance};
pub(crate) use self::fetch_queue::FetchQueue;
pub(crate) use self::queries::{Edge, no_position};
use crate::{Config, Error, Partition, Position, Result};

/// Dropping the last clone or [`FetchQueue`] leaves the group, which blocks while the brokers are away.
#[derive(Clone)]
pub(crate) struct Client(Arc<BaseConsumer<Context>>);

impl Client {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let created = config.native()?.create_with_context(Context::new(config));
        created.map(|native| Self(Arc::new(native))).map_err(|error| faults::refusal(config, error))
    }

    fn context(&self) -> &Context {
        self.0.context()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.context().config
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Waits up to `timeout` for logs, errors and rebalances. An error from here is for good.
    pub(crate) fn serve(&self, timeout: Duration) -> Result<()> {
        self.serve_one(timeout).map(drop)
    }

    /// As `serve`, for all that has queued up.
    pub(crate) fn serve_backlog(&self) -> Result<()> {
        // With no time at all, a poll would return after one log line.
        while self.serve_one(Duration::from_millis(10))? {}
        Ok(())
    }

    fn serve_one(&self, timeout: Duration) -> Result<bool> {
        let event = self.0.poll(timeout);
        if let Some((code, reason)) = self.0.client().fatal_error() {
            return Err(faults::of_fatal(code, &self.config().redact(&reason)));
        }
        match event {
            None => Ok(false),
            Some(Err(error)) => self.context().judge(&error).map(|()| true),
            Some(Ok(_)) => Err(Error::closed("librdkafka delivered a record out of turn")),
        }
    }

    pub(crate) fn subscribe(&self, topics: &[&str]) -> Result<()> {
        self.0.subscribe(topics).map_err(|error| self.context().explain(&error))
    }

    /// Starts to read a partition outside any group.
    pub(crate) fn read_from(&self, partition: &Partition, start: Position) -> Result<()> {
        let assigned = self.0.incremental_assign(&list_of([(partition, native(start))])?);
        assigned.map_err(|error| self.context().explain(&error))
    }

    /// Blocks until librdkafka has an answer or has stopped retrying.
    /// It fails if any partition was refused.
    pub(crate) fn commit(&self, commits: &[(Partition, Position, String)]) -> Result<()> {
        let list = list_of(commits.iter().map(|(partition, at, _)| (partition, native(*at))))?;
        for (mut entry, (.., metadata)) in list.elements().into_iter().zip(commits) {
            if !metadata.is_empty() {
                entry.set_metadata(metadata);
            }
        }
        let outcome = self.0.commit(&list, CommitMode::Sync);
        outcome.map_err(|error| faults::of_commit(&error))
    }

    /// How far each fetch queue that is at its end has been read, counting transaction markers.
    /// No fetch queue may be polled meanwhile.
    pub(crate) fn catch_up<'a>(&self, fetch_queues: impl Iterator<Item = &'a mut FetchQueue>) {
        let mut fetch_queues =
            fetch_queues.filter(|fetch_queue| fetch_queue.may_have_passed_markers).peekable();
        let Some(Ok(positions)) = fetch_queues.peek().map(|_| self.0.position()) else { return };
        for fetch_queue in fetch_queues {
            let found = positions
                .find_partition(fetch_queue.partition.topic(), fetch_queue.partition.number);
            fetch_queue.position =
                fetch_queue.position.max(found.and_then(|entry| position_of(entry.offset())));
            fetch_queue.may_have_passed_markers = false;
        }
    }
}

fn list_of<'a>(
    entries: impl IntoIterator<Item = (&'a Partition, Native)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        let added = list.add_partition_offset(partition.topic(), partition.number, offset);
        added.map_err(|error: KafkaError| Error::invalid(error).at(partition))?;
    }
    Ok(list)
}

fn native(position: Position) -> Native {
    Native::Offset(i64::try_from(position.0).unwrap_or(i64::MAX))
}

fn position_of(offset: Native) -> Option<Position> {
    match offset {
        Native::Offset(offset) => offset.try_into().ok().map(Position),
        _ => None,
    }
}
