//! Whether the runs below a merge may hold a key. A delete that hides nothing there is left out, such
//! as that of a timer which was set and cancelled between two flushes.

use std::sync::Arc;

use crate::key::{self, Key, KeyRange};
use crate::tree::Run;

#[derive(Debug)]
pub(super) struct OlderKeys<'a> {
    runs: &'a [Arc<Run>],
    /// The last answer, and the key from which it no longer holds.
    may_hold: bool,
    until: Option<Key>,
}

impl<'a> OlderKeys<'a> {
    pub(super) fn new(runs: &'a [Arc<Run>]) -> Self {
        Self { runs, may_hold: true, until: Some(Key::new()) }
    }

    /// Keys must come in order.
    #[inline(always)]
    pub(super) fn may_hold(&mut self, key: &[u8]) -> bool {
        if !key::is_before(key, self.until.as_deref()) {
            self.seek(key);
        }
        self.may_hold
    }

    #[inline(never)]
    fn seek(&mut self, key: &[u8]) {
        let rest = KeyRange::starting_at(key);
        let spans = self.runs.iter().filter_map(|run| run.first_span(&rest));
        (self.may_hold, self.until) = match spans.min_by(|a, b| a.start().cmp(b.start())) {
            Some(span) if span.start() == key => (true, span.end().map(Key::from_slice)),
            next => (false, next.map(|span| Key::from_slice(span.start()))),
        };
    }
}
