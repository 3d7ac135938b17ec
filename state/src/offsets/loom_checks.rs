//! Every interleaving of tickets that end on other threads with the tracker's owner.

use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::cell::UnsafeCell;
use loom::sync::Notify;
use loom::thread;

use super::{Offset, Policy, Position, Ticket, Tracker};

fn tracker(waker: Waker) -> Tracker<u8> {
    let mut tracker = Tracker::with_waker(Policy::new().batch(1), waker).unwrap();
    tracker.assign(0, Some(Position(7)));
    tracker
}

fn track(tracker: &mut Tracker<u8>, offset: u64) -> Ticket {
    tracker.track(&0, Offset(offset), 0).unwrap()
}

fn commit(tracker: &mut Tracker<u8>) -> Option<u64> {
    let commit = tracker.next_commit(0)?;
    tracker.commit_succeeded();
    Some(commit[0].1.0)
}

#[test]
fn tickets_that_race_a_revocation_never_touch_the_next_assignment() {
    loom::model(|| {
        let mut tracker = tracker(Waker::noop().clone());
        let [seven, eight, nine] = [7, 8, 9].map(|offset| track(&mut tracker, offset));
        let finisher = thread::spawn(move || [nine, seven].map(Ticket::done));
        let canceller = thread::spawn(move || drop(eight));

        let in_flight = tracker.next_commit(0);
        assert!(in_flight.is_none_or(|commit| commit == [(0, Position(8))]));
        tracker.revoke(&0);
        tracker.assign(0, Some(Position(7)));
        let [seven, _eight] = [7, 8].map(|offset| track(&mut tracker, offset));
        tracker.commit_succeeded();
        assert_eq!(commit(&mut tracker), None);

        finisher.join().unwrap();
        canceller.join().unwrap();
        assert_eq!(commit(&mut tracker), None);
        seven.done();
        assert_eq!(commit(&mut tracker), Some(8));
        assert!(!tracker.progress(0).next().unwrap().1.blocker.unwrap().has_failed);
    });
}

struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

#[test]
fn an_owner_that_sleeps_until_woken_commits_everything() {
    loom::model(|| {
        let alarm = Arc::new(Alarm(Notify::new()));
        let mut tracker = tracker(alarm.clone().into());
        let [seven, eight, nine] = [7, 8, 9].map(|offset| track(&mut tracker, offset));
        thread::spawn(move || [nine, seven].map(Ticket::done));
        thread::spawn(move || eight.done());
        while commit(&mut tracker) != Some(10) {
            alarm.0.wait();
        }
    });
}

#[test]
fn the_work_of_a_record_happens_before_its_commit() {
    loom::model(|| {
        let mut tracker = tracker(Waker::noop().clone());
        let (work, ticket) = (loom::sync::Arc::new(UnsafeCell::new(())), track(&mut tracker, 7));
        let shared = work.clone();
        let worker = thread::spawn(move || {
            shared.with_mut(|_| ());
            ticket.done();
        });
        if commit(&mut tracker).is_some() {
            // Loom fails this if the write is not ordered before it.
            work.with(|_| ());
        }
        worker.join().unwrap();
    });
}
