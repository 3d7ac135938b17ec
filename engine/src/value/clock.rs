//! The time that expiry is measured against.

use std::sync::Arc;

use crate::encoding::{Decoder, Encoder};
use crate::key::{KeyRange, is_before};

/// A keyspace's clock. It never runs backwards for any key, so a store restored from instances
/// whose clocks differed remembers the ranges that were ahead until it catches up with them.
#[derive(Debug, Clone)]
pub(crate) struct Clock {
    now: i64,
    /// Disjoint and in key order.
    ahead: Option<Arc<[(KeyRange, i64)]>>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { now: i64::MIN, ahead: None }
    }
}

impl Clock {
    fn new(now: i64, ranges: impl IntoIterator<Item = (KeyRange, i64)>) -> Self {
        let ahead: Arc<[_]> =
            ranges.into_iter().filter(|(range, time)| *time > now && !range.is_empty()).collect();
        Self { now, ahead: (!ahead.is_empty()).then_some(ahead) }
    }

    /// The clock of a store made of `parts`, which are disjoint and in key order. Keys in none of
    /// them get the earliest time.
    pub(crate) fn union(parts: &[(&Self, &KeyRange)]) -> Self {
        let mut ranges = Vec::new();
        for (clock, part) in parts {
            let mut rest = Some((*part).clone());
            for (range, time) in clock.ranges_ahead() {
                let Some(remaining) = rest.take() else { break };
                ranges
                    .push((remaining.intersection(&KeyRange::new(&[], range.start())), clock.now));
                ranges.push((remaining.intersection(range), *time));
                rest = range.end().map(|end| remaining.intersection(&KeyRange::starting_at(end)));
            }
            ranges.extend(rest.map(|rest| (rest, clock.now)));
        }
        ranges.retain(|(range, _)| !range.is_empty());
        Self::new(ranges.iter().map(|(_, time)| *time).min().unwrap_or(i64::MIN), ranges)
    }

    fn ranges_ahead(&self) -> &[(KeyRange, i64)] {
        self.ahead.as_deref().unwrap_or_default()
    }

    /// The time that every key has reached.
    #[inline]
    pub(crate) fn now(&self) -> i64 {
        self.now
    }

    #[inline]
    pub(crate) fn at(&self, key: &[u8]) -> i64 {
        let Some(ahead) = &self.ahead else { return self.now };
        let index = ahead.partition_point(|(range, _)| !is_before(key, range.end()));
        ahead
            .get(index)
            .filter(|(range, _)| range.start() <= key)
            .map_or(self.now, |(_, time)| *time)
    }

    #[inline(always)]
    pub(crate) fn has_expired(&self, key: &[u8], expiry: i64) -> bool {
        expiry != super::NEVER && expiry <= self.at(key)
    }

    #[inline]
    pub(crate) fn advance(&mut self, now: i64) {
        self.now = self.now.max(now);
        if self.ranges_ahead().iter().any(|(_, time)| *time <= now) {
            *self = Self::new(self.now, self.ranges_ahead().iter().cloned());
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.now);
        out.put_len(self.ranges_ahead().len());
        for (range, time) in self.ranges_ahead() {
            range.encode(out);
            out.put_i64(*time);
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let now = input.i64()?;
        Some(Self::new(now, input.list(|input| Some((KeyRange::decode(input)?, input.i64()?)))?))
    }
}
