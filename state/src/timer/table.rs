use std::marker::PhantomData;
use std::ops::RangeInclusive;

use slackwater_engine::{Cursor, Entry, KeyRange, Merge};

use super::{Timer, show_leading};
use crate::backend::due::{Due, earliest};
use crate::backend::{DeclaredState, Kind, cell, compose_batch};
use crate::codec::{value_from, whole};
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::{Backend, Codec, EncodeAs, Result, StateSpec};

/// Values under (time, key), updated by key and drained in order of time and then key.
///
/// It is a timer queue whose timers carry a value. A window's accumulators, stored under the
/// window's end, need no timers beside them: closing the window is one ordered drain.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::Backend;
///
/// let mut backend = Backend::open(&dir)?;
/// let counts = backend.time_table::<String, u64>("counts")?;
/// for (key, window_end) in [("bob", 10), ("ada", 20), ("bob", 10)] {
///     counts.update(&mut backend, key, window_end, |n| n.unwrap_or(0) + 1)?;
/// }
/// let mut closed = counts.bulk_poll(10);
/// while let Some((at, count)) = closed.next(&mut backend)? {
///     assert_eq!((at.time(), &at.key()[..], *count), (10, "bob", 2));
/// }
/// assert_eq!(counts.earliest(&mut backend)?, Some(20));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TimeTable<K, V> {
    declared: DeclaredState,
    types: Types<(K, V)>,
}

copyable_handle!(TimeTable<K, V>);

impl Backend {
    /// Opens or creates a time table. Fails if the name holds another kind or type.
    pub fn time_table<K: Codec, V: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
    ) -> Result<TimeTable<K, V>> {
        let declared = self.declare::<K, V>(&spec.into(), Kind::TimeTable(None))?;
        Ok(TimeTable { declared, types: PhantomData })
    }

    /// A time table that is mostly put to and drained, such as a sort buffer. It keeps no hash
    /// index, so writes are faster and reading one entry is a search.
    pub fn time_buffer<K: Codec, V: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
    ) -> Result<TimeTable<K, V>> {
        let declared = self.declare::<K, V>(&spec.into(), Kind::TimeBuffer)?;
        Ok(TimeTable { declared, types: PhantomData })
    }

    /// A time table that also takes blind [merges](TimeTable::merge).
    ///
    /// `fold(older, newer)` runs on any thread and in any grouping, so it must be exactly
    /// associative, which a sum of floats is not.
    ///
    /// If it panics, or a value cannot be decoded or encoded, nothing is lost. Only reads of that
    /// entry fail, with [`Codec`](crate::ErrorKind::Codec), until it is removed or put.
    /// [`peek_batch`](TimeTable::peek_batch) shows its address once it is the first.
    pub fn folding_time_table<K: Codec, V: Codec>(
        &mut self,
        spec: impl Into<StateSpec>,
        fold: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Result<TimeTable<K, V>> {
        let merge = Merge::try_fold("fold", move |older, newer| fold_bytes(&fold, older, newer));
        let declared = self.declare::<K, V>(&spec.into(), Kind::TimeTable(Some(merge)))?;
        Ok(TimeTable { declared, types: PhantomData })
    }
}

#[inline]
fn fold_bytes<V: Codec>(
    fold: &impl Fn(&mut V, V),
    older: &mut Vec<u8>,
    newer: &[u8],
) -> Result<()> {
    let mut value = value_from(older)?;
    fold(&mut value, value_from(newer)?);
    older.clear();
    value.encode_value(older)
}

impl<K: Codec, V: Codec> TimeTable<K, V> {
    /// The value under `key` at `time`.
    #[inline]
    pub fn get(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<Option<V>> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        cell::get(backend, &self.declared)
    }

