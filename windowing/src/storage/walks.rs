//! Reading all of a state, whatever its keys.

use slackwater_state::{MapState, TimeTable, TimerQueue, ValueState};

use crate::{Backend, Codec, Result};

pub(crate) fn each_value<K: Codec, V: Codec>(
    backend: &mut Backend,
    state: &ValueState<K, V>,
    mut visit: impl FnMut(&mut Backend, &K, V) -> Result<()>,
) -> Result<()> {
    let mut keys = state.keys();
    while let Some(key) = keys.next(backend)? {
        state.get(backend, &key)?.map_or(Ok(()), |value| visit(backend, &key, value))?;
    }
    Ok(())
}

pub(crate) fn each_entry<K: Codec, M: Codec, V: Codec>(
    backend: &mut Backend,
    state: &MapState<K, M, V>,
    mut visit: impl FnMut(&mut Backend, &K, M, V) -> Result<()>,
) -> Result<()> {
    let mut keys = state.keys();
    while let Some(key) = keys.next(backend)? {
        let mut entries = state.range(backend, &key, ..)?;
        while let Some((map_key, value)) = entries.next(backend)? {
            visit(backend, &key, map_key, value)?;
        }
    }
    Ok(())
}

pub(crate) fn each_timed<K: Codec, V: Codec>(
    backend: &mut Backend,
    table: &TimeTable<K, V>,
    mut visit: impl FnMut(&mut Backend, &K, i64, V) -> Result<()>,
) -> Result<()> {
    let mut entries = table.iter();
    while let Some((at, value)) = entries.next(backend)? {
        visit(backend, at.key(), at.time(), value)?;
    }
    Ok(())
}

pub(crate) fn each_timer<K: Codec>(
    backend: &mut Backend,
    queue: &TimerQueue<K>,
    mut visit: impl FnMut(&mut Backend, &K, i64) -> Result<()>,
) -> Result<()> {
    let mut timers = queue.iter();
    while let Some(timer) = timers.next(backend)? {
        visit(backend, timer.key(), timer.time())?;
    }
    Ok(())
}
