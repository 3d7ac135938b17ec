//! The bound on uncommitted records.

use std::process::Command;
use std::{env, fs};

use slackwater_kafka::{Consumer, ErrorKind, Offset, Policy, Position};

use crate::cluster::{Cluster, PATIENCE, ms, number, receive, wait_until};

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn finish(consumer: &mut Consumer, partition: i32, numbers: std::ops::Range<i64>) {
    for expected in numbers {
        let (message, ticket) = receive(consumer);
        assert_eq!((message.partition().number(), number(&message)), (partition, expected));
        ticket.done();
    }
}

#[test]
fn a_stuck_record_holds_up_no_other_partition_and_memory_stays_flat() {
    // Memory is measured for a whole process, so the test runs in one of its own.
    if env::var_os("ALONE").is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut alone = Command::new(env::current_exe().unwrap());
        let output =
            alone.args(["--exact", &name, "--nocapture"]).env("ALONE", "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && said.contains("KiB"), "{said}");
        return eprintln!("{said}");
    }
    let cluster = Cluster::new(2);
    cluster.produce_padded(0, 0..8_000, 500);
    let mut consumer = cluster.consumer(Policy::new().max_uncommitted(1_000));
    let (_, stuck) = receive(&mut consumer);
    finish(&mut consumer, 0, 1..1_000);

    let mut run = |rounds: std::ops::Range<i64>| {
        for numbers in rounds.map(|round| round * 2_000..(round + 1) * 2_000) {
            cluster.produce_padded(1, numbers.clone(), 500);
            finish(&mut consumer, 1, numbers);
        }
        resident_kib()
    };
    let (before, after) = (run(0..10), run(10..60));
    eprintln!("{before} KiB before 100,000 records of 500 bytes, and {after} KiB after");
    assert!(after < before + 6_000);
    wait_until(|| cluster.committed("t", 1) == Some(120_000));

    let progress = consumer.status().partitions[0].1;
    assert!(progress.is_paused && progress.committed <= Some(Position(0)));
    assert!(progress.blocker.is_some_and(|it| it.offset == Offset(0) && it.age > ms(0)));
    stuck.done();
    finish(&mut consumer, 0, 1_000..8_000);
    consumer.close(PATIENCE).wait().unwrap();
    assert_eq!(cluster.committed("t", 0), Some(8_000));
}

#[test]
fn an_outage_pauses_at_the_bound_and_skips_nothing() {
    let cluster = Cluster::new(1);
    cluster.produce(0, 0..1_000);
    let mut consumer = cluster.consumer(Policy::new().max_uncommitted(100).retry(ms(10), ms(200)));
    finish(&mut consumer, 0, 0..200);
    consumer.commit_all(PATIENCE).wait().unwrap();

    cluster.mock().broker_down(1).unwrap();
    let mut next = 200;
    while let Some((message, ticket)) = consumer.recv_timeout(ms(1_000)).unwrap() {
        assert_eq!(number(&message), next);
        ticket.done();
        next += 1;
    }
    assert!((201..=300).contains(&next), "{next}");
    assert_eq!(consumer.commit_all(ms(200)).wait().unwrap_err().kind(), ErrorKind::TimedOut);

    cluster.mock().broker_up(1).unwrap();
    cluster.produce(0, 1_000..1_500);
    finish(&mut consumer, 0, next..1_500);
    consumer.commit_all(PATIENCE).wait().unwrap();
    assert_eq!(cluster.committed("t", 0), Some(1_500));

    cluster.produce(0, [1_500]);
    let (_, last) = receive(&mut consumer);
    cluster.mock().broker_down(1).unwrap();
    last.done();
    assert_eq!(consumer.close(ms(200)).wait().unwrap_err().kind(), ErrorKind::TimedOut);
    cluster.mock().broker_up(1).unwrap();
}
