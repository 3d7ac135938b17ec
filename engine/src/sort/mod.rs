//! Sorting keys, for memtables and queues. What moves is a slot: the start of a key and a reference.

mod buckets;
mod positions;
mod slot;

pub(crate) use positions::{Versions, sort_by_position};
pub(crate) use slot::{CommonPrefix, Slot, keep, sort_slots};
