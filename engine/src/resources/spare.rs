//! Memory that a store would like to keep, and that others may free without waiting for its next call.

use std::any::Any;
use std::sync::{Arc, Weak};

use crate::sync::Mutex;

type Hold = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

/// Keeps a value until it is dropped or [released](Spares::release).
#[derive(Debug)]
pub(crate) struct Spare<T> {
    value: Weak<T>,
    _hold: Arc<Hold>,
}

impl<T> Spare<T> {
    /// None once it was released, unless something else keeps it too.
    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.value.upgrade()
    }
}

/// Those of one store.
#[derive(Debug, Default)]
pub(super) struct Spares(Mutex<Vec<Weak<Hold>>>);

impl Spares {
    pub(super) fn keep<T: Any + Send + Sync>(&self, value: &Arc<T>) -> Spare<T> {
        let hold: Arc<Hold> = Arc::new(Mutex::new(Some(value.clone())));
        let mut holds = self.0.lock();
        if holds.len() == holds.capacity() {
            holds.retain(|hold| hold.strong_count() > 0);
        }
        holds.push(Arc::downgrade(&hold));
        Spare { value: Arc::downgrade(value), _hold: hold }
    }

    pub(super) fn release(&self) {
        let holds = std::mem::take(&mut *self.0.lock());
        holds.iter().filter_map(Weak::upgrade).for_each(|hold| *hold.lock() = None);
    }
}
