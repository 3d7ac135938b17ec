//! An aggregate of one's own: an exact percentile, in windows of any size.
//!
//! The accumulator only counts. The values are members, which the store keeps one by one and shows
//! in order when the window closes.

use slackwater_windowing::aggregate::{Aggregate, Member, Members, max};
use slackwater_windowing::{Backend, Operator, Result, Sliding, WindowAggregate};

struct Request {
    latency_ms: u32,
}

struct Percentile(u64);

impl Aggregate<Request> for Percentile {
    /// How many values there are, how many have been shown, and the best answer so far.
    type Accumulator = (u64, u64, u32);
    type Output = u32;

    fn describe(&self) -> String {
        format!("percentile {} of latency", self.0)
    }

    fn create(&self) -> Self::Accumulator {
        (0, 0, 0)
    }

    fn add(&self, (count, ..): &mut Self::Accumulator, _: i64, _: &Request) {
        *count += 1;
    }

    fn merge(&self, (count, ..): &mut Self::Accumulator, (more, ..): Self::Accumulator) {
        *count += more;
    }

    fn finish(&self, (.., answer): Self::Accumulator) -> u32 {
        answer
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn has_members(&self) -> bool {
        true
    }

    fn members(&self, request: &Request, members: &mut Members) -> Result<()> {
        members.push(&request.latency_ms)
    }

    fn absorb(
        &self,
        (count, shown, answer): &mut Self::Accumulator,
        member: Member<'_>,
    ) -> Result<()> {
        *shown += 1;
        if *shown == (*count * self.0).div_ceil(100) {
            *answer = member.decode()?;
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let mut backend = Backend::open(&dir)?;
    let mut latency = WindowAggregate::<String, _, _>::open(
        &mut backend,
        "latency",
        Sliding::new(60_000, 30_000)?,
        (Percentile(50), Percentile(99), max(|request: &Request| Some(request.latency_ms))),
    )?;
    for n in 0..9_000 {
        let request = Request { latency_ms: 20 + (n * 7_919 % 100_u32).pow(2) / 10 + n / 100 };
        assert!(!latency.push(&mut backend, "/search", i64::from(n) * 10, &request)?.is_late());
    }
    latency.advance(&mut backend, i64::MAX)?;
    while let Some(result) = latency.next(&mut backend)? {
        let (median, p99, worst) = result.value;
        println!(
            "{} {}: median {median}, p99 {p99}, worst {}",
            result.key,
            result.window,
            worst.unwrap_or(0)
        );
    }
    Ok(())
}
