use std::sync::Arc;

use super::Layer;
use crate::memtable::Memtable;
use crate::queue::{FrozenTimers, TimerBuffer};
use crate::resources::Charge;

/// A layer in memory that is written no more. Its memory is counted until its last reader lets go.
#[derive(Debug)]
pub(crate) struct Frozen {
    contents: Contents,
    charge: Charge,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there are few, and a box would cost each read a hop")]
enum Contents {
    Memtable(Memtable),
    TimerBuffer(FrozenTimers),
}

impl Frozen {
    /// Takes the memtable's part out of `charge`.
    pub(crate) fn memtable(memtable: Memtable, charge: &mut Charge) -> Arc<Self> {
        let charge = charge.split_off(memtable.memory());
        Arc::new(Self { contents: Contents::Memtable(memtable), charge })
    }

    /// Takes the timer buffer's part out of `charge`.
    pub(crate) fn timers(timers: TimerBuffer, charge: &mut Charge) -> Arc<Self> {
        let charge = charge.split_off(timers.memory());
        Arc::new(Self { contents: Contents::TimerBuffer(timers.freeze()), charge })
    }

    pub(crate) fn memory(&self) -> usize {
        self.charge.bytes()
    }

    pub(crate) fn additions(&self) -> usize {
        match &self.contents {
            Contents::Memtable(memtable) => memtable.additions(),
            Contents::TimerBuffer(frozen) => frozen.timers.records(),
        }
    }

    #[inline]
    pub(crate) fn layer(&self) -> Layer<'_> {
        match &self.contents {
            Contents::Memtable(memtable) => Layer::Memtable(memtable),
            Contents::TimerBuffer(timers) => Layer::TimerBuffer(timers),
        }
    }
}
