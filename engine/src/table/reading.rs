//! Whether a read is counted and cached.

use crate::stats::Gauges;

/// On whose behalf a table is read.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Reading<'a> {
    Writer(&'a Gauges),
    /// As the writer reads, but not counted.
    Quiet,
    /// For a pass over whole tables, which would push all else out of the cache.
    Uncached,
}

impl Reading<'_> {
    #[inline]
    pub(crate) fn count(self, count: impl FnOnce(&Gauges)) {
        if let Self::Writer(gauges) = self {
            count(gauges);
        }
    }

    #[inline]
    pub(crate) fn count_filter(self, may_hold: bool) {
        self.count(|gauges| {
            gauges.filter_checks.add(1);
            gauges.filter_skips.add((!may_hold).into());
        });
    }

    #[inline]
    pub(super) fn uses_cache(self) -> bool {
        !matches!(self, Self::Uncached)
    }
}
