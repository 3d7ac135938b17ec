//! How to reach Kafka. None of it is stored or shown, as it may hold secrets.

use std::fmt;
use std::path::Path;

use clap::Args;

use crate::error::{Result, Stop};

#[derive(Args)]
#[command(next_help_heading = "For an input of the form kafka://HOST:PORT/TOPIC")]
pub(crate) struct KafkaOptions {
    /// Commit this group's offsets after each checkpoint
    #[arg(long, value_name = "ID")]
    pub(crate) group: Option<String>,

    /// A librdkafka setting, or @FILE with one on each line; may be repeated
    // It is taken apart later, because clap shows a value that it refuses.
    #[arg(long = "kafka-option", value_name = "K=V")]
    pub(crate) settings: Vec<String>,
}

impl KafkaOptions {
    /// Refuses them without a topic, where `--group` is likely a guess at GROUP BY.
    pub(super) fn check_against(&self, inputs: &[&Path]) -> Result<()> {
        if inputs.iter().any(|input| kafka_address(input).is_some()) {
            return Ok(());
        }
        let cause = if self.group.is_some() {
            "--group names a Kafka consumer group, and no input is kafka://; to group rows by a \
             column, say --key"
        } else if !self.settings.is_empty() {
            "--kafka-option is for Kafka, and no input is kafka://"
        } else {
            return Ok(());
        };
        Err(Stop::Usage(cause.into()))
    }
}

impl fmt::Debug for KafkaOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaOptions").field("group", &self.group).finish_non_exhaustive()
    }
}

/// What follows `kafka://`, if the input starts with that.
pub(crate) fn kafka_address(input: &Path) -> Option<&str> {
    input.to_str()?.strip_prefix("kafka://")
}
