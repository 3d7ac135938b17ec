//! Random histories of the offset tracker, against a broker and a record of what was finished.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use slackwater_state::offsets::{Offset, Policy, Position, Ticket, Tracker};

const PARTITIONS: usize = 3;

#[derive(Debug, Clone)]
enum Step {
    Deliver(usize, usize),
    ReadMarkers(usize),
    Finish(Index, usize),
    Fail(Index),
    Reassign(usize),
    Flush(usize),
    Wait(i64),
    Send,
    Answer { has_landed: bool, is_confirmed: bool },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => (0..PARTITIONS, 1..40usize).prop_map(|(at, count)| Step::Deliver(at, count)),
        4 => (0..PARTITIONS).prop_map(Step::ReadMarkers),
        30 => (any::<Index>(), 1..60usize).prop_map(|(at, count)| Step::Finish(at, count)),
        1 => any::<Index>().prop_map(Step::Fail),
        2 => (0..PARTITIONS).prop_map(Step::Reassign),
        2 => (0..PARTITIONS).prop_map(Step::Flush),
        8 => (0..400i64).prop_map(Step::Wait),
        16 => Just(Step::Send),
        16 => (0..4).prop_map(|n| Step::Answer { has_landed: n > 0, is_confirmed: n > 1 }),
    ]
}

/// The log has gaps of one and of several offsets.
fn record_from(position: u64) -> u64 {
    (position..).find(|offset| offset % 7 != 3 && offset % 50 < 45).unwrap()
}

#[derive(Default)]
struct Log {
    assignment: u32,
    read: u64,
    /// Delivered in this assignment and not finished in it.
    unfinished: BTreeSet<u64>,
    ever_finished: BTreeSet<u64>,
    broker: u64,
}

struct World {
    tracker: Tracker<usize>,
    logs: [Log; PARTITIONS],
    tickets: Vec<(usize, u32, u64, Ticket)>,
    in_flight: Option<Vec<(usize, Position)>>,
    now: i64,
}

impl World {
    fn take(&mut self, step: Step) {
        match step {
            Step::Deliver(at, count) => (0..count).for_each(|_| self.deliver(at)),
            Step::ReadMarkers(at) => {
                self.logs[at].read = record_from(self.logs[at].read);
                self.tracker.reach(&at, Position(self.logs[at].read), self.now).unwrap();
            }
            Step::Finish(index, count) => (0..count).for_each(|_| self.finish(index)),
            Step::Fail(_) if self.tickets.is_empty() => {}
            Step::Fail(index) => self.tickets.remove(index.index(self.tickets.len())).3.fail(),
            Step::Reassign(at) => {
                let log = &mut self.logs[at];
                (log.assignment, log.read) = (log.assignment + 1, log.broker);
                log.unfinished.clear();
                self.tracker.assign(at, Some(Position(log.broker)));
            }
            Step::Flush(at) => drop(self.tracker.flush(|&partition| partition == at)),
            Step::Wait(millis) => self.now += millis,
            Step::Send => self.send(),
            Step::Answer { has_landed, is_confirmed } => {
                for (at, position) in self.in_flight.take().into_iter().flatten() {
                    self.logs[at].broker =
                        if has_landed { position.0 } else { self.logs[at].broker };
                }
                match is_confirmed {
                    true => self.tracker.commit_succeeded(),
                    false => self.tracker.commit_failed(self.now),
                }
            }
        }
    }

    fn deliver(&mut self, at: usize) {
        let (log, is_paused) = (&mut self.logs[at], self.tracker.is_paused(&at));
        let offset = record_from(log.read);
        let tracked = self.tracker.track(&at, Offset(offset), self.now);
        assert_eq!(tracked.is_err(), is_paused);
        if let Ok(ticket) = tracked {
            log.read = offset + 1;
            log.unfinished.insert(offset);
            self.tickets.push((at, log.assignment, offset, ticket));
        }
    }

    fn finish(&mut self, index: Index) {
        if !self.tickets.is_empty() {
            let (at, assignment, offset, ticket) =
                self.tickets.remove(index.index(self.tickets.len()));
            ticket.done();
            if assignment == self.logs[at].assignment {
                self.logs[at].unfinished.remove(&offset);
                self.logs[at].ever_finished.insert(offset);
            }
        }
    }

    fn send(&mut self) {
        let Some(commit) = self.tracker.next_commit(self.now) else {
            assert!(self.tracker.deadline().is_none_or(|at| at > self.now), "its owner would spin");
            return;
        };
        for &(at, Position(position)) in &commit {
            let log = &self.logs[at];
            assert_eq!(position, log.safe());
            let mut passed = (0..position).filter(|&offset| record_from(offset) == offset);
            assert_eq!(passed.find(|offset| !log.ever_finished.contains(offset)), None);
        }
        assert!(self.in_flight.replace(commit).is_none(), "two commits are in flight");
    }
}

impl Log {
    fn safe(&self) -> u64 {
        self.unfinished.first().copied().unwrap_or(self.read)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_commit_passes_an_unfinished_record_and_none_is_left_out(
        batch in 1..100usize,
        bound in 1..200usize,
        steps in prop::collection::vec(step(), 0..300),
    ) {
        let policy = Policy::new().batch(batch).max_uncommitted(bound);
        let tracker = Tracker::new(policy.timeout(Duration::from_millis(500))).unwrap();
        let logs = Default::default();
        let mut world = World { tracker, logs, tickets: Vec::new(), in_flight: None, now: 0 };
        for step in (0..PARTITIONS).map(Step::Reassign).chain(steps) {
            world.take(step);
            prop_assert!(world.tracker.progress(0).all(|(_, it)| it.uncommitted <= bound));
        }
        // Left alone with a working broker, it gets there by its own deadlines.
        loop {
            world.take(Step::Answer { has_landed: true, is_confirmed: true });
            world.send();
            match world.tracker.deadline() {
                Some(deadline) => world.now = deadline,
                None if world.in_flight.is_none() => break,
                None => {}
            }
        }
        for (&at, progress) in world.tracker.progress(0) {
            prop_assert_eq!(progress.committed, Some(Position(world.logs[at].safe())));
        }
    }
}
