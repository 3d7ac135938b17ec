//! Fetching from frozen timer buffers that nobody has put in key order yet. Their buckets are in the
//! queue's order already, so a poll need not wait for the flush to sort them.

use super::head_batch::HeadBatch;
use super::timer_buffer::TimerBuffer;
use crate::encoding::Decoder;
use crate::key::{Bound, Position};
use crate::read::{Layer, Layers, Sink};
use crate::value::Value;

/// The newest layers, newest first, as far as they are such buffers.
pub(super) fn unsorted(layers: &Layers, prefix_len: usize) -> Vec<&TimerBuffer> {
    let buffers = layers.memtables.iter().map_while(|frozen| match frozen.layer() {
        Layer::TimerBuffer(frozen) if frozen.timers.prefix_len() == prefix_len => Some(frozen),
        _ => None,
    });
    let buffers: Vec<_> = buffers.collect();
    let len = buffers.iter().rposition(|frozen| !frozen.is_sorted()).map_or(0, |at| at + 1);
    buffers[..len].iter().map(|frozen| &frozen.timers).collect()
}

impl HeadBatch {
    /// Brings the bound down to where `timers` has given about `len` bytes.
    pub(super) fn limit_by(&mut self, timers: &TimerBuffer, floor: Option<&Bound>, len: usize) {
        let first = floor.map_or(0, |floor| timers.bucket_of(floor) + 1);
        let is_lower =
            |end: &&Bound| self.bound.as_ref().is_none_or(|it| it.is_above(end.position()));
        if let Some(end) = timers.end_of(first, len).filter(is_lower) {
            self.bound = Some(end.clone());
        }
    }

    /// Must follow all older layers.
    pub(super) fn add_unsorted(&mut self, timers: &TimerBuffer, floor: Option<&Bound>) {
        let mut first = 0;
        if let Some(floor) = floor {
            first = timers.bucket_of(floor) + 1;
            for mut page in timers.pages_of(first - 1..first).map(Decoder::new) {
                while let Some((key, value)) = Value::decode_entry(&mut page) {
                    let position = Position::of(key, self.prefix_len);
                    if !floor.is_above(position) {
                        self.groups.insert(position.prefix);
                        self.add(key, value);
                    }
                }
            }
        }
        self.add_pages(
            timers.pages_of(first..timers.buckets_below(self.bound.as_ref()).max(first)),
        );
    }
}
