//! The offset tracker, case by case, on a clock that the test moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Wake};
use std::time::Duration;

use slackwater_state::ErrorKind;
use slackwater_state::offsets::{Flush, Offset, Policy, Position, Progress, Ticket, Tracker};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A tracker that has partitions 0 and 1, both committed at 0.
struct Rig {
    tracker: Tracker<u8>,
    now: i64,
}

impl Rig {
    fn new(policy: Policy) -> Self {
        let mut tracker = Tracker::new(policy).unwrap();
        (0..2).for_each(|partition| tracker.assign(partition, Some(Position(0))));
        Self { tracker, now: 0 }
    }

    fn eager() -> Self {
        Self::new(Policy::new().timeout(Duration::ZERO))
    }

    fn deliver<const N: usize>(&mut self, partition: u8, offsets: [u64; N]) -> [Ticket; N] {
        offsets.map(|offset| self.tracker.track(&partition, Offset(offset), self.now).unwrap())
    }

    fn finish<const N: usize>(&mut self, partition: u8, offsets: [u64; N]) {
        self.deliver(partition, offsets).into_iter().for_each(Ticket::done);
    }

    fn send(&mut self) -> Vec<(u8, u64)> {
        let commit = self.tracker.next_commit(self.now).unwrap_or_default();
        commit.into_iter().map(|(partition, position)| (partition, position.0)).collect()
    }

    fn commit(&mut self) -> Vec<(u8, u64)> {
        let commit = self.send();
        self.tracker.commit_succeeded();
        commit
    }

    fn progress(&mut self, partition: usize) -> Progress {
        self.tracker.progress(self.now).nth(partition).unwrap().1
    }

    fn flushed(&mut self, flush: &mut Flush<u8>) -> Poll<Result<(), String>> {
        self.tracker.poll_flush(flush).map_err(|error| error.to_string())
    }
}

