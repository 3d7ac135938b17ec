//! A value whose writes are put in order by its first reader, on whichever thread that is.

use std::sync::OnceLock;

// Not loom's: nothing that loom could switch threads at happens while the lock is held.
use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(super) struct Lazy<T> {
    /// Empty while the value is in `read`.
    written: Mutex<T>,
    read: OnceLock<T>,
}

impl<T: Default> Lazy<T> {
    pub(super) fn new(value: T) -> Self {
        Self { written: Mutex::new(value), read: OnceLock::new() }
    }

    /// `order` runs once after each [`Self::get_mut`].
    pub(super) fn get(&self, order: impl FnOnce(&mut T)) -> &T {
        self.read.get_or_init(|| {
            let mut value = std::mem::take(&mut *self.written.lock());
            order(&mut value);
            value
        })
    }

    /// Takes no lock.
    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> &mut T {
        if let Some(value) = self.read.take() {
            *self.written.get_mut() = value;
        }
        self.written.get_mut()
    }
}
