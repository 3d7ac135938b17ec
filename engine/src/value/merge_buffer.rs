//! Combines what several layers hold for one key.

use std::ops::Range;

use super::merge::Fold;
use super::{Kind, Merge, Part, Value, is_expired};
use crate::key;

/// What handling a part costs beside its bytes.
const PART_COST: usize = 32;

/// Reusable. Give it a key's values from the newest layer on, until it has one that hides the rest.
#[derive(Debug, Default)]
pub(crate) struct MergeBuffer {
    /// The parts that have not expired, newest first, with their place in `gathered`.
    parts: Vec<(i64, Range<usize>)>,
    gathered: Vec<u8>,
    /// The number of parts that have expired, and their bytes.
    expired: (usize, usize),
    hides_older: bool,
    folded: Vec<u8>,
    encoded: Vec<u8>,
}

/// Why a read has no value to give.
#[derive(Debug)]
pub(crate) enum FoldError {
    /// The function has not been registered.
    Missing,
    Failed(String),
}

impl MergeBuffer {
    pub(crate) fn clear(&mut self) {
        self.parts.clear();
        self.gathered.clear();
        (self.expired, self.hides_older) = ((0, 0), false);
    }

    /// Adds an older value, and says whether anything older still matters.
    pub(crate) fn push_older(&mut self, value: Value<'_>, now: i64) -> bool {
        let first = self.parts.len();
        for part in value.parts() {
            if is_expired(part.expiry, now) {
                self.expired = (self.expired.0 + 1, self.expired.1 + part.bytes.len());
                continue;
            }
            let start = self.gathered.len();
            key::append(part.bytes, &mut self.gathered);
            self.parts.push((part.expiry, start..self.gathered.len()));
        }
        self.parts[first..].reverse();
        self.hides_older = value.kind.hides_older();
        !self.hides_older
    }

    /// Whether storing only the live parts would make reads much cheaper.
    pub(crate) fn is_mostly_expired(&self) -> bool {
        let cost = |(parts, bytes): (usize, usize)| PART_COST * parts + bytes;
        cost(self.expired) > cost((self.parts.len().max(16), self.gathered.len()))
    }

    /// The number of parts that it was given.
    pub(crate) fn passed(&self) -> usize {
        self.parts.len() + self.expired.0
    }

    /// Starts afresh with a key's values, newest first.
    pub(crate) fn gather<'v>(&mut self, mut values: impl Iterator<Item = Value<'v>>, now: i64) {
        self.clear();
        values.all(|value| self.push_older(value, now));
    }

    /// Folds all parts into [`Self::folded`] and gives their last expiry; none if there are none.
    pub(crate) fn fold_all(&mut self, merge: Option<&Merge>) -> Result<Option<i64>, FoldError> {
        let Some(((_, oldest), newer)) = self.parts.split_last() else { return Ok(None) };
        self.folded.clear();
        key::append(&self.gathered[oldest.clone()], &mut self.folded);
        for (_, part) in newer.iter().rev() {
            let fold = merge.and_then(Merge::function).ok_or(FoldError::Missing)?;
            fold(&mut self.folded, &self.gathered[part.clone()]).map_err(FoldError::Failed)?;
        }
        Ok(self.last_expiry())
    }

    pub(crate) fn folded(&self) -> &[u8] {
        &self.folded
    }

    pub(crate) fn into_folded(self) -> Vec<u8> {
        self.folded
    }

    /// When the folded value will first change by itself.
    pub(crate) fn first_expiry(&self) -> i64 {
        self.parts.iter().map(|(expiry, _)| *expiry).min().unwrap_or(super::NEVER)
    }

    fn last_expiry(&self) -> Option<i64> {
        self.parts.iter().map(|(expiry, _)| *expiry).max()
    }

    /// What a layer that replaces the folded ones must hold, if anything. `is_oldest` says that no
    /// older layer has the key.
    pub(crate) fn stored(&mut self, merge: Option<&Merge>, is_oldest: bool) -> Option<Value<'_>> {
        let Some(expiry) = self.last_expiry() else {
            // What has expired still hides the older value that it replaced.
            return (self.hides_older && !is_oldest).then_some(Value::DELETE);
        };
        // Parts that fail to fold stay apart, for a read to report.
        let folded = self.fold_neighbours(merge.and_then(Merge::function));
        let many = folded.or_else(|| self.fold_neighbours(None)) == Some(true);
        let kind = Kind::of_parts(many, self.hides_older || is_oldest);
        Some(Value { kind, expiry, bytes: if many { &self.encoded } else { &self.folded } })
    }

    /// Folds neighbours of equal expiry, and says whether several parts are left in `encoded` or
    /// one in `folded`. None if the fold fails.
    fn fold_neighbours(&mut self, fold: Option<&Fold>) -> Option<bool> {
        let groups = self.parts.chunk_by(|a, b| fold.is_some() && a.0 == b.0);
        let many = groups.clone().nth(1).is_some();
        self.encoded.clear();
        for group in groups.rev() {
            let mut parts = group.iter().rev().map(|(_, part)| &self.gathered[part.clone()]);
            parts.next().unwrap_or_default().clone_into(&mut self.folded);
            if let Some(fold) = fold {
                parts.try_for_each(|part| fold(&mut self.folded, part)).ok()?;
            }
            if many {
                Part { expiry: group[0].0, bytes: &self.folded }.encode(&mut self.encoded);
            }
        }
        Some(many)
    }
}
