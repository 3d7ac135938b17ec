//! Every interleaving of a shard's thread and its callers, with a list of numbers as the store.

use std::sync::Arc;
use std::task::Waker;

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread::{self, JoinHandle};

use super::call::Call;
use super::job::Job;
use super::key::Key;
use super::shard::{self, Origin, Phase, Shard, Store};
use super::submission::Submission;
use crate::KeyGroups;

type Log = Vec<u32>;

impl Store for Log {}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

struct Rig {
    shard: Arc<Shard<Log>>,
    server: JoinHandle<Log>,
}

struct Waiting(Submission<Log>, Option<futures_channel::oneshot::Receiver<()>>);

impl Waiting {
    fn begin(self) -> Submission<Log> {
        self.1.map(block_on).transpose().unwrap();
        self.0
    }
}

fn writing(number: u32) -> Job<Log> {
    job(move |log| log.push(number))
}

fn job(work: impl FnOnce(&mut Log) + Send + 'static) -> Job<Log> {
    let work = |log: &mut Log| {
        work(log);
        Ok(())
    };
    Call::job(work).0
}

fn turn(shard: &Arc<Shard<Log>>, key: &str, origin: Origin) -> Waiting {
    let key = Key::labelled(KeyGroups::default(), key).unwrap();
    let (submission, begun) = shard.turn(key, origin).unwrap();
    Waiting(submission, begun)
}

impl Rig {
    fn new(limit: usize) -> Self {
        let shard = Shard::new(limit, Waker::noop().clone());
        let served = shard.clone();
        let server = thread::spawn(move || served.serve(Log::new()));
        Self { shard, server }
    }

    fn turn(&self, key: &str) -> Waiting {
        turn(&self.shard, key, Origin::Caller)
    }

    fn call(&self, key: &str, number: u32) -> Option<Submission<Log>> {
        let key = Key::new(KeyGroups::default(), key).unwrap();
        self.shard.submit(key, writing(number)).unwrap()
    }

    fn finish(self) -> Log {
        self.shard.enter(Phase::Stopping);
        let log = self.server.join().unwrap();
        assert_eq!(self.shard.with(|schedule| schedule.load()), (0, 0, 0));
        log
    }
}

#[test]
fn work_on_one_key_lands_in_the_order_of_submission() {
    for limit in [1, 3] {
        check(move || {
            let rig = Rig::new(limit);
            let first = rig.turn("k");
            let other = thread::spawn(move || first.begin().end_turn(writing(1)));
            let _call = rig.call("k", 2);
            rig.turn("k").begin().end_turn(writing(3));
            other.join().unwrap();
            assert_eq!(rig.finish(), [1, 2, 3]);
        });
    }
}

#[test]
fn a_turn_that_ends_with_its_loan_wakes_the_work_behind_it() {
    check(|| {
        let rig = Rig::new(3);
        let mut first = rig.turn("k").begin();
        let other = thread::spawn(move || {
            let write = |log: &mut Log| {
                log.push(1);
                Some(Ok(()))
            };
            if first.end_turn_here(write).is_none() {
                first.end_turn(writing(1));
            }
        });
        let _call = rig.call("k", 2);
        rig.turn("k").begin().end_turn(writing(3));
        other.join().unwrap();
        assert_eq!(rig.finish(), [1, 2, 3]);
    });
}

#[test]
fn racing_turns_never_hold_one_key_together() {
    check(|| {
        let rig = Rig::new(2);
        let held = Arc::new(AtomicBool::new(false));
        let take = |shard: Arc<Shard<Log>>, held: Arc<AtomicBool>| {
            let mut submission = turn(&shard, "k", Origin::Caller).begin();
            assert!(!held.swap(true, Ordering::SeqCst));
            assert!(held.swap(false, Ordering::SeqCst));
            submission.end_turn(job(|log| log.push(log.len() as u32)));
        };
        let (shard, also_held) = (rig.shard.clone(), held.clone());
        let other = thread::spawn(move || take(shard, also_held));
        take(rig.shard.clone(), held);
        other.join().unwrap();
        assert_eq!(rig.finish(), [0, 1]);
    });
}

#[test]
fn a_place_dropped_as_its_turn_comes_frees_the_key() {
    for limit in [1, 3] {
        check(move || {
            let rig = Rig::new(limit);
            let (first, dropped, last) = (rig.turn("k"), rig.turn("k"), rig.turn("k"));
            let other = thread::spawn(move || drop(dropped));
            first.begin().end_turn(writing(1));
            last.begin().end_turn(writing(3));
            other.join().unwrap();
            assert_eq!(rig.finish(), [1, 3]);
        });
    }
}

#[test]
fn a_follow_up_goes_before_a_racing_submission() {
    check(|| {
        let rig = Rig::new(1);
        let mut first = rig.turn("k").begin();
        let shard = rig.shard.clone();
        let other = thread::spawn(move || {
            turn(&shard, "k", Origin::Caller).begin().end_turn(writing(3));
        });
        let origin = Origin::Work { epoch: first.request.epoch, holder: Some(first.request) };
        let follow_up = turn(&rig.shard, "k", origin);
        first.end_turn(writing(1));
        follow_up.begin().end_turn(writing(2));
        other.join().unwrap();
        assert_eq!(rig.finish(), [1, 2, 3]);
    });
}

#[test]
fn a_cut_falls_between_earlier_and_later_work() {
    check(|| {
        let rig = Rig::new(2);
        let shards = [rig.shard.clone()];
        let earlier = rig.turn("a");
        let other = thread::spawn(move || earlier.begin().end_turn(writing(1)));
        let epoch = shard::fence(&shards, true);
        let _later = rig.call("b", 3);
        while !shard::has_drained(&shards, epoch) {
            thread::yield_now();
        }
        rig.shard.with(|schedule| schedule.push(None, writing(2)));
        rig.shard.with(|schedule| schedule.open_gate(epoch));
        other.join().unwrap();
        assert_eq!(rig.finish(), [1, 2, 3]);
    });
}

#[test]
fn a_caller_that_borrows_the_store_overtakes_neither_its_key_nor_a_cut() {
    for key in [Some("k"), None] {
        check(move || {
            let rig = Rig::new(4);
            let own = Key::new(KeyGroups::default(), "k").unwrap();
            rig.shard.with(|schedule| schedule.push(key.and(Some(&own)), writing(1)));
            match rig.shard.borrow(&own, false) {
                Some(mut loan) => loan.store().push(2),
                None => assert!(rig.call("k", 2).is_none()),
            }
            assert_eq!(rig.finish(), [1, 2]);
        });
    }
}
