//! The steps of a history. Each is valid in any state, so any sublist of a history is one too.

use bytes::Bytes;

use slackwater_engine::{KeyRange, Update};

/// Stands for a keyspace's name. A step that uses a missing keyspace creates it.
pub(crate) type KeyspaceId = usize;

/// A blind write. The `i64` is its expiry.
#[derive(Debug, Clone)]
pub enum Write {
    Put(Bytes, Bytes, i64),
    Merge(Bytes, Bytes, i64),
    Delete(Bytes),
    DeleteRange(KeyRange),
}

/// A read-modify-write: the new value is the old one's last `keep` bytes, then `suffix`.
#[derive(Debug, Clone)]
pub struct Change {
    pub key: Bytes,
    pub keep: usize,
    pub suffix: Bytes,
    pub verdict: Update,
}

/// An ordered read that stops after `limit` entries.
#[derive(Debug, Clone)]
pub struct Walk {
    pub id: KeyspaceId,
    pub range: KeyRange,
    pub reverse: bool,
    pub limit: usize,
}

/// Which of the queue calls a poll uses.
#[derive(Debug, Clone, Copy)]
pub enum PollStyle {
    Peek,
    PeekBatch,
    Consume,
    /// Consumes only what a batch has shown, which is atomic.
    ConsumePeeked,
    BulkPoll,
}

/// A read of up to `count` entries from a queue.
#[derive(Debug, Clone)]
pub struct Poll {
    pub id: KeyspaceId,
    pub prefix_len: usize,
    pub below: Option<Bytes>,
    pub count: usize,
    pub style: PollStyle,
}

/// One step. A `pick` chooses among whatever exists at the time.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "most are named after the call they make")]
pub enum Op {
    Write(KeyspaceId, Write),
    Batch(Vec<(KeyspaceId, Write)>),
    Update(KeyspaceId, Change),
    UpdateMany(KeyspaceId, Vec<Change>),
    MergeMany(KeyspaceId, Vec<(Bytes, Bytes)>),
    AdvanceClock(KeyspaceId, i64),
    NextCount(KeyspaceId),
    DropKeyspace(KeyspaceId),
    RenameKeyspace {
        from: KeyspaceId,
        to: KeyspaceId,
    },

    Get(KeyspaceId, Bytes),
    GetMany(KeyspaceId, Vec<Bytes>),
    Scan(Walk),
    OpenCursor(Walk),
    StepCursor {
        pick: usize,
    },
    Poll(Poll),
    Snapshot,
    ReadSnapshot {
        pick: usize,
        keys: Vec<Bytes>,
        walk: Walk,
    },

    Seal,
    Step,
    Flush,
    WaitIdle,
    Compact,
    Sync,
    Verify,
    Checkpoint {
        wait: bool,
    },
    Reopen,
    ReopenWithoutFold,

    /// Restores a retained checkpoint and checks it. With `adopt`, the history goes on from there.
    Restore {
        pick: usize,
        export: bool,
        adopt: bool,
    },
    /// Checkpoints every store and deals the keys out anew, to stores that meet at these keys.
    Rescale(Vec<Bytes>),
    /// Chooses the store that the following steps go to.
    Select {
        pick: usize,
    },
}
