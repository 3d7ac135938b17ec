//! The thread that asks the brokers which partitions the topic has and where each ends.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::client::{Client, Edge};
use crate::committer::Committer;
use crate::threads::{deadline_in, spawn};
use crate::{Error, ErrorKind, Partition, Position, Result};

/// An answer that is this much later than fetches can explain has waited out an outage.
const STALL: Duration = Duration::from_secs(1);

pub(super) struct Survey {
    pub(super) asked_at: Instant,
    /// Since when every survey has been answered promptly.
    pub(super) unbroken_since: Instant,
    pub(super) ends: Vec<(Partition, Position)>,
}

/// What the source has yet to look at.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) survey: Option<Survey>,
    /// Since when no survey has been answered, and why the last was not.
    pub(super) outage: Option<(Instant, Error)>,
}

pub(super) struct Surveyor {
    client: Client,
    committer: Arc<Committer>,
    topic: String,
    interval: Duration,
    /// The longest that a survey takes while the brokers are well.
    prompt: Duration,
    findings: Arc<Mutex<Findings>>,
}

impl Surveyor {
    pub(super) fn start(
        client: &Client,
        committer: &Arc<Committer>,
        topic: &str,
        interval: Duration,
    ) -> Result<Arc<Mutex<Findings>>> {
        // Each of a survey's two questions may queue behind a fetch.
        let prompt = STALL + 2 * client.config().fetch_wait()?;
        let (client, committer, topic) = (client.clone(), committer.clone(), topic.into());
        let this = Self { client, committer, topic, interval, prompt, findings: Arc::default() };
        let findings = this.findings.clone();
        spawn("kafka-survey", move || this.committer.supervise(|| this.run()))?;
        Ok(findings)
    }

    fn run(&self) -> Result<Infallible> {
        let mut unbroken_since = None;
        loop {
            let asked_at = Instant::now();
            let answer = self.ask();
            // librdkafka keeps a question until a broker is back, so an outage need not fail it.
            let waited = asked_at.elapsed();
            if answer.is_ok() && waited > self.prompt {
                tracing::warn!("the brokers took {waited:?} to answer, so idle time starts anew");
                unbroken_since = None;
            }
            // The errors that have queued up meanwhile say why, if there was no answer.
            self.client.serve_backlog()?;
            let mut findings = self.findings.lock();
            match answer {
                Ok(ends) => {
                    let unbroken_since = *unbroken_since.get_or_insert_with(Instant::now);
                    let survey = Some(Survey { asked_at, unbroken_since, ends });
                    *findings = Findings { survey, outage: None };
                }
                // A broker that has just started may not know the topic yet.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::UnknownTopic) =>
                {
                    unbroken_since = None;
                    let since = findings.outage.take().map_or(asked_at, |(since, _)| since);
                    findings.outage = Some((since, error));
                }
                Err(error) => return Err(error),
            }
            drop(findings);
            self.committer.reader.ring();
            self.committer.sleep(self.interval)?;
        }
    }

    fn ask(&self) -> Result<Vec<(Partition, Position)>> {
        let deadline = deadline_in(self.client.config().timeout);
        let partitions = self.client.partitions(&self.topic, deadline)?;
        let ends = self.client.edges(&partitions, Edge::End, deadline)?;
        Ok(partitions.into_iter().zip(ends).collect())
    }
}
