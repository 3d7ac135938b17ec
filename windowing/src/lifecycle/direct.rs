//! One accumulator for each window, under `last instant | key | start`.
//!
//! That one table is the result table and the order of emission at once: there is no timer, and
//! closing windows is a drain.

use slackwater_state::{Namespaced, TimeTable};

use super::{Merger, Visitor};
use crate::storage::{Slot, Slots, each_timed};
use crate::{Backend, Codec, EncodeAs, Held, Result, Window};

/// How often to see whether the table has spilled.
const ROWS_BETWEEN_LOOKS: u32 = 4096;

pub(super) struct Direct<K, A> {
    table: TimeTable<Namespaced<K, i64>, A>,
    name: String,
    merges_exactly: bool,
    /// Whether a row is written as a partial accumulator. That beats reading a spilled one back,
    /// and loses to updating one in memory.
    is_blind: bool,
    rows: u32,
}

impl<K: Codec, A: Codec + 'static> Direct<K, A> {
    pub(super) fn open(backend: &mut Backend, name: &str, merger: Merger<A>) -> Result<Self> {
        let Merger { merge, is_exact } = merger;
        let name = format!("{name}/open");
        let table = backend.folding_time_table(&name, move |older, newer| merge(older, newer))?;
        Ok(Self { table, name, merges_exactly: is_exact, is_blind: false, rows: 0 })
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<()> {
        if self.merges_exactly && self.rows.is_multiple_of(ROWS_BETWEEN_LOOKS) {
            let states = backend.states();
            self.is_blind = states.iter().any(|state| state.name == self.name && state.tables > 0);
        }
        self.rows = self.rows.wrapping_add(1);
        let address = (key, &window.start);
        if self.is_blind {
            self.table.merge(backend, &address, window.last(), &add(None))?;
        } else {
            self.table.update(backend, &address, window.last(), add)?;
        }
        Ok(())
    }

    pub(super) fn peek(&self, backend: &mut Backend, up_to: i64) -> Result<Option<(K, Window, A)>> {
        Ok(self.table.peek(backend, up_to)?.map(|(at, accumulator)| {
            let window = Window { start: at.key().namespace, end: at.time() + 1 };
            (at.into_key().key, window, accumulator)
        }))
    }

    pub(super) fn finish(&self, backend: &mut Backend) -> Result<()> {
        self.table.consume(backend, 1)?;
        Ok(())
    }

    pub(super) fn earliest(&self, backend: &mut Backend) -> Result<Option<i64>> {
        Ok(self.table.earliest(backend)?)
    }

    pub(super) fn inspect<L, R>(
        &self,
        backend: &mut Backend,
        visit: &mut Visitor<'_, K, A, L, R>,
    ) -> Result<()> {
        each_timed(backend, &self.table, |backend, at, last, value| {
            let window = Window { start: at.namespace, end: last + 1 };
            let value = (value, Slots::only(Slot::of(window)));
            visit(backend, &at.key, Held::Window { window, firings: 0, value })
        })
    }
}
