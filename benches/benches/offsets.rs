//! A ticket's whole life on one thread: tracked, done, taken in and committed.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use slackwater_state::Result;
use slackwater_state::offsets::{Offset, Policy, Ticket, Tracker};

const IN_FLIGHT: u64 = 1024;

fn round(
    tracker: &mut Tracker<u64>,
    partitions: u64,
    first: u64,
    order: &[usize],
    tickets: &mut Vec<Option<Ticket>>,
) -> Result<()> {
    tickets.clear();
    for record in first..first + IN_FLIGHT {
        tickets.push(Some(tracker.track(&(record % partitions), Offset(record), 0)?));
    }
    order.iter().filter_map(|&index| tickets[index].take()).for_each(Ticket::done);
    assert!(black_box(tracker.next_commit(0)).is_some());
    tracker.commit_succeeded();
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("tickets");
    group.throughput(Throughput::Elements(IN_FLIGHT));
    for (name, partitions, is_shuffled) in
        [("1 partition, in order", 1, false), ("16 partitions, shuffled", 16, true)]
    {
        let mut order = Vec::from_iter(0..IN_FLIGHT as usize);
        if is_shuffled {
            fastrand::Rng::with_seed(1).shuffle(&mut order);
        }
        let mut tracker = Tracker::new(Policy::new().batch(order.len()))?;
        (0..partitions).for_each(|partition| tracker.assign(partition, None));
        let (mut first, mut tickets) = (0, Vec::new());
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                first += IN_FLIGHT;
                assert!(round(&mut tracker, partitions, first, &order, &mut tickets).is_ok());
            });
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
