//! Writes that wait for a few more, so that their cache misses in a large memtable overlap.

use crate::key;
use crate::memtable::{KeyHash, Memtable};
use crate::value::{Kind, Merge, Value};

/// Enough to fill the processor's queue of loads.
const MOST_WRITES: usize = 32;
/// A longer entry costs more to copy than its miss does.
const MOST_ENTRY_LEN: usize = 256;

pub(super) struct StagedWrites {
    writes: Vec<Write>,
    /// Each write's key and value, in a row of its own.
    rows: Box<[[u8; MOST_ENTRY_LEN]]>,
}

#[derive(Debug, Clone, Copy)]
struct Write {
    hash: KeyHash,
    key_len: usize,
    value_len: usize,
    kind: Kind,
    expiry: i64,
}

impl StagedWrites {
    pub(super) const MEMORY: usize = MOST_WRITES * (MOST_ENTRY_LEN + size_of::<Write>());

    pub(super) fn new() -> Box<Self> {
        let rows = vec![[0; MOST_ENTRY_LEN]; MOST_WRITES].into();
        Box::new(Self { writes: Vec::with_capacity(MOST_WRITES), rows })
    }

    #[inline(always)]
    pub(super) fn accepts(key: &[u8], value: Value<'_>) -> bool {
        key.len() + value.bytes.len() <= MOST_ENTRY_LEN
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// Takes a write that it [accepts](Self::accepts).
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        key: &[u8],
        Value { kind, expiry, bytes }: Value<'_>,
        (memtable, merge): (&mut Memtable, Option<&Merge>),
    ) {
        let hash = KeyHash::of(key);
        memtable.prefetch_index(hash);
        let (key_place, rest) = self.rows[self.writes.len()].split_at_mut(key.len());
        key::copy_key(key, key_place);
        key::copy(bytes, &mut rest[..bytes.len()]);
        self.writes.push(Write { hash, key_len: key.len(), value_len: bytes.len(), kind, expiry });
        if self.writes.len() == MOST_WRITES {
            self.apply(memtable, merge);
        }
    }

    #[inline(never)]
    pub(super) fn apply(&mut self, memtable: &mut Memtable, merge: Option<&Merge>) {
        let hashes = self.writes.iter().map(|write| write.hash);
        memtable.prefetch_values(hashes, merge.is_some_and(Merge::is_append));
        for (write, row) in self.writes.drain(..).zip(&self.rows) {
            let Write { hash, key_len, value_len, kind, expiry } = write;
            let (key, rest) = row.split_at(key_len);
            let value = Value { kind, expiry, bytes: &rest[..value_len] };
            memtable.write_hashed(key, hash, value, merge);
        }
    }
}

impl std::fmt::Debug for StagedWrites {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "StagedWrites({} writes)", self.writes.len())
    }
}