#[test]
fn the_commit_is_just_past_the_done_prefix() {
    let mut rig = Rig::eager();
    let [one, two, three] = rig.deliver(0, [1, 2, 3]);
    one.done();
    three.done();
    assert_eq!(rig.commit(), [(0, 2)]);
    // A second ticket for a record is the only way to finish it twice.
    for (partition, offset) in [(0, 3), (0, u64::MAX), (9, 9)] {
        let error = rig.tracker.track(&partition, Offset(offset), 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
    assert_eq!(rig.commit(), []);
    std::thread::spawn(|| two.done()).join().unwrap();
    assert_eq!(rig.commit(), [(0, 4)]);
}

#[test]
fn offsets_that_do_not_exist_are_not_waited_for() {
    let mut rig = Rig::eager();
    let counted = allocation_counter::measure(|| {
        let tickets = rig.deliver(0, [10, 13, 5_000_000_000]);
        for (ticket, position) in tickets.into_iter().zip([13, 5_000_000_000, 5_000_000_001]) {
            ticket.done();
            assert_eq!(rig.commit(), [(0, position)]);
        }
    });
    assert!(counted.bytes_max < 1_000, "{counted:?}");

    // 20 was unfinished at the last commit, and has been compacted away since.
    rig.tracker.assign(1, Some(Position(20)));
    rig.finish(1, [22]);
    assert_eq!(rig.commit(), [(1, 23)]);
}

#[test]
fn the_consumers_position_counts_only_when_nothing_is_pending() {
    let mut rig = Rig::eager();
    let [zero, one, two] = rig.deliver(0, [0, 1, 2]);
    rig.tracker.reach(&0, Position(4), 0).unwrap();
    zero.done();
    one.done();
    assert_eq!(rig.commit(), [(0, 2)]);
    two.done();
    assert_eq!(rig.commit(), [(0, 4)]);
    rig.tracker.reach(&0, Position(9), 0).unwrap();
    assert_eq!(rig.commit(), [(0, 9)]);
    rig.tracker.reach(&0, Position(5), 0).unwrap();
    assert_eq!(rig.commit(), []);
}

#[test]
fn tickets_of_an_earlier_assignment_change_nothing() {
    let mut rig = Rig::new(Policy::new().max_uncommitted(2));
    let old = rig.deliver(0, [5, 6]);
    assert!(rig.tracker.is_paused(&0));
    rig.tracker.revoke(&0);
    rig.tracker.assign(0, Some(Position(5)));
    let [five, six] = rig.deliver(0, [5, 6]);
    old.into_iter().for_each(Ticket::done);
    assert_eq!(rig.commit(), []);
    five.done();
    assert_eq!(rig.commit(), [(0, 6)]);

    rig.tracker.assign(0, Some(Position(100)));
    six.done();
    rig.now = 1_000_000;
    assert_eq!(rig.commit(), []);
}

#[test]
fn a_revocation_at_any_step_of_a_commit_passes_no_cancelled_record() {
    for revoke_at in 0..4 {
        let mut rig = Rig::eager();
        let [seven, eight] = rig.deliver(0, [7, 8]);
        seven.done();
        let (mut eight, mut sent) = (Some(eight), Vec::new());
        for step in 0..4 {
            if step == revoke_at {
                drop(eight.take());
                rig.tracker.revoke(&0);
            }
            match step {
                1 => rig.tracker.commit_succeeded(),
                _ => sent.extend(rig.send()),
            }
        }
        assert_eq!(sent, [(0, 8)][..revoke_at.min(1)]);
    }
    let mut rig = Rig::eager();
    for _ in 0..10 {
        rig.tracker.assign(0, Some(Position(8)));
        let mut flush = rig.tracker.flush(|_| true);
        assert_eq!((rig.commit(), rig.flushed(&mut flush)), (vec![], Poll::Ready(Ok(()))));
        rig.tracker.revoke(&0);
    }
}

#[test]
fn a_failed_or_dropped_ticket_is_never_passed() {
    let panic = |ticket: Ticket| {
        let handler = move || {
            let _held = ticket;
            std::panic::resume_unwind(Box::new(()))
        };
        std::thread::spawn(handler).join().unwrap_err();
    };
    for end in [Ticket::fail, drop, panic] {
        let mut rig = Rig::new(Policy::new());
        let [zero, one, two] = rig.deliver(0, [0, 1, 2]);
        let mut flush = rig.tracker.flush(|_| true);
        zero.done();
        end(one);
        two.done();
        assert_eq!(rig.flushed(&mut flush), Poll::Pending);
        assert_eq!(rig.commit(), [(0, 1)]);
        let fault = "offset 1 of partition 0 was failed or dropped";
        assert_eq!(rig.flushed(&mut flush), Poll::Ready(Err(fault.into())));
        assert!(rig.progress(0).blocker.unwrap().has_failed);
        rig.now = 1_000_000;
        assert_eq!((rig.commit(), rig.tracker.deadline()), (vec![], None));
    }
}

#[test]
fn a_flush_saves_finished_work_and_concerns_only_its_partitions() {
    let mut rig = Rig::new(Policy::new());
    let [one, two, three] = rig.deliver(0, [1, 2, 3]);
    let [_stuck] = rig.deliver(1, [0]);
    let other = rig.progress(1);
    let mut flush = rig.tracker.flush(|&partition| partition == 0);
    one.done();
    two.done();
    assert_eq!(rig.commit(), [(0, 3)]);
    assert_eq!(rig.flushed(&mut flush), Poll::Pending);
    assert_eq!(Vec::from_iter(flush.waiting_for()), [&0]);
    assert_eq!(rig.progress(1), other);

    rig.tracker.revoke(&0);
    three.done();
    assert_eq!(rig.commit(), []);
    let fault = "partition 0 was revoked before its commit";
    assert_eq!(rig.flushed(&mut flush), Poll::Ready(Err(fault.into())));

    rig.tracker.assign(0, Some(Position(3)));
    rig.finish(0, [3]);
    let mut flush = rig.tracker.flush(|&partition| partition == 0);
    let [_later] = rig.deliver(0, [4]);
    assert_eq!((rig.commit(), rig.flushed(&mut flush)), (vec![(0, 4)], Poll::Ready(Ok(()))));
}

#[test]
fn one_commit_is_in_flight_however_long_it_takes() {
    let mut rig = Rig::eager();
    rig.finish(0, [10]);
    assert_eq!(rig.send(), [(0, 11)]);
    rig.finish(0, [20]);
    rig.tracker.flush(|_| true);
    rig.now = 1_000_000;
    assert_eq!((rig.send(), rig.tracker.deadline()), (vec![], None));
    rig.tracker.commit_succeeded();
    assert_eq!(rig.send(), [(0, 21)]);
}

#[test]
fn a_partition_pauses_at_its_bound_while_another_goes_on_in_flat_memory() {
    let mut rig = Rig::new(Policy::new().max_uncommitted(100));
    let [stuck] = rig.deliver(0, [0]);
    let counted = allocation_counter::measure(|| {
        for offset in 1..=100_000 {
            match rig.tracker.track(&0, Offset(offset), 0) {
                Ok(ticket) => ticket.done(),
                Err(error) => assert!(error.kind() == ErrorKind::Limit && offset >= 100),
            }
            rig.finish(1, [offset - 1]);
            rig.commit();
        }
    });
    assert!(counted.bytes_max < 8_000, "{counted:?}");
    assert_eq!(rig.progress(1).committed, Some(Position(100_000)));

    rig.now = 750;
    let Progress { committed, uncommitted, is_paused, blocker, .. } = rig.progress(0);
    assert_eq!((committed, uncommitted, is_paused), (Some(Position(0)), 100, true));
    assert_eq!(blocker.map(|it| (it.offset, it.age)), Some((Offset(0), ms(750))));
    stuck.done();
    assert_eq!(rig.commit(), [(0, 100)]);
    assert!(!rig.tracker.is_paused(&0));
}

#[test]
fn finished_records_count_against_the_bound_while_commits_fail() {
    let mut rig = Rig::new(Policy::new().max_uncommitted(100));
    let mut admitted = 0;
    for offset in 0..10_000 {
        admitted += rig.tracker.track(&0, Offset(offset), 0).map(Ticket::done).map_or(0, |()| 1);
        rig.now += 100;
        rig.send();
        rig.tracker.commit_failed(rig.now);
    }
    assert_eq!((admitted, rig.progress(0).blocker), (100, None));
}

#[test]
fn a_failed_commit_is_retried_with_growing_waits_and_refreshed_later() {
    let mut rig = Rig::new(Policy::new().retry(ms(100), ms(300)).refresh(ms(60_000)));
    rig.finish(0, [9]);
    let mut flush = rig.tracker.flush(|_| true);
    for wait in [100, 200, 300] {
        assert_eq!(rig.send(), [(0, 10)]);
        rig.tracker.commit_failed(rig.now);
        assert_eq!(rig.tracker.deadline(), Some(rig.now + wait));
        rig.now += wait - 1;
        assert_eq!((rig.send(), rig.flushed(&mut flush)), (vec![], Poll::Pending));
        rig.now += 1;
    }
    assert_eq!((rig.commit(), rig.flushed(&mut flush)), (vec![(0, 10)], Poll::Ready(Ok(()))));

    assert_eq!((rig.commit(), rig.tracker.deadline()), (vec![], Some(60_000)));
    rig.now = 60_000;
    assert_eq!(rig.send(), [(0, 10), (1, 0)]);
    rig.tracker.commit_failed(rig.now);
    rig.now += 100;
    assert_eq!(rig.commit(), [(0, 10), (1, 0)]);
    assert_eq!(rig.tracker.deadline(), Some(120_000));
}

#[test]
fn the_batch_is_counted_over_all_partitions() {
    let mut rig = Rig::new(Policy::new().batch(4));
    rig.finish(0, [0, 1]);
    rig.finish(1, [0]);
    assert_eq!(rig.commit(), []);
    rig.finish(1, [1]);
    assert_eq!(rig.commit(), [(0, 2), (1, 2)]);
}

#[test]
fn the_timeout_starts_with_the_first_uncommitted_record() {
    let mut rig = Rig::new(Policy::new().timeout(ms(1_000)));
    for (round, start) in [(0, 50_000), (1, 90_000)] {
        rig.now = start;
        assert_eq!((rig.commit(), rig.tracker.deadline()), (vec![], None));
        let [first] = rig.deliver(0, [round]);
        rig.now = start + 999;
        first.done();
        rig.finish(1, [round]);
        assert_eq!((rig.commit(), rig.tracker.deadline()), (vec![], Some(start + 1_000)));
        rig.now += 1;
        assert_eq!(rig.commit(), [(0, round + 1), (1, round + 1)]);
    }
}

#[test]
fn only_a_move_of_the_prefix_wakes_the_owner() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    let count = Arc::new(Count(AtomicUsize::new(0)));
    let wakes = || count.0.swap(0, Ordering::Relaxed);
    let tracker = Tracker::with_waker(Policy::new(), count.clone().into()).unwrap();
    let mut rig = Rig { tracker, now: 0 };
    rig.tracker.assign(0, Some(Position(0)));
    wakes();
    let [zero, one, two] = rig.deliver(0, [0, 1, 2]);
    one.done();
    assert_eq!(wakes(), 0);
    zero.done();
    assert_eq!(wakes(), 1);
    rig.commit();
    two.done();
    assert_eq!(wakes(), 1);
    rig.commit();
    let [after_a_gap] = rig.deliver(0, [9]);
    assert_eq!(wakes(), 1);
    after_a_gap.fail();
    assert_eq!(wakes(), 1);
}

#[test]
fn a_policy_that_would_stall_or_spin_is_refused() {
    let new = Policy::new;
    for (policy, cause) in [
        (new().batch(0), "batch"),
        (new().max_uncommitted(0), "max_uncommitted"),
        (new().refresh(Duration::ZERO), "refresh"),
        (new().retry(Duration::ZERO, ms(1)), "retry"),
        (new().retry(ms(2), ms(1)), "retry"),
    ] {
        assert!(Tracker::<u8>::new(policy).unwrap_err().to_string().contains(cause));
    }
}