    /// Sets the value, without reading.
    #[inline]
    pub fn put(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
        value: &(impl EncodeAs<V> + ?Sized),
    ) -> Result<()> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        cell::put(backend, &self.declared, value)
    }

    /// Removes the value, if there is one, without reading.
    #[inline]
    pub fn remove(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<()> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        cell::delete(backend, &self.declared)
    }

    /// Replaces the value by `change` of it, in one lookup, and returns the new value.
    #[inline]
    pub fn update(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
        change: impl FnOnce(Option<V>) -> V,
    ) -> Result<V> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        cell::update(backend, &self.declared, change)
    }

    /// As [`update`](Self::update) for values that allocate. The stored value is decoded into
    /// `reused`, and `change(reused, found)` edits it. If none was found, `reused` is as it was.
    #[inline]
    pub fn update_reusing(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
        reused: &mut V,
        change: impl FnOnce(&mut V, bool),
    ) -> Result<()> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        cell::update_reusing(backend, &self.declared, reused, change)
    }

    /// As [`update`](Self::update) for each (key, time) in turn, with their lookups overlapped.
    /// `change` gets the position in the batch. After an error, only those before it were applied.
    /// If any were, checkpoints fail until you [accept](Backend::accept_partial_writes) that.
    #[inline]
    pub fn update_many<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        addresses: impl IntoIterator<Item = (&'k Q, i64)>,
        change: impl FnMut(usize, Option<V>) -> V,
    ) -> Result<()> {
        self.change_many::<Q, false>(backend, addresses, change)
    }

    /// As [`merge`](Self::merge) for each (key, time) in turn, and as fast as
    /// [`update_many`](Self::update_many) in memory. It fails as either does.
    ///
    /// `add` gets the position in the batch, and the newest part of the value if that is at hand. It
    /// gives that part with its own folded in, or its own alone.
    #[inline]
    pub fn merge_many<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        addresses: impl IntoIterator<Item = (&'k Q, i64)>,
        add: impl FnMut(usize, Option<V>) -> V,
    ) -> Result<()> {
        self.change_many::<Q, true>(backend, addresses, add)
    }

    #[inline(always)]
    fn change_many<'k, Q: EncodeAs<K> + ?Sized + 'k, const IS_MERGE: bool>(
        &self,
        backend: &mut Backend,
        addresses: impl IntoIterator<Item = (&'k Q, i64)>,
        change: impl FnMut(usize, Option<V>) -> V,
    ) -> Result<()> {
        let groups = backend.groups;
        let keys = compose_batch(&mut backend.batch_keys, addresses, |out, (key, time)| {
            layout::timed(out, groups, key, time)
        })?;
        let len = keys.len();
        cell::update_many::<V, IS_MERGE>(backend, &self.declared, len, change)
    }

    /// Folds `partial` into the value without reading it, which beats an update once the table has
    /// outgrown memory. Fails unless the table is [folding](Backend::folding_time_table).
    #[inline]
    pub fn merge(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
        partial: &(impl EncodeAs<V> + ?Sized),
    ) -> Result<()> {
        layout::timed(&mut backend.key, backend.groups, key, time)?;
        backend.value.clear();
        partial.encode_value_as(&mut backend.value)?;
        Ok(backend.store.merge(self.declared.keyspace, &backend.key, &backend.value)?)
    }

    /// The least time that has a value.
    #[inline]
    pub fn earliest(&self, backend: &mut Backend) -> Result<Option<i64>> {
        earliest(&mut backend.store, self.declared.keyspace)
    }

    /// The first entry, left in place, if its time is at most `up_to`.
    #[inline(always)]
    pub fn peek(&self, backend: &mut Backend, up_to: i64) -> Result<Option<(Timer<K>, V)>> {
        match Due::new(self.declared.keyspace, up_to).peek(&mut backend.store)? {
            Some(entry) => Ok(Some(decode_entry(entry)?)),
            None => Ok(None),
        }
    }

    /// Shows the addresses of some of the leading entries up to a time, leaving them in place, and
    /// says how many: at most `limit`, and at least one if any is due.
    pub fn peek_batch(
        &self,
        backend: &mut Backend,
        up_to: i64,
        limit: usize,
        visit: impl FnMut(Timer<K>),
    ) -> Result<usize> {
        show_leading(backend, Due::new(self.declared.keyspace, up_to), limit, visit)
    }

    /// Removes the entries that are now the first `count`, and says how many there were.
    #[inline]
    pub fn consume(&self, backend: &mut Backend, count: usize) -> Result<usize> {
        cell::consume(backend, self.declared.keyspace, count)
    }

    /// Removes and returns the first entry, if its time is at most `up_to`.
    #[inline]
    pub fn poll(&self, backend: &mut Backend, up_to: i64) -> Result<Option<(Timer<K>, V)>> {
        Due::new(self.declared.keyspace, up_to).take(&mut backend.store, decode_entry)
    }

    /// Takes the entries whose time is at most `up_to`, in order, reusing one key and one value.
    /// Like [that of a queue](crate::TimerQueue::bulk_poll), it loses nothing if it stops early.
    #[inline]
    pub fn bulk_poll(&self, up_to: i64) -> TimeTablePoll<K, V> {
        TimeTablePoll { due: Due::new(self.declared.keyspace, up_to), at: None, value: None }
    }

    /// Every entry, left in place: group by group, and in order within each.
    pub fn iter(&self) -> TimeTableIter<K, V> {
        self.iter_range(KeyRange::all())
    }

    /// The entries of one key group, in order, left in place.
    pub fn iter_group(&self, group: u16) -> TimeTableIter<K, V> {
        self.iter_group_within(group, i64::MIN..=i64::MAX)
    }

    /// As [`iter_group`](Self::iter_group), for the entries within `times`.
    pub fn iter_group_within(&self, group: u16, times: RangeInclusive<i64>) -> TimeTableIter<K, V> {
        let start = layout::time_prefix(group, *times.start());
        self.iter_range(match KeyRange::prefix(&layout::time_prefix(group, *times.end())).end() {
            Some(end) => KeyRange::new(&start, end),
            None => KeyRange::starting_at(&start),
        })
    }

    /// The table's stored counter, for arrival numbers: 0, 1, 2 and so on, also across restores.
    #[inline]
    pub fn next_count(&self, backend: &mut Backend) -> Result<u64> {
        Ok(backend.store.next_count(self.declared.keyspace)?)
    }

    fn iter_range(&self, range: KeyRange) -> TimeTableIter<K, V> {
        TimeTableIter { cursor: Cursor::new(self.declared.keyspace, range), types: PhantomData }
    }
}

