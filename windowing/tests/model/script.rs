//! Random input.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Row {
    pub(crate) id: u32,
    pub(crate) key: u8,
    pub(crate) time: i64,
    pub(crate) is_left: bool,
    /// A session gap of its own.
    pub(crate) gap: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Push(Row),
    Advance(i64),
}

/// A small value with many repeats, and some nulls.
pub(crate) fn value(id: u32) -> Option<i64> {
    let mixed = id.wrapping_mul(2_654_435_761) >> 16;
    (!mixed.is_multiple_of(7)).then(|| i64::from(mixed % 9) - 4)
}

pub(crate) fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    let count = std::env::var("SLACKWATER_SEEDS").map_or(120, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

/// Rows round a time that drifts up through zero, and watermarks that leave some of them behind.
pub(crate) fn script(random: &mut Rng) -> Vec<Step> {
    let (keys, disorder, delay) = (random.u8(1..7), random.i64(1..60), random.i64(0..40));
    let (pace, advances) = (random.i64(2..12), random.f32());
    let (mut now, mut steps) = (-100, Vec::new());
    for id in 0..random.u32(20..200) {
        now += if random.u8(..50) == 0 { random.i64(0..300) } else { random.i64(0..pace) / 2 };
        let time = now - if random.bool() { random.i64(0..disorder) } else { 0 };
        steps.push(Step::Push(Row {
            id,
            key: random.u8(..keys),
            time,
            is_left: random.bool(),
            gap: None,
        }));
        if random.f32() < advances * advances {
            steps.push(Step::Advance(now - delay - random.i64(0..3)));
        }
    }
    steps.push(Step::Advance(i64::MAX));
    steps.push(Step::Push(Row { id: 999, key: 0, time: now, is_left: true, gap: None }));
    steps
}

/// Each step with the watermark after it.
pub(crate) fn with_watermarks(steps: &[Step]) -> impl Iterator<Item = (Step, i64)> {
    steps.iter().scan(i64::MIN, |watermark, &step| {
        if let Step::Advance(to) = step {
            *watermark = to.max(*watermark);
        }
        Some((step, *watermark))
    })
}
