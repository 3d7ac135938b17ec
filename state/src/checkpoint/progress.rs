use std::collections::BTreeMap;

use crate::TimeDomain;
use crate::time::Marks;

/// All that a backend keeps outside the engine's keyspaces.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Progress {
    /// The first is the backend's own, and has no name.
    pub(crate) watermarks: Vec<Marks>,
    pub(crate) positions: Positions,
    pub(crate) ttl_domains: BTreeMap<String, TimeDomain>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self {
            watermarks: vec![Marks::new("")],
            positions: Positions::default(),
            ttl_domains: BTreeMap::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Positions(pub(super) BTreeMap<String, u64>);

impl Positions {
    /// Allocates only for a new source, since it may be called for every record.
    pub(crate) fn set(&mut self, source: &str, position: u64) {
        match self.0.get_mut(source) {
            Some(stored) => *stored = position,
            None => drop(self.0.insert(source.into(), position)),
        }
    }

    pub(crate) fn get(&self, source: &str) -> Option<u64> {
        self.0.get(source).copied()
    }

    pub(crate) fn remove(&mut self, source: &str) -> Option<u64> {
        self.0.remove(source)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.0.iter().map(|(source, &position)| (&source[..], position))
    }
}