#[inline(always)]
fn decode_entry<K: Codec, V: Codec>(entry: Entry<'_>) -> Result<(Timer<K>, V)> {
    Ok((Timer::decode(entry.key)?, value_from(entry.value)?))
}

/// Takes a time table's due entries one by one. See [`TimeTable::bulk_poll`].
#[derive(Debug)]
#[must_use = "nothing is taken until `next` is called"]
pub struct TimeTablePoll<K, V> {
    due: Due,
    at: Option<Timer<K>>,
    value: Option<V>,
}

impl<K: Codec, V: Codec> TimeTablePoll<K, V> {
    /// Removes and lends the next due entry. After an error the entry is still in the table.
    #[inline]
    pub fn next(&mut self, backend: &mut Backend) -> Result<Option<(&Timer<K>, &mut V)>> {
        let (at, reused) = (&mut self.at, &mut self.value);
        self.due.take(&mut backend.store, move |entry| {
            let value = match reused {
                Some(value) => {
                    whole::<V, _>(entry.value, |input| value.decode_value_into(input))?;
                    value
                }
                None => reused.insert(value_from(entry.value)?),
            };
            Ok((Timer::decode_reusing(at, entry.key)?, value))
        })
    }
}

/// Reads a time table's entries without taking them. The backend may be written between steps.
#[derive(Debug)]
pub struct TimeTableIter<K, V> {
    cursor: Cursor,
    types: Types<(K, V)>,
}

impl<K: Codec, V: Codec> TimeTableIter<K, V> {
    /// The entry after the last one returned.
    pub fn next(&mut self, backend: &mut Backend) -> Result<Option<(Timer<K>, V)>> {
        self.cursor.next(&mut backend.store)?.map(decode_entry).transpose()
    }
}
