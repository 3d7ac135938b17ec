//! The timer buffer's records, in pages of one block of memory that are used again and again.
//!
//! A record is an entry as tables store it, with a key whose length takes one byte.

use std::ops::Range;
use std::sync::Arc;

use super::fences::Fences;
use super::partitioner::Partitioner;
use crate::raw::{self, LINE_LEN, Prefault, Region};
use crate::value::{Kind, NEVER, Value};

/// Where a record starts.
pub(super) type Offset = u32;

pub(super) const MOST_PAGE_LEN: usize = 4096;
const MOST_KEY_LEN: usize = 0x7f;
const MOST_HEADER_LEN: usize = 4;
/// A record up to this long is copied in one move of this size. Each page ends with room for that.
pub(super) const SHORT_RECORD: usize = 32;

#[derive(Debug)]
pub(super) struct Pages {
    bytes: Region,
    page_len: usize,
    /// Of the pages that have ever been handed out.
    used: usize,
    free: Vec<Offset>,
}

/// Records in the order of their arrival.
#[derive(Debug, Default)]
pub(super) struct Bucket {
    /// The last page: where it starts, where the next record goes, and where its room ends.
    start: Offset,
    next: Offset,
    end: Offset,
    records: u32,
    full: Vec<Range<Offset>>,
}

impl Bucket {
    pub(super) fn records(&self) -> usize {
        self.records as usize
    }

    #[inline(always)]
    pub(super) fn full_pages(&self) -> usize {
        self.full.len()
    }

    /// The used part of each page.
    pub(super) fn pages(&self) -> impl Iterator<Item = Range<Offset>> {
        self.full.iter().cloned().chain((self.end > 0).then_some(self.start..self.next))
    }

    /// The bytes of its records.
    pub(super) fn len(&self) -> usize {
        self.pages().map(|page| page.len()).sum()
    }

    #[inline(always)]
    pub(super) fn has_room(&self, len: usize) -> bool {
        self.next as usize + len <= self.end as usize
    }

    /// Says where a record goes for which there is room.
    #[inline(always)]
    pub(super) fn advance(&mut self, len: usize) -> usize {
        let at = self.next;
        self.next += len as Offset;
        self.records += 1;
        at as usize
    }
}

/// The parts of a record.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    pub(super) header_len: usize,
    pub(super) key_len: usize,
    pub(super) len: usize,
}

impl Shape {
    /// From a record's first bytes.
    #[inline(always)]
    pub(super) fn of(start: [u8; MOST_HEADER_LEN]) -> Self {
        let [key_len, low, middle, high] = start.map(usize::from);
        let (header_len, len_and_tag) = match (low, middle) {
            (..0x80, _) => (2, low),
            (_, ..0x80) => (3, low & 0x7f | middle << 7),
            _ => (4, low & 0x7f | (middle & 0x7f) << 7 | high << 14),
        };
        Self { header_len, key_len, len: header_len + key_len + (len_and_tag >> 4) }
    }
}

/// Starts loading where a bucket's records will go after the one `at`. The processor does not follow so
/// many streams by itself.
#[inline(always)]
pub(super) fn prefetch_ahead(pages: &[u8], at: usize) {
    raw::prefetch(pages, at + LINE_LEN * 3 / 2);
}

/// No such record is longer.
#[inline(always)]
pub(super) fn most_record_len(key: &[u8], value: &[u8]) -> usize {
    MOST_HEADER_LEN + key.len() + value.len()
}

impl Pages {
    pub(super) fn new(page_len: usize) -> Self {
        Self { bytes: Region::default(), page_len, used: 0, free: Vec::new() }
    }

    pub(super) fn memory(&self) -> usize {
        const BOOKKEEPING_PER_PAGE: usize = 2 * size_of::<Range<Offset>>();
        self.bytes.resident(self.used) + self.used / self.page_len * BOOKKEEPING_PER_PAGE
    }

    pub(super) fn next_prefault(&mut self) -> Option<&Arc<Prefault>> {
        self.bytes.next_prefault(self.used)
    }

    /// The bytes of the pages that buckets hold, and of those that are free.
    pub(super) fn held_and_free(&self) -> (usize, usize) {
        let free = self.free.len() * self.page_len;
        (self.used - free, free)
    }

    /// Whether such a record can be here at all.
    #[inline(always)]
    pub(super) fn can_hold(&self, key: &[u8], value: &[u8]) -> bool {
        key.len() <= MOST_KEY_LEN && most_record_len(key, value) <= self.page_len - SHORT_RECORD
    }

