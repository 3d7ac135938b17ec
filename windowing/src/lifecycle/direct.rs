//! One accumulator for each window, under `last instant | key | start`. The start is
//! stored as its distance from where a tumbling window has it, which takes one byte.
//!
//! That one table is the result table and the order of emission at once: there is no timer, and
//! closing windows is a drain.

use slackwater_state::{Namespaced, TimeTable};

use super::{Merger, Visitor};
use crate::storage::{TimeSlot, TimeSlots, each_timed};
use crate::{Backend, Codec, EncodeAs, Held, Result, Window};

/// How often to see how large the table is.
const ROWS_BETWEEN_LOOKS: u32 = 1 << 14;
const CACHED_BYTES: u64 = 1 << 20;

pub(super) struct Direct<K, A> {
    table: TimeTable<Namespaced<K, i64>, A>,
    name: String,
    usual_size: i64,
    merges_exactly: bool,
    /// Whether the table has outgrown the processor's cache.
    is_large: bool,
    rows: u32,
    /// Of the last batch.
    distances: Vec<i64>,
}

impl<K: Codec, A: Codec + 'static> Direct<K, A> {
    pub(super) fn open(
        backend: &mut Backend,
        name: &str,
        usual_size: i64,
        merger: Merger<impl Fn(&mut A, A) + Send + Sync + 'static>,
    ) -> Result<Self> {
        let Merger { merge, is_exact: merges_exactly } = merger;
        let name = format!("{name}/open");
        let table = backend.folding_time_table(&name, merge)?;
        Ok(Self {
            table,
            name,
            usual_size,
            merges_exactly,
            is_large: false,
            rows: 0,
            distances: Vec::new(),
        })
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<()> {
        if self.rows.is_multiple_of(ROWS_BETWEEN_LOOKS) {
            let bytes =
                backend.state(&self.name).map(|it| it.memtable_bytes as u64 + it.table_bytes);
            self.is_large = bytes > Some(CACHED_BYTES);
        }
        self.rows = self.rows.wrapping_add(1);
        let address = (key, &self.distance(window));
        // Writing a partial accumulator blindly beats waiting for the old one to come from memory or disk.
        if self.merges_exactly && self.is_large {
            self.table.merge(backend, &address, window.last(), &add(None))?;
        } else {
            self.table.update(backend, &address, window.last(), add)?;
        }
        Ok(())
    }

    /// As `add` for each key and window. `add` gets their position.
    #[inline]
    pub(super) fn add_many<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &mut self,
        backend: &mut Backend,
        keys: impl Iterator<Item = &'k Q>,
        windows: &[Window],
        add: impl FnMut(usize, Option<A>) -> A,
    ) -> Result<()> {
        let mut distances = std::mem::take(&mut self.distances);
        distances.clear();
        distances.extend(windows.iter().map(|&window| self.distance(window)));
        let keys = Vec::from_iter(keys.zip(&distances));
        let addresses = keys.iter().zip(windows.iter().map(|window| window.last()));
        if self.merges_exactly {
            self.table.merge_many(backend, addresses, add)?;
        } else {
            self.table.update_many(backend, addresses, add)?;
        }
        self.distances = distances;
        Ok(())
    }

    #[inline]
    fn distance(&self, window: Window) -> i64 {
        window.start.wrapping_sub(self.usual_start(window.end))
    }

    #[inline]
    fn usual_start(&self, end: i64) -> i64 {
        end.wrapping_sub(self.usual_size)
    }

    #[inline]
    fn window_at(&self, last: i64, distance: i64) -> Window {
        Window::of_millis(self.usual_start(last + 1).wrapping_add(distance), last + 1)
    }

    #[inline(always)]
    pub(super) fn peek(&self, backend: &mut Backend, up_to: i64) -> Result<Option<(K, Window, A)>> {
        Ok(self.table.peek(backend, up_to)?.map(|(at, accumulator)| {
            let window = self.window_at(at.time(), at.key().namespace);
            (at.into_key().key, window, accumulator)
        }))
    }

    #[inline(always)]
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
            let window = self.window_at(last, at.namespace);
            let value = (value, TimeSlots::only(TimeSlot::of(window)));
            visit(backend, &at.key, Held::Window { window, firings: 0, value })
        })
    }
}
