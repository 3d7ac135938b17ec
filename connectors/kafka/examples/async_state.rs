//! Handles 20,000 payments concurrently, in order for each of 100 accounts, with a slow service
//! call in each. It runs against librdkafka's own broker, which it starts on loopback.

use std::error::Error;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use slackwater_kafka::{Config, Consumer};
use slackwater_state::AsyncBackend;
use tokio::task::JoinSet;

const ACCOUNTS: u64 = 100;
const PAYMENTS: u64 = 20_000;
/// Below the 10,000 uncommitted records that pause a partition. With a live topic, also take a
/// checkpoint when no record has come for a while.
const CHECKPOINT_EVERY: u64 = 2_000;

async fn check_for_fraud(_account: &[u8]) {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let cluster = MockCluster::new(1)?;
    cluster.create_topic("payments", 3, 1)?;
    produce(&cluster.bootstrap_servers())?;

    let dir = tempfile::tempdir()?;
    let backend = AsyncBackend::open(&dir)?;
    let paid = backend.value::<Vec<u8>, u64>("paid").await?;
    let config = Config::new(cluster.bootstrap_servers()).group("ledger");
    let mut consumer = Consumer::subscribe(&config, &["payments"])?;

    let mut tasks = JoinSet::new();
    for received in 1..=PAYMENTS {
        backend.ready().await;
        let (message, ticket) = consumer.recv().await?;
        let (partition, offset) = (message.partition().to_string(), message.offset().0);
        if backend.position(&partition) > Some(offset) {
            // A crash came between a checkpoint and its commit: the state has this record already.
            ticket.done();
        } else {
            // The place in the account's line is taken here, so the tasks may start in any order.
            let pending = backend.turn::<Vec<u8>>(message.key().unwrap_or_default());
            backend.set_position(&partition, offset + 1);
            tasks.spawn(async move {
                let (turn, account) = (pending.await?, message.key().unwrap_or_default());
                let count = paid.get(&turn, account).await?.unwrap_or(0);
                assert_eq!(message.value(), Some(&count.to_be_bytes()[..]), "out of order");
                check_for_fraud(account).await;
                paid.put(&turn, account, &(count + 1)).await?;
                turn.commit().await.map(|()| ticket)
            });
        }
        if received % CHECKPOINT_EVERY == 0 {
            // A record is done once its effect on state would survive a crash.
            let tickets = std::mem::take(&mut tasks).join_all().await;
            let tickets = Result::<Vec<_>, _>::from_iter(tickets)?;
            backend.checkpoint().await?;
            tickets.into_iter().for_each(|ticket| ticket.done());
        }
    }

    consumer.commit_all(Duration::from_secs(60)).await?;
    let partitions = consumer.status().partitions;
    let committed = partitions.iter().filter_map(|(_, progress)| progress.committed);
    assert_eq!(committed.map(|position| position.0).sum::<u64>(), PAYMENTS);
    for account in 0..ACCOUNTS {
        let count = paid.get(&backend, account.to_string().as_bytes()).await?;
        assert_eq!(count, Some(PAYMENTS / ACCOUNTS));
    }
    println!("{PAYMENTS} payments were handled in order for each account, and committed");
    consumer.close(Duration::from_secs(60)).await?;
    Ok(backend.close().await?)
}

/// Each payment holds its number within its account.
fn produce(brokers: &str) -> Result<(), Box<dyn Error>> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("enable.idempotence", "true");
    let producer: BaseProducer = config.create()?;
    for payment in 0..PAYMENTS {
        let (account, number) = ((payment % ACCOUNTS).to_string(), payment / ACCOUNTS);
        let number = number.to_be_bytes();
        let record = BaseRecord::to("payments").key(&account).payload(&number);
        producer.send(record).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(Duration::from_secs(60))?)
}
