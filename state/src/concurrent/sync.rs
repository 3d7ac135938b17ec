//! What a shard waits on. Under `cfg(loom)` these are loom's, so the model runs the product's code.

use std::time::Duration;

#[cfg(loom)]
pub(super) use model::{Condvar, Mutex, MutexGuard};
#[cfg(not(loom))]
pub(super) use parking_lot::{Condvar, Mutex, MutexGuard};

#[cfg(not(loom))]
pub(super) fn wait<'a, T>(condvar: &Condvar, mut guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condvar.wait(&mut guard);
    guard
}

#[cfg(loom)]
pub(super) fn wait<'a, T>(condvar: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condvar.wait(guard).unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(not(loom))]
pub(super) fn wait_for<T>(condvar: &Condvar, guard: &mut MutexGuard<'_, T>, most: Duration) {
    condvar.wait_for(guard, most);
}

/// Loom has no clock, so the time is always up.
#[cfg(loom)]
pub(super) fn wait_for<T>(_: &Condvar, _: &mut MutexGuard<'_, T>, _: Duration) {}

#[cfg(loom)]
mod model {
    pub(crate) use loom::sync::{Condvar, MutexGuard};

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
        }
    }
}
