//! Reads, each compared with the model's answer.

use bytes::Bytes;

use super::Subject;
use super::contents::{assert_rows, rows_of};
use super::setup::name_of;
use crate::history::{KeyspaceId, Poll, PollStyle, Walk, Write};
use crate::model::{Combine, Row, Space};
use slackwater_engine::{Cursor, ErrorKind, KeyRange, Queue, Result};

/// How many cursors and snapshots stay open. One more closes the oldest.
const MOST_READERS: usize = 3;

#[derive(Debug)]
pub(super) struct OpenCursor {
    cursor: Cursor,
    /// Its range is what the cursor has yet to pass.
    pub(super) walk: Walk,
}

#[track_caller]
fn assert_value(space: &Space, key: &Bytes, value: Option<&[u8]>) {
    let expected = space.get(key).map(|row| row.value);
    assert_eq!(value.map(Bytes::copy_from_slice), expected, "the value of {key:?}");
}

#[track_caller]
fn assert_walk(space: &Space, walk: &Walk, rows: &[Row]) {
    assert_rows(rows, space.rows(&walk.range, walk.reverse).take(walk.limit));
}

fn push_reader<T>(readers: &mut Vec<T>, reader: T) {
    if readers.len() == MOST_READERS {
        readers.remove(0);
    }
    readers.push(reader);
}

