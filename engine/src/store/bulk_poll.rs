//! Polling in a loop whose body writes to the store.

use super::Store;
use crate::error::Result;
use crate::key::Key;
use crate::queue::Queue;
use crate::read::Entry;

impl Queue {
    /// Takes out, one by one, the entries whose suffix is less than `below`, or all.
    pub fn bulk_poll(self, below: Option<&[u8]>) -> BulkPoll {
        BulkPoll { queue: self, below: below.map(Key::from_slice), handed_out: Vec::new() }
    }
}

/// From [`Queue::bulk_poll`]. It holds no entries back, so it can be dropped at any time.
#[derive(Debug, Clone)]
#[must_use]
pub struct BulkPoll {
    queue: Queue,
    below: Option<Key>,
    handed_out: Vec<u8>,
}

impl BulkPoll {
    /// Consumes the first entry and returns it, leaving the store free for writes. After an error
    /// the entry is still in the queue.
    #[inline]
    pub fn next(&mut self, store: &mut Store) -> Result<Option<Entry<'_>>> {
        let handed_out = &mut self.handed_out;
        let polled = store.poll(self.queue, self.below.as_deref(), |entry| -> Result<_> {
            handed_out.clear();
            handed_out.extend_from_slice(entry.key);
            handed_out.extend_from_slice(entry.value);
            Ok((entry.key.len(), entry.expires_at))
        })?;
        Ok(polled.map(|(key_len, expires_at)| {
            let (key, value) = self.handed_out.split_at(key_len);
            Entry { key, value, expires_at }
        }))
    }
}