    /// Whether it should be given no more, so that offsets stay within their range.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.used > 2 << 30
    }

    #[inline(never)]
    pub(super) fn turn_page(&mut self, bucket: &mut Bucket) {
        if bucket.end > 0 {
            bucket.full.push(bucket.start..bucket.next);
        }
        let start = self.free.pop().unwrap_or_else(|| {
            let start = self.used;
            self.used += self.page_len;
            if self.used > self.bytes.len() {
                self.bytes.grow(self.used.next_power_of_two(), start);
            }
            start as Offset
        });
        (bucket.start, bucket.next) = (start, start);
        bucket.end = start + (self.page_len - SHORT_RECORD) as Offset;
    }

    pub(super) fn release(&mut self, bucket: Bucket) {
        self.free.extend(bucket.pages().map(|page| page.start));
    }

    /// The bucket has room for the [longest](most_record_len) such record.
    #[inline(always)]
    pub(super) fn push(&mut self, bucket: &mut Bucket, key: &[u8], value: Value<'_>) {
        let at = bucket.advance(value.write_entry(key, &mut self.bytes[bucket.next as usize..]));
        prefetch_ahead(&self.bytes, at);
    }

    /// Moves the records of `from` to the ends of their buckets. `note_growth` hears of each bucket that
    /// gets another page.
    pub(super) fn partition(
        &mut self,
        from: Bucket,
        (buckets, fences): (&mut [Bucket], &Fences),
        prefix_len: usize,
        mut note_growth: impl FnMut(usize, &Bucket),
    ) {
        for page in from.pages() {
            Partitioner::with(|partitioner| {
                partitioner.assign(
                    &self.bytes[page.start as usize..page.end as usize],
                    fences,
                    prefix_len,
                );
                while let Some(at) = partitioner.copy_out(&mut self.bytes, buckets) {
                    self.turn_page(&mut buckets[at]);
                    note_growth(at, &buckets[at]);
                }
            });
            // Only now, so that the next writes get this page, which is in the processor's cache.
            self.free.push(page.start);
        }
    }

    pub(super) fn copy_to(&mut self, bucket: &mut Bucket, record: Offset) {
        let (from, len) = (record as usize, self.shape(record).len);
        if !bucket.has_room(len) {
            self.turn_page(bucket);
        }
        self.bytes.copy_within(from..from + len, bucket.advance(len));
    }

    #[inline(always)]
    fn shape(&self, record: Offset) -> Shape {
        Shape::of(array_at(&self.bytes, record as usize))
    }

    #[inline(always)]
    pub(super) fn key(&self, record: Offset) -> &[u8] {
        let Shape { header_len, key_len, .. } = self.shape(record);
        let start = record as usize + header_len;
        &self.bytes[start..start + key_len]
    }

    #[inline(always)]
    pub(super) fn entry(&self, record: Offset) -> (&[u8], Value<'_>) {
        let start = array_at(&self.bytes, record as usize);
        let Shape { header_len, key_len, len } = Shape::of(start);
        let (key, bytes) =
            self.bytes[record as usize + header_len..record as usize + len].split_at(key_len);
        let kind = if start[1] & 1 == Kind::Put as u8 { Kind::Put } else { Kind::Delete };
        (key, Value { kind, expiry: NEVER, bytes })
    }

    /// The records of each of the bucket's pages.
    pub(super) fn encoded(&self, bucket: &Bucket) -> impl Iterator<Item = &[u8]> {
        bucket.pages().map(|page| &self.bytes[page.start as usize..page.end as usize])
    }

    /// Visits the bucket's records, oldest first.
    #[inline(always)]
    pub(super) fn for_each<'a>(&'a self, bucket: &Bucket, mut visit: impl FnMut(Offset, &'a [u8])) {
        for Range { start: mut record, end } in bucket.pages() {
            while record < end {
                visit(record, self.key(record));
                record += self.shape(record).len as Offset;
            }
        }
    }

    /// The processor follows a page by itself once it has seen its start.
    pub(super) fn prefetch_starts(&self, bucket: &Bucket) {
        for page in bucket.pages() {
            (0..4)
                .for_each(|line| raw::prefetch(&self.bytes, page.start as usize + LINE_LEN * line));
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, record: Offset) {
        // A short record often crosses into the next cache line.
        raw::prefetch(&self.bytes, record as usize);
        raw::prefetch(&self.bytes, record as usize + 19);
    }
}

#[inline(always)]
pub(super) fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}