impl Subject {
    pub(super) fn get(&mut self, id: KeyspaceId, key: &Bytes) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let (store, space) = (self.store.as_mut().unwrap(), &self.model[&id]);
        assert_eq!(store.clock(keyspace, key)?, space.clock(key), "the clock of {key:?}");
        assert_eq!(
            store.contains(keyspace, key)?,
            space.get(key).is_some(),
            "whether {key:?} is there"
        );
        assert_value(space, key, store.get(keyspace, key)?);
        Ok(())
    }

    pub(super) fn get_many(&mut self, id: KeyspaceId, keys: &[Bytes]) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let mut visits = vec![0; keys.len()];
        self.store.as_mut().unwrap().get_many(keyspace, keys, |index, value| {
            visits[index] += 1;
            assert_value(&self.model[&id], &keys[index], value);
        })?;
        assert_eq!(visits, vec![1; keys.len()]);
        Ok(())
    }

    pub(super) fn scan(&mut self, walk: &Walk) -> Result<()> {
        let keyspace = self.keyspace(walk.id)?;
        if walk.range == KeyRange::prefix(walk.range.start()) {
            let mut rows = Vec::new();
            self.store().for_each(keyspace, walk.range.start(), |entry| {
                rows.push(Row::from(entry));
                Result::<()>::Ok(())
            })?;
            assert_rows(&rows, self.model[&walk.id].rows(&walk.range, false));
        }
        let scan = match walk.reverse {
            false => self.store().scan(keyspace, walk.range.clone())?,
            true => self.store().scan_reverse(keyspace, walk.range.clone())?,
        };
        let rows = rows_of(scan, walk.limit)?;
        assert_walk(&self.model[&walk.id], walk, &rows);
        Ok(())
    }

    /// Compares every keyspace, in both directions, with the model.
    pub fn check_everything(&mut self) -> Result<()> {
        let mut names: Vec<_> = self.store().keyspaces().into_iter().map(|k| k.name).collect();
        names.sort();
        assert_eq!(names, self.model.keys().map(|&id| name_of(id)).collect::<Vec<_>>());
        for id in self.model.clone().into_keys() {
            for reverse in [false, true] {
                self.scan(&Walk { id, range: KeyRange::all(), reverse, limit: usize::MAX })?;
            }
        }
        Ok(())
    }

    pub(super) fn open_cursor(&mut self, walk: &Walk) -> Result<()> {
        let open = if walk.reverse { Cursor::reverse } else { Cursor::new };
        let cursor = open(self.keyspace(walk.id)?, walk.range.clone());
        push_reader(&mut self.cursors, OpenCursor { cursor, walk: walk.clone() });
        Ok(())
    }

    pub(super) fn step_cursor(&mut self, pick: usize) -> Result<()> {
        let Some(index) = pick.checked_rem(self.cursors.len()) else { return Ok(()) };
        let OpenCursor { cursor, walk } = &mut self.cursors[index];
        for _ in 0..walk.limit {
            let row = cursor.next(self.store.as_mut().unwrap())?.map(Row::from);
            assert_eq!(row, self.model[&walk.id].rows(&walk.range, walk.reverse).next());
            let Some(Row { key, .. }) = row else { break };
            walk.range = walk.range.intersection(&match walk.reverse {
                false => KeyRange::starting_at(&[&key[..], &[0]].concat()),
                true => KeyRange::new(b"", &key),
            });
        }
        Ok(())
    }

    pub(super) fn poll(&mut self, poll: &Poll) -> Result<()> {
        let &Poll { id, prefix_len, count, style, .. } = poll;
        let (queue, below) = (Queue::new(self.keyspace(id)?, prefix_len), poll.below.as_deref());
        match style {
            PollStyle::Peek => {
                let row = self.store().peek(queue, below)?.map(Row::from);
                assert_eq!(row, self.model[&id].queue(prefix_len, below, 1).pop());
            }
            PollStyle::PeekBatch => {
                let rows: Vec<_> = self.store().peek_batch(queue, below)?.map(Row::from).collect();
                assert_rows(&rows, self.model[&id].queue(prefix_len, below, rows.len().max(1)));
            }
            PollStyle::Consume => self.consume(id, prefix_len, count, 1)?,
            PollStyle::ConsumePeeked => {
                let peeked = self.store().peek_batch(queue, below)?.take(count).count();
                self.consume(id, prefix_len, peeked, peeked.max(1))?;
            }
            PollStyle::BulkPoll => {
                let mut expected = self.model[&id].queue(prefix_len, below, count).into_iter();
                let mut due = queue.bulk_poll(below);
                for _ in 0..count {
                    let row = due.next(self.store())?.map(Row::from);
                    assert_eq!(row, expected.next());
                    let Some(Row { key, .. }) = row else { break };
                    self.mirror(id, |space| space.write(&Write::Delete(key)));
                }
            }
        }
        Ok(())
    }

    /// Each `atomic` entries must go together or not at all.
    fn consume(
        &mut self,
        id: KeyspaceId,
        prefix_len: usize,
        count: usize,
        atomic: usize,
    ) -> Result<()> {
        let keyspace = self.keyspace(id)?;
        let mut expected = self.model[&id].queue(prefix_len, None, count);
        let store = self.store();
        let outcome = store.consume(Queue::new(keyspace, prefix_len), count);
        match outcome {
            Ok(consumed) => assert_eq!(consumed, expected.len()),
            Err(_) => {
                let is_gone = |row: &&Row| matches!(store.get(keyspace, &row.key), Ok(None));
                let gone = expected.iter().take_while(is_gone).count();
                expected.truncate(gone - gone % atomic);
            }
        }
        for rows in expected.chunks(atomic) {
            self.mirror(id, |space| {
                rows.iter().for_each(|row| space.write(&Write::Delete(row.key.clone())))
            });
        }
        outcome.map(drop)
    }

    pub(super) fn snapshot(&mut self) -> Result<()> {
        for id in self.model.clone().into_keys() {
            self.keyspace(id)?;
        }
        let snapshot = self.store().snapshot()?;
        push_reader(&mut self.snapshots, (snapshot, self.handles.clone(), self.model.clone()));
        Ok(())
    }

    pub(super) fn read_snapshot(&self, pick: usize, keys: &[Bytes], walk: &Walk) -> Result<()> {
        let Some(index) = pick.checked_rem(self.snapshots.len()) else { return Ok(()) };
        let (snapshot, handles, model) = &self.snapshots[index];
        let Some(&keyspace) = handles.get(&walk.id) else { return Ok(()) };
        for key in keys {
            assert_value(&model[&walk.id], key, snapshot.get(keyspace, key)?.as_deref());
        }
        let scan = match walk.reverse {
            false => snapshot.scan(keyspace, walk.range.clone())?,
            true => snapshot.scan_reverse(keyspace, walk.range.clone())?,
        };
        assert_walk(&model[&walk.id], walk, &rows_of(scan, walk.limit)?);
        Ok(())
    }

    /// Compacts while no fold is registered. A read gives the right answer, or refuses if it needs
    /// the fold. The steps that follow register it again and find that nothing was lost.
    pub(super) fn reopen_without_fold(&mut self) -> Result<()> {
        self.close_losing_nothing()?;
        self.open()?;
        let model = self.model.clone();
        let store = self.store();
        store.compact()?;
        for info in store.keyspaces() {
            let space = &model[&info.name.parse().unwrap()];
            for Row { key, .. } in space.rows(&KeyRange::all(), false) {
                let needs_fold = space.combine == Combine::Compose && space.part_count(&key) > 1;
                match store.get(info.keyspace, &key) {
                    Err(error) if needs_fold && error.kind() == ErrorKind::Incompatible => {}
                    value => assert_value(space, &key, value?),
                }
            }
        }
        Ok(())
    }
}
