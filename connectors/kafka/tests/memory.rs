//! Memory is measured for a whole process, so this test has one to itself.

#![expect(clippy::unwrap_used, reason = "a failed step is a failed test")]

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "kafka/cluster.rs"]
mod cluster;

use std::fs;

use slackwater_kafka::{Offset, Policy, Position};

use crate::cluster::{Cluster, PATIENCE, finish, ms, receive, wait_until};

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_stuck_record_holds_up_no_other_partition_and_memory_stays_flat() {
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
