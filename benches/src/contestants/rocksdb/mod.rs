//! RocksDB, in the variants that `docs/performance.md` describes.

mod database;
mod tallies;
mod timers;

use self::database::Memtable::{HashLinkList, HashSkipList, HintedSkipList, SkipList, Vector};
use self::tallies::Update::{InPlace, Merge, Put};
use self::timers::Compaction::{Automatic, Off};
use self::timers::Writes::{self, Ingested, Through};
use super::peer::{Firing, Tuning};
use super::{Contestant, Open};

pub(super) const CONTESTANTS: &[Contestant] = &[
    variant("ingest", Open::Timers(|dir| timers::open(dir, Ingested, Off, INGESTING))),
    variant("range-deletes", Open::Timers(|dir| timers::open(dir, HINTED, Off, BULK))),
    outpaced("compacting", Open::Timers(|dir| timers::open(dir, HINTED, Automatic, BULK))),
    outpaced("hash", Open::Timers(|dir| timers::open(dir, Through(HashSkipList), Off, BULK))),
    outpaced("vector", Open::Timers(|dir| timers::open(dir, Through(Vector), Off, APPENDING))),
    outpaced("flink", Open::Timers(|dir| timers::open(dir, Through(SkipList), Automatic, FLINK))),
    variant("hash-in-place", Open::Tallies(|dir| tallies::open(dir, HashLinkList, InPlace))),
    outpaced("hash", Open::Tallies(|dir| tallies::open(dir, HashLinkList, Put))),
    outpaced("in-place", Open::Tallies(|dir| tallies::open(dir, SkipList, InPlace))),
    outpaced("merge", Open::Tallies(|dir| tallies::open(dir, HashLinkList, Merge))),
];

const HINTED: Writes = Through(HintedSkipList);

/// Flink's default cache and batch sizes.
const FLINK: Tuning = Tuning { cached_per_group: 128, batch_len: 500, firing: Firing::DeleteEach };
/// The longer a sorted batch, the closer its inserts lie. This one takes 32 MiB, which the budget still holds.
const BULK: Tuning =
    Tuning { cached_per_group: 2048, batch_len: 1 << 20, firing: Firing::DeleteRanges };
/// The batch stands in for the write buffer, and takes its 64 MiB.
const INGESTING: Tuning = Tuning { cached_per_group: 4096, batch_len: 1 << 21, ..BULK };
/// A vector gains nothing from long batches, and each refill costs it a flush.
const APPENDING: Tuning = Tuning { cached_per_group: 4096, batch_len: 1 << 16, ..BULK };

const fn variant(variant: &'static str, open: Open) -> Contestant {
    Contestant::new("rocksdb", variant, open)
}

const fn outpaced(name: &'static str, open: Open) -> Contestant {
    Contestant { is_outpaced: true, ..variant(name, open) }
}
