//! Starts loading the state of the timers that will fire next.
//!
//! Whoever handles a timer nearly always turns to its key's state, which has gone cold by then. The
//! queue knows the next keys, so their cache misses and disk reads can overlap.

use foldhash::HashSet;
use slackwater_engine::Keyspace;

use crate::Backend;
use crate::backend::compose_batch;
use crate::backend::due::Due;
use crate::key::layout;

/// The timers whose state is loaded together.
const BATCH_LEN: usize = 32;
/// If more states change between two timers, that was probably other work.
const MOST_FOLLOWERS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Lookahead {
    /// The states that have one entry for each key.
    pub(crate) states: HashSet<Keyspace>,
    /// How many timers may be taken before the next step.
    pause: usize,
    phase: Phase,
}

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Ignorant,
    /// With the number of each state's changes when the last timer was taken.
    Watching(Vec<(Keyspace, Option<u64>)>),
    /// These states were written after a timer. That is trusted for so many more batches.
    Loading(Vec<Keyspace>, usize),
}

impl Backend {
    /// Must follow the taking of a timer from `queue`.
    #[inline(always)]
    pub(super) fn look_ahead(&mut self, queue: Keyspace) {
        match self.lookahead.pause.checked_sub(1) {
            Some(pause) => self.lookahead.pause = pause,
            None => self.step_ahead(queue),
        }
    }

    #[cold]
    #[inline(never)]
    fn step_ahead(&mut self, queue: Keyspace) {
        let Self { lookahead: Lookahead { states, pause, phase }, store, .. } = self;
        match std::mem::take(phase) {
            Phase::Ignorant | Phase::Loading(_, 0) => {
                let counts = states.iter().map(|&state| (state, store.change_count(state)));
                *phase = Phase::Watching(counts.collect());
            }
            Phase::Watching(before) => {
                let changed = before.iter().filter(|it| store.change_count(it.0) != it.1);
                let followers = Vec::from_iter(changed.map(|it| it.0));
                // Watching looks at every state, so more of them make it rarer.
                let batches = 32 + states.len();
                match followers.len() {
                    1..=MOST_FOLLOWERS => *phase = Phase::Loading(followers, batches),
                    _ => *pause = batches * BATCH_LEN,
                }
            }
            Phase::Loading(followers, batches) => {
                let loaded = self.load_leading(queue, &followers).unwrap_or(0);
                self.lookahead.pause = if loaded > 0 { loaded - 1 } else { BATCH_LEN };
                self.lookahead.phase = Phase::Loading(followers, batches - 1);
            }
        }
    }

    /// Says for how many timers. An error is left for the call that needs those bytes.
    fn load_leading(&mut self, queue: Keyspace, states: &[Keyspace]) -> Option<usize> {
        let due = Due::new(queue, i64::MAX);
        let leading = due.peek_batch(&mut self.store).ok()?.take(BATCH_LEN);
        let keys = compose_batch(&mut self.batch_keys, leading, |out, timer| {
            layout::point_of_timed(out, timer.key)
        });
        let keys = keys.ok()?;
        states.iter().try_for_each(|&state| self.store.prefetch(state, keys).ok())?;
        Some(keys.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_states_that_timers_write_even_after_one_is_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let mut backend = Backend::open(&dir).unwrap();
        let timers = backend.timers::<u64>("timers").unwrap();
        let [first, second] = ["first", "second"].map(|it| backend.value::<u64, u64>(it).unwrap());
        (0..5000).for_each(|key| timers.register(&mut backend, &key, key as i64).unwrap());
        for (state, keys, name) in [(first, 0..100, "first"), (second, 100..4000, "second")] {
            for key in keys {
                assert_eq!(*timers.poll(&mut backend, i64::MAX).unwrap().unwrap().key(), key);
                state.put(&mut backend, &key, &key).unwrap();
            }
            let Phase::Loading(followers, _) = &backend.lookahead.phase else { panic!("{name}") };
            assert_eq!(*followers, [state.declared.keyspace]);
            backend.drop_state(name).unwrap();
        }
    }

    #[test]
    fn it_loads_the_keys_under_which_state_is_stored() {
        let dir = tempfile::tempdir().unwrap();
        let mut backend = Backend::open(&dir).unwrap();
        let timers = backend.timers::<String>("timeouts").unwrap();
        timers.register(&mut backend, "ada", 7).unwrap();
        assert_eq!(backend.load_leading(timers.declared.keyspace, &[]), Some(1));
        layout::point::<String>(&mut backend.key, backend.groups, "ada").unwrap();
        assert_eq!(backend.batch_keys[0], backend.key);
    }
}
