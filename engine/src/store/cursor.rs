//! A scan that can be put down and taken up again.

use std::ops::Range;

use super::Store;
use crate::encoding::Decoder;
use crate::error::Result;
use crate::key::KeyRange;
use crate::keyspace::Keyspace;
use crate::read::Entry;
use crate::value::{NEVER, Value};

/// Walks a range without borrowing the store, so the caller can write between steps. Each step
/// gives the first entry beyond the last one as the keyspace is *now*.
///
/// It fetches in growing batches for as long as its keyspace is not written.
///
/// ```
/// use slackwater_engine::{Access, Cursor, KeyRange, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let old = store.keyspace("old", Access::Point)?;
/// let new = store.keyspace("new", Access::Point)?;
/// store.put(old, b"ada", b"1")?;
/// let mut cursor = Cursor::new(old, KeyRange::all());
/// while let Some(entry) = cursor.next(&mut store)? {
///     store.put(new, entry.key, entry.value)?;
/// }
/// assert_eq!(store.get(new, b"ada")?, Some(&b"1"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Cursor {
    keyspace: Keyspace,
    reverse: bool,
    /// What was left when the batch was fetched.
    rest: KeyRange,
    /// The keyspace's version at that time.
    changes: Option<u64>,
    batch: Fetched,
}

/// Entries that were read ahead, encoded as in tables.
#[derive(Debug, Clone, Default)]
struct Fetched {
    bytes: Vec<u8>,
    /// How many have been handed out, and where the last of them is in `bytes`.
    taken: usize,
    last: Range<usize>,
    /// Whether it reaches the end of the range.
    is_final: bool,
}

impl Cursor {
    /// In key order.
    pub fn new(keyspace: Keyspace, range: KeyRange) -> Self {
        Self { keyspace, reverse: false, rest: range, changes: None, batch: Fetched::default() }
    }

    /// From the last key to the first.
    pub fn reverse(keyspace: Keyspace, range: KeyRange) -> Self {
        Self { reverse: true, ..Self::new(keyspace, range) }
    }

    /// The next entry, or `None` if there is none now. After an error the step can be repeated.
    pub fn next(&mut self, store: &mut Store) -> Result<Option<Entry<'_>>> {
        let changes = Some(store.keyspaces.get(self.keyspace)?.changes);
        let Fetched { bytes, last, is_final, .. } = &self.batch;
        if changes != self.changes || (last.end == bytes.len() && !is_final) {
            self.fetch(store, changes == self.changes)?;
            self.changes = changes;
        }
        let Fetched { bytes, taken, last, .. } = &mut self.batch;
        let mut rest = Decoder::new(&bytes[last.end..]);
        let Some((key, value)) = Value::decode_entry(&mut rest) else { return Ok(None) };
        (*taken, *last) = (*taken + 1, last.end..bytes.len() - rest.remaining());
        Ok(Some(Entry::new(key, value.bytes, value.expiry)))
    }

    fn fetch(&mut self, store: &mut Store, is_unchanged: bool) -> Result<()> {
        const FIRST_BATCH: usize = 8;
        const MOST_BYTES: usize = 64 << 10;
        let Fetched { mut bytes, taken, last, .. } = std::mem::take(&mut self.batch);
        if let Some(key) = Value::decode_key(&bytes[last]) {
            self.rest = self.rest.beyond(&KeyRange::inclusive(key, key), self.reverse);
        }
        // What a write made useless is not fetched in that amount again.
        let wanted = self.changes.map_or(FIRST_BATCH, |_| {
            (4 * taken).saturating_sub(3).clamp(1, 4096) << usize::from(is_unchanged)
        });
        bytes.clear();
        self.batch.bytes = bytes;

        let mut scan = store.scan_either_way(self.keyspace, self.rest.clone(), self.reverse)?;
        let Fetched { bytes, is_final, .. } = &mut self.batch;
        for _ in 0..wanted {
            match scan.next() {
                Ok(Some(Entry { key, value, expires_at })) => {
                    Value::put(value, expires_at.unwrap_or(NEVER)).encode_entry(key, bytes);
                }
                Ok(None) => *is_final = true,
                Err(error) if bytes.is_empty() => return Err(error),
                // The caller hears of it on getting there.
                Err(_) => break,
            }
            if *is_final || bytes.len() >= MOST_BYTES {
                break;
            }
        }
        Ok(())
    }
}
