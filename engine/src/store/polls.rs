//! The two steps of polling a queue: looking at its head, and consuming it.

use super::Store;
use super::writes::record;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::keyspace::Keyspace;
use crate::log::Op;
use crate::queue::{Queue, QueueCache};
use crate::read::Entry;
use crate::table::Reading;
use crate::value::Value;

impl Store {
    /// The queue's first entry, if its suffix is less than `below`. It stays in the queue.
    #[inline(always)]
    pub fn peek(&mut self, queue: Queue, below: Option<&[u8]>) -> Result<Option<Entry<'_>>> {
        Ok(self.cache_knowing(queue, below)?.first(below))
    }

    /// Some of the leading entries whose suffix is less than `below`, in order: at least one if
    /// there is any, and as many as have been read ahead. They stay in the queue.
    pub fn peek_batch<'a>(
        &'a mut self,
        queue: Queue,
        below: Option<&[u8]>,
    ) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>> {
        Ok(self.cache_knowing(queue, below)?.leading(below.map(Key::from_slice)))
    }

    /// Shows the queue's first entry to `read`, if its suffix is less than `below`, and consumes it
    /// unless that fails. It is [`peek`](Self::peek) and [`consume`](Self::consume) in one, and faster.
    #[inline(always)]
    pub fn poll<T, E: From<Error>>(
        &mut self,
        queue: Queue,
        below: Option<&[u8]>,
        read: impl FnOnce(Entry<'_>) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        if self.can_write_at_once(1, 0) {
            let data = self.keyspaces.get_mut(queue.keyspace)?;
            let head = data.buffer.queue_cache(queue.prefix_len);
            if head.as_ref().is_some_and(|head| head.surely_has_none(below)) {
                return Ok(None);
            }
            if let Some(head) = head
                && let Some((record, entry)) = head.offer()
            {
                if !head.is_below(entry.key, below) {
                    return Ok(None);
                }
                let (len, answer) = (entry.key.len() + entry.value.len(), read(entry)?);
                head.take(record);
                data.note_consumed(len);
                self.write_count += 1;
                self.headroom -= Self::WRITE_OVERHEAD;
                return Ok(Some(answer));
            }
        }
        let Some(entry) = self.peek_out_of_line(queue.keyspace, queue.prefix_len, below)? else {
            return Ok(None);
        };
        let answer = read(entry)?;
        self.consume_out_of_line(queue.keyspace, queue.prefix_len, 1)?;
        Ok(Some(answer))
    }

    /// The queue comes in parts, which stay in registers.
    #[cold]
    #[inline(never)]
    fn peek_out_of_line(
        &mut self,
        keyspace: Keyspace,
        prefix_len: usize,
        below: Option<&[u8]>,
    ) -> Result<Option<Entry<'_>>> {
        self.peek(Queue::new(keyspace, prefix_len), below)
    }

    /// Removes the entries that are now the first `count`, and says how many there were.
    ///
    /// Consuming what was just peeked, with no write in between, is atomic. Beyond that an error
    /// can come part of the way.
    #[inline(always)]
    pub fn consume(&mut self, queue: Queue, count: usize) -> Result<usize> {
        if count == 1 && self.can_write_at_once(1, 0) && self.take_first(queue)? {
            self.headroom -= Self::WRITE_OVERHEAD;
            return Ok(1);
        }
        self.consume_out_of_line(queue.keyspace, queue.prefix_len, count)
    }

    #[inline(never)]
    fn consume_out_of_line(
        &mut self,
        keyspace: Keyspace,
        prefix_len: usize,
        count: usize,
    ) -> Result<usize> {
        let queue = Queue::new(keyspace, prefix_len);
        self.admit(0)?;
        self.keyspaces.get(queue.keyspace)?;
        let mut consumed = self.take_leading(queue, count)?;
        while consumed < count {
            self.admit(0)?;
            self.cache_knowing(queue, None)?;
            match self.take_leading(queue, count - consumed)? {
                0 => break,
                taken => consumed += taken,
            }
        }
        Ok(consumed)
    }

    /// Consumes as one write up to `most` of the entries that have been read ahead.
    fn take_leading(&mut self, queue: Queue, most: usize) -> Result<usize> {
        let buffer = &mut self.keyspaces.get_mut(queue.keyspace)?.buffer;
        let Some(head) = buffer.queue_cache(queue.prefix_len) else { return Ok(0) };
        record(&mut self.log, &self.shared, |out| {
            for Entry { key, .. } in head.leading(None).take(most) {
                Op::encode_write(queue.keyspace.id, key, Value::DELETE, out);
            }
            self.headroom = self.headroom.saturating_sub(out.len());
        })?;
        let mut taken = 0;
        while taken < most && self.take_first(queue)? {
            taken += 1;
        }
        Ok(taken)
    }

    /// False if no entry has been read ahead. The log is the caller's concern.
    #[inline(always)]
    fn take_first(&mut self, queue: Queue) -> Result<bool> {
        let data = self.keyspaces.get_mut(queue.keyspace)?;
        let Some(head) = data.buffer.queue_cache(queue.prefix_len) else { return Ok(false) };
        let Some((record, Entry { key, value, .. })) = head.offer() else { return Ok(false) };
        let len = key.len() + value.len();
        head.take(record);
        data.note_consumed(len);
        self.write_count += 1;
        Ok(true)
    }

    /// The queue's cache, once it knows the first entry below `below`.
    #[inline(always)]
    fn cache_knowing(&mut self, queue: Queue, below: Option<&[u8]>) -> Result<&QueueCache> {
        self.refresh();
        let buffer = &mut self.keyspaces.get_mut(queue.keyspace)?.buffer;
        if !buffer.queue_cache(queue.prefix_len).is_some_and(|cache| cache.can_answer(below)) {
            self.refill(queue.keyspace, queue.prefix_len, below)?;
        }
        let cache = self.keyspaces.get_mut(queue.keyspace)?.buffer.queue_cache(queue.prefix_len);
        Ok(cache.unwrap_or_else(|| unreachable!("a refill leaves a cache")))
    }

    #[inline(never)]
    fn refill(
        &mut self,
        keyspace: Keyspace,
        prefix_len: usize,
        below: Option<&[u8]>,
    ) -> Result<()> {
        /// Enough to make up for the seeks of a hundred groups, and a pause of a few milliseconds.
        const MOST_CACHED: usize = 1536 << 10;
        let budget = self.account.budget();
        let most = MOST_CACHED
            .min(self.shared.settings.write_buffer / 16)
            .min(budget.total() / 128 / budget.open_stores().max(1));
        self.headroom = 0;

        let (queue, keyed) = self.keyspaces.get_mut(keyspace)?.buffer.as_queue(prefix_len);
        let reader = (Reading::Writer(&self.shared.gauges), self.shared.background());
        queue.refill(below, keyed, reader, most)
    }
}
