use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::{Error, Result};

/// Settings that a user may change.
const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "slackwater"),
    ("check.crcs", "true"),
    // Each partition has a queue of its own, which librdkafka would fill to 64 MiB.
    ("queued.max.messages.kbytes", "2048"),
    ("queued.min.messages", "20000"),
    // So a queue runs dry sooner, and must not wait long for its next fetch.
    ("fetch.queue.backoff.ms", "10"),
    (FETCH_WAIT, "100"),
];

/// Settings that the guarantees rest on.
const FIXED: [(&str, &str); 3] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
];

const RESET: &str = "auto.offset.reset";
const FETCH_WAIT: &str = "fetch.wait.max.ms";

/// How to reach a cluster. Its `Debug` form shows no option's value.
///
/// ```
/// let config = slackwater_kafka::Config::new("127.0.0.1:9092")
///     .group("billing")
///     .option("partition.assignment.strategy", "cooperative-sticky");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(crate) brokers: String,
    pub(crate) group: Option<String>,
    pub(crate) timeout: Duration,
    options: BTreeMap<String, String>,
}

/// Where to start in a partition that has no position yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Earliest,
    Latest,
    Refuse,
}

impl Config {
    /// `brokers` is one `HOST:PORT`, or several with commas between.
    pub fn new(brokers: impl Into<String>) -> Self {
        let timeout = Duration::from_secs(10);
        Self { brokers: brokers.into(), group: None, timeout, options: BTreeMap::new() }
    }

    /// The group whose offsets are committed.
    pub fn group(self, id: impl Into<String>) -> Self {
        Self { group: Some(id.into()), ..self }
    }

    /// How long opening may wait for the brokers. The default is 10 s, and the most an hour.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(3600)), ..self }
    }

    /// Sets one of librdkafka's properties. Opening fails if it is unknown or would break a guarantee.
    ///
    /// `auto.offset.reset` says only where to start without a position, and defaults to `earliest`.
    /// A position that is out of range is always an error.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        // librdkafka takes both spellings.
        let name = if name.strip_prefix("topic.") == Some(RESET) { RESET.into() } else { name };
        self.options.insert(name, value.into());
        self
    }

    pub(crate) fn start(&self) -> Result<Start> {
        match self.options.get(RESET).map(|value| value.to_ascii_lowercase()).as_deref() {
            None | Some("earliest" | "smallest" | "beginning") => Ok(Start::Earliest),
            Some("latest" | "largest" | "end") => Ok(Start::Latest),
            Some("error") => Ok(Start::Refuse),
            Some(_) => Err(Error::invalid(format!("{RESET} must be earliest, latest or error"))),
        }
    }

    /// How long a broker holds a fetch that finds nothing, and with it every request behind that.
    pub(crate) fn fetch_wait(&self) -> Result<Duration> {
        // librdkafka has its own ways to write a number.
        let setting = self.native()?.create_native_config().and_then(|it| it.get(FETCH_WAIT));
        let millis = setting.ok().and_then(|millis| millis.parse().ok());
        let unreadable = || Error::invalid(format!("{FETCH_WAIT} must be a number"));
        millis.map(Duration::from_millis).ok_or_else(unreadable)
    }

    pub(crate) fn native(&self) -> Result<ClientConfig> {
        if self.brokers.trim().is_empty() || self.brokers.contains('@') {
            return Err(Error::invalid("the brokers must be given as HOST:PORT"));
        }
        if self.group.as_deref() == Some("") {
            return Err(Error::invalid("the group's name is empty"));
        }
        self.options.iter().try_for_each(|(name, value)| check_option(name, value))?;
        let mut native = ClientConfig::new();
        let options = self.options.iter().map(|(name, value)| (&name[..], &value[..]));
        for (name, value) in DEFAULTS.into_iter().chain(options).chain(FIXED) {
            native.set(name, value);
        }
        // librdkafka assigns partitions only in the name of a group, even one that is never used.
        native.set("group.id", self.group.as_deref().unwrap_or("slackwater"));
        native.set("bootstrap.servers", &self.brokers).set(RESET, "error");
        let is_debugging = self.options.contains_key("debug");
        native.log_level =
            if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info };
        Ok(native)
    }

    /// `text` without the value of any option that may be a secret.
    pub(crate) fn redact(&self, text: &str) -> String {
        const MARKS: [&str; 8] =
            ["pass", "secret", "token", "key", "pem", "jaas", "credential", "oauthbearer"];
        let is_secret = |name: &str| MARKS.iter().any(|mark| name.contains(mark));
        let mut secrets = Vec::from_iter(
            self.options.iter().filter(|(name, value)| is_secret(name) && !value.is_empty()),
        );
        // One may be a part of another.
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        secrets.iter().fold(text.into(), |text, (_, value)| text.replace(*value, "[redacted]"))
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
}

/// The end of a key or token in base64, on a line of its own, reads as a name with no dot.
pub(crate) fn may_show(name: &str) -> bool {
    is_name(name) && name.contains('.')
}

fn check_option(name: &str, value: &str) -> Result<()> {
    let fault = match name {
        // It is not shown, as a slip may have put a secret there.
        _ if !is_name(name) => "an option's name may hold only letters, digits, . and _".into(),
        _ if value.contains('\0') => format!("the value of {name} holds a NUL"),
        "group.id" => format!("{name} is not an option here: name the group instead"),
        "bootstrap.servers" | "metadata.broker.list" => {
            format!("{name} is not an option here: list the brokers instead")
        }
        _ => match FIXED.iter().find(|(fixed, only)| *fixed == name && *only != value) {
            Some((_, only)) => format!("{name} must stay {only}, or records could be skipped"),
            None => return Ok(()),
        },
    };
    Err(Error::invalid(fault))
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.options.keys().filter(|name| may_show(name)));
        f.debug_struct("Config")
            .field("brokers", &self.brokers.rsplit('@').next().unwrap_or_default())
            .field("group", &self.group)
            .field("timeout", &self.timeout)
            .field("options", &names)
            .finish()
    }
}
