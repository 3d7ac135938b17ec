//! Cuts page views into sessions, and joins each with the orders of the ten minutes after its end.
//!
//! Both operators share a backend, so one checkpoint covers the job. The sessions' output watermark
//! drives the join, for which no session is therefore ever late.

use std::path::Path;

use slackwater_windowing::aggregate::{Count, Pick, count, first};
use slackwater_windowing::{
    Backend, BoundedDelay, IntervalJoin, JoinKind, Operator, Result, Sessions, WindowAggregate,
};

const MINUTE: i64 = 60_000;

enum Event {
    View { page: &'static str },
    Order { id: u64 },
}

/// The number of views, and the first page.
type Session = (u64, Option<String>);
type Output = Vec<String>;

struct Job {
    backend: Backend,
    views: BoundedDelay,
    orders: BoundedDelay,
    sessions: WindowAggregate<String, str, (Count, Pick<str, String>)>,
    join: IntervalJoin<String, Session, u64>,
}

impl Job {
    fn open(dir: &Path) -> Result<Self> {
        let mut backend = Backend::open(dir)?;
        let summary = (count(), first(|page: &str| Some(page.to_owned())));
        let (gap, after) = (Sessions::new(5 * MINUTE)?, 0..=10 * MINUTE);
        Ok(Self {
            views: BoundedDelay::new(MINUTE)?.resume(&mut backend, "views")?,
            orders: BoundedDelay::new(MINUTE)?.resume(&mut backend, "orders")?,
            sessions: WindowAggregate::open(&mut backend, "sessions", gap, summary)?,
            join: IntervalJoin::open(&mut backend, "join", after, JoinKind::Left)?,
            backend,
        })
    }

    fn push(&mut self, user: &str, time: i64, event: &Event, out: &mut Output) -> Result<()> {
        let backend = &mut self.backend;
        let (arrival, input) = match event {
            Event::View { page } => {
                (self.sessions.push(backend, user, time, page)?, &mut self.views)
            }
            Event::Order { id } => {
                (self.join.push_right(backend, user, time, id)?, &mut self.orders)
            }
        };
        if arrival.is_late() {
            eprintln!("late: {user} at {time}");
        }
        input.observe(time);
        self.advance(self.views.watermark(), self.orders.watermark(), out)
    }

    fn advance(&mut self, views: i64, orders: i64, out: &mut Output) -> Result<()> {
        let Self { backend, sessions, join, .. } = self;
        sessions.advance(backend, views)?;
        while let Some(session) = sessions.next(backend)? {
            let end = session.window.last();
            assert!(!join.push_left(backend, &session.key, end, &session.value)?.is_late());
        }
        join.advance(backend, sessions.output_watermark().min(orders))?;
        while let Some(pair) = join.next(backend)? {
            let (views, page) = pair.left.unwrap_or_default();
            let order = pair.right.map_or("no order".into(), |id| format!("order {id}"));
            out.push(format!("{}: {views} from {}, {order}", pair.key, page.unwrap_or_default()));
        }
        Ok(())
    }

    /// The output's length goes in too, so that a restart can cut off what it will give again.
    fn checkpoint(&mut self, read: usize, emitted: usize) -> Result<()> {
        self.views.save(&mut self.backend, "views")?;
        self.orders.save(&mut self.backend, "orders")?;
        self.backend.set_position("events", read as u64);
        self.backend.set_position("output", emitted as u64);
        self.backend.checkpoint()?.wait()?;
        Ok(())
    }
}

/// Goes on from the last checkpoint to the end of `log`, and stops there as a crash would.
fn run(dir: &Path, log: &[(&str, i64, Event)], out: &mut Output) -> Result<Job> {
    let mut job = Job::open(dir)?;
    let position = |name| job.backend.position(name).unwrap_or(0) as usize;
    out.truncate(position("output"));
    for (offset, (user, time, event)) in log.iter().enumerate().skip(position("events")) {
        job.push(user, *time, event, out)?;
        if offset % 3 == 2 {
            job.checkpoint(offset + 1, out.len())?;
        }
    }
    Ok(job)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (view, order) = (|page| Event::View { page }, |id| Event::Order { id });
    let log = [
        ("ada", MINUTE / 2, view("/shoes")),
        ("ada", 0, view("/home")), // Out of order.
        ("bob", MINUTE, view("/sale")),
        ("ada", 2 * MINUTE, view("/cart")),
        ("ada", 3 * MINUTE, order(1)), // Her session lasts until minute 7.
        ("ada", 7 * MINUTE, order(2)),
        ("cy", 15 * MINUTE, view("/blog")),
        ("ada", 17 * MINUTE, order(3)), // Too long after it.
        ("cy", 25 * MINUTE, order(4)),
    ];
    let expected =
        ["bob: 1 from /sale, no order", "ada: 3 from /home, order 2", "cy: 1 from /blog, order 4"];

    for crash_at in 0..log.len() {
        let (dir, mut out) = (tempfile::tempdir()?, Vec::new());
        run(dir.path(), &log[..crash_at], &mut out)?;
        run(dir.path(), &log, &mut out)?.advance(i64::MAX, i64::MAX, &mut out)?;
        assert_eq!(out, expected, "after a crash at {crash_at}");
    }
    println!("{}", expected.join("\n"));
    Ok(())
}
