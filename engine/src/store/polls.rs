//! The two steps of polling a queue: looking at its head, and consuming it.

use super::Store;
use crate::error::Result;
use crate::key::Key;
use crate::log::Op;
use crate::queue::{Queue, ReadAhead};
use crate::read::{Entry, View};
use crate::table::Reading;
use crate::value::Value;

impl Store {
    /// The queue's first entry, if its suffix is less than `below`. It stays in the queue.
    #[inline]
    pub fn peek(&mut self, queue: Queue, below: Option<&[u8]>) -> Result<Option<Entry<'_>>> {
        self.read_ahead(queue, below)?;
        Ok(self.spaces.get(queue.keyspace)?.read_ahead.as_ref().and_then(|head| head.first(below)))
    }

    /// Some of the leading entries whose suffix is less than `below`, in order: at least one if
    /// there is any, and as many as have been read ahead. They stay in the queue.
    pub fn peek_batch<'a>(
        &'a mut self,
        queue: Queue,
        below: Option<&[u8]>,
    ) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>> {
        self.read_ahead(queue, below)?;
        let head = self.spaces.get(queue.keyspace)?.read_ahead.as_ref();
        Ok(head.map(|head| head.leading(below.map(Key::from_slice))).into_iter().flatten())
    }

    /// Removes the entries that are now the first `count`, and says how many there were.
    ///
    /// Consuming what was just peeked, with no write in between, is atomic. Beyond that an error
    /// can come part of the way.
    #[inline]
    pub fn consume(&mut self, queue: Queue, count: usize) -> Result<usize> {
        let mut consumed = 0;
        self.spaces.get(queue.keyspace)?;
        while consumed < count {
            self.admit(0)?;
            self.read_ahead(queue, None)?;
            let space = self.spaces.get_mut(queue.keyspace)?;
            let Some(head) = &mut space.read_ahead else { break };
            let (before, mut bytes) = (consumed, 0);
            while consumed < count
                && let Some(Entry { key, value, .. }) = head.take()
            {
                consumed += 1;
                bytes += key.len() + value.len();
                if let Some(log) = &mut self.log {
                    log.append(queue.keyspace.id, &Op::Write(key, Value::DELETE));
                }
            }
            if consumed == before {
                break;
            }
            space.version += 1;
            space.consumed += bytes;
            self.headroom = self.headroom.saturating_sub(bytes);
        }
        Ok(consumed)
    }

    /// Makes sure that the keyspace's read-ahead knows the first entry below `below`.
    #[inline(always)]
    fn read_ahead(&mut self, queue: Queue, below: Option<&[u8]>) -> Result<()> {
        self.refresh();
        match &self.spaces.get(queue.keyspace)?.read_ahead {
            Some(head) if head.prefix_len() == queue.prefix_len && head.can_answer(below) => Ok(()),
            _ => self.refill(queue),
        }
    }

    #[inline(never)]
    fn refill(&mut self, queue: Queue) -> Result<()> {
        /// Larger slices spare no more seeks than they lose in the processor's cache.
        const MOST_READ_AHEAD: usize = 1 << 20;
        let budget = self.account.budget();
        let most = MOST_READ_AHEAD
            .min(self.shared.settings.write_buffer / 16)
            .min(budget.total() / 64 / budget.open_stores().max(1));
        self.headroom = 0;

        let space = self.spaces.get_mut(queue.keyspace)?;
        space.settle();
        space.active.prepare_heads();
        space.read_ahead.take_if(|head| head.prefix_len() != queue.prefix_len);
        let head =
            space.read_ahead.get_or_insert_with(|| Box::new(ReadAhead::new(queue.prefix_len)));
        let reading = Reading::Writer(&self.shared.gauges);
        let view = View {
            header: &space.header,
            active: Some(&space.active),
            layers: &space.layers,
            reading,
        };
        // No answer changes by this, so the log need not know.
        for dead in head.refill(view, most)? {
            space.active.delete_range(&dead, !space.layers.is_empty());
        }
        Ok(())
    }
}
