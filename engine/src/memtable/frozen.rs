use std::ops::Deref;
use std::sync::Arc;

use super::Memtable;
use crate::resources::Charge;

/// A memtable that is written no more. Its memory is counted until its last reader lets go.
#[derive(Debug)]
pub(crate) struct Frozen {
    memtable: Memtable,
    charge: Charge,
}

impl Frozen {
    /// Takes the memtable's part out of `charge`.
    pub(crate) fn new(memtable: Memtable, charge: &mut Charge) -> Arc<Self> {
        Arc::new(Self { charge: charge.split_off(memtable.memory()), memtable })
    }

    pub(crate) fn memory(&self) -> usize {
        self.charge.bytes()
    }
}

impl Deref for Frozen {
    type Target = Memtable;

    #[inline]
    fn deref(&self) -> &Memtable {
        &self.memtable
    }
}
