//! Several consumers in one group.

use std::collections::{BTreeSet, VecDeque};
use std::thread;
use std::time::Duration;

use rdkafka::producer::BaseRecord;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use slackwater_kafka::{Config, Consumer, ConsumerOptions, Message, Offset, Policy, Ticket};

use crate::cluster::{Cluster, PATIENCE, ms, number, receive, wait_until};

fn owned(consumer: &Consumer) -> Vec<i32> {
    consumer.status().partitions.iter().map(|(partition, _)| partition.number()).collect()
}

/// Keeps a few records running, and finishes them out of order.
struct Worker {
    consumer: Consumer,
    running: VecDeque<(Message, Ticket)>,
}

impl Worker {
    fn step(&mut self, finished: &mut BTreeSet<i64>) {
        while let Some(record) = self.consumer.recv_timeout(Duration::ZERO).unwrap() {
            self.running.push_back(record);
        }
        for _ in 0..self.running.len().div_ceil(4) {
            let (message, ticket) = self.running.remove(self.running.len() / 3).unwrap();
            finished.insert(number(&message));
            ticket.done();
        }
    }
}

fn join_and_crash(protocol: impl Fn(Config) -> Config) {
    let cluster = Cluster::new(4);
    let config = protocol(cluster.config());
    let join = || {
        let options = ConsumerOptions::new().policy(Policy::new().batch(5)).revoke_timeout(ms(300));
        Worker { consumer: options.subscribe(&config, &["t"]).unwrap(), running: VecDeque::new() }
    };
    let (mut produced, mut finished) = (0, BTreeSet::new());
    let mut run_until = |workers: &mut [Worker], share: usize| {
        let mut rounds = 0;
        wait_until(|| {
            cluster.produce((produced / 10 % 4) as i32, produced..produced + 10);
            produced += 10;
            workers.iter_mut().for_each(|worker| worker.step(&mut finished));
            rounds += usize::from(workers.iter().all(|it| owned(&it.consumer).len() == share));
            rounds > 20 && workers.iter().all(|worker| !worker.running.is_empty())
        });
    };
    let mut workers = vec![join()];
    run_until(&mut workers, 4);
    workers.push(join());
    run_until(&mut workers, 2);
    // It goes with records unfinished, and later ones of the same partitions done.
    drop(workers.remove(0));
    run_until(&mut workers, 4);

    let mut survivor = workers.remove(0);
    wait_until(|| {
        survivor.step(&mut finished);
        let partitions = survivor.consumer.status().partitions;
        partitions.iter().filter_map(|(_, it)| it.committed).map(|it| it.0 as i64).sum::<i64>()
            == produced
    });
    assert_eq!(finished, BTreeSet::from_iter(0..produced));
    assert_eq!((0..4).filter_map(|it| cluster.committed("t", it)).sum::<i64>(), produced);
    survivor.consumer.close(PATIENCE).wait().unwrap();
}

/// The mock takes a second less than the session timeout for a classic rebalance.
fn classic(strategy: &'static str) -> impl Fn(Config) -> Config {
    move |config| {
        let config = config.option("partition.assignment.strategy", strategy);
        config.option("session.timeout.ms", "6000").option("heartbeat.interval.ms", "200")
    }
}

#[test]
fn nothing_is_skipped_when_consumers_come_and_go_under_any_protocol() {
    thread::scope(|scope| {
        scope.spawn(|| join_and_crash(classic("range")));
        scope.spawn(|| join_and_crash(classic("cooperative-sticky")));
        join_and_crash(|config| config.option("group.protocol", "consumer"));
    });
}

/// A consumer has three records running in each of `t/0` and `u/0` when a second one takes `t/0`.
/// Once it has been told, it finishes `in_time` of that partition's. Gives the second's first offset.
fn hand_over(limit: Duration, in_time: usize) -> Offset {
    let cluster = Cluster::new(1);
    cluster.mock().create_topic("u", 1, 1).unwrap();
    (0..3).for_each(|_| cluster.producer.send(BaseRecord::<(), _>::to("u").payload("")).unwrap());
    cluster.produce(0, 0..3);
    let config = classic("cooperative-sticky")(cluster.config());
    let options = ConsumerOptions::new().policy(Policy::new().timeout(Duration::MAX));
    let mut first = options.clone().revoke_timeout(limit).subscribe(&config, &["t", "u"]).unwrap();
    let records = [(); 6].map(|()| receive(&mut first)).into_iter();
    let (mut moving, staying): (Vec<_>, Vec<_>) =
        records.partition(|(message, _)| message.partition().topic() == "t");

    // The mock answers a member that syncs after the leader with another rebalance, and takes no
    // commit during that. The leader has one round trip more to make, so a long one puts it last.
    cluster.mock().broker_round_trip_time(1, ms(400)).unwrap();
    let mut second = options.subscribe(&config, &["t"]).unwrap();
    // Only a flush commits here.
    wait_until(|| first.status().commits > 0);
    cluster.mock().broker_round_trip_time(1, Duration::ZERO).unwrap();
    moving.drain(..in_time).rev().for_each(|(_, ticket)| ticket.done());
    cluster.produce(0, [3]);
    let (message, _running) = receive(&mut second);
    moving.into_iter().for_each(|(_, too_late)| too_late.done());

    let [(kept, progress)] = first.status().partitions.try_into().unwrap();
    assert_eq!((kept.topic(), progress.uncommitted), ("u", 3));
    staying.into_iter().for_each(|(_, ticket)| ticket.done());
    first.commit_all(PATIENCE).wait().unwrap();
    assert_eq!(cluster.committed("u", 0), Some(3));
    assert_eq!(cluster.committed("t", 0), Some(message.offset().0 as i64));
    message.offset()
}

#[test]
fn a_revocation_waits_only_for_its_own_partitions_and_only_until_its_limit() {
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(hand_over(Duration::MAX, 3), Offset(3)));
        assert_eq!(hand_over(ms(3_000), 2), Offset(2));
    });
}

/// Nothing but the new assignment is there to wake a task that waits all through the rebalance.
#[tokio::test]
async fn a_lost_session_commits_nothing_and_a_waiting_task_gets_the_records_again() {
    let cluster = Cluster::new(1);
    cluster.produce(0, 0..3);
    let config = classic("range")(cluster.config());
    let policy = Policy::new().timeout(Duration::MAX);
    let options = ConsumerOptions::new().policy(policy).revoke_timeout(Duration::MAX);
    let mut consumer = options.subscribe(&config, &["t"]).unwrap();
    receive(&mut consumer).1.done();
    consumer.commit_all(PATIENCE).await.unwrap();
    receive(&mut consumer).1.done();
    let (_, running) = receive(&mut consumer);

    let expelled = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID;
    cluster.mock().request_errors(RDKafkaApiKey::Heartbeat, &[expelled]);
    // A task of its own, or the timeout would wake it.
    let waiting = tokio::spawn(async move { (consumer.recv().await, consumer) });
    let (record, consumer) = tokio::time::timeout(PATIENCE, waiting).await.unwrap().unwrap();
    let (message, ticket) = record.unwrap();
    assert_eq!((message.offset(), cluster.committed("t", 0)), (Offset(1), Some(1)));
    running.done();
    ticket.done();
    consumer.close(PATIENCE).await.unwrap();
    assert_eq!(cluster.committed("t", 0), Some(2));
}
