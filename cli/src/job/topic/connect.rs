//! From the command line to the connector's settings. No message here shows what was typed.

use std::fs;

use slackwater_kafka::{self as kafka, Config, ErrorKind};

use crate::error::{Result, Stop};
use crate::options::{InputFormat, JobOptions};

/// The settings, with no group yet, and the topic.
pub(super) fn settings<'a>(address: &'a str, job: &JobOptions) -> Result<(Config, &'a str)> {
    let parts = address.split_once('/').filter(|_| !address.contains(['@', '?']));
    let Some((brokers, topic)) = parts.filter(|(brokers, _)| !brokers.is_empty()) else {
        let form = "a Kafka input is kafka://HOST:PORT/TOPIC; credentials go in --kafka-option";
        return Err(Stop::Usage(form.into()));
    };
    let is_json = matches!(job.dialect.format, None | Some(InputFormat::Jsonl));
    if !is_json || job.dialect.encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8) {
        return Err(Stop::Usage(
            "Kafka messages are read as JSON in UTF-8, and in no other form".into(),
        ));
    }
    let mut config = Config::new(brokers);
    for (setting, count) in job.kafka.settings.iter().zip(1..) {
        let place = format!("--kafka-option number {count}");
        let Some(path) = setting.strip_prefix('@') else {
            config = set(config, setting, &place)?;
            continue;
        };
        let text = fs::read_to_string(path).map_err(|error| Stop::at(&place, error))?;
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if !line.is_empty() && !line.starts_with('#') {
                config = set(config, line, &format!("{path}, line {number},"))?;
            }
        }
    }
    Ok((config, topic))
}

fn set(config: Config, setting: &str, place: &str) -> Result<Config> {
    match setting.split_once('=') {
        Some((name, value)) => Ok(config.option(name.trim(), value.trim_start())),
        None => Err(Stop::Usage(format!("{place} is not of the form NAME=VALUE"))),
    }
}

pub(super) fn stop(error: kafka::Error) -> Stop {
    match error.kind() {
        ErrorKind::InvalidInput => Stop::Usage(error.to_string()),
        ErrorKind::OutOfRange => {
            Stop::Mismatch(format!("{error}. Those records cannot be read again"))
        }
        _ => Stop::Failure(error.to_string()),
    }
}
