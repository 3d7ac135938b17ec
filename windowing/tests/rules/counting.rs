//! A count over windows, which most scenarios use.

use slackwater_engine::testing::SimDisk;
use slackwater_windowing::aggregate::Aggregate;
use slackwater_windowing::state::Options;
use slackwater_windowing::{Arrival, Backend, Operator, WindowAggregate, Windows};

pub(crate) const END: i64 = i64::MAX;

/// For backends on a simulated disk of their own.
pub(crate) fn options() -> Options {
    Options::new().disk(&SimDisk::new())
}

pub(crate) fn backend() -> Backend {
    options().open("state").unwrap()
}

pub(crate) fn drain<O: Operator>(
    operator: &mut O,
    backend: &mut Backend,
    watermark: i64,
) -> Vec<O::Output> {
    operator.advance(backend, watermark).unwrap();
    std::iter::from_fn(|| operator.next(backend).unwrap()).collect()
}

pub(crate) fn entries(backend: &mut Backend) -> u64 {
    backend.states().iter().map(|state| backend.count_entries(&state.name).unwrap()).sum()
}

pub(crate) struct Count;

impl Aggregate<()> for Count {
    type Accumulator = u64;
    type Output = u64;

    fn describe(&self) -> String {
        "rows".into()
    }

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: i64, (): &()) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, other: u64) {
        *count += other;
    }

    fn finish(&self, count: u64) -> u64 {
        count
    }
}

pub(crate) type Counts = WindowAggregate<String, (), Count>;

pub(crate) struct Counting {
    options: Options,
    windows: Windows,
    pub(crate) backend: Backend,
    pub(crate) counts: Counts,
}

impl Counting {
    pub(crate) fn new(windows: impl Into<Windows>) -> Self {
        Self::open(options(), windows.into())
    }

    fn open(options: Options, windows: Windows) -> Self {
        let mut backend = options.open("state").unwrap();
        let counts = Counts::open(&mut backend, "counts", windows.clone(), Count).unwrap();
        Self { options, windows, backend, counts }
    }

    pub(crate) fn restored(mut self) -> Self {
        self.backend.checkpoint().unwrap().wait().unwrap();
        drop(self.backend);
        Self::open(self.options, self.windows)
    }

    pub(crate) fn push(&mut self, time: i64) -> Arrival {
        self.counts.push(&mut self.backend, "a", time, &()).unwrap()
    }

    #[track_caller]
    pub(crate) fn accept(&mut self, time: i64) {
        assert_eq!(self.push(time), Arrival::Accepted);
    }

    /// The start, end and count of each result.
    pub(crate) fn advance(&mut self, watermark: i64) -> Vec<(i64, i64, u64)> {
        let results = drain(&mut self.counts, &mut self.backend, watermark);
        results
            .iter()
            .map(|result| (result.window.start(), result.window.end(), result.value))
            .collect()
    }
}
